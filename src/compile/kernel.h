/* kernel.h: one piece of work for a backend, without its addresses. */
#ifndef GN_COMPILE_KERNEL_H
#define GN_COMPILE_KERNEL_H

#include "graph/op.h"

enum { GN_MAX_INPUTS = 12, GN_MAX_OUTPUTS = 6, GN_MAX_STEPS = 64 };

/* Step i makes value i from earlier values. For GN_FN_INPUT, arg[0] is the input's number. */
typedef struct {
    gn_function function;
    uint8_t arg[4];
} gn_map_step;

/* An input broadcasts along its axes of length 1. A windowed one does not: it is read at the
 * position plus `offset`, and is 0 outside. */
typedef struct {
    int64_t offset[GN_RANK];
    int64_t windowed;
} gn_map_input;

typedef struct {
    int32_t value;
    gn_reduce_attrs reduce;
} gn_map_output;

/* GN_OP_MAP, the one general fusion: the steps run in float32 at every position of `space`, and
 * each output takes one value, whole or reduced. Reduced outputs are float32, and their sums are
 * taken in a fixed order and in blocks, so that they repeat and stay accurate. Storing an integer
 * type truncates a value that is in range. A whole output may be the memory of a whole input, so
 * read a position's inputs before writing its outputs. */
typedef struct {
    gn_shape space;
    int64_t steps;
    gn_map_step step[GN_MAX_STEPS];
    gn_map_input in[GN_MAX_INPUTS];
    gn_map_output out[GN_MAX_OUTPUTS];
} gn_map;

/* The convolution that a kernel belongs to, whichever of its three derivatives `op` is. */
typedef struct {
    gn_shape x, w, y;
    gn_op op;
    gn_dtype dtype; /* of x and y */
} gn_conv_problem;

static inline int64_t gn_conv_groups(const gn_conv_problem *conv)
{
    return conv->x.d[GN_C] / conv->w.d[1];
}

/* Inputs are as graph/op.h lists them, with one exception. Where the target has a form for the
 * weights of a GN_OP_CONV or GN_OP_CONV_DX, input 1 is that form, as GN_U8 bytes, with the gain
 * already in it. GN_OP_PACK_WEIGHTS makes it from the float32 weights, and has the `conv` and
 * `attrs` of the first convolution that reads it. Likewise a GN_OP_CONV_DW then gives that form,
 * without the gain, and GN_OP_UNPACK_WEIGHTS makes the float32 gradient of it. */
typedef struct {
    gn_op op;
    int inputs, outputs;
    gn_type in[GN_MAX_INPUTS], out[GN_MAX_OUTPUTS];

    /* Add to the float32 output what would be stored. For maps and weights' gradients only. */
    bool accumulate[GN_MAX_OUTPUTS];

    /* A collective in place, which later kernels do not wait for: it is done when the program is.
     * A rank's own part is at its rank's position in the whole. A GN_OP_HALO in the background is
     * done after the next GN_OP_JOIN_BANDS or GN_OP_WAIT. That has no operands. */
    bool background;

    int64_t scratch_bytes;
    gn_attrs attrs;
    gn_conv_problem conv;
    gn_map map;
} gn_kernel;

/* Arithmetic by the direct method, a multiply-add being two; and the bytes of all operands. */
double gn_kernel_flops(const gn_kernel *kernel);
double gn_kernel_traffic(const gn_kernel *kernel);

#endif
