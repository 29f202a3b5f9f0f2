/* pixel_scores.h: the passes over pictures of the metrics that need no weights. Collective. */
#ifndef GN_EVAL_PIXEL_SCORES_H
#define GN_EVAL_PIXEL_SCORES_H

#include "eval/pictures.h"
#include "eval/swd.h"

/* The patches of `count` pictures. Leaves {0} on failure. */
bool gn_collect_patches(gn_comm *comm, const gn_pictures *pictures, int64_t count,
                        gn_patches *patches, gn_error *err);

/* With white as 1. Equal pictures count as 100 dB. */
typedef struct {
    double l1, psnr;
} gn_pair_scores;

/* Of two 8-bit pictures of one shape. Not collective. */
gn_pair_scores gn_score_pair(const gn_image *a, const gn_image *b);

/* The means over all pairs. */
bool gn_compare_pairs(gn_comm *comm, const gn_pictures *real, const gn_pictures *fake,
                      gn_pair_scores *scores, gn_error *err);

#endif
