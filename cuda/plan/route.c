#include "cuda/plan/route.h"

#include "base/memory.h"

#define MIB ((int64_t)1 << 20)

enum {
    FEW_SAMPLES = 64,
    FEW_CHANNELS = 8,
    PRODUCT_BLOCKS = 256,
    MOST_OWN_ROWS = 256,
    LEAST_LIBRARY_SIDE = 16,
    LEAST_LIBRARY_PRODUCTS = 1 << 20,
    DIRECT_TAPS = 4
};

static const int64_t workspace_cap = 33 * MIB;      /* engines ask for 32 and a few bytes */
static const int64_t elements_cap = INT32_MAX - 7L; /* beyond it, fewer engines are left */

static int64_t aligned_bytes(gn_shape shape, gn_dtype dtype)
{
    return gn_round_up(gn_type_bytes((gn_type){shape, dtype}), GN_SCRATCH_ALIGNMENT);
}

gn_product gn_matmul_product(const gn_kernel *kernel)
{
    gn_shape a = kernel->in[0].shape, c = kernel->out[0].shape;
    gn_matmul_attrs attrs = kernel->attrs.matmul;
    int64_t m = c.d[2], n = c.d[3], k = a.d[attrs.transpose_a ? 2 : 3];
    return (gn_product){.batch = c.d[0] * c.d[1],
                        .m = m,
                        .n = n,
                        .k = k,
                        .a_m = attrs.transpose_a ? 1 : k,
                        .a_k = attrs.transpose_a ? m : 1,
                        .b_k = attrs.transpose_b ? 1 : n,
                        .b_n = attrs.transpose_b ? k : 1};
}

bool gn_matmul_suits_library(const gn_kernel *kernel)
{
    gn_product p = gn_matmul_product(kernel);
    return GN_MIN(GN_MIN(p.m, p.n), p.k) >= LEAST_LIBRARY_SIDE && p.batch <= INT32_MAX &&
           p.batch * p.m * p.n * p.k >= LEAST_LIBRARY_PRODUCTS;
}

gn_product gn_dense_product(const gn_conv_problem *conv)
{
    int64_t n = gn_elements(conv->x) / conv->x.d[GN_C], o = conv->w.d[0], i = conv->w.d[1];
    if (conv->op == GN_OP_CONV)
        return (gn_product){1, n, o, i, .a_m = i, .a_k = 1, .b_k = 1, .b_n = i};
    if (conv->op == GN_OP_CONV_DX)
        return (gn_product){1, n, i, o, .a_m = o, .a_k = 1, .b_k = i, .b_n = 1};
    return (gn_product){1, o, i, n, .a_m = 1, .a_k = o, .b_k = i, .b_n = 1};
}

int64_t gn_product_parts(gn_product p)
{
    int64_t tiles =
        p.batch * gn_ceil_div(p.m, GN_PRODUCT_ROWS) * gn_ceil_div(p.n, GN_PRODUCT_COLUMNS);
    return GN_MAX(GN_MIN(PRODUCT_BLOCKS / tiles, p.k / (2 * GN_PRODUCT_DEPTH)), 1);
}

bool gn_product_needs_finish(gn_product p)
{
    return gn_product_parts(p) * GN_MIN(p.m, GN_PRODUCT_ROWS) > MOST_OWN_ROWS;
}

int64_t gn_product_scratch_bytes(gn_product p)
{
    int64_t parts = gn_product_parts(p);
    return parts > 1 ? aligned_bytes(gn_nhwc(parts, p.batch, p.m, p.n), GN_F32) : 0;
}

