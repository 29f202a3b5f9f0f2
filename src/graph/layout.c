/* Ops that move, gather or sum elements without weighing them. */
#include "graph/node.h"

static gn_val alias(gn_val x, gn_shape shape, gn_alias_attrs attrs)
{
    gn_node node = GN_NODE(GN_OP_ALIAS, shape, x);
    node.attrs.alias = attrs;
    return gn_emit(x.graph, &node);
}

gn_val gn_reshape(gn_val x, gn_shape shape)
{
    if (gn_elements(shape) != gn_elements(gn_shape_of(x)))
        return gn_graph_refuse(x.graph, "cannot reshape %s to %s", gn_shape_text(gn_shape_of(x)).s,
                               gn_shape_text(shape).s);
    return gn_same_shape(shape, gn_shape_of(x)) ? x : alias(x, shape, (gn_alias_attrs){0});
}

gn_val gn_detach(gn_val x)
{
    return alias(x, gn_shape_of(x), (gn_alias_attrs){.detached = true});
}

gn_val gn_distinct(gn_val x)
{
    return alias(x, gn_shape_of(x), (gn_alias_attrs){.tag = ++x.graph->tags});
}

gn_val gn_window(gn_val x, gn_shape offset, gn_shape shape)
{
    if (gn_same_shape(shape, gn_shape_of(x)) && gn_same_shape(offset, (gn_shape){{0}}))
        return x;
    gn_node node = GN_NODE(GN_OP_WINDOW, shape, x);
    for (int axis = 0; axis < GN_RANK; axis++)
        node.attrs.offset[axis] = offset.d[axis];
    return gn_emit(x.graph, &node);
}

gn_val gn_slice(gn_val x, int axis, int64_t first, int64_t length)
{
    return gn_window(x, gn_with_axis((gn_shape){{0}}, axis, first),
                     gn_with_axis(gn_shape_of(x), axis, length));
}

gn_val gn_concat_all(int count, const gn_val *parts, int axis)
{
    int64_t length = 0, first = gn_dim(parts[0], axis);
    for (int i = 0; i < count; i++)
        length += gn_dim(parts[i], axis);
    gn_val all = gn_slice(parts[0], axis, 0, length);
    for (int i = 1; i < count; first += gn_dim(parts[i++], axis))
        all = gn_add(all, gn_slice(parts[i], axis, -first, length));
    return all;
}

gn_val gn_concat(gn_val x, gn_val y, int axis)
{
    return gn_concat_all(2, (gn_val[]){x, y}, axis);
}

gn_val gn_permute(gn_val x, gn_permute_attrs attrs, gn_shape shape)
{
    int64_t count = 1;
    int last = -1;
    bool moves = false;
    for (int i = 0; i < GN_PERMUTE_RANK; i++) {
        count *= attrs.dims[i];
        if (attrs.dims[attrs.order[i]] > 1) {
            moves |= attrs.order[i] < last;
            last = attrs.order[i];
        }
    }
    if (count != gn_elements(shape) || count != gn_elements(gn_shape_of(x)))
        return gn_graph_refuse(x.graph, "cannot permute %s to %s", gn_shape_text(gn_shape_of(x)).s,
                               gn_shape_text(shape).s);
    if (!moves)
        return gn_reshape(x, shape);
    gn_node node = GN_NODE(GN_OP_PERMUTE, shape, x);
    node.attrs.permute = attrs;
    return gn_emit(x.graph, &node);
}

gn_val gn_transpose(gn_val x, int a0, int a1, int a2, int a3)
{
    gn_shape s = gn_shape_of(x);
    gn_permute_attrs attrs = {{s.d[0], s.d[1], s.d[2], s.d[3], 1, 1}, {a0, a1, a2, a3, 4, 5}};
    return gn_permute(x, attrs, gn_nhwc(s.d[a0], s.d[a1], s.d[a2], s.d[a3]));
}

gn_val gn_channels_last(gn_val x)
{
    return gn_transpose(x, 0, 2, 3, 1);
}

gn_val gn_channels_first(gn_val x)
{
    return gn_transpose(x, 0, 3, 1, 2);
}

gn_val gn_flatten(gn_val x)
{
    int64_t n = gn_dim(x, GN_N);
    return gn_reshape(gn_channels_first(x), gn_nhwc(n, 1, 1, gn_elements(gn_shape_of(x)) / n));
}

/* Reduces x, seen as `view`, and gives the result `shape`. */
static gn_val reduce_view(gn_val x, gn_shape view, gn_reduce_attrs attrs, gn_shape shape)
{
    gn_shape reduced = attrs.over == GN_OVER_PIXELS ? gn_nhwc(view.d[GN_N], 1, 1, view.d[GN_C])
                                                    : gn_with_axis(view, GN_C, 1);
    if (gn_same_shape(view, reduced))
        return x;
    gn_val seen = gn_reshape(x, view);
    gn_node node = GN_NODE(GN_OP_REDUCE, reduced, seen);
    node.dtype = GN_F32;
    node.attrs.reduce = attrs;
    return gn_reshape(gn_emit(x.graph, &node), shape);
}

