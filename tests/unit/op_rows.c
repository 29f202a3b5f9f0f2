#include "op_rows.h"

gn_val op_loss(test_graph *s, gn_val y)
{
    gn_val weights = test_graph_drawn(s, (gn_type){gn_shape_of(y), GN_F32}, 0.25, 1);
    return gn_sum(gn_mul(weights, gn_square(gn_add_const(y, 0.5))), GN_EVERY_AXIS);
}

static gn_val single(test_graph *s, gn_shape shape)
{
    return gn_cast(test_graph_samples(s, shape), GN_F32);
}

static gn_val channel_weights(test_graph *s, gn_val x)
{
    return test_graph_weights(s, gn_nhwc(1, 1, 1, gn_dim(x, GN_C)));
}

/* Pointwise */

static gn_val unary(test_graph *s, const op_row *row)
{
    return row->unary(gn_mul_const(test_graph_samples(s, row->x), 2));
}

static gn_val positive(test_graph *s, const op_row *row)
{
    return row->unary(gn_add_const(test_graph_samples(s, row->x), 1.25));
}

/* Far into the tails, where a careless exponential overflows. */
static gn_val wide(test_graph *s, const op_row *row)
{
    return row->unary(gn_mul_const(test_graph_samples(s, row->x), 128));
}

/* A step function gives no gradient itself, so it gates something that has one. */
static gn_val gate(test_graph *s, const op_row *row)
{
    return gn_mul(unary(s, row), test_graph_samples(s, row->x));
}

static gn_val binary(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x);
    return row->binary(x, test_graph_samples(s, row->other));
}

static gn_val activation(gn_val x)
{
    return gn_act(x, (gn_activation){0.2, sqrt(2), 1.5});
}

static gn_val clamp(gn_val x)
{
    return gn_clamp(x, -0.5, 1);
}

static gn_val affine(gn_val x)
{
    return gn_neg(gn_affine(x, 0.3, -2));
}

static gn_val divide(gn_val x, gn_val y)
{
    return gn_div(x, gn_add_const(y, 2));
}

static gn_val choose(gn_val x, gn_val y)
{
    return gn_select(gn_less(x, y), gn_sin(x), gn_mul(x, y));
}

static gn_val keep_equal(gn_val x, gn_val y)
{
    return gn_mul(gn_equal(gn_floor(x), gn_floor(y)), gn_add(x, y));
}

static gn_val lerp(gn_val x, gn_val y)
{
    return gn_lerp(x, y, gn_sigmoid(x));
}

static gn_val special_values(test_graph *s, const op_row *row)
{
    const double values[] = {NAN, INFINITY, -INFINITY, 0, 0.5, 1.5, 2.5, -0.5, -1.5, 7, -3};
    gn_val odd = test_graph_given(s, (gn_type){row->x, GN_F32}, values, GN_COUNT(values));
    gn_val clean = gn_clean(odd, 9), x = gn_clean(single(s, row->x), 9);
    gn_val marks = gn_add(gn_is_finite(odd), gn_mul_const(gn_is_finite(gn_relu(odd)), 2));
    return gn_mul(x, gn_add(gn_add(gn_round(clean), gn_sign(clean)), marks));
}

static gn_val integers(test_graph *s, const op_row *row)
{
    gn_val pixels = test_graph_drawn(s, (gn_type){row->x, (gn_dtype)row->number}, 0, 256);
    test_graph_store(s, gn_cast(gn_affine(pixels, 0.75, 3.125), (gn_dtype)row->number));
    return gn_mul(test_graph_samples(s, row->x), gn_affine(pixels, 1 / 127.5, -1));
}

static gn_val tables(test_graph *s, const op_row *row)
{
    gn_val ramp = gn_add(gn_iota(s->graph, GN_H, row->x.d[GN_H]), gn_constant(s->graph, -1.5));
    gn_val colour = gn_table(s->graph, gn_nhwc(1, 1, 1, 3), (const float[]){0.3F, -0.6F, 0.1F});
    return gn_mul(gn_mul(test_graph_samples(s, row->x), ramp), colour);
}

static gn_val noise(test_graph *s, const op_row *row)
{
    gn_shape column = gn_nhwc(row->x.d[GN_N], 1, 1, 1);
    gn_val places = gn_floor(test_graph_drawn(s, (gn_type){column, GN_F32}, 0, 200));
    gn_val clock = test_graph_given(s, (gn_type){gn_nhwc(1, 1, 1, 4), GN_U32},
                                    (const double[]){7, 99, 2, 0}, 4);
    gn_val draws = gn_random(places, clock, row->x, (gn_random_attrs){0xC0FFEE, row->number});
    return gn_mul(test_graph_samples(s, row->x), draws);
}

/* Reductions and layout */

static gn_val sum(test_graph *s, const op_row *row)
{
    return gn_sum(test_graph_samples(s, row->x), row->number);
}

static gn_val softmax(test_graph *s, const op_row *row)
{
    return gn_softmax(gn_mul_const(test_graph_samples(s, row->x), 4), row->number);
}

