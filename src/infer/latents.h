/* latents.h: w as other programs save it: .npy, .npz or safetensors. */
#ifndef GN_INFER_LATENTS_H
#define GN_INFER_LATENTS_H

#include "recipes/recipe.h"

/* Start from {0}, and free `ws`. */
typedef struct {
    float *ws; /* [count, uses.ws, w_dim] */
    int64_t count;
} gn_latents;

/* Appends the file's. It holds [N, layers, w_dim] or [layers, w_dim]; or one w for all layers, as
 * [N, 1, w_dim], [N, w_dim] or [w_dim]. Of several arrays it takes the one named w. */
bool gn_latents_read(gn_latents *latents, const char *path, const gn_uses *uses, gn_error *err);

#endif
