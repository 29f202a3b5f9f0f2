/* translator.h: a recipe's map from pictures to pictures, as a routine of an engine. Each rank, or
 * each group of bands, runs it on one picture at a time, as each is normalised by its own
 * statistics. */
#ifndef GN_INFER_TRANSLATOR_H
#define GN_INFER_TRANSLATOR_H

#include "engine/engine.h"
#include "image/image.h"
#include "recipes/recipe.h"

/* Zeros translate as in training. */
typedef struct {
    bool backwards; /* against the direction of training; needs uses.both_ways */
    bool eval;      /* running statistics, and no dropout */
} gn_translate_mode;

typedef struct {
    /* The caller's choices. */
    const gn_recipe *recipe;
    gn_translate_mode mode;
    int width, height;
    gn_values values; /* of the result: the data's, or any others. The source has the data's */
    bool checked;     /* looks for pixels that are no numbers, which else come out black */

    gn_engine *engine;
    gn_image source, result; /* their shapes */
    int routine;
} gn_picture_translator;

/* The size nearest to `size` that the network takes. */
gn_size gn_translatable_size(const gn_recipe *recipe, gn_size size);

/* The least size that it takes, and that covers `size`. */
gn_size gn_padded_size(const gn_recipe *recipe, gn_size size);

/* Adds the routine to `engine`, whose plan fails if the network cannot take the mode or the size.
 * The translator must not move afterwards. */
void gn_translator_add(gn_picture_translator *translator, gn_engine *engine);

/* From the pixels of a `source` to those of a `result`. Dropout is a function of `seed`. False if
 * the check fails. */
bool gn_translator_run(const gn_picture_translator *translator, uint64_t seed, const void *source,
                       void *result);

/* The same for a source of the translator's size or less, which is mirrored at its right and lower
 * edges to fill that. `result` gets the source's size; the caller frees it. */
bool gn_translator_apply(const gn_picture_translator *translator, uint64_t seed,
                         const gn_image *source, gn_image *result);

/* For routines: the translation of pictures within the recipe's `low` and `high`. */
gn_val gn_translation_of(gn_scope *scope, const gn_recipe *recipe, gn_val picture,
                         gn_translate_mode mode);

#endif