/* Backends reduce over pixels or over channels. Every other reduction is a few of those. */
static gn_val reduce(gn_val x, int axes, bool maximum)
{
    const gn_reduce_attrs pixels = {GN_OVER_PIXELS, maximum}, rows = {GN_OVER_CHANNELS, maximum};
    gn_shape s = gn_shape_of(x);
    int64_t n = s.d[GN_N], h = s.d[GN_H], w = s.d[GN_W], c = s.d[GN_C];
    bool over_h = axes & GN_ROWS, over_w = axes & GN_COLUMNS, over_c = axes & GN_CHANNELS;

    if ((over_h || h == 1) && (over_w || w == 1))
        x = reduce_view(x, s, pixels, gn_nhwc(n, 1, 1, c));
    else if (over_h)
        x = reduce_view(x, gn_nhwc(n, h, 1, w * c), pixels, gn_nhwc(n, 1, w, c));
    else if (over_w && (over_c || c == 1))
        x = reduce_view(x, gn_nhwc(n, h, 1, w * c), rows, gn_nhwc(n, h, 1, 1));
    else if (over_w)
        x = reduce_view(x, gn_nhwc(n * h, w, 1, c), pixels, gn_nhwc(n, h, 1, c));

    s = gn_shape_of(x);
    if (over_c)
        x = reduce_view(x, s, rows, gn_with_axis(s, GN_C, 1));
    s = gn_shape_of(x);
    if (axes & GN_SAMPLES)
        x = reduce_view(x, gn_nhwc(1, n, 1, gn_elements(s) / n), pixels, gn_with_axis(s, GN_N, 1));
    return gn_cast(x, GN_F32);
}

gn_val gn_sum(gn_val x, int axes)
{
    return reduce(x, axes, false);
}

gn_val gn_mean(gn_val x, int axes)
{
    gn_val sum = gn_sum(x, axes);
    return gn_mul_const(sum, (double)gn_elements(gn_shape_of(sum)) /
                                 (double)gn_elements(gn_shape_of(x)));
}

gn_val gn_largest(gn_val x, int axes)
{
    return reduce(gn_detach(x), axes, true);
}

gn_val gn_softmax(gn_val x, int axes)
{
    gn_val e = gn_exp(gn_sub(x, gn_largest(x, axes)));
    return gn_mul(e, gn_inverse(gn_sum(e, axes)));
}

static gn_val collective(gn_op op, gn_val x, int64_t samples)
{
    if (x.graph->ranks == 1)
        return x;
    gn_val wide = gn_cast(x, GN_F32);
    gn_node node = GN_NODE(op, gn_with_axis(gn_shape_of(x), GN_N, samples), wide);
    return gn_emit(x.graph, &node);
}

gn_val gn_all_gather(gn_val x)
{
    return collective(GN_OP_ALL_GATHER, x, gn_dim(x, GN_N) * x.graph->ranks);
}

gn_val gn_reduce_scatter(gn_val x)
{
    if (gn_dim(x, GN_N) % x.graph->ranks != 0)
        return gn_graph_refuse(x.graph, "cannot scatter %s over %d ranks",
                               gn_shape_text(gn_shape_of(x)).s, x.graph->ranks);
    return collective(GN_OP_REDUCE_SCATTER, x, gn_dim(x, GN_N) / x.graph->ranks);
}

gn_val gn_all_reduce(gn_val x)
{
    return collective(GN_OP_ALL_REDUCE, x, gn_dim(x, GN_N));
}

gn_val gn_alias_rule(const gn_backprop *b, int which)
{
    return gn_reshape(b->g, gn_shape_of(b->in[which]));
}

gn_val gn_window_rule(const gn_backprop *b, int which)
{
    gn_shape back;
    for (int axis = 0; axis < GN_RANK; axis++)
        back.d[axis] = -b->node.attrs.offset[axis];
    return gn_window(b->g, back, gn_shape_of(b->in[which]));
}

gn_val gn_reduce_rule(const gn_backprop *b, int which)
{
    return gn_broadcast(b->g, gn_shape_of(b->in[which]));
}

gn_val gn_permute_rule(const gn_backprop *b, int which)
{
    const gn_permute_attrs *forward = &b->node.attrs.permute;
    gn_permute_attrs inverse = {{0}};
    for (int i = 0; i < GN_PERMUTE_RANK; i++) {
        inverse.dims[i] = forward->dims[forward->order[i]];
        inverse.order[forward->order[i]] = i;
    }
    return gn_permute(b->g, inverse, gn_shape_of(b->in[which]));
}

gn_val gn_all_gather_rule(const gn_backprop *b, int which)
{
    (void)which;
    return gn_reduce_scatter(b->g);
}

gn_val gn_reduce_scatter_rule(const gn_backprop *b, int which)
{
    (void)which;
    return gn_all_gather(b->g);
}

gn_val gn_all_reduce_rule(const gn_backprop *b, int which)
{
    (void)which;
    return gn_all_reduce(b->g);
}
