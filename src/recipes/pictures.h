/* pictures.h: for generators that take their pictures at the data's size, with StyleGAN's --cond
 * and --mirror, which the family declares. */
#ifndef GN_RECIPES_PICTURES_H
#define GN_RECIPES_PICTURES_H

#include "recipes/recipe.h"

void gn_wants_pictures(const gn_options *options, gn_feed *feed);

/* Checks the size, channels and labels against the data, and sets the recipe's feed and classes. */
bool gn_take_pictures(gn_recipe *recipe, gn_options *options, gn_error *err);

#endif
