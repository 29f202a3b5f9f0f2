/* r3gan.h: the networks of Huang et al. 2024, The GAN is dead; long live the GAN! Two plain
 * residual networks with grouped convolutions, and no normalisation. */
#ifndef GN_MODELS_R3GAN_H
#define GN_MODELS_R3GAN_H

#include "nn/net.h"

enum { GN_R3GAN_MAX_STAGES = 13, GN_R3GAN_MAX_BLOCKS = 32 };

/* Stage s works on pictures of side 4 << s, in G and in D alike. */
typedef struct {
    int stages, channels, classes, z_dim;
    int widths[GN_R3GAN_MAX_STAGES], blocks[GN_R3GAN_MAX_STAGES], groups[GN_R3GAN_MAX_STAGES];
} gn_r3gan;

/* z, followed by the label's embedding if there are classes. */
gn_val gn_r3gan_latent(gn_net net, const gn_r3gan *nets, gn_val z, gn_val label);
gn_val gn_r3gan_generator(gn_net net, const gn_r3gan *nets, gn_val latent);

/* Every bias of one pass through D, and the sum that it went into. */
enum { GN_R3GAN_MAX_BIASES = 2 * GN_R3GAN_MAX_STAGES * GN_R3GAN_MAX_BLOCKS };
typedef struct {
    int count;
    gn_val bias[GN_R3GAN_MAX_BIASES], sum[GN_R3GAN_MAX_BIASES];
} gn_r3gan_biases;

/* The logits. D is piecewise linear in the image and the biases together, and no sample affects
 * another. `biases` is added to, unless it is NULL. */
gn_val gn_r3gan_discriminator(gn_net net, const gn_r3gan *nets, gn_val image, gn_val label,
                              gn_r3gan_biases *biases);

#endif