static gn_val largest(test_graph *s, const op_row *row)
{
    gn_val top =
        gn_largest(test_graph_drawn(s, (gn_type){row->x, s->storage}, -3, -1), row->number);
    return gn_mul(test_graph_samples(s, row->x), top);
}

static gn_val spread(test_graph *s, const op_row *row)
{
    return gn_broadcast(test_graph_samples(s, row->x), row->other);
}

static gn_val window(test_graph *s, const op_row *row)
{
    return gn_window(gn_cos(test_graph_samples(s, row->x)), row->offset, row->other);
}

static gn_val concat(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x);
    return gn_concat(x, test_graph_samples(s, row->other), row->number);
}

static gn_val reversed_axes(gn_val x)
{
    return gn_transpose(x, 3, 2, 1, 0);
}

static gn_val pixel_shuffle(gn_val x)
{
    int64_t n = gn_dim(x, GN_N), h = gn_dim(x, GN_H), w = gn_dim(x, GN_W), c = gn_dim(x, GN_C) / 4;
    return gn_permute(x, (gn_permute_attrs){{n, h, w, c, 2, 2}, {0, 1, 4, 2, 5, 3}},
                      gn_nhwc(n, 2 * h, 2 * w, c));
}

/* Products */

static gn_conv_spec scaled(const op_row *row, int64_t channels)
{
    gn_conv_spec spec = row->conv;
    spec.gain = exp2(-floor(log2((double)(channels * row->other.d[2] * row->other.d[3])) / 2));
    return spec;
}

static gn_val conv(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x);
    return gn_conv(x, test_graph_weights(s, row->other), scaled(row, row->x.d[GN_C]));
}

static gn_val transposed(test_graph *s, const op_row *row)
{
    gn_val y = test_graph_samples(s, row->x);
    return gn_conv_transposed(y, test_graph_weights(s, row->other), scaled(row, row->x.d[GN_C]));
}

static gn_val matmul(test_graph *s, const op_row *row)
{
    gn_val a = single(s, row->x);
    return gn_matmul(a, single(s, row->other), row->matmul);
}

/* Resampling */

static gn_val taps_of(test_graph *s, op_pack_weights filter)
{
    const double values[] = {0.31, -0.12, 0.56, 0.22, 0.08, -0.27, 0.41};
    gn_shape shape = gn_nhwc(1, filter.radial ? filter.taps : 1, filter.taps, 1);
    gn_val taps = test_graph_given(s, (gn_type){shape, GN_F32}, values, GN_COUNT(values));
    return gn_mul_const(taps,
                        filter.radial ? 4.0 / filter.taps / filter.taps : 2 / sqrt(filter.taps));
}

static gn_val fir(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x);
    return gn_fir(x, taps_of(s, row->filter[0]), row->filter[0].spec);
}

static gn_val filtered(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x), up = taps_of(s, row->filter[0]);
    return gn_filtered_act(x, up, row->filter[0].spec, (gn_activation){0.2, sqrt(2), 0.5},
                           taps_of(s, row->filter[1]), row->filter[1].spec);
}

static gn_val scaled_filtered(test_graph *s, const op_row *row)
{
    gn_shape each = gn_nhwc(row->x.d[GN_N], 1, 1, row->x.d[GN_C]);
    gn_val x = test_graph_samples(s, row->x), up = taps_of(s, row->filter[0]);
    gn_scaling scaling = {.bias = channel_weights(s, x)};
    scaling.before = gn_add_const(single(s, each), 1.5);
    scaling.after = gn_add_const(single(s, each), -1.5);
    return gn_scaled_filtered_act(x, scaling, up, row->filter[0].spec,
                                  (gn_activation){0.2, sqrt(2), 0.5}, taps_of(s, row->filter[1]),
                                  row->filter[1].spec);
}

/* The nearest multiple of `unit`, with the gradient of x itself. */
static gn_val coarse(gn_val x, double unit)
{
    gn_val wide = gn_cast(x, GN_F32);
    gn_val nearest = gn_mul_const(gn_round(gn_mul_const(wide, 1 / unit)), unit);
    return gn_cast(gn_add(wide, gn_detach(gn_sub(nearest, wide))), gn_dtype_of(x));
}

/* All that leads to the middle tensor is exact in fp16, so no rounding crosses a kink. Many values
 * lie just on one. */
static gn_val exactly_filtered(test_graph *s, const op_row *row)
{
    const double eighths[] = {0.25, -0.125, 0.5, 0.125, 0, -0.25, 0.375};
    gn_type type = {gn_nhwc(1, 1, row->filter[0].taps, 1), GN_F32};
    gn_val up_taps = test_graph_given(s, type, eighths, GN_COUNT(eighths));
    gn_shape each = gn_nhwc(row->x.d[GN_N], 1, 1, row->x.d[GN_C]);
    gn_val x = coarse(test_graph_samples(s, row->x), 0.25);
    gn_scaling scaling = {.bias = coarse(channel_weights(s, x), 0.25)};
    scaling.before = gn_affine(coarse(single(s, each), 1), 0.5, 1.5);
    scaling.after = gn_add_const(single(s, each), -1.5);
    gn_fir_spec up = row->filter[0].spec;
    up.gain = 1.0 / (up.up * up.up);
    return gn_scaled_filtered_act(x, scaling, up_taps, up, (gn_activation){0.25, 2, 0.75},
                                  taps_of(s, row->filter[1]), row->filter[1].spec);
}

