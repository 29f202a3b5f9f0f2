/* factors.h: gradients that are never stored.
 *
 * A convolution's weight gradient is a product of two activations, x and y. For a dense layer, or
 * in the depths of a U-Net, those are far smaller than the weights. Then the backward pass keeps
 * them instead, the ranks exchange them, and the update multiplies out a few rows at a time. */
#ifndef GN_NN_FACTORS_H
#define GN_NN_FACTORS_H

#include "nn/scope.h"

/* Before the layout: marks the weights for which that pays, and adds ports for their factors. */
void gn_choose_factored(gn_scope *scope);

/* gn_backward, which also stores the factors. */
void gn_backward_with_factors(gn_scope *scope, gn_val loss);

/* For the update. `weight` is an index among the state's variables. */

/* Rows of the gradient, summed over the ranks. Those past its end are zero. */
gn_val gn_factored_rows(gn_scope *scope, int weight, int64_t first, int64_t rows);

/* Is finite only if the squares of this rank's term of the gradient are, after scaling. */
gn_val gn_factored_energy(gn_scope *scope, int weight, gn_val scale);

#endif
