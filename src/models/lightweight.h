/* lightweight.h: the networks of lightweight-gan, after FastGAN (Liu et al. 2021). Pictures are
 * square and in [0, 1]. */
#ifndef GN_MODELS_LIGHTWEIGHT_H
#define GN_MODELS_LIGHTWEIGHT_H

#include "nn/layers.h"

enum { GN_LIGHTWEIGHT_Z = 256 };

typedef struct {
    int side, channels;
    int64_t most_channels;
    int attended; /* the sum of the sides, all powers of two, that get attention */
    bool antialias;
    bool patch_logits;    /* 5x5 from the main path, not one */
    bool frequency_gates; /* they pool by a cosine transform, not by attention */
} gn_lightweight;

/* Such a gate weighs a channel's pixel by the product of this along GN_H and along GN_W. */
float gn_lightweight_cosine(int64_t side, int64_t channels, int axis, int64_t channel, int64_t at);

/* z is [N,1,1,GN_LIGHTWEIGHT_Z]. */
gn_val gn_lightweight_generator(gn_net net, const gn_lightweight *nets, gn_val z,
                                gn_statistics statistics, gn_noise_mode noise);

typedef struct {
    gn_val logits, logits32; /* [N,1,1,1 or 25] and [N,1,1,1] */
    gn_val f16, f8;          /* the main path's last features, by their side */
} gn_verdicts;

gn_verdicts gn_lightweight_discriminator(gn_net net, const gn_lightweight *nets, gn_val picture);

/* The squared error, [N,1,1,1], with which D's decoders rebuild `picture` from its features. */
gn_val gn_lightweight_reconstruction(gn_net net, const gn_lightweight *nets, gn_val picture,
                                     gn_verdicts seen);

#endif
