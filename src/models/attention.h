/* attention.h: the attention blocks of lightweight-gan and stylegan2-pytorch. */
#ifndef GN_MODELS_ATTENTION_H
#define GN_MODELS_ATTENTION_H

#include "nn/net.h"

/* x, plus linear attention over all pixels (Shen et al. 2021) beside plain attention over each
 * pixel's 3x3 neighbourhood. */
gn_val gn_attend(gn_net net, gn_val x);
gn_val gn_attend_globally(gn_net net, gn_val x); /* with the former alone */

/* Standardises each pixel over its channels, then scales by `g` and shifts by `b`. */
gn_val gn_channel_norm(gn_net net, gn_val x);

#endif
