/* separable.h: data for which a convolution or a matrix product of any size has a known result.
 *
 * Where each operand is an outer product of one vector for each axis, so is the result, and its
 * vectors follow from theirs by dot products and one-dimensional convolutions. */
#ifndef GN_CUDA_SEPARABLE_H
#define GN_CUDA_SEPARABLE_H

#include "compile/kernel.h"

enum { GN_SEPARABLE_RESULT = 2 };

/* The two inputs, weights being float32 [O,I,KH,KW], and the result. Each has the vectors of its
 * four axes in a row. The result's elements are about `gain` in size. */
typedef struct {
    gn_shape shapes[3];
    float *factors[3];
    float gain;
} gn_separable;

static inline int64_t gn_factor_count(gn_shape shape)
{
    return shape.d[0] + shape.d[1] + shape.d[2] + shape.d[3];
}

/* False for any other op. */
bool gn_separable_make(const gn_kernel *kernel, gn_separable *data);
void gn_separable_free(gn_separable *data);

#endif
