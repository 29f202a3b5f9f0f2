/* snapshot_scores.h: a run's look at itself at each snapshot: its scores, whether this is the best
 * so far, and whether it has collapsed. Every call is collective. */
#ifndef GN_TRAIN_SNAPSHOT_SCORES_H
#define GN_TRAIN_SNAPSHOT_SCORES_H

#include "rundir/folder.h"
#include "train/setup.h"

/* Start from {0}. */
typedef struct {
    gn_text basis;  /* the data and the weights that the first score comes from */
    json_t *best;   /* that score's name and basis, its best value and when that was */
    json_t *scores; /* of the last snapshot */
} gn_snapshot_scores;

/* Aims the setup's evaluator at --val-data, or else at the training data. `earlier` is NULL, or the
 * run as a checkpoint holds it. */
bool gn_snapshot_scores_begin(gn_snapshot_scores *scoring, gn_setup *setup, const json_t *earlier,
                              gn_error *err);
void gn_snapshot_scores_end(gn_snapshot_scores *scoring);

/* The images seen at the best snapshot, or -1. Not collective. */
int64_t gn_snapshot_scores_best_images(const gn_snapshot_scores *scoring);

/* Prints the scores and adds them to the tick's `line`. The first decides which snapshot is the
 * best. A failure, or a signal to stop, costs only the scores: the checkpoint must follow at once.
 */
gn_save_kind gn_snapshot_scores_take(gn_snapshot_scores *scoring, gn_setup *setup,
                                     gn_folder *folder, json_t *line);

#endif
