/* Convolutions, matrix products and the products of attention to neighbours. */
#include "graph/node.h"

void gn_graph_keep_float32(gn_graph *graph)
{
    graph->strict = true;
}

static gn_val product(gn_op op, gn_val a, gn_val b, gn_conv_attrs attrs, gn_shape shape)
{
    gn_node node = GN_NODE(op, shape, a, b);
    node.attrs.conv = attrs;
    node.attrs.conv.strict |= a.graph->strict;
    if (op == GN_OP_CONV_DW)
        node.dtype = GN_F32;
    return gn_emit(a.graph, &node);
}

static gn_conv_attrs attrs_of(gn_conv_spec spec)
{
    return (gn_conv_attrs){GN_MAX(spec.stride, 1), spec.pad, spec.pad,
                           spec.gain != 0 ? (float)spec.gain : 1};
}

static gn_val mismatch(gn_val x, gn_val w)
{
    return gn_graph_refuse(x.graph, "cannot multiply %s with %s", gn_shape_text(gn_shape_of(x)).s,
                           gn_shape_text(gn_shape_of(w)).s);
}

/* The op reads its groups off the shapes. They are stated here so that a wrong width is refused. */
static gn_val convolve(gn_val x, gn_val w, gn_conv_attrs attrs, int groups, int64_t height,
                       int64_t width)
{
    if (gn_dim(x, GN_C) != groups * gn_dim(w, 1) || gn_dim(w, 0) % groups != 0)
        return mismatch(x, w);
    return product(GN_OP_CONV, x, gn_cast(w, GN_F32), attrs,
                   gn_nhwc(gn_dim(x, GN_N), height, width, gn_dim(w, 0)));
}

gn_val gn_conv_sized(gn_val x, gn_val w, gn_conv_attrs attrs, int64_t height, int64_t width)
{
    return convolve(x, w, attrs, 1, height, width);
}

gn_val gn_conv_weights(gn_val x, gn_val y, gn_conv_attrs attrs, gn_shape shape)
{
    return product(GN_OP_CONV_DW, x, y, attrs, shape);
}

gn_val gn_conv(gn_val x, gn_val w, gn_conv_spec spec)
{
    gn_conv_attrs attrs = attrs_of(spec);
    int64_t reach = 2 * spec.pad + spec.more + attrs.stride;
    return convolve(x, w, attrs, GN_MAX(spec.groups, 1),
                    (gn_dim(x, GN_H) + reach - gn_dim(w, 2)) / attrs.stride,
                    (gn_dim(x, GN_W) + reach - gn_dim(w, 3)) / attrs.stride);
}

gn_val gn_conv_transposed(gn_val y, gn_val w, gn_conv_spec spec)
{
    int groups = GN_MAX(spec.groups, 1);
    if (gn_dim(y, GN_C) != gn_dim(w, 0) || gn_dim(w, 0) % groups != 0)
        return mismatch(y, w);
    gn_conv_attrs attrs = attrs_of(spec);
    int64_t reach = spec.more - 2 * spec.pad - attrs.stride;
    return product(GN_OP_CONV_DX, y, gn_cast(w, GN_F32), attrs,
                   gn_nhwc(gn_dim(y, GN_N), gn_dim(y, GN_H) * attrs.stride + gn_dim(w, 2) + reach,
                           gn_dim(y, GN_W) * attrs.stride + gn_dim(w, 3) + reach,
                           groups * gn_dim(w, 1)));
}

gn_val gn_matmul(gn_val a, gn_val b, gn_matmul_attrs attrs)
{
    int ta = attrs.transpose_a != 0, tb = attrs.transpose_b != 0;
    if (gn_dim(a, 0) != gn_dim(b, 0) || gn_dim(a, 1) != gn_dim(b, 1) ||
        gn_dim(a, 3 - ta) != gn_dim(b, 2 + tb))
        return mismatch(a, b);
    gn_shape shape = gn_nhwc(gn_dim(a, 0), gn_dim(a, 1), gn_dim(a, 2 + ta), gn_dim(b, 3 - tb));
    a = gn_cast(a, GN_F32);
    b = gn_cast(b, GN_F32);
    gn_node node = GN_NODE(GN_OP_MATMUL, shape, a, b);
    node.attrs.matmul = (gn_matmul_attrs){ta, tb, attrs.strict || a.graph->strict};
    return gn_emit(a.graph, &node);
}

