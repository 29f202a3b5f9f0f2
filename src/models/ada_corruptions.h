/* ada_corruptions.h: ADA's image filter and noise (Karras et al. 2020, appendix B.2). Each step
 * acts with probability `p`, and `side` starts the names of its draws. */
#ifndef GN_MODELS_ADA_CORRUPTIONS_H
#define GN_MODELS_ADA_CORRUPTIONS_H

#include "nn/net.h"

/* Amplifies or weakens four bands of frequencies. A side must exceed 21 pixels. */
gn_val gn_ada_filtered(gn_scope *scope, const char *side, gn_val image, gn_val p);

gn_val gn_ada_noisy(gn_scope *scope, const char *side, gn_val image, gn_val p);

#endif
