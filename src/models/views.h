/* views.h: the random views that contrastive learning compares (Chen et al. 2020, SimCLR). */
#ifndef GN_MODELS_VIEWS_H
#define GN_MODELS_VIEWS_H

#include "nn/net.h"

/* Square RGB pictures in [0, 1], with their colours jittered, perhaps grey, flipped or blurred, and
 * then cropped. `name` starts the names of the draws. No gradient passes. */
gn_val gn_random_view(gn_scope *scope, const char *name, gn_val x);

#endif
