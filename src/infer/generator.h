/* generator.h: a recipe's generator as two routines of an engine, from z to w and from w to
 * pictures. Each rank runs them by itself, on `slots` samples of its own. */
#ifndef GN_INFER_GENERATOR_H
#define GN_INFER_GENERATOR_H

#include "engine/engine.h"
#include "image/image.h"
#include "recipes/recipe.h"

typedef struct {
    /* The caller's choices. */
    const gn_recipe *recipe;
    int slots;
    gn_values values; /* of its pictures: the data's, or any others */
    gn_noise_mode noise;
    bool checked;     /* looks for pixels that are no numbers, which else come out black */
    bool untruncated; /* psi is always 1, which may spare finding the mean w */

    gn_engine *engine;
    gn_image shape; /* of a picture */
    int map, draw;
} gn_generator;

gn_noise_mode gn_noise_mode_of(const gn_options *options); /* --noise-mode */
gn_noise_mode gn_usual_noise(const gn_recipe *recipe);     /* that of a seed's picture */
float gn_truncation_of(const gn_options *options, const gn_recipe *recipe); /* --trunc */

/* How many pictures of the recipe's size to make at once, if `wanted` are to be made. */
int gn_slots_for_pictures(const gn_recipe *recipe, const gn_target *target, int64_t wanted);

/* Adds the routines to `engine`. The generator must not move afterwards. */
void gn_generator_add(gn_generator *generator, gn_engine *engine);

/* From z [slots, z_dim] and labels [slots, classes] to ws [slots, uses.ws, w_dim], which is
 * the same w, truncated by `psi`, for every layer. */
void gn_generator_map(const gn_generator *generator, const float *z, const float *labels, float psi,
                      float *ws);

/* From ws [slots, uses.ws, w_dim] to `slots` pictures. A sample's random noise is a function of
 * its entry in `seeds`. False if the check fails. */
bool gn_generator_draw(const gn_generator *generator, const float *ws, const uint32_t *seeds,
                       void *pixels);

/* Turns and moves what a started generator draws, in units of the picture's side. False if it has
 * no pose. */
bool gn_generator_pose(const gn_generator *generator, double right, double down, double degrees);

/* For routines. */

/* The picture of ws [N, 1, uses.ws, w_dim], or of one w for all layers, [N, 1, 1, w_dim]. */
gn_val gn_synthesize(gn_scope *scope, const gn_recipe *recipe, gn_val ws, gn_noise_mode noise);

/* Counts, in `port`, each sample's values that are NaN or infinite. */
void gn_output_non_finite(gn_scope *scope, const char *port, gn_val picture);
bool gn_all_were_finite(gn_engine *engine, const char *port, int slots);

/* Makes the random draws of a routine of `slots` samples depend on `seeds`, not on the slots. */
void gn_seed_draws(gn_engine *engine, int slots, const uint32_t *seeds);

#endif
