#include "cluster/roll_call.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/node.h"

enum { MOST_NAMED = 8, DEFERENCE_SECONDS = 1 };

struct gn_roll_call {
    int rank, size;
    char *folder;
    gn_text stem; /* of this job's files */
    gn_text *nodes;
    bool of_run, answered;
};

typedef struct {
    gn_text phase;
    bool waiting;
} answer;

static char *answer_path(const gn_roll_call *roll, int rank)
{
    return gn_format("%s/%s-%d", roll->folder, roll->stem.s, rank);
}

gn_roll_call *gn_roll_call_new(gn_comm *comm, const char *folder, bool of_run)
{
    gn_text mine = gn_node_name();
    gn_roll_call *roll = GN_NEW(gn_roll_call, 1);
    *roll = (gn_roll_call){.rank = comm->rank,
                           .size = comm->size,
                           .folder = gn_strdup(folder),
                           .stem = gn_textf(".stalled-%.64s-%d", mine.s, (int)getpid()),
                           .nodes = GN_NEW(gn_text, comm->size),
                           .of_run = of_run};
    if (of_run && comm->rank == 0)
        gn_remove_files(folder, ".stalled-*");
    gn_comm_broadcast(comm, &roll->stem, sizeof roll->stem, 0);
    gn_comm_gather(comm, &mine, sizeof mine, roll->nodes);
    return roll;
}

void gn_roll_call_free(gn_roll_call *roll)
{
    if (!roll)
        return;
    gn_roll_call_withdraw(roll);
    free(roll->nodes);
    free(roll->folder);
    free(roll);
}

/* A symbolic link needs no data block, so even a full disk takes it, and it appears whole. */
void gn_roll_call_answer(gn_roll_call *roll, const char *phase, bool waiting)
{
    if (roll->answered)
        return;
    char *path = answer_path(roll, roll->rank);
    roll->answered = symlink(gn_textf("%c%s", waiting ? '+' : '-', phase).s, path) == 0;
    free(path);
}

void gn_roll_call_withdraw(gn_roll_call *roll)
{
    if (!roll->answered)
        return;
    char *path = answer_path(roll, roll->rank);
    unlink(path);
    free(path);
    roll->answered = false;
}

static bool read_answer(const gn_roll_call *roll, int rank, answer *given)
{
    gn_text text = {""};
    char *path = answer_path(roll, rank);
    bool present = readlink(path, text.s, sizeof text.s - 1) > 0;
    free(path);
    *given = (answer){gn_textf("%s", text.s + 1), text.s[0] == '+'};
    return present;
}

void gn_roll_call_dismiss(gn_roll_call *roll)
{
    gn_remove_files(roll->folder, gn_textf("%s-*", roll->stem.s).s);
    roll->answered = false;
}

bool gn_roll_call_is_dismissed(const gn_roll_call *roll)
{
    return roll->answered && !read_answer(roll, roll->rank, &(answer){0}) && errno == ENOENT;
}

static void list_missing(const gn_roll_call *roll, FILE *out)
{
    int missing = 0;
    for (int rank = 0; rank < roll->size; rank++) {
        answer given;
        bool present = read_answer(roll, rank, &given);
        if (given.waiting || missing++ >= MOST_NAMED)
            continue;
        fprintf(out, "\n  rank %d on %s is missing: ", rank, roll->nodes[rank].s);
        if (present)
            fprintf(out, "it has not finished its own work in %s.", given.phase.s);
        else
            fputs("it does not answer, so it is stopped, dead or cut off.", out);
    }
    if (missing > MOST_NAMED)
        fprintf(out, "\n  %d more ranks are missing.", missing - MOST_NAMED);
    if (missing > 0)
        return;
    fputs("\n  Every rank is alive and waiting, so suspect the network, a GPU or the file system.",
          out);
    for (int rank = 0, named = 0; rank < roll->size && named < MOST_NAMED; rank++) {
        answer given;
        if (rank > 0 && strcmp(roll->nodes[rank].s, roll->nodes[rank - 1].s) == 0)
            continue;
        read_answer(roll, rank, &given);
        fprintf(out, "\n  rank %d on %s waits in %s.", rank, roll->nodes[rank].s, given.phase.s);
        named++;
    }
}

/* Across a cut link a rank's output reaches nobody, so a run's log gets the message too. */
static void take_the_floor(const gn_roll_call *roll)
{
    char *log = gn_format("%s/log.txt", roll->folder);
    gn_log_set_speaker(true);
    if (roll->of_run)
        gn_log_open(log, &(gn_error){0});
    free(log);
}

static void speak(const gn_roll_call *roll, const gn_stall *stall)
{
    char *details = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&details, &length);
    if (!out)
        return;
    if (roll->answered)
        list_missing(roll, out);
    else
        fprintf(out, "\n  Who is missing is not known, as %s takes no files.", roll->folder);
    if (stall->advice)
        fprintf(out, "\n  %s", stall->advice);
    fclose(out);
    take_the_floor(roll);
    gn_shout("the job has stalled for %g s in %s, so the watchdog ends it.%s\n  %s--watchdog sets "
             "the patience.",
             stall->seconds, stall->phase.s, details,
             roll->of_run ? "The same command continues from the last checkpoint; " : "");
    free(details);
}

void gn_roll_call_announce(gn_roll_call *roll, const gn_stall *stall)
{
    if (roll->rank > 0)
        gn_sleep(DEFERENCE_SECONDS);
    char *claim = gn_format("%s/%s-announced", roll->folder, roll->stem.s);
    bool late = gn_roll_call_is_dismissed(roll); /* the first has spoken and tidied up */
    if (!late && (symlink("yes", claim) == 0 || errno != EEXIST)) {
        speak(roll, stall);
        if (!roll->of_run)
            gn_roll_call_dismiss(roll);
    } else {
        gn_sleep(DEFERENCE_SECONDS);
    }
    free(claim);
}
