#include "cluster/slurm.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

enum { SQUEUE_PATIENCE_MS = 20000 };

int64_t gn_launcher_number(const char *variable, int64_t fallback)
{
    const char *text = getenv(variable);
    char *end = NULL;
    int64_t number = text ? strtoll(text, &end, 10) : 0;
    return text && end > text && !*end ? number : fallback;
}

/* What squeue prints as the job's time left; empty if it is missing, fails or takes too long. */
static gn_text ask_squeue(int64_t job)
{
    gn_text answer = {""}, id = gn_textf("%lld", (long long)job);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return answer;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char *words[] = {"squeue", "--noheader", "--states=running", "--format=%L", "--jobs",
                     id.s,     NULL};
    pid_t child = 0;
    bool started = posix_spawnp(&child, words[0], &actions, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (started) {
        if (poll(&(struct pollfd){ends[0], POLLIN}, 1, SQUEUE_PATIENCE_MS) != 1 ||
            read(ends[0], answer.s, sizeof answer.s - 1) < 0)
            answer.s[0] = '\0';
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    close(ends[0]);
    return answer;
}

/* [days-][hours:]minutes:seconds, or a word such as UNLIMITED. */
static double parse_time_left(const char *text)
{
    char *end = NULL;
    double days = 0, seconds = (double)strtol(text, &end, 10);
    if (end == text)
        return INFINITY;
    if (*end == '-') {
        days = seconds;
        seconds = (double)strtol(end + 1, &end, 10);
    }
    while (*end == ':')
        seconds = 60 * seconds + (double)strtol(end + 1, &end, 10);
    return 86400 * days + seconds;
}

double gn_slurm_seconds_left(void)
{
    int64_t job = gn_launcher_number("SLURM_JOB_ID", -1);
    int64_t end = gn_launcher_number("SLURM_JOB_END_TIME", 0); /* set by newer releases */
    if (end > 0)
        return (double)(end - time(NULL));
    if (job < 0)
        return INFINITY;
    gn_text answer = ask_squeue(job);
    if (!answer.s[0])
        gn_warn("squeue did not tell the time limit of job %lld. Unless Slurm sends a signal "
                "ahead of it, give --time-limit.",
                (long long)job);
    return parse_time_left(answer.s);
}
