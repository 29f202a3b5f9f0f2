/* projector.h: finds the latent from which a generator draws a given picture, by gradient descent
 * with the schedule of Karras et al. 2020, appendix D. The loss is the squared error over an image
 * pyramid, so it needs no pretrained network. */
#ifndef GN_INFER_PROJECTOR_H
#define GN_INFER_PROJECTOR_H

#include "infer/generator.h"

typedef struct {
    /* The caller's choices. */
    int steps;
    const float *label; /* [classes] */
    uint64_t seed;
    bool layered; /* each layer may end with a w of its own */

    gn_generator generator; /* of one slot */
    int descend;
} gn_projector;

/* Adds the routines to `engine`. The projector must not move afterwards. */
void gn_projector_add(gn_projector *projector, const gn_recipe *recipe, gn_engine *engine);

/* Fills ws [uses.ws, w_dim] for a `target` of the generator's shape and values. */
void gn_project(const gn_projector *projector, const gn_image *target, float *ws);

#endif
