/* stop.h: when to save and when to stop. Signals and clocks differ between the ranks, so they only
 * cast votes, which are counted once a step. */
#ifndef GN_CLUSTER_STOP_H
#define GN_CLUSTER_STOP_H

#include "cluster/comm.h"

typedef enum { GN_GO_ON, GN_CHECKPOINT_NOW, GN_SAVE_AND_STOP } gn_verdict;

typedef struct {
    const char *reason; /* after GN_SAVE_AND_STOP: "SIGTERM", "the time limit" ... */

    /* Private; moments are those of gn_now(). */
    double interval, next_checkpoint, last_poll, longest_step;
} gn_stop;

/* Turns SIGUSR1, SIGTERM and SIGINT into votes, and starts the clock of the time limit.
 * main() calls it before MPI starts, for a command that has `saves_on_signal`. */
void gn_stop_catch_signals(void);

/* For long work other than steps, such as packing or scoring. Fails, with GN_EXIT_STOPPED, once
 * this rank has caught a signal or run out of time. Not collective. */
bool gn_stop_check(const char *doing, gn_error *err);

/* Call it just before the first step. `time_limit` is in seconds, or 0 for none; Slurm's limit
 * holds too, where there is one. */
gn_stop gn_stop_begin(const gn_comm *comm, double time_limit, double checkpoint_minutes);

/* Collective, once a step: one all-reduce of an integer. Every rank gets the same verdict. */
gn_verdict gn_stop_poll(gn_stop *stop, gn_comm *comm);

/* Reports any attempt at a checkpoint. After a failed one the next is due within a minute. */
void gn_stop_saved(gn_stop *stop, bool saved);

#endif
