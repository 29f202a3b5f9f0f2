/* review.h: a run's look at itself at each snapshot: its scores, whether this is the best so far,
 * and whether it has collapsed. Every call is collective. */
#ifndef GN_TRAIN_REVIEW_H
#define GN_TRAIN_REVIEW_H

#include "train/setup.h"

/* Start from {0}. */
typedef struct {
    gn_dataset *held_out; /* --val-data */
    json_t *best;         /* the first metric's name, its best score and when that was */
} gn_review;

/* Aims the setup's judge at --val-data, or else at the training data. `earlier` is NULL, or `best`
 * as a checkpoint holds it. */
bool gn_review_begin(gn_review *review, gn_setup *setup, const json_t *earlier, gn_error *err);
void gn_review_end(gn_review *review);

/* Prints the scores and adds them to the tick's `line`. Gives whether the first is the best yet.
 * A failure, or a signal to stop, costs only the scores: the checkpoint must follow at once. */
bool gn_review_snapshot(gn_review *review, gn_setup *setup, json_t *line);

#endif
