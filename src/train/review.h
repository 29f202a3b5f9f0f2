/* review.h: a run's look at itself at each snapshot: its scores, whether this is the best so far,
 * and whether it has collapsed. Every call is collective. */
#ifndef GN_TRAIN_REVIEW_H
#define GN_TRAIN_REVIEW_H

#include "train/folder.h"
#include "train/setup.h"

/* Start from {0}. */
typedef struct {
    gn_dataset *held_out; /* --val-data */
    gn_text basis;        /* the data and the weights that the first score comes from */
    json_t *best;         /* that score's name and basis, its best value and when that was */
    json_t *scores;       /* of the last snapshot */
} gn_review;

/* Aims the setup's judge at --val-data, or else at the training data. `earlier` is NULL, or the run
 * as a checkpoint holds it. */
bool gn_review_begin(gn_review *review, gn_setup *setup, const json_t *earlier, gn_error *err);
void gn_review_end(gn_review *review);

/* The images seen at the best snapshot, or -1. Not collective. */
int64_t gn_review_best_images(const gn_review *review);

/* Prints the scores and adds them to the tick's `line`. The first decides which snapshot is the
 * best. A failure, or a signal to stop, costs only the scores: the checkpoint must follow at once.
 */
gn_save_kind gn_review_snapshot(gn_review *review, gn_setup *setup, gn_folder *folder,
                                json_t *line);

#endif
