/* families.h: every --cfg. Each is defined in the file of its family. */
#ifndef GN_RECIPES_FAMILIES_H
#define GN_RECIPES_FAMILIES_H

#include "recipes/recipe.h"

/* X(id, cfg) stands for gn_<id>_family, whose name is `cfg`. */
#define GN_FAMILIES(X)                                                                             \
    X(stylegan2, "stylegan2")                                                                      \
    X(stylegan3_t, "stylegan3-t")                                                                  \
    X(stylegan3_r, "stylegan3-r")                                                                  \
    X(stylegan2_pytorch, "stylegan2-pytorch")                                                      \
    X(r3gan, "r3gan")                                                                              \
    X(pix2pix, "pix2pix")                                                                          \
    X(cyclegan, "cyclegan")                                                                        \
    X(colorization, "colorization")                                                                \
    X(lightweight, "lightweight")                                                                  \
    GN_CLASSIFIER_FAMILIES(X)

#define GN_CLASSIFIER_FAMILIES(X)                                                                  \
    X(alexnet, "alexnet")                                                                          \
    X(alexnet_bn, "alexnet-bn")                                                                    \
    X(alexnet_towers, "alexnet-towers")                                                            \
    X(overfeat, "overfeat")                                                                        \
    X(vgg_a, "vgg-a")                                                                              \
    X(vgg_b, "vgg-b")                                                                              \
    X(vgg_d, "vgg-d")                                                                              \
    X(vgg_e, "vgg-e")                                                                              \
    X(vgg_bn, "vgg-bn")                                                                            \
    X(googlenet, "googlenet")                                                                      \
    X(googlenet_bn, "googlenet-bn")                                                                \
    X(nin_bn, "nin-bn")                                                                            \
    X(squeezenet, "squeezenet")

#define GN_DECLARE_FAMILY(id, cfg) extern const gn_family gn_##id##_family;
GN_FAMILIES(GN_DECLARE_FAMILY)

/* Those, and then a trainer's own. Both change only at the start, by gn_families_add. */
extern const gn_family *gn_families[]; /* ends in NULL */
extern char gn_family_names[];         /* "|stylegan2|stylegan3-t|..." */

/* `more` ends in NULL, or is NULL. It is borrowed for good. */
bool gn_families_add(const gn_family *const *more, gn_error *err);

const gn_family *gn_family_named(const char *cfg); /* or NULL */

/* For the --cfg that a file stores: fails if only another trainer has that family. */
bool gn_family_check_stored(const char *cfg, gn_error *err);

#endif
