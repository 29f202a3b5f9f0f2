/* route.h: which kernels carry out an op, and how they divide its scratch. All of it is formula,
 * shared by the memory plan and by the code that launches. */
#ifndef GN_CUDA_PLAN_ROUTE_H
#define GN_CUDA_PLAN_ROUTE_H

#include "compile/target.h"
#include "cuda/plan/walk.h"

/* c[b,m,n] = sum_k a[b,m,k] b[b,k,n] in float32. Strides count elements; c is dense. */
enum { GN_PRODUCT_ROWS = 32, GN_PRODUCT_COLUMNS = 64, GN_PRODUCT_DEPTH = 32 };
typedef struct {
    int64_t batch, m, n, k;
    int64_t a_m, a_k, b_k, b_n;
} gn_product;

gn_product gn_matmul_product(const gn_kernel *kernel);
bool gn_matmul_suits_library(const gn_kernel *kernel);    /* it is large enough for tensor cores */
gn_product gn_dense_product(const gn_conv_problem *conv); /* a and b are the kernel's inputs, */
                                                          /* exchanged for GN_OP_CONV_DW */

/* Into how many parts k is cut, so that a product with few tiles still fills the card. */
int64_t gn_product_parts(gn_product product);
bool gn_product_needs_finish(gn_product product); /* else a tile's last block adds its parts */
int64_t gn_product_scratch_bytes(gn_product product);

enum { GN_THIN_CHANNELS = 4, GN_THIN_WIDTH = 8 };
typedef enum {
    GN_BY_CUDNN,
    GN_BY_PRODUCT, /* a dense layer on few samples */
    GN_BY_THIN,    /* 1x1, with at most GN_THIN_CHANNELS on one side: to and from RGB */
} gn_conv_way;

typedef struct {
    gn_conv_way by;
    int64_t scratch_bytes;

    /* GN_BY_THIN: the walk over the wide side. */
    gn_walk walk;

    /* GN_BY_CUDNN: one call's problem. It may hold fewer samples than the whole, and more channels.
     * `w` is [O,KH,KW,I]. A staged x starts at `origin` (row, column) of the real one. */
    gn_shape x, w, y;
    int64_t pad_before[2], pad_after[2], origin[2];
    bool stages_x, stages_y, packs_w;
    bool tensor_cores;
    int64_t x_at, y_at, w_at, workspace_at, workspace_bytes; /* in scratch */
} gn_conv_route;

gn_conv_route gn_route_conv(const gn_target *target, const gn_conv_problem *conv,
                            gn_conv_attrs attrs);

/* Whether a convolution also unpacks the weights' gradient, and leaves that to no later kernel. */
static inline bool gn_conv_unpacks(const gn_kernel *conv, const gn_conv_route *route)
{
    return conv->op == GN_OP_CONV_DW && route->packs_w && conv->out[0].dtype == GN_F32;
}

/* Long separable filters run along one axis into float32 scratch, then along the other. */
int64_t gn_fir_scratch_bytes(gn_shape x, gn_shape taps, gn_shape y, gn_fir_attrs attrs);

/* Whether the kernel for StyleGAN2's short filters can do a GN_OP_FIR. */
enum { GN_SLIDING_TAPS = 4 };
bool gn_fir_slides(const gn_kernel *kernel);

/* And that for long ones on pictures. */
enum { GN_TILED_CHANNELS = 4, GN_TILED_TAPS = 61, GN_TILED_RESAMPLING_TAPS = 12 };
bool gn_fir_tiles(const gn_kernel *kernel);

/* The streaming kernel takes factors up to GN_STREAM_FACTOR, with GN_STREAM_TAPS taps for each
 * phase, and needs no scratch. That for tensor cores takes StyleGAN3's own cases of these, in fp16.
 * The plain one has the middle tensor in scratch, then the scaled input, then the filters' own. */
enum { GN_STREAM_FACTOR = 4, GN_STREAM_TAPS = 6 };
typedef struct {
    bool streams, fits_mma;
    gn_shape middle;
    int64_t scaled_at, fir_at, plain_bytes, scratch_bytes;
} gn_filtered_route;

gn_filtered_route gn_route_filtered(const gn_kernel *kernel);

static inline bool gn_taps_are_separable(gn_shape taps)
{
    return taps.d[GN_H] == 1;
}

#endif
