/* families.h: every --cfg. Each is defined in the file of its family. */
#ifndef GN_RECIPES_FAMILIES_H
#define GN_RECIPES_FAMILIES_H

#include "recipes/recipe.h"

extern const gn_family gn_stylegan2_family, gn_stylegan3_t_family, gn_stylegan3_r_family;

#endif
