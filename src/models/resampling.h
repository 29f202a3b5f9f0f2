/* resampling.h: the fixed filters that several networks change size with. */
#ifndef GN_MODELS_RESAMPLING_H
#define GN_MODELS_RESAMPLING_H

#include "graph/graph.h"

/* The mean of each window. Its padding counts, as zeros. */
gn_val gn_averaged(gn_val x, gn_pool_attrs window);

/* A square at another `side`, a multiple or a divisor of its own, by repeating or skipping. */
gn_val gn_nearest(gn_val x, int side);

/* Filtered along both axes with (outer, 1 - 2 outer, outer), the border mirrored. */
gn_val gn_smoothed(gn_val x, float outer);
gn_val gn_blurred(gn_val x); /* with (1, 2, 1) / 4 */

/* Twice the size, bilinearly, with the edge repeated. */
gn_val gn_doubled(gn_val x);

#endif
