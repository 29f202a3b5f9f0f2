/* stylegan.h: the networks of StyleGAN2 (Karras et al. 2020) and StyleGAN3 (Karras et al. 2021).
 * They differ in the synthesis network alone. */
#ifndef GN_MODELS_STYLEGAN_H
#define GN_MODELS_STYLEGAN_H

#include "nn/net.h"

enum { GN_STYLEGAN_MAX_WS = 28 };

typedef struct {
    enum { GN_STYLEGAN2, GN_STYLEGAN3_T, GN_STYLEGAN3_R } kind;
    int width, height, channels, classes;
    int z_dim, w_dim, map_depth;
    int64_t cbase, cmax;
    double clamp; /* may be INFINITY */
    int group;    /* samples in one of D's stddev groups */
    int frozen;   /* D's first convolutions that do not train */
} gn_stylegan;

typedef struct {
    bool random_noise, const_noise; /* neither: no noise */
    bool tracks;                    /* updates the running magnitudes */
} gn_synthesis_mode;

/* Refuses a size that the networks cannot make, naming the nearest that they can. */
bool gn_stylegan_check_size(const gn_stylegan *nets, gn_error *err);

int gn_stylegan_ws(const gn_stylegan *nets); /* how many w the synthesis takes */

/* z [N,1,1,Z] and label [N,1,1,K], or GN_NONE, give w [N,1,1,W]. */
gn_val gn_stylegan_mapping(gn_net net, const gn_stylegan *nets, gn_val z, gn_val label);
gn_val gn_stylegan_w_avg(gn_net net, const gn_stylegan *nets);

gn_val gn_stylegan_synthesis(gn_net net, const gn_stylegan *nets, const gn_val *ws,
                             gn_synthesis_mode mode);

/* Logits [N,1,1,1]. */
gn_val gn_stylegan_discriminator(gn_net net, const gn_stylegan *nets, gn_val image, gn_val label);

#endif
