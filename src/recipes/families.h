/* families.h: every --cfg. Each is defined in the file of its family. */
#ifndef GN_RECIPES_FAMILIES_H
#define GN_RECIPES_FAMILIES_H

#include "recipes/recipe.h"

/* X(id, cfg) stands for gn_<id>_family, whose name is `cfg`. */
#define GN_FAMILIES(X)                                                                             \
    X(stylegan2, "stylegan2")                                                                      \
    X(stylegan3_t, "stylegan3-t")                                                                  \
    X(stylegan3_r, "stylegan3-r")                                                                  \
    X(pix2pix, "pix2pix")                                                                          \
    X(cyclegan, "cyclegan")                                                                        \
    X(lightweight, "lightweight")                                                                  \
    X(alexnet, "alexnet")                                                                          \
    X(alexnet_bn, "alexnet-bn")                                                                    \
    X(vgg_a, "vgg-a")                                                                              \
    X(vgg_d, "vgg-d")

#define GN_DECLARE_FAMILY(id, cfg) extern const gn_family gn_##id##_family;
GN_FAMILIES(GN_DECLARE_FAMILY)

extern const gn_family *const gn_families[]; /* ends in NULL */

#endif
