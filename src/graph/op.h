/* op.h: the ops, and exactly what each computes. The set is closed under differentiation.
 *
 * Attributes have no padding, as nodes are compared by their bytes. An op's output size comes
 * from its output type, not from its attributes. Formulas along one axis hold along both. */
#ifndef GN_GRAPH_OP_H
#define GN_GRAPH_OP_H

#include "graph/band.h"
#include "graph/scalar.h"
#include "graph/shape.h"

/* The table of ops. Each row is X(NAME, name, rule, samples, flops, rows):
 *   rule     its gradient is gn_<rule>_rule, which stands beside its shape rule
 *   samples  a gn_sample_use
 *   flops    it is counted by <flops>_flops in compile/kernel.c
 *   rows     it runs on bands of rows by gn_<rows>_rows in compile/, or with `no` on the whole
 * The backends' tables are made from these rows, so an op that lacks a part does not link. */

// clang-format off

/* In graphs only: the compiler turns these into addresses and GN_OP_MAP. */
#define GN_GRAPH_OPS(X)                                                                            \
    /* () reads state */                                                                           \
    X(LOAD,           load,           no,             GN_APART,       no,       load)              \
    /* (x) writes or adds to state */                                                              \
    X(STORE,          store,          no,             GN_APART,       no,       store)             \
    /* () constants that the graph holds */                                                        \
    X(TABLE,          table,          no,             GN_APART,       no,       no)                \
    /* (x) the same bytes in another shape */                                                      \
    X(ALIAS,          alias,          alias,          GN_APART,       no,       alias)             \
    /* (up to three operands, broadcast to the node's shape) */                                    \
    X(POINTWISE,      pointwise,      pointwise,      GN_APART,       no,       pointwise)         \
    /* (x) y[i] = x[i + offset], 0 outside x: both slice and pad */                                \
    X(WINDOW,         window,         window,         GN_BY_ATTRS,    no,       window)            \
    /* (x) */                                                                                      \
    X(REDUCE,         reduce,         reduce,         GN_APART,       no,       reduce)            \
    /* (a node) another of its outputs, as for signs */                                            \
    X(SIGNS,          signs,          no,             GN_APART,       no,       no)

/* In programs only: see compile/kernel.h. */
#define GN_PROGRAM_OPS(X)                                                                          \
    X(MAP,            map,            no,             GN_MIXED,       no,       no)                \
    X(WAIT,           wait,           no,             GN_MIXED,       no,       no)                \
    X(UNPACK_WEIGHTS, unpack_weights, no,             GN_MIXED,       no,       no)                \
    X(PACK_WEIGHTS,   pack_weights,   no,             GN_MIXED,       no,       no)

/* Kernels whose method and scratch each backend plans by formula. */
#define GN_PLANNED_OPS(X)                                                                          \
    /* The three partial derivatives of <conv(x, w), y>: (x, w), (y, w) and (x, y). */             \
    /* w and dw are float32. */                                                                    \
    X(CONV,           conv,           conv,           GN_FIRST_APART, conv,     conv)              \
    X(CONV_DX,        conv_dx,        conv_dx,        GN_FIRST_APART, conv,     conv_dx)           \
    X(CONV_DW,        conv_dw,        conv_dw,        GN_SUMMED,      conv,     conv_dw)           \
    /* (a, b) float32 */                                                                           \
    X(MATMUL,         matmul,         matmul,         GN_APART,       matmul,   no)                \
    /* (x, taps) */                                                                                \
    X(FIR,            fir,            fir,            GN_APART,       fir,      fir)               \
    /* (x, first taps, second taps) gives y and, if wanted, signs */                               \
    X(FILTERED_ACT,   filtered_act,   filtered,       GN_APART,       filtered, no)                \
    /* (x, first taps, second taps, signs) */                                                      \
    X(FILTERED_MASK,  filtered_mask,  filtered,       GN_APART,       filtered, no)