static gn_conv_route thin_route(const gn_conv_problem *conv)
{
    int64_t thin = GN_MIN(conv->w.d[0], conv->w.d[1]), wide = GN_MAX(conv->w.d[0], conv->w.d[1]);
    int64_t pixels = gn_elements(conv->x) / conv->x.d[GN_C];
    gn_shape result = conv->op == GN_OP_CONV ? conv->y : conv->x;
    bool weights = conv->op == GN_OP_CONV_DW, narrows = !weights && result.d[GN_C] == thin;

    /* As with sums over the pixels, a thread keeps to its channels: it holds their weights. */
    gn_conv_route route = {.by = GN_BY_THIN};
    route.walk = gn_walk_over(gn_nhwc(1, 1, pixels, wide), GN_THIN_WIDTH, true, narrows);
    if (weights || narrows)
        route.scratch_bytes =
            thin * gn_walk_part_bytes(&route.walk, weights ? GN_OVER_PIXELS : GN_OVER_CHANNELS);
    return route;
}

/* cuDNN derives the output's size from the padding, and cannot crop. */
static void choose_padding(gn_conv_route *route, int64_t stride, const int64_t pads[2])
{
    for (int i = 0; i < 2; i++) {
        int64_t needed = (route->y.d[GN_H + i] - 1) * stride + route->w.d[GN_H + i];
        int64_t after = needed - route->x.d[GN_H + i] - pads[i];
        if (pads[i] < 0 || after <= -stride) {
            route->x.d[GN_H + i] = needed;
            route->origin[i] = -pads[i];
            route->stages_x = true;
        } else {
            bool even = pads[i] >= after && pads[i] < after + stride; /* has the most engines */
            route->pad_before[i] = pads[i];
            route->pad_after[i] = even ? pads[i] : GN_MAX(after, 0);
        }
    }
}

/* Strict float32 engines work on NCHW copies of their operands. On a picture's few channels, so do
 * those of TF32 and those for the weights' gradient. */
static bool engine_copies(const gn_conv_route *route, const gn_conv_problem *conv)
{
    bool thin = GN_MIN(route->x.d[GN_C], route->y.d[GN_C]) <= FEW_CHANNELS;
    return !route->tensor_cores || (thin && (conv->op == GN_OP_CONV_DW || conv->dtype == GN_F32));
}

static int64_t copied_bytes(const gn_conv_route *route, const gn_conv_problem *conv)
{
    gn_dtype dtype = conv->dtype;
    int more = engine_copies(route, conv);
    return (route->stages_x + more) * aligned_bytes(route->x, dtype) +
           (route->stages_y + more) * aligned_bytes(route->y, dtype);
}

/* The most samples in a call that divide the batch, and whose copies take a small share of the
 * card. One sample may take more. */
static void choose_samples(gn_conv_route *route, const gn_conv_problem *conv, int64_t card_bytes)
{
    int64_t copies_cap = GN_MIN(256 * MIB, card_bytes / 256);
    int64_t batch = route->x.d[GN_N];
    for (int64_t samples = batch; samples >= 1; samples--) {
        if (batch % samples)
            continue;
        route->x.d[GN_N] = route->y.d[GN_N] = samples;
        if (GN_MAX(gn_elements(route->x), gn_elements(route->y)) <= elements_cap &&
            copied_bytes(route, conv) <= copies_cap)
            return;
    }
}

static void divide_scratch(gn_conv_route *route, const gn_conv_problem *conv)
{
    int64_t x = aligned_bytes(route->x, conv->dtype), y = aligned_bytes(route->y, conv->dtype);
    int64_t w = aligned_bytes(route->w, conv->dtype);
    bool pointwise = route->w.d[GN_H] * route->w.d[GN_W] == 1;

    route->workspace_bytes = GN_MIN(workspace_cap, MIB + 16 * (x + y + w));
    if (!route->tensor_cores)
        route->workspace_bytes = GN_MAX(route->workspace_bytes, MIB + x + y + (pointwise ? 0 : w));
    else if (engine_copies(route, conv))
        route->workspace_bytes += x + y;
    route->y_at = route->x_at + (route->stages_x ? x : 0);
    route->w_at = route->y_at + (route->stages_y ? y : 0);
    route->workspace_at = route->w_at + (route->packs_w && conv->op == GN_OP_CONV_DW ? w : 0);
    route->scratch_bytes = route->workspace_at + route->workspace_bytes;
}

