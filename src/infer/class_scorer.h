/* class_scorer.h: a recipe's classifier as a routine of an engine, from pictures to probabilities.
 * Each rank runs it by itself, on `slots` pictures of its own. */
#ifndef GN_INFER_CLASS_SCORER_H
#define GN_INFER_CLASS_SCORER_H

#include "engine/engine.h"
#include "recipes/recipe.h"

typedef struct {
    /* The caller's choices. */
    const gn_recipe *recipe;
    int slots;

    gn_engine *engine;
    gn_image shape; /* of a crop */
    int routine;
} gn_class_scorer;

/* Adds the routine to `engine`. The scorer must not move afterwards. */
void gn_class_scorer_add(gn_class_scorer *scorer, gn_engine *engine);

/* What validation would see of a picture with the training data's channels and values. */
void gn_class_scorer_crop(const gn_class_scorer *scorer, const gn_image *picture, void *crop);

/* The middle of the picture, resized as for that crop, which it gives too. For holding many. */
gn_image gn_class_scorer_shrink(const gn_class_scorer *scorer, const gn_image *picture);

/* From `slots` crops to probabilities [slots, classes]. False if any of the first `count` rows are
 * no numbers. */
bool gn_class_scorer_run(const gn_class_scorer *scorer, const void *crops, int count,
                         float *probabilities);

#endif