gn_val gn_matmul_rule(const gn_backprop *b, int which)
{
    int ta = b->node.attrs.matmul.transpose_a, tb = b->node.attrs.matmul.transpose_b;
    if (which == 0)
        return ta ? gn_matmul(b->in[1], b->g, (gn_matmul_attrs){tb, true})
                  : gn_matmul(b->g, b->in[1], (gn_matmul_attrs){false, !tb});
    return tb ? gn_matmul(b->g, b->in[0], (gn_matmul_attrs){true, ta})
              : gn_matmul(b->in[0], b->g, (gn_matmul_attrs){!ta, false});
}

/* The three convolutions are the partial derivatives of <conv(x, w), y>, so the rule of each is
 * the other two, with the gradient standing in for the node's own result. */
static gn_val partial(const gn_backprop *b, int which, gn_op op, gn_val first, gn_val second)
{
    return product(op, first, second, b->node.attrs.conv, gn_shape_of(b->in[which]));
}

gn_val gn_conv_rule(const gn_backprop *b, int which)
{
    return which == 0 ? partial(b, 0, GN_OP_CONV_DX, b->g, b->in[1])
                      : partial(b, 1, GN_OP_CONV_DW, b->in[0], b->g);
}

gn_val gn_conv_dx_rule(const gn_backprop *b, int which)
{
    return which == 0 ? partial(b, 0, GN_OP_CONV, b->g, b->in[1])
                      : partial(b, 1, GN_OP_CONV_DW, b->g, b->in[0]);
}

gn_val gn_conv_dw_rule(const gn_backprop *b, int which)
{
    return partial(b, which, which == 0 ? GN_OP_CONV_DX : GN_OP_CONV, b->in[1 - which], b->g);
}

static gn_val among_neighbours(gn_op op, gn_val first, gn_val second, int64_t heads, bool swapped)
{
    gn_shape wide = gn_shape_of(second);
    gn_shape narrow = gn_nhwc(wide.d[GN_N], wide.d[GN_H], wide.d[GN_W] * heads, GN_NEIGHBOURS);
    bool scores = op == GN_OP_NEIGHBOUR_QK;
    if (heads < 1 || wide.d[GN_C] % heads != 0 ||
        !gn_same_shape(gn_shape_of(first), scores ? wide : narrow))
        return mismatch(first, second);
    first = gn_cast(first, scores ? gn_dtype_of(second) : GN_F32);
    gn_node node = GN_NODE(op, scores ? narrow : wide, first, second);
    node.dtype = scores ? GN_F32 : gn_dtype_of(second);
    node.attrs.neighbour.swapped = swapped;
    return gn_emit(first.graph, &node);
}

gn_val gn_neighbour_scores(gn_val queries, gn_val keys, int heads)
{
    return among_neighbours(GN_OP_NEIGHBOUR_QK, queries, keys, heads, false);
}

gn_val gn_neighbour_sum(gn_val scores, gn_val values)
{
    int64_t heads = gn_dim(scores, GN_W) / gn_dim(values, GN_W);
    return among_neighbours(GN_OP_NEIGHBOUR_AV, scores, values, heads, false);
}

/* As with convolutions, the gradient stands in for the node's own result. */
gn_val gn_neighbour_rule(const gn_backprop *b, int which)
{
    bool qk = b->node.op == GN_OP_NEIGHBOUR_QK, swapped = b->node.attrs.neighbour.swapped;
    gn_val scores = qk ? b->g : b->in[0], wide = qk ? b->in[0] : b->g;
    int64_t heads = gn_dim(scores, GN_W) / gn_dim(wide, GN_W);
    if (which == 1)
        return among_neighbours(GN_OP_NEIGHBOUR_AV, scores, wide, heads, !swapped);
    return among_neighbours(qk ? GN_OP_NEIGHBOUR_AV : GN_OP_NEIGHBOUR_QK, b->g, b->in[1], heads,
                            swapped);
}