static gn_conv_route cudnn_route(const gn_target *target, const gn_conv_problem *conv,
                                 gn_conv_attrs attrs)
{
    bool single = conv->dtype == GN_F32;
    int64_t multiple = 16 / gn_dtype_bytes(conv->dtype);
    /* More channels would move the groups' borders. Odd widths are then copied only to align them.
     */
    int64_t groups = gn_conv_groups(conv), unit = groups > 1 ? 1 : multiple;
    int64_t o = gn_round_up(conv->w.d[0], unit), i = gn_round_up(conv->w.d[1], unit);
    gn_conv_route route = {
        .by = GN_BY_CUDNN,
        .x = gn_with_axis(conv->x, GN_C, groups * i),
        .w = gn_nhwc(o, conv->w.d[2], conv->w.d[3], i),
        .y = gn_with_axis(conv->y, GN_C, o),
        .stages_x = conv->x.d[GN_C] % multiple != 0,
        .stages_y = conv->y.d[GN_C] % multiple != 0,
        .tensor_cores = !single || (target->tf32 && !attrs.strict && target->variant >= 80),
    };
    route.packs_w = !single || route.stages_x || route.stages_y || conv->w.d[2] * conv->w.d[3] > 1;
    choose_padding(&route, attrs.stride, (int64_t[]){attrs.pad_top, attrs.pad_left});
    choose_samples(&route, conv, target->memory_bytes);
    divide_scratch(&route, conv);
    return route;
}

gn_conv_route gn_route_conv(const gn_target *target, const gn_conv_problem *conv,
                            gn_conv_attrs attrs)
{
    int64_t thin = GN_MIN(conv->w.d[0], conv->w.d[1]), wide = GN_MAX(conv->w.d[0], conv->w.d[1]);
    int64_t pixels = gn_elements(conv->x) / conv->x.d[GN_C];
    bool pointwise = conv->w.d[2] * conv->w.d[3] == 1 && attrs.stride == 1 && !attrs.pad_top &&
                     !attrs.pad_left && gn_conv_groups(conv) == 1 &&
                     gn_same_shape(conv->x, gn_with_axis(conv->y, GN_C, conv->x.d[GN_C]));

    if (pointwise && conv->dtype == GN_F32 && pixels <= FEW_SAMPLES)
        return (gn_conv_route){.by = GN_BY_PRODUCT,
                               .scratch_bytes = gn_product_scratch_bytes(gn_dense_product(conv))};
    if (pointwise && thin <= GN_THIN_CHANNELS && wide % GN_THIN_WIDTH == 0 &&
        pixels < INT32_MAX / 2)
        return thin_route(conv);
    return cudnn_route(target, conv, attrs);
}

int64_t gn_fir_scratch_bytes(gn_shape x, gn_shape taps, gn_shape y, gn_fir_attrs attrs)
{
    if (!gn_taps_are_separable(taps) || taps.d[GN_W] <= DIRECT_TAPS * attrs.up)
        return 0;
    return GN_MAX(aligned_bytes(gn_with_axis(x, GN_W, y.d[GN_W]), GN_F32),
                  aligned_bytes(gn_with_axis(x, GN_H, y.d[GN_H]), GN_F32));
}

bool gn_fir_slides(const gn_kernel *kernel)
{
    gn_type x = kernel->in[0];
    gn_shape taps = kernel->in[1].shape;
    gn_fir_attrs fir = kernel->attrs.fir;
    return gn_taps_are_separable(taps) && taps.d[GN_W] == GN_SLIDING_TAPS &&
           fir.up * fir.down <= 2 && fir.pad % fir.up == 0 && x.dtype == kernel->out[0].dtype &&
           (x.dtype == GN_F32 || x.shape.d[GN_C] % 8 == 0);
}

