/* diffaugment.h: differentiable augmentation (Zhao et al. 2020) as lucidrains' GANs apply it:
 * to a whole pass or not at all, with a flip of the whole pass first. */
#ifndef GN_MODELS_DIFFAUGMENT_H
#define GN_MODELS_DIFFAUGMENT_H

#include "nn/net.h"

enum { GN_MAX_AUGMENTATIONS = 8 };

typedef struct {
    double probability;
    int count;
    int steps[GN_MAX_AUGMENTATIONS]; /* as gn_augmentation_name counts them */
} gn_diffaugment;

/* The name of a kind of step, or NULL past the last. */
const char *gn_augmentation_name(int index);

/* Pictures are square. `side` starts the names of the draws. */
gn_val gn_diffaugmented(gn_scope *scope, const gn_diffaugment *plan, const char *side, gn_val x);

/* Mirrored left and right where `flip`, one number for all samples or for each, is not 0. */
gn_val gn_flipped(gn_val x, gn_val flip);

#endif
