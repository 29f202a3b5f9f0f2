/* r3gan.h: what R3GAN's flags come to. r3gan.c trains by it. */
#ifndef GN_RECIPES_R3GAN_H
#define GN_RECIPES_R3GAN_H

#include "models/r3gan.h"
#include "recipes/recipe.h"

/* A value that goes from `start` to `end` along half a cosine, over the first `decay_images`. */
typedef struct {
    double start, end;
} gn_ramp;

typedef struct {
    gn_r3gan nets;
    bool augments;
    double decay_images;
    gn_ramp rate, beta2, gamma, p, half_life;
} gn_r3gan_settings;

extern const gn_option gn_r3gan_flags[];

/* Also sets the recipe's batch, length, classes and feed. */
bool gn_r3gan_configure(gn_recipe *recipe, gn_options *options, gn_r3gan_settings *settings,
                        gn_error *err);

#endif
