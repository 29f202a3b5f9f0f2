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

enum { MOST_NAMED = 8, DEFERENCE_SECONDS = 1 };

typedef struct {
    char s[64];
} node_name;

struct gn_roll_call {
    int rank, size;
    char *folder;
    node_name *nodes;
    bool answered;
};

typedef struct {
    gn_text phase;
    bool waiting;
} answer;

static char *answer_path(const gn_roll_call *roll, int rank)
{
    return gn_format("%s/.stalled-%d", roll->folder, rank);
}

gn_roll_call *gn_roll_call_new(gn_comm *comm, const char *folder)
{
    gn_roll_call *roll = GN_NEW(gn_roll_call, 1);
    *roll =
        (gn_roll_call){comm->rank, comm->size, gn_strdup(folder), GN_NEW(node_name, comm->size)};
    if (comm->rank == 0)
        gn_remove_files(folder, ".stalled-*");
    node_name mine = {""};
    gethostname(mine.s, sizeof mine.s - 1);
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

/* Across a cut link a rank's output reaches nobody, so the log gets the message too. */
static void take_the_floor(const gn_roll_call *roll)
{
    char *log = gn_format("%s/log.txt", roll->folder);
    gn_log_set_speaker(true);
    gn_log_open(log, &(gn_error){0});
    free(log);
}

void gn_roll_call_announce(const gn_roll_call *roll, const char *phase, double seconds)
{
    if (roll->rank > 0)
        gn_sleep(DEFERENCE_SECONDS);
    char *claim = gn_format("%s/.stalled-announced", roll->folder), *details = NULL;
    size_t length = 0;
    bool first = symlink("yes", claim) == 0 || errno != EEXIST;
    FILE *out = first ? open_memstream(&details, &length) : NULL;
    if (out) {
        list_missing(roll, out);
        fclose(out);
        take_the_floor(roll);
        gn_shout("the job has stalled for %g s in %s, so the watchdog ends it.%s\n  The same "
                 "command continues from the last checkpoint; --watchdog sets the patience.",
                 seconds, phase, details);
    } else {
        gn_sleep(DEFERENCE_SECONDS);
    }
    free(details);
    free(claim);
}
