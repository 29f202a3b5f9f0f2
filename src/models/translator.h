/* translator.h: the networks of pix2pix (Isola et al. 2017) and CycleGAN (Zhu et al. 2017).
 * They are convolutional throughout, so one set of weights takes pictures of many sizes. */
#ifndef GN_MODELS_TRANSLATOR_H
#define GN_MODELS_TRANSLATOR_H

#include "nn/layers.h"

typedef struct {
    int levels, blocks; /* of a U-Net, or else of a ResNet */
    int layers;         /* of the patch discriminator; 0 for the one that sees single pixels */
    int64_t g_width, d_width;
    enum { GN_NORM_NONE, GN_NORM_INSTANCE, GN_NORM_BATCH } norm;
    bool dropout;
    enum { GN_START_NORMAL, GN_START_XAVIER, GN_START_KAIMING, GN_START_ORTHOGONAL } start;
    double gain;
} gn_translator;

/* The height or width nearest to `side` that the generator takes. */
int gn_translator_nearest_side(const gn_translator *nets, int side);

/* The least side that the discriminator takes. */
int gn_patch_discriminator_least_side(const gn_translator *nets);

/* A picture of `channels` in [-1, 1], the size of `picture`. */
gn_val gn_translate(gn_net net, const gn_translator *nets, gn_val picture, int64_t channels,
                    gn_statistics statistics);

/* A one-channel map of logits. */
gn_val gn_patch_discriminator(gn_net net, const gn_translator *nets, gn_val picture,
                              gn_statistics statistics);

#endif