static gn_val reflect(test_graph *s, const op_row *row)
{
    return gn_reflect(test_graph_samples(s, row->x), row->number);
}

static gn_val pool(test_graph *s, const op_row *row)
{
    return gn_max_pool(test_graph_samples(s, row->x), row->pool);
}

/* Zeros tie, and the first in row order must win. */
static gn_val pool_ties(test_graph *s, const op_row *row)
{
    gn_val x = gn_relu(gn_add_const(test_graph_samples(s, row->x), -0.5));
    gn_val y = gn_max_pool(x, row->pool);
    test_graph_store(s, gn_grad(gn_sum(y, GN_EVERY_AXIS), x));
    return y;
}

/* The plain case, a mirrored turn, a zoom out past the zeros, and a zoom in. */
static gn_val warp(test_graph *s, const op_row *row)
{
    const double matrices[] = {1, 0,   -2,  0,    1,   -3,  -0.8, 0.7, 9.3, 0.5,  1.1, -6.6,
                               4, 0.6, -27, -0.9, 3.1, -14, 0.3,  0.1, 4.2, -0.1, 0.2, 5.9};
    gn_type type = {gn_nhwc(row->x.d[GN_N], 1, 1, 6), GN_F32};
    gn_val x = single(s, row->x), matrix = test_graph_given(s, type, matrices, GN_COUNT(matrices));
    return gn_warp(x, matrix, taps_of(s, (op_pack_weights){12}), row->other.d[GN_H],
                   row->other.d[GN_W]);
}

/* Tiles at several angles: one that fits, one in smaller squares, one that reaches into the mirror
 * images, and a matrix that is nearly singular. */
static gn_val warp_tiles(test_graph *s, const op_row *row)
{
    const double matrices[] = {0.7,  -0.7, 21.3, 0.7, 0.7, -9.6, 1.5, 0.4,  -30, -0.5, 1.4,  -25,
                               -1.1, 0.2,  90.2, 0.1, 1.2, 20.5, 0.9, 0.91, 1.5, 0.5,  0.51, 2.5};
    gn_type type = {gn_nhwc(row->x.d[GN_N], 1, 1, 6), GN_F32};
    gn_val x = single(s, row->x), matrix = test_graph_given(s, type, matrices, GN_COUNT(matrices));
    return gn_warp(x, matrix, taps_of(s, (op_pack_weights){12}), row->other.d[GN_H],
                   row->other.d[GN_W]);
}

/* The blur before D, once it has faded. */
static gn_val faded(test_graph *s, const op_row *row)
{
    const double spike[61] = {[30] = 0.75};
    gn_val taps = test_graph_given(s, (gn_type){gn_nhwc(1, 1, 61, 1), GN_F32}, spike, 61);
    return gn_fir(single(s, row->x), taps, (gn_fir_spec){.pad0 = 30, .pad1 = 30});
}

static gn_val shift(test_graph *s, const op_row *row)
{
    const double moves[] = {0, 0, 1, 2, -3, 1, -1, 5, -1, -9, 12, 1};
    gn_type type = {gn_nhwc(row->x.d[GN_N], 1, 1, 3), GN_F32};
    gn_val x = test_graph_samples(s, row->x);
    return gn_shift(x, test_graph_given(s, type, moves, GN_COUNT(moves)), row->number,
                    row->other.d[GN_H], row->other.d[GN_W]);
}

static gn_val attention(test_graph *s, const op_row *row)
{
    gn_val queries = test_graph_samples(s, row->x), keys = test_graph_samples(s, row->x);
    gn_val scores = gn_neighbour_scores(queries, keys, row->number);
    return gn_neighbour_sum(gn_mul_const(scores, 0.125), test_graph_samples(s, row->x));
}

/* Chains, as the compiler meets them in the models */

static gn_val modulated_layer(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x), w = test_graph_weights(s, row->other);
    gn_val style = single(s, gn_nhwc(row->x.d[GN_N], 1, 1, row->x.d[GN_C]));
    gn_val energy = gn_sum(gn_square(w), GN_COLUMNS | GN_CHANNELS);
    gn_val variance = gn_conv(gn_square(style), energy, (gn_conv_spec){0});
    gn_val y = gn_conv(gn_mul(x, style), w, row->conv);
    y = gn_mul(y, gn_rsqrt(gn_add_const(variance, 1e-2)));
    gn_val grain = test_graph_samples(s, gn_with_axis(gn_shape_of(y), GN_C, 1));
    y = gn_add(y, gn_mul(grain, test_graph_weights(s, GN_SCALAR)));
    return activation(gn_add(y, channel_weights(s, y)));
}

static gn_val filter_then_act(test_graph *s, const op_row *row)
{
    gn_val y = fir(s, row);
    return activation(gn_add(y, channel_weights(s, y)));
}

static gn_val biased_act(test_graph *s, gn_val x)
{
    return activation(gn_add(x, channel_weights(s, x)));
}

static gn_val from_rgb(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x);
    return biased_act(s, gn_conv(x, test_graph_weights(s, row->other), row->conv));
}

