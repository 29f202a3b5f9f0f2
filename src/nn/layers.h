/* layers.h: the usual layers, with PyTorch's tensor names. Results are stored like their input. */
#ifndef GN_NN_LAYERS_H
#define GN_NN_LAYERS_H

#include "nn/net.h"

/* Which statistics a batch norm uses. Dropout is on with all but the last. */
typedef enum {
    GN_BATCH_TRACKED, /* the whole batch's, over all ranks, and the running ones follow */
    GN_BATCH,         /* the same, for a pass that only repeats or probes another */
    GN_EACH_ALONE,    /* as if each sample were a batch of its own */
    GN_RUNNING,
} gn_statistics;

/* `weight` [out, in, side, side], at first N(0, 2 / fan-in) (He et al. 2015). */
gn_val gn_he_kernel(gn_net net, int64_t out, int64_t in, int side);

/* Uniform within 1 / sqrt(fan), which is how PyTorch starts a layer. */
gn_init gn_within_fan(int64_t fan);

/* Adds `bias`, [C]. One that a norm takes out again is `cancelled`: its gradient is then exactly
 * zero, and not rounding noise, which Adam would blow up to full steps. */
gn_val gn_biased(gn_net net, gn_val x, gn_init init, bool cancelled);

/* (x - mean) / sqrt(variance + 1e-5) over `axes`, which exclude the samples. */
gn_val gn_standardized(gn_val x, int axes);

/* Ioffe and Szegedy 2015. `scale` is how its weight starts. */
gn_val gn_batch_norm(gn_net net, gn_val x, gn_statistics statistics, double epsilon, gn_init scale);

/* Zeroes half of the elements and doubles the rest. `index` tells a pass's dropouts apart. */
gn_val gn_dropout(gn_scope *scope, gn_val x, int index);

/* -log softmax(logits) at the class that `one_hot` marks, [N,1,1,1]. */
gn_val gn_cross_entropy(gn_val logits, gn_val one_hot);

gn_val gn_gelu(gn_val x); /* x P(N(0,1) < x) */

#endif
