/* ada.h: the augmentation pipe of ADA (Karras et al. 2020, Training Generative Adversarial
 * Networks with Limited Data, appendix B), with static shapes. */
#ifndef GN_MODELS_ADA_H
#define GN_MODELS_ADA_H

#include "nn/net.h"

/* The groups of steps, in their order. */
enum {
    GN_ADA_BLIT = 1,
    GN_ADA_GEOMETRY = 2,
    GN_ADA_COLOUR = 4,
    GN_ADA_FILTER = 8,
    GN_ADA_NOISE = 16,
    GN_ADA_CUTOUT = 32,
};

/* Each step acts with probability `p`, a scalar. `side` starts the names of the draws. Three or
 * four channels are colour, with alpha left as it is; any other number are each a grey picture. */
gn_val gn_ada(gn_scope *scope, const char *side, gn_val image, gn_val p, unsigned groups);

/* R3GAN's pipe: the colour steps act half as often, and cutout comes last. */
gn_val gn_ada_with_cutout(gn_scope *scope, const char *side, gn_val image, gn_val p);

#endif
