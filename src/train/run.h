/* run.h: a training run in its folder: starting or continuing it, the loop, and saving it. */
#ifndef GN_TRAIN_RUN_H
#define GN_TRAIN_RUN_H

#include "cluster/stop.h"
#include "rundir/folder.h"
#include "rundir/report.h"
#include "train/pace.h"
#include "train/parent.h"
#include "train/setup.h"
#include "train/snapshot_scores.h"

/* Start from {.setup = {comm, options}}. Every call is collective and fails on all ranks alike. */
typedef struct {
    gn_setup setup;
    gn_folder *folder;
    gn_checkpoint *earlier; /* that it continues, until it has started */
    gn_parent parent;
    json_t *changes; /* to its flags, at this start; see recall.h */
    json_t *record;  /* those, after the changes of all earlier starts */
    gn_report *report;
    gn_snapshot_scores scoring;
    gn_stop stop;
    gn_pace pace;

    int64_t length; /* images */
    int64_t tick;   /* ticks so far */
    double origin;  /* the gn_now() at which it would have begun, had it never stopped */
} gn_run;

/* run.c. Takes the folder, and completes the flags from the run in it, --from or --resume. */
bool gn_run_open(gn_run *run, gn_error *err);

/* With the setup's data open: checks, plans, allocates and loads. If nothing is left to do, says
 * so and leaves setup.trainer NULL. */
bool gn_run_start(gn_run *run, gn_error *err);

/* The started run's flags, with the pace that it chose. The caller owns them. */
json_t *gn_run_settings(const gn_run *run);

/* Fails if the state is not finite. A full disk is only a warning, which gn_folder_wait repeats. */
bool gn_run_save(gn_run *run, gn_save_kind kind, gn_error *err);

void gn_run_close(gn_run *run);

/* loop.c. Trains to the end, or fails with GN_EXIT_STOPPED after saving. */
bool gn_run_train(gn_run *run, gn_error *err);

#endif
