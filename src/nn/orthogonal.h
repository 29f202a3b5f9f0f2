/* orthogonal.h: orthogonal initial weights (Saxe et al. 2014). */
#ifndef GN_NN_ORTHOGONAL_H
#define GN_NN_ORTHOGONAL_H

#include "nn/state.h"

/* `gain` times a random matrix, of the first axis by the others, with orthonormal rows; or
 * columns, if there are fewer of those. */
gn_init gn_orthogonal(double gain);

#endif
