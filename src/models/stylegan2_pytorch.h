/* stylegan2_pytorch.h: the networks of lucidrains' stylegan2-pytorch. They share ideas with
 * StyleGAN2, but no layer. Pictures are square and in [0, 1]. */
#ifndef GN_MODELS_STYLEGAN2_PYTORCH_H
#define GN_MODELS_STYLEGAN2_PYTORCH_H

#include "models/codebook.h"

enum { GN_STYLED_MOST_BLOCKS = 10 };

typedef struct {
    int side, channels, z_dim, map_depth;
    int64_t capacity, most_channels, codes;
    double map_gain;
    bool no_const; /* the first features come from the styles */

    /* By block, counting from the picture's end of G and of D. */
    bool attended[GN_STYLED_MOST_BLOCKS], quantized[GN_STYLED_MOST_BLOCKS];
} gn_styled_nets;

/* G's blocks, each with a style of its own. D has one more. */
int gn_styled_blocks(const gn_styled_nets *nets);

/* w of each z, [N,1,any,z_dim]. */
gn_val gn_styled_mapping(gn_net net, const gn_styled_nets *nets, gn_val z);

/* `noise` is [N or 1,side,side,1], and uniform in [0, 1). */
gn_val gn_styled_generator(gn_net net, const gn_styled_nets *nets, const gn_val *ws, gn_val noise);

/* D, ahead of its last layer: [N,1,1,features] in float32. It moves `books`, one for each block,
 * and adds their errors to `error`. */
gn_val gn_styled_features(gn_net net, const gn_styled_nets *nets, gn_val picture,
                          gn_codebook *books, gn_val *error);
gn_val gn_styled_logit(gn_net net, gn_val features);

/* The fixed random layers in whose results views are compared. */
gn_val gn_styled_projection(gn_net net, gn_val features);

#endif