static gn_val act_then_filter(test_graph *s, const op_row *row)
{
    gn_val y = biased_act(s, test_graph_samples(s, row->x));
    return gn_fir(y, taps_of(s, row->filter[0]), row->filter[0].spec);
}

/* The gradient of the activation comes from the filter and from a second path. */
static gn_val filter_and_skip(test_graph *s, const op_row *row)
{
    gn_val x = biased_act(s, test_graph_samples(s, row->x));
    gn_val y = gn_fir(x, taps_of(s, row->filter[0]), row->filter[0].spec);
    return gn_add(y, gn_window(x, (gn_shape){{0, 1, 2, 0}}, gn_shape_of(y)));
}

static gn_val filter_then_style(test_graph *s, const op_row *row)
{
    gn_shape each = gn_nhwc(row->x.d[GN_N], 1, 1, row->x.d[GN_C]);
    gn_val y = fir(s, row), scale = single(s, each), strength = channel_weights(s, y);
    gn_val noise = single(s, gn_with_axis(gn_shape_of(y), GN_C, 1));
    y = biased_act(s, gn_add(gn_mul(y, scale), gn_mul(noise, strength)));
    return gn_mul(y, single(s, each));
}

static gn_val pool_then_act(test_graph *s, const op_row *row)
{
    return biased_act(s, pool(s, row));
}

static gn_val norm(test_graph *s, const op_row *row)
{
    gn_val x = test_graph_samples(s, row->x), centred = gn_sub(x, gn_mean(x, row->number));
    gn_val scale = gn_rsqrt(gn_add_const(gn_mean(gn_square(centred), row->number), 1e-2));
    return gn_tanh(gn_mul(gn_mul(centred, scale), channel_weights(s, x)));
}

static gn_val glu(gn_val x)
{
    int64_t half = gn_dim(x, GN_C) / 2;
    return gn_mul(gn_slice(x, GN_C, 0, half), gn_sigmoid(gn_slice(x, GN_C, half, half)));
}

/* More windows than one kernel takes as inputs. */
static gn_val stencil(gn_val x)
{
    gn_val y = x;
    for (int k = 0; k < 25; k++) {
        gn_val near = gn_window(x, gn_nhwc(0, k / 5 - 2, k % 5 - 2, 0), gn_shape_of(x));
        y = gn_add(y, gn_mul_const(near, 0.01 * (k - 9)));
    }
    return y;
}

/* More steps than one kernel takes. */
static gn_val long_chain(gn_val x)
{
    gn_val y = x;
    for (int k = 0; k < 30; k++)
        y = gn_add(gn_mul_const(gn_sin(y), 0.5), x);
    return y;
}

/* Across ranks */

static gn_val gathered(gn_val x)
{
    return gn_all_gather(gn_cast(x, GN_F32));
}

static gn_val scattered(test_graph *s, const op_row *row)
{
    return gn_reduce_scatter(single(s, gn_with_axis(row->x, GN_N, 2 * (int64_t)s->graph->ranks)));
}

static gn_val centred_over_ranks(gn_val x)
{
    return gn_sub(x, gn_all_reduce(gn_mean(gn_sin(x), GN_SAMPLES | GN_PIXELS)));
}

// clang-format off
#define S(n, h, w, c) {{n, h, w, c}}
#define ODD S(2, 3, 5, 7)

