#include "cluster/stop.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cluster/slurm.h"

/* The highest vote wins. */
typedef enum { GO_ON, CHECKPOINT, TIME_LIMIT, ON_USR1, ON_TERM, ON_INT } vote;

static const double retry_seconds = 60;

static atomic_int signalled;
static double launch_time, deadline = INFINITY; /* moments of gn_now() */

/* Slurm repeats SIGTERM, so a second signal must not mean "quit now". */
static void on_signal(int number)
{
    if (number == SIGUSR1)
        signalled = ON_USR1;
    else
        signalled = number == SIGTERM ? ON_TERM : ON_INT;
}

void gn_stop_catch_signals(void)
{
    launch_time = gn_now();
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    /* A limit on file size, or a closed `| tee`, then fails one write and not the run. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
}

bool gn_stop_check(const char *doing, gn_error *err)
{
    if (!signalled && gn_now() < deadline)
        return true;
    gn_error_set(err, GN_EXIT_STOPPED, "stopped while %s. Run the same command again.", doing);
    return false;
}

/* Leaves a tenth of the time for the last checkpoint, but two minutes at most. */
static double in_time(double start, double seconds)
{
    return start + seconds - fmin(seconds / 10, 120);
}

gn_stop gn_stop_begin(const gn_comm *comm, double time_limit, double checkpoint_minutes)
{
    double slurm_left = comm->rank == 0 ? gn_slurm_seconds_left() : INFINITY, now = gn_now();
    deadline = in_time(now, slurm_left);
    if (time_limit > 0)
        deadline = fmin(deadline, in_time(launch_time > 0 ? launch_time : now, time_limit));
    gn_stop stop = {.last_poll = now};
    stop.interval = checkpoint_minutes > 0 ? 60 * checkpoint_minutes : INFINITY;
    stop.next_checkpoint = now + stop.interval;
    return stop;
}

/* The longest step includes any snapshot after it. There must be time for one more, and a save. */
static vote own_vote(gn_stop *stop)
{
    double now = gn_now(), step = now - stop->last_poll;
    stop->longest_step = fmax(stop->longest_step, step);
    stop->last_poll = now;
    if (signalled)
        return (vote)signalled;
    if (now + 2 * stop->longest_step >= deadline)
        return TIME_LIMIT;
    return now >= stop->next_checkpoint ? CHECKPOINT : GO_ON;
}

gn_verdict gn_stop_poll(gn_stop *stop, gn_comm *comm)
{
    static const char *const reasons[] = {[TIME_LIMIT] = "the time limit",
                                          [ON_USR1] = "SIGUSR1",
                                          [ON_TERM] = "SIGTERM",
                                          [ON_INT] = "SIGINT"};
    int64_t winner = own_vote(stop);
    gn_comm_reduce_ints(comm, &winner, 1, GN_COMM_MAX);
    stop->reason = reasons[winner];
    if (winner == GO_ON)
        return GN_GO_ON;
    return winner == CHECKPOINT ? GN_CHECKPOINT_NOW : GN_SAVE_AND_STOP;
}

void gn_stop_saved(gn_stop *stop, bool saved)
{
    stop->next_checkpoint =
        gn_now() + (saved ? stop->interval : fmin(stop->interval, retry_seconds));
}