/* Kernels that are one function on each backend: gn_cpu_<name> and gn_launch_<name>. */
#define GN_PLAIN_OPS(X)                                                                            \
    /* (x) */                                                                                      \
    X(PERMUTE,        permute,        permute,        GN_BY_ATTRS,    no,       no)                \
    /* (x) mirrors equal margins on, without repeating the edge; and (y) its adjoint */            \
    X(REFLECT,        reflect,        reflect,        GN_APART,       no,       reflect)           \
    X(FOLD,           fold,           reflect,        GN_APART,       no,       reflect)           \
    /* (values, key) the values at each window's first largest key; and (y, key) its adjoint */    \
    X(POOL,           pool,           pool,           GN_APART,       no,       pool)              \
    X(UNPOOL,         unpool,         pool,           GN_APART,       no,       pool)              \
    /* (x, matrix, taps) float32; and (y, matrix, taps) its adjoint in x */                        \
    X(WARP,           warp,           warp,           GN_APART,       warp,     no)                \
    X(UNWARP,         unwarp,         warp,           GN_APART,       unwarp,   no)                \
    /* (x, moves) */                                                                               \
    X(SHIFT,          shift,          shift,          GN_APART,       no,       no)                \
    /* (queries, keys) gives float32 scores; and (scores, values) its adjoint in the queries */    \
    X(NEIGHBOUR_QK,   neighbour_qk,   neighbour,      GN_APART,       no,       no)                \
    X(NEIGHBOUR_AV,   neighbour_av,   neighbour,      GN_APART,       no,       no)                \
    /* (x, band, perhaps halo) see graph/band.h */                                                 \
    X(BAND,           band,           no,             GN_APART,       no,       no)                \
    /* (places, clock, perhaps band) float32 */                                                    \
    X(RANDOM,         random,         no,             GN_APART,       no,       no)

/* (x) among the ranks that share a picture, in any type: see graph/band.h. */
#define GN_BAND_EXCHANGES(X)                                                                       \
    X(HALO,           halo,           no,             GN_APART,       no,       no)                \
    X(JOIN_BANDS,     join_bands,     no,             GN_APART,       no,       no)

/* Those, and these over all ranks, in float32. Parts are consecutive, in rank order. */
#define GN_COLLECTIVE_OPS(X)                                                                       \
    GN_BAND_EXCHANGES(X)                                                                           \
    X(ALL_GATHER,     all_gather,     all_gather,     GN_MIXED,       no,       ranks)             \
    X(REDUCE_SCATTER, reduce_scatter, reduce_scatter, GN_MIXED,       no,       ranks)             \
    X(ALL_REDUCE,     all_reduce,     all_reduce,     GN_MIXED,       no,       ranks)

#define GN_OPS(X) \
    GN_GRAPH_OPS(X) GN_PROGRAM_OPS(X) GN_PLANNED_OPS(X) GN_PLAIN_OPS(X) GN_COLLECTIVE_OPS(X)

/* Pairs that are linear in their first inputs, and there each other's adjoints. */
#define GN_ADJOINT_OPS(X)                                                                          \
    X(FIR, FIR) X(PERMUTE, PERMUTE) X(SHIFT, SHIFT) X(REFLECT, FOLD) X(POOL, UNPOOL)               \
    X(WARP, UNWARP) X(NEIGHBOUR_QK, NEIGHBOUR_AV)

#define GN_OP_ENUMERATOR(NAME, ...) GN_OP_##NAME,
#define GN_OP_CASE(NAME, ...) case GN_OP_##NAME:

typedef enum { GN_OPS(GN_OP_ENUMERATOR) } gn_op;
enum { GN_OP_COUNT = 0 GN_OPS(GN_ONE_MORE) };

// clang-format on

/* What an op does with the samples, along axis 0. It decides whether a batch can be sliced. */
typedef enum {
    GN_APART,       /* row n of the result comes from row n of each input that has several */
    GN_FIRST_APART, /* the same for its first input. Axis 0 of the others counts something else */
    GN_BY_ATTRS,    /* apart, unless its attributes move axis 0 */
    GN_SUMMED,      /* the result is a sum over the samples */
    GN_MIXED,
} gn_sample_use;

/* Bytes in a rank's state, the memory that outlives a program. In pass k of a program that runs
 * in micro-batches, the tensor is at offset + k * pass_stride. */
typedef struct {
    int64_t offset, pass_stride;
    gn_row_axis banded; /* unless zero, state holds only this rank's band of these rows */
} gn_location;

