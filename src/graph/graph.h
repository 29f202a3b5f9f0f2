/* graph.h: building a computation, and its derivatives of any order.
 *
 * A value knows its graph, and the graph owns it. The graph also keeps the first shape error, to
 * be checked once after building, so model code has no frees and no checks. Equal nodes are made
 * once. graph/op.h says exactly what each op computes. */
#ifndef GN_GRAPH_GRAPH_H
#define GN_GRAPH_GRAPH_H

#include "base/error.h"
#include "graph/op.h"

typedef struct gn_graph gn_graph;

/* {0} is "no value", for optional arguments. */
typedef struct {
    gn_graph *graph;
    int id;
} gn_val;

#define GN_NONE ((gn_val){0})

/* `ranks` is how many run the graph together. */
gn_graph *gn_graph_new(int ranks);
void gn_graph_free(gn_graph *graph);
bool gn_graph_check(const gn_graph *graph, gn_error *err);

/* Records an error, if it is the first, and gives a placeholder to go on with. */
gn_val gn_graph_refuse(gn_graph *graph, const char *format, ...) GN_PRINTF(2, 3);

gn_shape gn_shape_of(gn_val x);
gn_dtype gn_dtype_of(gn_val x);
int64_t gn_dim(gn_val x, int axis);
bool gn_is_constant(gn_val x, double value); /* known to be that while the graph is built */

/* State and constants. A graph's work is its stores; whatever they don't need is dropped.
 * Loads see state as it was when the program began: load nothing after storing to it. */

gn_val gn_load(gn_graph *graph, gn_type type, int64_t offset);
gn_val gn_load_samples(gn_graph *graph, gn_type type, gn_location location);
gn_val gn_load_trainable(gn_graph *graph, gn_shape shape, int64_t offset, int64_t gradient_offset);
void gn_store(int64_t offset, gn_val x);
void gn_store_samples(gn_location location, gn_val x);
void gn_accumulate(int64_t offset, gn_val x); /* adds x to float32 state */

gn_val gn_constant(gn_graph *graph, double value);
gn_val gn_table(gn_graph *graph, gn_shape shape, const float *values); /* copies them */
gn_val gn_iota(gn_graph *graph, int axis, int64_t length);             /* 0, 1, ... along `axis` */
gn_val gn_random(gn_val places, gn_val clock, gn_shape shape, gn_random_attrs attrs);

/* Pointwise. Operands broadcast. The result is stored like the first operand of its own shape,
 * or as float32 if that holds integers or there is none. */

gn_val gn_cast(gn_val x, gn_dtype dtype);
gn_val gn_broadcast(gn_val x, gn_shape shape);
gn_val gn_affine(gn_val x, double scale, double shift);
gn_val gn_mul_const(gn_val x, double scale);
gn_val gn_add_const(gn_val x, double shift);
gn_val gn_neg(gn_val x);
gn_val gn_square(gn_val x);

/* gain * (x > 0 ? x : slope * x), clamped to +-limit, which may be INFINITY. */
typedef struct {
    double slope, gain, limit;
} gn_activation;
gn_val gn_act(gn_val x, gn_activation act);
gn_val gn_lrelu(gn_val x, double slope);
gn_val gn_relu(gn_val x);
gn_val gn_clamp(gn_val x, double low, double high);

/* gn_abs, gn_sqrt, gn_exp, gn_tanh, gn_sub, gn_max, gn_less and the rest of scalar.h's lists. */
#define GN_DECLARE_UNARY(NAME, name, ...) gn_val gn_##name(gn_val x);
#define GN_DECLARE_BINARY(NAME, name, ...) gn_val gn_##name(gn_val x, gn_val y);
GN_UNARY_FUNCTIONS(GN_DECLARE_UNARY)
GN_BINARY_FUNCTIONS(GN_DECLARE_BINARY)

gn_val gn_clean(gn_val x, double infinity); /* NaN to 0, and +-inf to +-infinity */

gn_val gn_add(gn_val x, gn_val y);
gn_val gn_mul(gn_val x, gn_val y);
gn_val gn_select(gn_val condition, gn_val then, gn_val otherwise);
gn_val gn_lerp(gn_val from, gn_val to, gn_val share);

/* Reductions keep their axes, at length 1, and give float32. */

enum {
    GN_SAMPLES = 1 << GN_N,
    GN_ROWS = 1 << GN_H,
    GN_COLUMNS = 1 << GN_W,
    GN_CHANNELS = 1 << GN_C,
    GN_PIXELS = GN_ROWS | GN_COLUMNS,
    GN_FEATURES = GN_PIXELS | GN_CHANNELS,
    GN_EVERY_AXIS = GN_SAMPLES | GN_FEATURES,
};
gn_val gn_sum(gn_val x, int axes);
gn_val gn_mean(gn_val x, int axes);
gn_val gn_largest(gn_val x, int axes); /* passes no gradient: it is there to keep sums in range */
gn_val gn_softmax(gn_val x, int axes);

