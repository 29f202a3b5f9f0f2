/* The row rules that graph/op.h names. That of pointwise ops is in bands.c. */
#include "compile/band_rules.h"

static int64_t pitch_of(const gn_row_split *s, gn_shape picture)
{
    return gn_band_pitch(s->bands, picture.d[GN_H]);
}

static int64_t rows_held(const gn_row_split *s, gn_shape picture)
{
    return gn_band_rows(s->bands, picture.d[GN_H]);
}

/* Whether both pictures are in bands, and `down` rows of x lie beside `up` rows of y in each. */
static bool in_step(const gn_row_split *s, gn_shape x, gn_shape y, int up, int down)
{
    return pitch_of(s, x) > 0 && pitch_of(s, x) * up == pitch_of(s, y) * down;
}

bool gn_no_rows(gn_row_split *s, int id, gn_node node)
{
    (void)s, (void)id, (void)node;
    return false;
}

/* State and layout. */

bool gn_load_rows(gn_row_split *s, int id, gn_node node)
{
    gn_row_axis rows = node.attrs.state.location.banded;
    node.attrs.state.location.banded = (gn_row_axis){0};
    return rows.height > 0 && gn_emit_band(s, id, node, NULL, rows);
}

bool gn_store_rows(gn_row_split *s, int id, gn_node node)
{
    gn_row_axis rows = node.attrs.state.location.banded;
    node.attrs.state.location.banded = (gn_row_axis){0};
    if (rows.height == 0 && !node.attrs.state.accumulate)
        return false;
    gn_val x = rows.height > 0 ? gn_band_of(s, node.in[0], rows)
                               : gn_in_first_band(s, gn_whole_of(s, node.in[0]));
    return gn_emit_band(s, id, node, &x, rows);
}

/* A band survives where the new shape has an axis that begins with the rows. */
bool gn_alias_rows(gn_row_split *s, int id, gn_node node)
{
    const gn_banded_value *x = &s->values[node.in[0]];
    gn_row_axis rows = x->rows;
    if (rows.height == 0)
        return false;
    int64_t strips = gn_band_strips(s->bands, gn_source_shape(s, node.in[0]), rows, 0).count;
    int64_t before = node.shape.d[GN_N];
    for (rows.axis = GN_H; rows.axis < GN_RANK; before *= node.shape.d[rows.axis++])
        if (before == strips && node.shape.d[rows.axis] % rows.height == 0)
            return gn_emit_band(s, id, node, &x->band, rows);
    return false;
}

bool gn_window_rows(gn_row_split *s, int id, gn_node node)
{
    gn_shape from = gn_source_shape(s, node.in[0]);
    gn_band_attrs moved = {.first = (int32_t)node.attrs.offset[GN_H]};
    if (!gn_is_banded_picture(s, node.in[0]) || !in_step(s, from, node.shape, 1, 1))
        return false;
    gn_val x = moved.first == 0 && node.shape.d[GN_H] == from.d[GN_H]
                   ? s->values[node.in[0]].band
                   : gn_rows_near(s, node.in[0], rows_held(s, node.shape), moved);
    node.attrs.offset[GN_H] = 0;
    return gn_emit_band(s, id, node, &x, gn_rows_of(node.shape));
}

/* Sums. */

static gn_val own_part(gn_row_split *s, gn_node reduce, gn_val band, gn_row_axis rows)
{
    band = gn_own_rows(s, band, rows, reduce.attrs.reduce.maximum ? -INFINITY : 0);
    return gn_rewrite_node(s->result, s->source, reduce, &band);
}

/* If `node` is the sum of (x - c)^2, where c is a multiple of the sum of x: that sum. Else -1. */
static int centring_sum(const gn_row_split *s, const gn_node *node)
{
    const gn_node *nodes = s->source->nodes.at, *square = &nodes[node->in[0]];
    const gn_node *centred = &nodes[square->in[0]], *mean = &nodes[centred->in[1]];
    const gn_node *sum = &nodes[mean->in[0]];
    bool found = square->op == GN_OP_POINTWISE && square->attrs.function.fn == GN_FN_MUL &&
                 square->in[0] == square->in[1] && centred->op == GN_OP_POINTWISE &&
                 centred->attrs.function.fn == GN_FN_SUB && mean->op == GN_OP_POINTWISE &&
                 mean->attrs.function.fn == GN_FN_AFFINE && sum->op == GN_OP_REDUCE &&
                 sum->in[0] == centred->in[0] && gn_same_shape(sum->shape, node->shape);
    return found && gn_is_banded_picture(s, sum->in[0]) && s->values[mean->in[0]].term.graph
               ? mean->in[0]
               : -1;
}

/* A norm's second sum would wait for its first. Instead each band sums about its own mean m, and
 * sum (x - c)^2 = sum over the bands of [sum (x - m)^2 + n (m - c)^2] (Chan et al. 1979). */