typedef struct {
    gn_location location;
    int64_t gradient;   /* load: where gn_backward adds its gradient, or -1 */
    int32_t accumulate; /* store */
    int32_t per_sample; /* axis 0 counts samples, so the compiler may slice along it */
} gn_state_attrs;

typedef struct {
    int32_t tag;      /* tells apart aliases that must stay distinct */
    int32_t detached; /* passes no gradient */
} gn_alias_attrs;

typedef enum {
    GN_KEEP_ALL,
    GN_OVER_PIXELS,   /* [N,H,W,C] to [N,1,1,C] */
    GN_OVER_CHANNELS, /* [N,H,W,C] to [N,H,W,1] */
} gn_reduction;

typedef struct {
    gn_reduction over;
    int32_t maximum; /* else the sum */
} gn_reduce_attrs;

/* y[n,p,q,o] = gain * sum x[n, p stride + ky - pad_top, q stride + kx - pad_left, i] w[o,i,ky,kx],
 * with x zero outside. A dense layer is the case H = W = KH = KW = 1. If x has G times as many
 * channels as w has inputs, I, there are G groups: output o reads x's from I floor(o G / O) on. */
typedef struct {
    int32_t stride, pad_top, pad_left;
    float gain;
    int32_t strict; /* float32 operands do not round to TF32 */
} gn_conv_attrs;

/* y[b0,b1] = a[b0,b1] b[b0,b1], the matrices being the last two axes, transposed where asked. */
typedef struct {
    int32_t transpose_a, transpose_b;
    int32_t strict; /* as for convolutions */
} gn_matmul_attrs;

/* x is read as `dims`; axis i of the output is its axis order[i]. */
enum { GN_PERMUTE_RANK = 6 };
typedef struct {
    int64_t dims[GN_PERMUTE_RANK];
    int32_t order[GN_PERMUTE_RANK];
} gn_permute_attrs;

/* y[o] = sum_k f[k] z[o down + k - pad], where z[j] = x[j / up] if `up` divides j and that is
 * inside x, else 0. f is the taps, reversed if `flip`: float32 [1,1,T,1], applied along each axis
 * in turn, or [1,T,T,1]. The result is multiplied by `gain` once. */
typedef struct {
    int32_t up, down, pad, flip;
    float gain;
} gn_fir_attrs;

/* For a GPU, the compiler lets a filter absorb the pointwise work beside it (compile/absorb.c). */
typedef enum {
    GN_FIR_ALONE,
    GN_FIR_OF_ACT, /* (x, taps, bias) fir(act(x + bias)) */

    /* (x, taps, bias, scale, noise, strength, style) gives style act(scale raw + strength noise +
     * bias), where raw is fir(x). */
    GN_FIR_STYLED,

    /* (x, taps, bias?, key, other?) gives raw = fir(x) + other times act's slope: at key + bias,
     * or without a bias, where act gives key. */
    GN_FIR_SLOPED,
} gn_fir_form;

/* `key` and `other` are like the result. The rest are float32: noise is [N,H,W,1], scale and style
 * [N,1,1,C], bias and strength [1,1,1,C]. There may be more outputs: `raw`, like the result, and
 * for GN_FIR_SLOPED the float32 sums of the result over patches of pixels. */
enum { GN_PATCH_ROWS = 16, GN_PATCH_COLUMNS = 2 };
typedef struct {
    gn_fir_attrs fir;
    gn_fir_form form;
    int32_t has_bias;
    gn_function act; /* a GN_FN_ACT, with a slope in [0, 1] and a positive gain */
} gn_fused_fir_attrs;

/* second(act(first(x))), where first.down = second.up = 1 and act is GN_FN_ACT. The tensor in the
 * middle has the given size and never reaches memory. `signs` remembers act's slope there, two
 * bits an element in the backend's own layout, within each sample's share of a GN_U8 tensor
 * [N, height, width rounded up to 16, 4 ceil(C/16)]. GN_OP_FILTERED_MASK multiplies by that slope
 * in place of act, and so is linear.
 *
 * Either may have more inputs, in float32: `after`, or `after`, `before` and `bias`. It then gives
 * after second(act(first(before x + bias))). The factors are [N,1,1,C] and the bias [1,1,1,C]. */
