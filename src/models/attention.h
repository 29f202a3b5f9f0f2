/* attention.h: the attention block of lightweight-gan. */
#ifndef GN_MODELS_ATTENTION_H
#define GN_MODELS_ATTENTION_H

#include "nn/net.h"

/* x, plus linear attention over all pixels (Shen et al. 2021) beside plain attention over each
 * pixel's 3x3 neighbourhood. */
gn_val gn_attend(gn_net net, gn_val x);

#endif
