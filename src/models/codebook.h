/* codebook.h: feature quantisation (Zhao et al. 2020), with codes that follow their features by
 * moving averages (van den Oord et al. 2017). */
#ifndef GN_MODELS_CODEBOOK_H
#define GN_MODELS_CODEBOOK_H

#include "nn/net.h"

/* A codebook as it moves within one pass. Start it as {0}. */
typedef struct {
    gn_net net;
    gn_val codes, sums; /* [1,1,channels,codes] */
    gn_val counts;      /* [1,1,1,codes] */
} gn_codebook;

/* Replaces each pixel of x by the nearest of `codes` codes, which derivatives take for the
 * identity, and adds each sample's mean squared change to `error`. The book then moves towards the
 * features of the whole batch. */
gn_val gn_quantized(gn_net net, gn_codebook *book, int64_t codes, gn_val x, gn_val *error);

/* At the end of the pass, keeps the book for later ones. Accepts one that was never used. */
void gn_codebook_keep(const gn_codebook *book);

#endif
