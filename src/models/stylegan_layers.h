/* stylegan_layers.h: what the StyleGAN networks share. Weights are stored as N(0,1), and scaled
 * by their fan-in where they are used. */
#ifndef GN_MODELS_STYLEGAN_LAYERS_H
#define GN_MODELS_STYLEGAN_LAYERS_H

#include "models/stylegan.h"

/* Blocks are named r = 4, 8, ... top. A picture that is no square power of two starts from a base
 * other than 4x4, such as 5x3 for 640x384, and doubles as often as a square one of side `top`. */
int gn_stylegan_top(const gn_stylegan *nets);
int64_t gn_stylegan_width(const gn_stylegan *nets, int r); /* channels of block r */
gn_dtype gn_stylegan_block_type(gn_net net, const gn_stylegan *nets, int r);

gn_activation gn_stylegan_act(double clamp);
gn_val gn_stylegan_binomial(gn_net net); /* the taps [1,3,3,1] / 8 */

/* x / sqrt(mean x^2), over each sample's features. */
gn_val gn_unit_length(gn_val x);

/* lr (weight x / sqrt(in) + bias): a small `lr` slows the layer's learning. */
gn_val gn_equalized_dense(gn_net net, gn_val x, int64_t out, double lr, double initial_bias);

/* `depth` slow dense layers, fc0 ..., each with the activation. */
gn_val gn_mapping_layers(gn_net net, gn_val x, int depth, int64_t width);

/* Weight modulation (StyleGAN2, eq. 1-3) as scales of the activations, so that the batch shares
 * one kernel: conv(x * in, weight * gain) * out. */
typedef struct {
    gn_val in, out;
    double gain;
} gn_modulation;

/* styles [N,1,1,I], weight [O,I,K,K]; `dtype` is how the activations are stored. */
gn_modulation gn_demodulated(gn_val styles, gn_val weight, gn_dtype dtype);

gn_val gn_stylegan2_synthesis(gn_net net, const gn_stylegan *nets, const gn_val *ws,
                              gn_synthesis_mode mode);
gn_val gn_stylegan3_synthesis(gn_net net, const gn_stylegan *nets, const gn_val *ws,
                              gn_synthesis_mode mode);

#endif