/* Layout. Windows cost nothing where pointwise code reads them; a permutation is a pass. */

gn_val gn_reshape(gn_val x, gn_shape shape); /* the same bytes */
gn_val gn_detach(gn_val x);
gn_val gn_distinct(gn_val x); /* x as a variable of its own, to differentiate by */
gn_val gn_window(gn_val x, gn_shape offset, gn_shape shape);
gn_val gn_slice(gn_val x, int axis, int64_t first, int64_t length); /* zeros beyond the ends */
gn_val gn_concat(gn_val x, gn_val y, int axis);
gn_val gn_concat_all(int count, const gn_val *parts, int axis);
gn_val gn_permute(gn_val x, gn_permute_attrs attrs, gn_shape shape);
gn_val gn_transpose(gn_val x, int a0, int a1, int a2, int a3); /* output axis i is x's axis ai */
gn_val gn_flatten(gn_val x);        /* to [N,1,1,C H W], in the order channel, row, column */
gn_val gn_channels_last(gn_val x);  /* [N,C,H,W] to [N,H,W,C] */
gn_val gn_channels_first(gn_val x); /* and back */

/* Products. Weights are [O,I / groups,KH,KW]. */

/* Its float32 products do not round to TF32 from here on, whatever the run's precision. */
void gn_graph_keep_float32(gn_graph *graph);

/* Zeros mean the usual: stride 1, gain 1, one group. `more` is added to the padding below and to
 * the right, or for a transposed convolution to the output's size. */
typedef struct {
    int stride, pad, more;
    double gain;
    int groups;
} gn_conv_spec;
gn_val gn_conv(gn_val x, gn_val w, gn_conv_spec spec);
gn_val gn_conv_transposed(gn_val y, gn_val w, gn_conv_spec spec); /* from O channels to I */
gn_val gn_conv_sized(gn_val x, gn_val w, gn_conv_attrs attrs, int64_t height, int64_t width);
gn_val gn_conv_weights(gn_val x, gn_val y, gn_conv_attrs attrs, gn_shape shape); /* GN_OP_CONV_DW */
gn_val gn_matmul(gn_val a, gn_val b, gn_matmul_attrs attrs);

/* Attention to each pixel's 3 x 3 neighbours: the products of its query with their keys, head by
 * head, as [N,H,W heads,9]; and the sum of their values, weighed by such scores. */
gn_val gn_neighbour_scores(gn_val queries, gn_val keys, int heads);
gn_val gn_neighbour_sum(gn_val scores, gn_val values);

/* Resampling. Taps, matrices and moves get no gradient. */

/* True convolution with the taps, after `up` - 1 zeros behind each pixel and padding by pad0 and
 * pad1, keeping every `down`-th result, times up^2 gain. Zeros mean 1 for up, down and gain. */
typedef struct {
    int up, down, pad0, pad1;
    double gain;
    bool reversed;
} gn_fir_spec;
gn_val gn_fir(gn_val x, gn_val taps, gn_fir_spec spec);
gn_val gn_filtered_act(gn_val x, gn_val up_taps, gn_fir_spec up, gn_activation act,
                       gn_val down_taps, gn_fir_spec down);

/* `after` times the same of before x + bias, in one pass. The factors are [N,1,1,C] and the bias
 * [1,1,1,C]. Their derivatives come from the scaled tensors, so no factor may be 0, nor so small
 * that its products vanish in x's type. */
typedef struct {
    gn_val after, before, bias;
} gn_scaling;
gn_val gn_scaled_filtered_act(gn_val x, gn_scaling scaling, gn_val up_taps, gn_fir_spec up,
                              gn_activation act, gn_val down_taps, gn_fir_spec down);

gn_val gn_reflect(gn_val x, int margin);
gn_val gn_max_pool(gn_val x, gn_pool_attrs attrs);
gn_val gn_max_pool_ceil(gn_val x, gn_pool_attrs attrs); /* keeps a last window that is cut short */
gn_val gn_warp(gn_val x, gn_val matrix, gn_val taps, int64_t height, int64_t width);
gn_val gn_shift(gn_val x, gn_val moves, bool wrap, int64_t height, int64_t width);

/* Across ranks. With one rank they give x. */

gn_val gn_all_gather(gn_val x); /* along axis 0 */
gn_val gn_reduce_scatter(gn_val x);
gn_val gn_all_reduce(gn_val x);

/* Derivatives of the sum of `y`, over all ranks. They are ordinary values, with derivatives. */

gn_val gn_grad(gn_val y, gn_val x);
void gn_grads(gn_val y, int count, const gn_val *xs, gn_val *grads);

/* Adds the derivative by each trainable load to that load's gradient. */
void gn_backward(gn_val y);
void gn_backward_and_grads(gn_val y, int count, const gn_val *xs, gn_val *grads); /* in one pass */

#endif