typedef struct {
    gn_fir_attrs first, second;
    int32_t height, width;
    float slope, gain, limit;
} gn_filtered_attrs;

static inline int gn_filtered_after_input(gn_op op)
{
    return op == GN_OP_FILTERED_ACT ? 3 : 4;
}

/* Window p covers rows p stride - pad + [0, size); what lies outside the key is left out. */
typedef struct {
    int32_t size, stride, pad;
} gn_pool_attrs;

/* Likewise for a GPU, the pool of x by its own key becomes (x), or (x, bias) for act(pool + bias).
 * Its second output has a byte for each winner, 16 row + column within the window. Those bytes are
 * then the key of the other pools and unpools. */
typedef struct {
    gn_pool_attrs pool;
    int32_t own_key;
    gn_function act;
} gn_fused_pool_attrs;

/* GN_OP_WARP has no attributes. Along an axis of length R, extend x by reflection to
 * [-(R-1), 2R-1) and by zeros beyond, and enlarge it with the T taps, [1,1,T,1]:
 *     U[q] = 2 sum_k taps[k] z[q + T/2 - 1 - k],  z[2i] = x[i], z[2i+1] = 0,
 * for q in [-2(R-1), 4R-2), and 0 elsewhere. With the sample's matrix (a, b, s, c, d, t), of shape
 * [N,1,1,6], y[row, column] is U interpolated bilinearly at column a column + b row + s and row
 * c column + d row + t. U never reaches memory. */

/* y[n, row, column] = x[n, row + down, sign column + right], where moves[n] = (down, right, sign)
 * is float32 [N,1,1,3] of whole numbers. Outside x is 0, or wraps where the sizes are equal. */
typedef struct {
    int32_t wrap;
} gn_shift_attrs;

/* The two products of attention to a pixel's 3 x 3 neighbours (Ramachandran et al. 2019). Both are
 * partial derivatives of
 *     sum a[n, row, column heads + h, j] q[n, row, column, h depth + d]
 *                                        k[n, row + j / 3 - 1, column + j % 3 - 1, h depth + d],
 * with k zero outside. GN_OP_NEIGHBOUR_QK gives that by a from (q, k), and GN_OP_NEIGHBOUR_AV that
 * by q from (a, k). If `swapped`, q and k change places. The shapes tell the number of heads. */
enum { GN_NEIGHBOURS = 9 };
typedef struct {
    int32_t swapped;
} gn_neighbour_attrs;

/* Elements 4i .. 4i+3 of sample n are gn_draw(clock, stream, places[n], i, normal). `places` is
 * float32 [N,1,1,1] and `clock` GN_U32 [1,1,1,4]. With a `band`, i counts from band band_quads. */
typedef struct {
    uint32_t stream;
    int32_t normal;
    uint32_t band_quads;
} gn_random_attrs;

typedef union {
    gn_state_attrs state;
    int64_t table; /* index among the graph's tables */
    gn_alias_attrs alias;
    gn_function function;
    int64_t offset[GN_RANK];
    gn_reduce_attrs reduce;
    gn_conv_attrs conv;
    gn_matmul_attrs matmul;
    gn_permute_attrs permute;
    gn_fir_attrs fir;
    gn_fused_fir_attrs fused_fir;
    gn_filtered_attrs filtered;
    gn_pool_attrs pool;
    gn_fused_pool_attrs fused_pool;
    gn_shift_attrs shift;
    gn_neighbour_attrs neighbour;
    gn_random_attrs random;
    gn_band_attrs band;
    gn_exchange_attrs exchange;
} gn_attrs;

const char *gn_op_name(gn_op op);
gn_sample_use gn_op_samples(gn_op op);
bool gn_op_is_collective(gn_op op);
bool gn_op_is_kernel(gn_op op); /* its node runs as a kernel of its own */

static inline bool gn_op_is_among_bands(gn_op op)
{
    return op == GN_OP_HALO || op == GN_OP_JOIN_BANDS;
}

static inline bool gn_op_is_conv(gn_op op)
{
    return op == GN_OP_CONV || op == GN_OP_CONV_DX || op == GN_OP_CONV_DW;
}

#endif