bool gn_fir_tiles(const gn_kernel *kernel)
{
    gn_type x = kernel->in[0], y = kernel->out[0];
    gn_shape taps = kernel->in[1].shape;
    int factor = kernel->attrs.fir.up * kernel->attrs.fir.down;
    return gn_fir_scratch_bytes(x.shape, taps, y.shape, kernel->attrs.fir) > 0 &&
           x.dtype == GN_F32 && y.dtype == GN_F32 && x.shape.d[GN_C] <= GN_TILED_CHANNELS &&
           factor <= 2 && taps.d[GN_W] <= (factor == 1 ? GN_TILED_TAPS : GN_TILED_RESAMPLING_TAPS);
}

/* Whether nothing tells the middle tensor from an endless one: the first filter leaves zeros beyond
 * its edges, or the second never reads there. */
static bool middle_is_whole(const gn_kernel *kernel)
{
    const gn_filtered_attrs *a = &kernel->attrs.filtered;
    const int64_t *x = kernel->in[0].shape.d, *y = kernel->out[0].shape.d;
    bool zeros = a->first.pad >= kernel->in[1].shape.d[GN_W] - 1, unread = a->second.pad <= 0;
    for (int axis = GN_H; axis <= GN_W; axis++) {
        int64_t size = axis == GN_H ? a->height : a->width;
        zeros &= (x[axis] - 1) * a->first.up + a->first.pad < size;
        unread &=
            (y[axis] - 1) * a->second.down - a->second.pad + kernel->in[2].shape.d[GN_W] <= size;
    }
    return zeros || unread;
}

/* The kernel is compiled for these factors, and for the parity of the pads that goes with each. */
static bool fits_mma(const gn_kernel *kernel)
{
    const gn_filtered_attrs *a = &kernel->attrs.filtered;
    int up = a->first.up, down = a->second.down;
    bool factors = kernel->op == GN_OP_FILTERED_ACT ? (up == 2 || up == 4) && down == 2
                                                    : up == 2 && (down == 2 || down == 4);
    return factors && ((a->first.pad + a->second.pad) % 2 == 0) == (up != down) &&
           kernel->in[0].dtype == GN_F16 &&
           kernel->in[1].shape.d[GN_W] == GN_STREAM_TAPS * (long)up &&
           kernel->in[2].shape.d[GN_W] == GN_STREAM_TAPS * (long)down &&
           (down == 2 || gn_taps_are_separable(kernel->in[2].shape)) && a->slope >= 0 &&
           a->slope <= 1 && a->gain > 0 && middle_is_whole(kernel);
}

gn_filtered_route gn_route_filtered(const gn_kernel *kernel)
{
    const gn_filtered_attrs *attrs = &kernel->attrs.filtered;
    gn_shape x = kernel->in[0].shape, first = kernel->in[1].shape, second = kernel->in[2].shape;
    int up = attrs->first.up, down = attrs->second.down;
    gn_filtered_route route = {
        .middle = gn_nhwc(x.d[GN_N], attrs->height, attrs->width, x.d[GN_C]),
        .streams = x.d[GN_C] % 4 == 0 && up <= GN_STREAM_FACTOR && down <= GN_STREAM_FACTOR &&
                   first.d[GN_W] <= GN_STREAM_TAPS * up &&
                   second.d[GN_W] <= GN_STREAM_TAPS * down &&
                   (gn_taps_are_separable(first) || (up == 2 && gn_taps_are_separable(second))),
    };
    gn_shape y = kernel->out[0].shape;
    bool scales = kernel->inputs > gn_filtered_after_input(kernel->op) + 1;
    route.fits_mma = route.streams && fits_mma(kernel);
    route.scaled_at = aligned_bytes(route.middle, GN_F32);
    route.fir_at = route.scaled_at + (scales ? aligned_bytes(x, GN_F32) : 0);
    route.plain_bytes =
        route.fir_at + GN_MAX(gn_fir_scratch_bytes(x, first, route.middle, attrs->first),
                              gn_fir_scratch_bytes(route.middle, second, y, attrs->second));
    route.scratch_bytes = route.streams ? 0 : route.plain_bytes;
    return route;
}
