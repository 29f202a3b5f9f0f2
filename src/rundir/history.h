/* history.h: what a run's folder keeps of the past, and the rules by which nothing in it is lost.
 * Private to folder.c. Calls without a `comm` are for rank 0 alone. */
#ifndef GN_RUNDIR_HISTORY_H
#define GN_RUNDIR_HISTORY_H

#include "store/checkpoint_series.h"

/* Fails if a run from step 0 would replace trained weights or, unless `force`, anything else that
 * no run wrote. */
bool gn_history_check_new(const char *folder, bool force, gn_error *err);

/* Gives the file `name` the second name `alias`. One that must outlive pruning is a hard link, or
 * else a copy. A failure is a warning. */
bool gn_history_alias(const char *folder, const char *name, const char *alias, bool outlives);

/* Makes latest.h5 a link to the checkpoint at `images`. If it is a file of its own, that first
 * joins the series. */
void gn_history_mend_latest(const char *folder, int64_t images);

/* Collective. Writes the network file of each snapshot up to `images` that has only a checkpoint,
 * as after a kill, or in a run of 0.1.0. */
bool gn_history_keep_networks(gn_comm *comm, const char *folder, int64_t images, gn_error *err);

/* Makes the folder that of a run at `images` whose best snapshot was at `best`, or -1. What came
 * later moves to a subfolder, and later checkpoints, which are damaged, are renamed. */
bool gn_history_go_back(const char *folder, int64_t images, int64_t best, gn_error *err);

/* Removes all but the newest `keep`. */
void gn_history_prune(const char *folder, gn_series_kind kind, int keep);

#endif