const op_row op_rows[] = {
    {"affine",         unary,    ODD, .unary = affine},
    {"act",            unary,    ODD, .unary = activation, .float32 = true},
    {"relu",           unary,    ODD, .unary = gn_relu},
    {"clamp",          unary,    ODD, .unary = clamp, .float32 = true},
    {"abs",            unary,    ODD, .unary = gn_abs},
    {"square",         unary,    ODD, .unary = gn_square},
    {"sign",           gate,     ODD, .unary = gn_sign},
    {"floor",          gate,     ODD, .unary = gn_floor},
    {"round",          gate,     ODD, .unary = gn_round},
    {"sqrt",           positive, ODD, .unary = gn_sqrt},
    {"inverse",        positive, ODD, .unary = gn_inverse},
    {"rsqrt",          positive, ODD, .unary = gn_rsqrt},
    {"log",            positive, ODD, .unary = gn_log},
    {"exp",            unary,    ODD, .unary = gn_exp},
    {"sin",            unary,    ODD, .unary = gn_sin},
    {"cos",            unary,    ODD, .unary = gn_cos},
    {"tanh",           unary,    ODD, .unary = gn_tanh},
    {"sigmoid",        unary,    ODD, .unary = gn_sigmoid},
    {"softplus",       unary,    ODD, .unary = gn_softplus},
    {"erf",            unary,    ODD, .unary = gn_erf},
    {"sin wide",       wide,     ODD, .unary = gn_sin, .float32 = true},
    {"tanh wide",      wide,     ODD, .unary = gn_tanh, .float32 = true},
    {"sigmoid wide",   wide,     ODD, .unary = gn_sigmoid, .float32 = true},
    {"softplus wide",  wide,     ODD, .unary = gn_softplus, .float32 = true},
    {"special values", special_values, ODD},
    {"bytes",          integers, S(2, 5, 7, 3), .number = GN_U8},
    {"words",          integers, S(2, 5, 7, 1), .number = GN_U16},
    {"tables",         tables,   S(2, 5, 7, 3)},
    {"uniform",        noise,    S(3, 3, 5, 1), .number = 0},
    {"normal",         noise,    ODD, .number = 1},

    {"add",            binary, ODD, ODD, .binary = gn_add},
    {"add by channel", binary, S(2, 5, 9, 3), S(1, 1, 1, 3), .binary = gn_add},
    {"sub by pixel",   binary, S(2, 3, 5, 19), S(2, 3, 5, 1), .binary = gn_sub},
    {"mul by sample",  binary, S(3, 5, 3, 32), S(3, 1, 1, 32), .binary = gn_mul},
    {"mul outer",      binary, S(2, 1, 5, 1), S(1, 3, 1, 7), .binary = gn_mul},
    {"mul by scalar",  binary, S(1, 1, 1, 1), S(2, 9, 5, 1), .binary = gn_mul},
    {"div",            binary, ODD, S(2, 1, 5, 7), .binary = divide},
    {"min",            binary, ODD, S(1, 3, 1, 1), .binary = gn_min},
    {"max",            binary, ODD, ODD, .binary = gn_max},
    {"select",         binary, ODD, S(2, 1, 1, 7), .binary = choose},
    {"equal",          binary, ODD, ODD, .binary = keep_equal},
    {"lerp",           binary, ODD, S(1, 3, 5, 7), .binary = lerp},

    {"sum samples",         sum, ODD, .number = GN_SAMPLES},
    {"sum rows",            sum, ODD, .number = GN_ROWS},
    {"sum columns",         sum, ODD, .number = GN_COLUMNS},
    {"sum channels",        sum, S(2, 3, 5, 37), .number = GN_CHANNELS},
    {"sum pixels",          sum, S(2, 9, 11, 3), .number = GN_PIXELS},
    {"sum features",        sum, ODD, .number = GN_FEATURES},
    {"sum apart",           sum, ODD, .number = GN_SAMPLES | GN_COLUMNS},
    {"sum ends",            sum, ODD, .number = GN_SAMPLES | GN_CHANNELS},
    {"sum many pixels",     sum, S(1, 131, 127, 1), .number = GN_PIXELS, .large = true},
    {"sum many of both",    sum, S(2, 23, 19, 72), .number = GN_SAMPLES | GN_PIXELS, .large = true},
    {"sum many channels",   sum, S(3, 1, 1, 9001), .number = GN_CHANNELS, .large = true},
    {"largest of pixels",   largest, ODD, .number = GN_PIXELS},
    {"largest of channels", largest, S(2, 3, 1, 21), .number = GN_CHANNELS},
    {"softmax of channels", softmax, S(3, 1, 1, 10), .number = GN_CHANNELS},
    {"softmax of pixels",   softmax, ODD, .number = GN_PIXELS},
    {"broadcast",           spread, S(1, 3, 1, 7), ODD},

    {"crop",            window, S(3, 7, 6, 9), S(2, 3, 5, 4), .offset = S(1, 2, 1, 3)},
    {"pad",             window, ODD, S(3, 6, 7, 16), .offset = S(-1, -2, -1, -3)},
    {"crop and pad",    window, S(2, 5, 7, 3), S(2, 6, 4, 3), .offset = S(0, -2, 5, 0)},
    {"pad one channel", window, S(2, 3, 5, 1), S(2, 3, 5, 4), .offset = S(0, 0, 0, -2)},
    {"concat channels", concat, S(2, 3, 5, 16), S(2, 3, 5, 1), .number = GN_C},
    {"concat samples",  concat, ODD, S(1, 3, 5, 7), .number = GN_N},
    {"transpose",       unary, ODD, .unary = reversed_axes},
    {"flatten",         unary, S(2, 4, 3, 17), .unary = gn_flatten},
    {"channels first",  unary, S(2, 9, 5, 3), .unary = gn_channels_first},
    {"channels last",   unary, S(2, 3, 9, 5), .unary = gn_channels_last},
    {"pixel shuffle",   unary, S(2, 3, 5, 12), .unary = pixel_shuffle},

    {"dense",            conv, S(3, 1, 1, 37), S(11, 37, 1, 1)},
    {"dense to one",     conv, S(5, 1, 1, 32), S(1, 32, 1, 1)},
    {"conv 1 from rgb",  conv, S(2, 5, 7, 3), S(16, 3, 1, 1)},
    {"conv 1 to rgb",    conv, S(2, 5, 7, 16), S(3, 16, 1, 1)},
    {"conv 3 grey",      conv, S(2, 5, 7, 1), S(1, 1, 3, 3), .conv = {.pad = 1}},
    {"conv 3",           conv, S(2, 5, 7, 5), S(6, 5, 3, 3), .conv = {.pad = 1}},
    {"conv 3 valid",     conv, S(2, 5, 7, 8), S(8, 8, 3, 3)},
    {"conv 3 full",      conv, S(1, 4, 5, 7), S(9, 7, 3, 3), .conv = {.pad = 2}},
    {"conv 3 stride 2",  conv, S(2, 9, 7, 8), S(5, 8, 3, 3), .conv = {.stride = 2}},
    {"conv 3 halving",   conv, S(2, 8, 6, 3), S(8, 3, 3, 3), .conv = {.stride = 2, .pad = 1}},
    {"conv 4 halving",   conv, S(2, 8, 6, 6), S(7, 6, 4, 4), .conv = {.stride = 2, .pad = 1}},
    {"conv 4 odd side",  conv, S(2, 7, 5, 4), S(3, 4, 4, 4), .conv = {.stride = 2, .pad = 1}},
    {"conv 4 to a dot",  conv, S(3, 2, 2, 8), S(8, 8, 4, 4), .conv = {.stride = 2, .pad = 1}},
    {"conv 4 patch",     conv, S(2, 5, 4, 8), S(1, 8, 4, 4), .conv = {.pad = 1}},
    {"conv 4 same",      conv, S(2, 5, 4, 3), S(6, 3, 4, 4), .conv = {.pad = 2, .more = -1}},
    {"conv 4 valid",     conv, S(2, 4, 4, 8), S(1, 8, 4, 4)},
    {"conv 5",           conv, S(1, 5, 6, 4), S(5, 4, 5, 5), .conv = {.pad = 2}},
    {"conv 7 from rgb",  conv, S(1, 10, 9, 3), S(4, 3, 7, 7)},
    {"conv 7 to rgb",    conv, S(1, 9, 10, 8), S(3, 8, 7, 7)},
    {"conv 11 stride 4", conv, S(1, 21, 16, 3), S(4, 3, 11, 11), .conv = {.stride = 4, .pad = 2}},
    {"conv 3 wide",      conv, S(2, 9, 13, 32), S(48, 32, 3, 3), .conv = {.pad = 1}, .large = true},
    {"conv 3 stddev",    conv, S(4, 4, 4, 65), S(64, 65, 3, 3), .conv = {.pad = 1}, .large = true},
    {"conv 3 wide down", conv, S(2, 17, 13, 32), S(40, 32, 3, 3), .conv = {.stride = 2}, .large = true},
    {"conv 1 wide",      conv, S(2, 11, 9, 91), S(45, 91, 1, 1), .large = true},
    {"conv 1 aligned",   conv, S(2, 7, 9, 16), S(24, 16, 1, 1), .large = true},
    {"conv 1 long rgb",  conv, S(2, 37, 31, 3), S(24, 3, 1, 1), .large = true},
    {"conv 1 deep rgb",  conv, S(2, 5, 7, 264), S(3, 264, 1, 1), .large = true},
    {"dense deep",       conv, S(35, 1, 1, 300), S(70, 300, 1, 1), .large = true},
    {"groups of 16",     conv, S(2, 5, 6, 32), S(32, 16, 3, 3), .conv = {.pad = 1, .groups = 2}, .large = true},
    {"groups uneven",    conv, S(2, 5, 7, 6), S(9, 2, 3, 3), .conv = {.pad = 1, .groups = 3}},
    {"groups strided",   conv, S(2, 7, 6, 8), S(6, 4, 2, 2), .conv = {.stride = 2, .groups = 2}},
    {"groups pointwise", conv, S(2, 3, 5, 16), S(4, 8, 1, 1), .conv = {.groups = 2}},
    {"depthwise",        conv, S(2, 5, 7, 8), S(8, 1, 3, 3), .conv = {.pad = 1, .groups = 8}},
    {"up in groups",     transposed, S(2, 3, 4, 6), S(6, 2, 3, 3), .conv = {2, .groups = 3}},
    {"up 3",             transposed, S(2, 4, 3, 8), S(8, 5, 3, 3), .conv = {.stride = 2}},
    {"up 3 doubling",    transposed, S(2, 3, 4, 6), S(6, 3, 3, 3), .conv = {2, .pad = 1, .more = 1}},
    {"up 4 doubling",    transposed, S(2, 3, 4, 8), S(8, 3, 4, 4), .conv = {2, .pad = 1}},
    {"up 4 from a dot",  transposed, S(3, 1, 1, 8), S(8, 8, 4, 4), .conv = {2, .pad = 1}},
    {"up 4 from latent", transposed, S(3, 1, 1, 9), S(9, 6, 4, 4)},
    {"up 3 wide",        transposed, S(2, 7, 5, 48), S(48, 32, 3, 3), .conv = {2}, .large = true},

    {"matmul",       matmul, S(2, 3, 5, 7), S(2, 3, 7, 4)},
    {"matmul a'",    matmul, S(2, 1, 7, 5), S(2, 1, 7, 4), .matmul = {1, 0}},
    {"matmul b'",    matmul, S(1, 3, 5, 7), S(1, 3, 4, 7), .matmul = {0, 1}},
    {"matmul a' b'", matmul, S(2, 2, 7, 1), S(2, 2, 3, 7), .matmul = {1, 1}},
    {"matmul large",    matmul, S(2, 2, 67, 128), S(2, 2, 128, 35), .large = true},
    {"matmul large a' b'", matmul, S(2, 2, 128, 67), S(2, 2, 35, 128), .matmul = {1, 1}, .large = true},
    {"matmul wide",  matmul, S(1, 2, 67, 64), S(1, 2, 64, 35), .large = true},

    {"fir blur",       fir, S(2, 7, 9, 17), .filter = {{4, {.pad0 = 1, .pad1 = 1, .gain = 4}}}},
    {"fir blur wider", fir, S(2, 6, 8, 8), .filter = {{4, {.pad0 = 2, .pad1 = 2}}}},
    {"fir up",         fir, S(2, 5, 4, 3), .filter = {{4, {.up = 2, .pad0 = 2, .pad1 = 1}}}},
    {"fir down",       fir, S(2, 8, 6, 16), .filter = {{4, {.down = 2, .pad0 = 1, .pad1 = 1}}}},
    {"fir down grey",  fir, S(2, 9, 12, 1), .filter = {{4, {.down = 2, .pad0 = 1, .pad1 = 1}}}},
    {"fir 3 valid",    fir, S(2, 6, 7, 5), .filter = {{3}}},
    {"fir average 2",  fir, S(2, 6, 4, 5), .filter = {{2, {.down = 2}}}},
    {"fir average 4",  fir, S(2, 8, 12, 4), .filter = {{4, {.down = 4}}}},
    {"fir repeat 4",   fir, S(2, 3, 2, 3), .filter = {{4, {.up = 4, .pad0 = 3}}}},
    {"fir 12 cropping", fir, S(1, 24, 20, 3), .filter = {{12, {1, 2, -1, -1, .reversed = true}}}},
    {"fir 61",         fir, S(1, 6, 5, 3), .filter = {{61, {.pad0 = 30, .pad1 = 30}}}},
    {"fir radial",     fir, S(1, 9, 8, 5), .filter = {{5, {2, 2, 1, 2}, .radial = true}}},
    {"fir up deep",    fir, S(1, 11, 5, 8), .filter = {{4, {.up = 2, .pad0 = 2, .pad1 = 1}}}},
    {"fir down tall",  fir, S(1, 37, 9, 8), .filter = {{4, {.down = 2, .pad0 = 1, .pad1 = 1}}}, .large = true},
    {"fir 12 tiles",   fir, S(1, 143, 35, 2), .filter = {{12, {1, 2, 4, 5}}}, .large = true},
    {"fir 61 tiles",   fir, S(1, 34, 9, 1), .filter = {{61, {.pad0 = 30, .pad1 = 30}}}, .large = true},
    {"fir faded",      faded, S(1, 5, 7, 3), .large = true},
    {"fir wide",       fir, S(2, 37, 41, 24), .filter = {{4, {.pad0 = 2, .pad1 = 2}}}, .large = true},

    {"filtered up 2",   filtered, S(2, 7, 6, 5), .float32 = true,
     .filter = {{12, {.up = 2, .pad0 = 9, .pad1 = 8}}, {12, {.down = 2}}}},
    {"filtered narrow", filtered, S(1, 11, 9, 4), .float32 = true,
     .filter = {{12, {.up = 2, .pad0 = 0, .pad1 = 1}}, {6, {.down = 1}}}},
    {"filtered up 4",   filtered, S(1, 12, 13, 3), .float32 = true,
     .filter = {{24, {.up = 4, .pad0 = -2, .pad1 = -5}}, {12, {.down = 2}}}},
    {"filtered radial", filtered, S(1, 6, 7, 17), .float32 = true,
     .filter = {{12, {.up = 2, .pad0 = 11, .pad1 = 10}}, {12, {.down = 2}, .radial = true}}},
    {"filtered wide",   filtered, S(1, 22, 38, 19), .float32 = true, .large = true,
     .filter = {{12, {.up = 2, .pad0 = 9, .pad1 = 8}}, {12, {.down = 2}}}},
    {"filtered quads",  filtered, S(2, 7, 31, 20), .float32 = true, .large = true,
     .filter = {{12, {.up = 2, .pad0 = 9, .pad1 = 8}}, {12, {.down = 2}}}},
    {"filtered tall",   filtered, S(1, 70, 5, 4), .float32 = true, .large = true,
     .filter = {{12, {.up = 2, .pad0 = 9, .pad1 = 8}}, {12, {.down = 2}}}},
    {"filtered quads up 4", filtered, S(1, 12, 24, 8), .float32 = true, .large = true,
     .filter = {{24, {.up = 4, .pad0 = -2, .pad1 = -5}}, {12, {.down = 2}}}},
    {"filtered quads radial", filtered, S(1, 9, 21, 8), .float32 = true, .large = true,
     .filter = {{24, {.up = 4, .pad0 = 3, .pad1 = 4}}, {12, {.down = 2}, .radial = true}}},
    {"filtered quads odd", filtered, S(1, 6, 64, 4), .float32 = true, .large = true,
     .filter = {{5, {.pad0 = 3, .pad1 = 1}}, {7, {.down = 3, .pad0 = 2, .pad1 = 1}}}},
    {"filtered quads narrow", filtered, S(1, 9, 6, 4), .float32 = true,
     .filter = {{12, {.up = 2, .pad0 = 3, .pad1 = 4}}, {6, {.down = 1}}}},
    {"filtered scaled", scaled_filtered, S(2, 5, 4, 4), .float32 = true,
     .filter = {{12, {.up = 2, .pad0 = 9, .pad1 = 8}}, {12, {.down = 2}}}},
    {"filtered scaled odd", scaled_filtered, S(2, 5, 4, 19), .float32 = true, .large = true,
     .filter = {{12, {.up = 2, .pad0 = 9, .pad1 = 8}}, {12, {.down = 2}}}},
    {"filtered exact",  exactly_filtered, S(2, 6, 7, 24), .large = true,
     .filter = {{12, {.up = 2, .pad0 = 9, .pad1 = 8}}, {12, {.down = 2}}}},
    {"filtered exact wide", exactly_filtered, S(1, 2, 75, 4), .large = true,
     .filter = {{12, {.up = 2, .pad0 = 11, .pad1 = 10}}, {12, {.down = 2}, .radial = true}}},
    {"filtered exact tall", exactly_filtered, S(1, 86, 23, 4), .large = true,
     .filter = {{12, {.up = 2, .pad0 = -9, .pad1 = -10}}, {12, {.down = 2}}}},
    {"filtered exact up 4", exactly_filtered, S(1, 12, 53, 4), .large = true,
     .filter = {{24, {.up = 4, .pad0 = -2, .pad1 = -5}}, {12, {.down = 2}, .radial = true}}},
    {"filtered exact up 4 tall", exactly_filtered, S(1, 66, 9, 4), .large = true,
     .filter = {{24, {.up = 4, .pad0 = 4, .pad1 = -3}}, {12, {.down = 2}}}},

    {"reflect 1",      reflect, S(2, 2, 5, 17), .number = 1},
    {"reflect 3",      reflect, S(2, 4, 7, 3), .number = 3},
    {"pool 2",         pool, S(2, 7, 6, 17), .pool = {2, 2, 0}},
    {"pool 3",         pool, S(2, 8, 7, 3), .pool = {3, 2, 0}},
    {"pool 3 padded",  pool, S(2, 4, 5, 8), .pool = {3, 1, 1}},
    {"pool ties",      pool_ties, S(2, 7, 9, 5), .pool = {3, 2, 0}},
    {"warp",           warp, S(4, 6, 7, 3), S(4, 15, 17, 3)},
    {"warp grey",      warp, S(4, 8, 5, 1), S(4, 13, 11, 1)},
    {"warp tiles",     warp_tiles, S(4, 23, 25, 3), S(4, 35, 37, 3), .large = true},
    {"shift",          shift, S(4, 5, 7, 3), S(4, 5, 7, 3)},
    {"shift cropping", shift, S(4, 7, 9, 4), S(4, 4, 5, 4)},
    {"shift wrapping", shift, S(4, 5, 7, 1), S(4, 5, 7, 1), .number = 1},
    {"attention",      attention, S(2, 3, 4, 6), .number = 2},
    {"attention in a row", attention, S(1, 1, 3, 19), .number = 1},
    {"attention deep", attention, S(2, 5, 7, 216), .number = 3, .large = true},

    {"modulated layer", modulated_layer, S(3, 5, 4, 8), S(9, 8, 3, 3), .conv = {.pad = 1}, .float32 = true},
    {"fir then act",    filter_then_act, S(2, 7, 5, 16), .filter = {{4, {.pad0 = 1, .pad1 = 1}}}, .float32 = true},
    {"act then fir",    act_then_filter, S(2, 5, 6, 8), .filter = {{4, {.pad0 = 2, .pad1 = 2}}}, .float32 = true},
    {"fir and skip",    filter_and_skip, S(2, 18, 6, 8), .filter = {{4, {.down = 2, .pad0 = 1, .pad1 = 1}}}, .float32 = true, .large = true},
    {"fir then style",  filter_then_style, S(2, 19, 6, 8), .filter = {{4, {.pad0 = 1, .pad1 = 1}}}, .float32 = true, .large = true},
    {"from rgb then act", from_rgb, S(2, 127, 131, 3), S(64, 3, 1, 1), .conv = {.gain = 0.5}, .float32 = true, .large = true},
    {"pool then act",   pool_then_act, S(2, 7, 6, 8), .pool = {3, 2, 1}, .float32 = true},
    {"instance norm",   norm, S(2, 5, 7, 19), .number = GN_PIXELS},
    {"batch norm",      norm, S(3, 5, 3, 8), .number = GN_SAMPLES | GN_PIXELS},
    {"channel norm",    norm, S(2, 3, 5, 24), .number = GN_CHANNELS},
    {"glu",             unary, S(2, 3, 5, 6), .unary = glu},
    {"stencil",         unary, ODD, .unary = stencil},
    {"long chain",      unary, S(2, 1, 3, 5), .unary = long_chain},

    {"all-gather",     unary, ODD, .unary = gathered, .collective = true},
    {"reduce-scatter", scattered, ODD, .collective = true},
    {"all-reduce",     unary, ODD, .unary = centred_over_ranks, .collective = true},
};
// clang-format on

const int op_row_count = GN_COUNT(op_rows);
