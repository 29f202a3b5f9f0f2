/* units.h: between a picture's own channels and units and a network's. */
#ifndef GN_INFER_UNITS_H
#define GN_INFER_UNITS_H

#include "recipes/recipe.h"

/* On the host: new pictures for one side of a network. */

/* Whether the picture is taken to be in the units of the training data. */
bool gn_in_trained_units(const gn_recipe *recipe, int side, const gn_image *header);

/* Its black and white: the training data's, else those of its type. Zeros if it has none. */
gn_range gn_assumed_range(const gn_recipe *recipe, int side, const gn_image *header);

/* Whether its channels can become the network's. The message gives only the reason. */
bool gn_check_channels(const gn_recipe *recipe, int side, const gn_image *header, gn_error *err);

/* Gives it the channels and values of the training data. Missing values become black. */
void gn_conform_picture(const gn_recipe *recipe, int side, gn_image *image, gn_range range);

/* How `feed` would resize that part of it, with any crop at the centre. */
gn_resampling gn_central_sample(const gn_feed *feed, gn_box part, const gn_values *values);

/* In routines. */

gn_dtype gn_values_dtype(const gn_values *values);

/* From `range` to the recipe's `low` and `high`, and back. */
gn_val gn_from_units(const gn_recipe *recipe, gn_val picture, gn_range range);
gn_val gn_to_units(const gn_recipe *recipe, gn_val picture, gn_range range);

/* A network's picture as a gn_image of `values` holds it, cut off at black and white. Whole numbers
 * that are held as floats are not rounded yet. */
gn_val gn_stored_picture(const gn_recipe *recipe, gn_val picture, const gn_values *values);

#endif