static gn_val merged_squares(gn_row_split *s, gn_node node, int sum)
{
    const gn_node *centred = &s->source->nodes.at[s->source->nodes.at[node.in[0]].in[0]];
    const gn_banded_value *x = &s->values[centred->in[0]];
    float *counts = GN_NEW(float, s->bands.count);
    for (int band = 0; band < s->bands.count; band++)
        counts[band] = (float)gn_band_own_rows(s->bands, x->rows.height, band);
    gn_val rows = gn_table(s->result, gn_nhwc(1, s->bands.count, 1, 1), counts);
    free(counts);
    gn_val n = gn_mul_const(rows, (double)centred->shape.d[GN_W]), one = gn_constant(s->result, 1);
    gn_val here = gn_equal(gn_iota(s->result, GN_H, s->bands.count), s->band);
    gn_val own_n = gn_sum(gn_mul(here, n), GN_ROWS), term = s->values[sum].term;

    gn_val own = gn_square(gn_sub(x->band, gn_div(term, gn_max(own_n, one))));
    gn_val squares = gn_from_each_band(s, own_part(s, node, own, x->rows));
    gn_val means = gn_div(gn_from_each_band(s, term), gn_max(n, one));
    gn_val c =
        gn_reshape(gn_whole_of(s, centred->in[1]), gn_with_axis(gn_shape_of(means), GN_H, 1));
    return gn_sum(gn_add(squares, gn_mul(n, gn_square(gn_sub(means, c)))), GN_ROWS);
}

bool gn_reduce_rows(gn_row_split *s, int id, gn_node node)
{
    gn_banded_value *value = &s->values[id], x = s->values[node.in[0]];
    if (x.rows.height == 0)
        return false;
    if (node.shape.d[x.rows.axis] > 1)
        return gn_emit_band(s, id, node, &x.band, x.rows);
    int sum = centring_sum(s, &node);
    if (node.attrs.reduce.maximum) {
        gn_val each = gn_from_each_band(s, own_part(s, node, x.band, x.rows));
        value->whole = gn_reshape(gn_largest(each, GN_ROWS), node.shape);
    } else if (sum >= 0) {
        value->whole = gn_reshape(merged_squares(s, node, sum), node.shape);
    } else {
        value->term = own_part(s, node, x.band, x.rows);
    }
    return true;
}

/* Convolutions. */

/* The rows of x under a band of y, padding included. */
static gn_val receptive_field(gn_row_split *s, int x, gn_shape w, gn_shape y, gn_conv_attrs *attrs)
{
    gn_band_attrs padded = {.first = -attrs->pad_top};
    attrs->pad_top = 0;
    return gn_rows_near(s, x, (rows_held(s, y) - 1) * attrs->stride + w.d[2], padded);
}

bool gn_conv_rows(gn_row_split *s, int id, gn_node node)
{
    gn_shape x = gn_source_shape(s, node.in[0]), w = gn_source_shape(s, node.in[1]);
    if (!in_step(s, x, node.shape, 1, node.attrs.conv.stride))
        return false;
    gn_val in[2];
    in[0] = receptive_field(s, node.in[0], w, node.shape, &node.attrs.conv);
    in[1] = gn_whole_of(s, node.in[1]);
    return gn_emit_band(s, id, node, in, gn_rows_of(node.shape));
}

bool gn_conv_dx_rows(gn_row_split *s, int id, gn_node node)
{
    gn_conv_attrs *attrs = &node.attrs.conv;
    if (!in_step(s, node.shape, gn_source_shape(s, node.in[0]), 1, attrs->stride))
        return false;
    int64_t taps = gn_source_shape(s, node.in[1]).d[2];
    int32_t above = (int32_t)(GN_MAX(taps - 1 - attrs->pad_top, 0) / attrs->stride);
    attrs->pad_top += above * attrs->stride;
    gn_val in[2];
    in[0] = gn_rows_near(s, node.in[0],
                         (rows_held(s, node.shape) - 1 + attrs->pad_top) / attrs->stride + 1,
                         (gn_band_attrs){.first = -above});
    in[1] = gn_whole_of(s, node.in[1]);
    return gn_emit_band(s, id, node, in, gn_rows_of(node.shape));
}

bool gn_conv_dw_rows(gn_row_split *s, int id, gn_node node)
{
    gn_shape x = gn_source_shape(s, node.in[0]), y = gn_source_shape(s, node.in[1]);
    gn_val in[2];
    if (in_step(s, x, y, 1, node.attrs.conv.stride)) {
        in[0] = receptive_field(s, node.in[0], node.shape, y, &node.attrs.conv);
        in[1] = gn_own_rows(s, gn_band_of(s, node.in[1], gn_rows_of(y)), gn_rows_of(y), 0);
    } else if (s->values[id].added) { /* y has few rows, so is less to mask than the result */
        in[0] = gn_whole_of(s, node.in[0]);
        in[1] = gn_in_first_band(s, gn_whole_of(s, node.in[1]));
    } else {
        return false;
    }
    s->values[id].term = gn_rewrite_node(s->result, s->source, node, in);
    return true;
}

