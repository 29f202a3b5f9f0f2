/* families.h: every --cfg. Each is defined in the file of its family. */
#ifndef GN_RECIPES_FAMILIES_H
#define GN_RECIPES_FAMILIES_H

#include "recipes/recipe.h"

extern const gn_family gn_stylegan2_family, gn_stylegan3_t_family, gn_stylegan3_r_family;
extern const gn_family gn_pix2pix_family, gn_cyclegan_family, gn_lightweight_family;
extern const gn_family gn_alexnet_family, gn_alexnet_bn_family, gn_vgg_a_family, gn_vgg_d_family;

#endif
