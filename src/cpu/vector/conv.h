/* conv.h: a convolution or one of its two derivatives, and the methods that compute it. */
#ifndef GN_CPU_VECTOR_CONV_H
#define GN_CPU_VECTOR_CONV_H

#include "cpu/vector/matrix.h"

/* x is [samples, height, width, inputs], y is [samples, rows, columns, outputs] and w is
 * [outputs, inputs, kernel_rows, kernel_columns]. `op` says which of them is written. */
typedef struct {
    gn_op op;
    int64_t samples, height, width, inputs, rows, columns, outputs;
    int64_t kernel_rows, kernel_columns, taps, stride, pad_top, pad_left;
    float gain;
    bool accumulate;
    int threads;

    const gn_job *job;
    float *x, *w, *y, *scratch;
} convolution;

/* `scratch` counts floats, and looks at no address. */
typedef struct {
    void (*run)(const convolution *conv);
    int64_t (*scratch)(const convolution *conv);
} conv_method;

#define direct_method PER_ISA(gn_conv_direct)
extern const conv_method direct_method;

INLINE int64_t conv_pixels(const convolution *conv)
{
    return conv->samples * conv->rows * conv->columns;
}

INLINE int64_t conv_weights(const convolution *conv)
{
    return conv->outputs * conv->inputs * conv->taps;
}

/* For gn_parallel. A multiply-add in registers costs a small part of a float in memory. */
INLINE int64_t conv_work(const convolution *conv)
{
    return (conv_pixels(conv) / 4 + 1) * conv_weights(conv);
}

#endif