/* Resampling. These ops pad both axes alike, so they get whole strides of rows above the band, and
 * what they make of those is cut off. */

static bool emit_cropped(gn_row_split *s, int id, gn_node node, const gn_val *in, int64_t above,
                         int64_t made)
{
    int64_t held = rows_held(s, node.shape);
    s->values[id].rows = gn_rows_of(node.shape);
    node.shape.d[GN_H] = made;
    s->values[id].band =
        gn_slice(gn_rewrite_node(s->result, s->source, node, in), GN_H, above, held);
    return true;
}

bool gn_fir_rows(gn_row_split *s, int id, gn_node node)
{
    gn_fir_attrs fir = node.attrs.fir;
    if (!in_step(s, gn_source_shape(s, node.in[0]), node.shape, fir.up, fir.down))
        return false;
    int64_t strides = gn_ceil_div(GN_MAX(fir.pad, 0) / fir.up, fir.down);
    int64_t made = strides * fir.up + rows_held(s, node.shape);
    int64_t last = (made - 1) * fir.down + gn_source_shape(s, node.in[1]).d[GN_W] - 1 - fir.pad;
    gn_val in[2];
    in[0] = gn_rows_near(s, node.in[0], GN_MAX(last, 0) / fir.up + 1,
                         (gn_band_attrs){.first = (int32_t)(-strides * fir.down)});
    in[1] = gn_whole_of(s, node.in[1]);
    return emit_cropped(s, id, node, in, strides * fir.up, made);
}

bool gn_pool_rows(gn_row_split *s, int id, gn_node node)
{
    gn_pool_attrs pool = node.attrs.pool;
    bool back = node.op == GN_OP_UNPOOL;
    gn_shape key = gn_source_shape(s, node.in[1]);
    gn_shape y = back ? gn_source_shape(s, node.in[0]) : node.shape;
    if (!in_step(s, key, y, 1, pool.stride))
        return false;
    /* The adjoint needs all of every window that reaches into the band. */
    int64_t above = gn_ceil_div(pool.pad, pool.stride), end = rows_held(s, y);
    if (back) {
        above += GN_MAX(pool.size - 1 - pool.pad, 0) / pool.stride;
        end = (rows_held(s, key) - 1 + pool.pad) / pool.stride + 1;
    }
    int64_t first = -above * pool.stride, rows = (end - 1) * pool.stride + pool.size - pool.pad;
    rows = GN_MAX(rows, back ? rows_held(s, key) : 1) - first;
    gn_band_attrs never_largest = {.first = (int32_t)first, .fill = -INFINITY};
    gn_val in[2];
    in[0] =
        back ? gn_rows_near(s, node.in[0], above + end, (gn_band_attrs){.first = (int32_t)-above})
             : gn_rows_near(s, node.in[0], rows, never_largest);
    in[1] = gn_rows_near(s, node.in[1], rows, never_largest);
    return back ? emit_cropped(s, id, node, in, -first, rows)
                : emit_cropped(s, id, node, in, above, above + end);
}

bool gn_reflect_rows(gn_row_split *s, int id, gn_node node)
{
    gn_shape x = gn_source_shape(s, node.in[0]);
    if (!in_step(s, x, node.shape, 1, 1))
        return false;
    gn_band_attrs mirrored = {.margin = (int32_t)((node.shape.d[GN_H] - x.d[GN_H]) / 2)};
    s->values[id].rows = gn_rows_of(node.shape);
    s->values[id].band = gn_rows_near(s, node.in[0], rows_held(s, node.shape), mirrored);
    return true;
}

/* Collectives. The source's ranks are now groups, in each of which the first band speaks. */

bool gn_ranks_rows(gn_row_split *s, int id, gn_node node)
{
    int64_t groups = s->source->ranks, bands = s->bands.count;
    gn_val x = gn_whole_of(s, node.in[0]);
    if (node.op == GN_OP_ALL_REDUCE) {
        x = gn_all_reduce(gn_in_first_band(s, x));
    } else if (node.op == GN_OP_ALL_GATHER) {
        gn_shape each = gn_nhwc(groups, bands, 1, gn_elements(gn_shape_of(x)));
        x = gn_slice(gn_reshape(gn_all_gather(x), each), GN_H, 0, 1);
    } else {
        int64_t part = gn_elements(node.shape);
        x = gn_reshape(gn_in_first_band(s, x), gn_nhwc(groups, 1, 1, part));
        x = gn_broadcast(x, gn_nhwc(groups, bands, 1, part));
        x = gn_reduce_scatter(gn_reshape(x, gn_nhwc(groups * bands, 1, 1, part)));
    }
    s->values[id].whole = gn_reshape(x, node.shape);
    return true;
}
