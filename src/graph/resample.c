/* Ops that treat each channel as a picture of its own. They come in adjoint pairs. */
#include "graph/node.h"

static gn_shape resized(gn_val x, int64_t height, int64_t width)
{
    return gn_nhwc(gn_dim(x, GN_N), height, width, gn_dim(x, GN_C));
}

static gn_val with_attrs(gn_val x, gn_node node, const gn_attrs *attrs)
{
    node.attrs = *attrs;
    return gn_emit(x.graph, &node);
}

/* One row of `count` float32 numbers for each sample of x. */
static gn_val per_sample(gn_val numbers, gn_val x, int64_t count)
{
    return gn_broadcast(gn_cast(numbers, GN_F32), gn_nhwc(gn_dim(x, GN_N), 1, 1, count));
}

static gn_fir_attrs fir_attrs(gn_fir_spec spec)
{
    int up = GN_MAX(spec.up, 1);
    return (gn_fir_attrs){up, GN_MAX(spec.down, 1), spec.pad0, !spec.reversed,
                          (float)(up * up * (spec.gain != 0 ? spec.gain : 1))};
}

static gn_shape fir_shape(gn_shape shape, gn_val taps, gn_fir_spec spec)
{
    gn_fir_attrs fir = fir_attrs(spec);
    for (int axis = GN_H; axis <= GN_W; axis++)
        shape.d[axis] =
            (shape.d[axis] * fir.up + spec.pad0 + spec.pad1 - gn_dim(taps, GN_W) + fir.down) /
            fir.down;
    return shape;
}

static gn_fir_attrs fir_adjoint(gn_fir_attrs fir, gn_val taps)
{
    return (gn_fir_attrs){fir.down, fir.up, (int32_t)gn_dim(taps, GN_W) - 1 - fir.pad, !fir.flip,
                          fir.gain};
}

static gn_val fir(gn_val x, gn_val taps, gn_fir_attrs attrs, gn_shape shape)
{
    gn_node node = GN_NODE(GN_OP_FIR, shape, x, taps);
    node.attrs.fir = attrs;
    return gn_emit(x.graph, &node);
}

gn_val gn_fir(gn_val x, gn_val taps, gn_fir_spec spec)
{
    return fir(x, taps, fir_attrs(spec), fir_shape(gn_shape_of(x), taps, spec));
}

gn_val gn_scaled_filtered_act(gn_val x, gn_scaling scaling, gn_val up_taps, gn_fir_spec up,
                              gn_activation act, gn_val down_taps, gn_fir_spec down)
{
    GN_ASSERT(up.down <= 1 && down.up <= 1);
    gn_shape middle = fir_shape(gn_shape_of(x), up_taps, up);
    gn_node node =
        GN_NODE(GN_OP_FILTERED_ACT, fir_shape(middle, down_taps, down), x, up_taps, down_taps);
    node.attrs.filtered = (gn_filtered_attrs){
        fir_attrs(up),    fir_attrs(down), (int32_t)middle.d[GN_H], (int32_t)middle.d[GN_W],
        (float)act.slope, (float)act.gain, (float)act.limit};
    if (scaling.after.graph) {
        int64_t channels = gn_dim(x, GN_C);
        gn_val bias = gn_broadcast(gn_cast(scaling.bias, GN_F32), gn_nhwc(1, 1, 1, channels));
        node.in[node.inputs++] = per_sample(scaling.after, x, channels).id;
        node.in[node.inputs++] = per_sample(scaling.before, x, channels).id;
        node.in[node.inputs++] = bias.id;
    }
    return gn_emit(x.graph, &node);
}

gn_val gn_filtered_act(gn_val x, gn_val up_taps, gn_fir_spec up, gn_activation act,
                       gn_val down_taps, gn_fir_spec down)
{
    return gn_scaled_filtered_act(x, (gn_scaling){0}, up_taps, up, act, down_taps, down);
}

static gn_val signs_of(gn_val y)
{
    gn_filtered_attrs attrs = gn_node_at(y)->attrs.filtered;
    gn_shape shape = gn_nhwc(gn_dim(y, GN_N), attrs.height, gn_round_up(attrs.width, 16),
                             4 * gn_ceil_div(gn_dim(y, GN_C), 16));
    gn_node node = GN_NODE(GN_OP_SIGNS, shape, y);
    node.dtype = GN_U8;
    return gn_emit(y.graph, &node);
}

/* A mask treats each channel alone and is linear, so one factor after it stands for both. */
static gn_val masked(const gn_backprop *b)
{
    const gn_val *scaling = &b->in[gn_filtered_after_input(b->node.op)];
    const gn_filtered_attrs *forward = &b->node.attrs.filtered;
    gn_val signs = b->node.op == GN_OP_FILTERED_ACT ? signs_of(b->y) : b->in[3];
    gn_node node =
        GN_NODE(GN_OP_FILTERED_MASK, gn_shape_of(b->in[0]), b->g, b->in[2], b->in[1], signs);
    node.attrs.filtered = *forward;
    node.attrs.filtered.first = fir_adjoint(forward->second, b->in[2]);
    node.attrs.filtered.second = fir_adjoint(forward->first, b->in[1]);
    if (scaling[0].graph)
        node.in[node.inputs++] = (scaling[1].graph ? gn_mul(scaling[0], scaling[1]) : *scaling).id;
    return gn_emit(b->g.graph, &node);
}

gn_val gn_filtered_rule(const gn_backprop *b, int which)
{
    int after = gn_filtered_after_input(b->node.op), before = after + 1;
    if (which < after)
        return which == 0 ? masked(b) : GN_NONE;
    gn_val terms = which == after    ? gn_mul(b->g, b->y)
                   : which == before ? gn_mul(masked(b), b->in[0])
                                     : masked(b);
    return gn_div(gn_sum(terms, GN_PIXELS), b->in[GN_MIN(which, before)]);
}

gn_val gn_reflect(gn_val x, int margin)
{
    int64_t height = gn_dim(x, GN_H), width = gn_dim(x, GN_W);
    if (margin >= GN_MIN(height, width))
        return gn_graph_refuse(x.graph,
                               "a layer of %lldx%lld pixels is too small to mirror %d on. Use a "
                               "larger --resolution.",
                               (long long)width, (long long)height, margin);
    gn_node node = GN_NODE(GN_OP_REFLECT, resized(x, height + 2L * margin, width + 2L * margin), x);
    return margin == 0 ? x : gn_emit(x.graph, &node);
}

/* The last window may reach `overhang` past the padding. */
static gn_val max_pool(gn_val x, gn_pool_attrs attrs, int overhang)
{
    int64_t reach = 2 * attrs.pad + overhang - attrs.size + attrs.stride;
    gn_shape shape = resized(x, (gn_dim(x, GN_H) + reach) / attrs.stride,
                             (gn_dim(x, GN_W) + reach) / attrs.stride);
    gn_node node = GN_NODE(GN_OP_POOL, shape, x, x);
    node.attrs.pool = attrs;
    return gn_emit(x.graph, &node);
}

gn_val gn_max_pool(gn_val x, gn_pool_attrs attrs)
{
    return max_pool(x, attrs, 0);
}

gn_val gn_max_pool_ceil(gn_val x, gn_pool_attrs attrs)
{
    return max_pool(x, attrs, attrs.stride - 1);
}

gn_val gn_warp(gn_val x, gn_val matrix, gn_val taps, int64_t height, int64_t width)
{
    x = gn_cast(x, GN_F32);
    matrix = per_sample(matrix, x, 6);
    gn_node node = GN_NODE(GN_OP_WARP, resized(x, height, width), x, matrix, taps);
    return gn_emit(x.graph, &node);
}

gn_val gn_shift(gn_val x, gn_val moves, bool wrap, int64_t height, int64_t width)
{
    gn_shape shape = resized(x, height, width);
    if (wrap && !gn_same_shape(shape, gn_shape_of(x)))
        return gn_graph_refuse(x.graph, "a shift that wraps must keep the size");
    moves = per_sample(moves, x, 3);
    gn_node node = GN_NODE(GN_OP_SHIFT, shape, x, moves);
    node.attrs.shift.wrap = wrap;
    return gn_emit(x.graph, &node);
}

/* (down, right, sign) is undone by (-down, -sign right, sign). */
static gn_val opposite_moves(gn_val moves)
{
    const gn_shape row = gn_nhwc(1, 1, 1, 3);
    gn_val sign = gn_slice(moves, GN_C, 2, 1);
    gn_val factor = gn_add(gn_mul(sign, gn_table(moves.graph, row, (float[]){0, -1, 0})),
                           gn_table(moves.graph, row, (float[]){-1, 0, 1}));
    return gn_mul(moves, factor);
}

gn_val gn_shift_rule(const gn_backprop *b, int which)
{
    if (which != 0)
        return GN_NONE;
    return gn_shift(b->g, opposite_moves(b->in[1]), b->node.attrs.shift.wrap,
                    gn_dim(b->in[0], GN_H), gn_dim(b->in[0], GN_W));
}

gn_val gn_fir_rule(const gn_backprop *b, int which)
{
    if (which != 0)
        return GN_NONE;
    return fir(b->g, b->in[1], fir_adjoint(b->node.attrs.fir, b->in[1]), gn_shape_of(b->in[0]));
}

/* For two ops that are linear in their first input and each other's adjoints: the other op, with
 * the gradient as that input. */
static gn_val adjoint(const gn_backprop *b, int which, gn_op one, gn_op other)
{
    if (which != 0)
        return GN_NONE;
    gn_val in[GN_NODE_INPUTS] = {b->g, b->in[1], b->in[2], b->in[3]};
    gn_node node =
        gn_node_of(b->node.op == one ? other : one, gn_shape_of(b->in[0]), (int)b->node.inputs, in);
    return with_attrs(b->g, node, &b->node.attrs);
}

gn_val gn_reflect_rule(const gn_backprop *b, int which)
{
    return adjoint(b, which, GN_OP_REFLECT, GN_OP_FOLD);
}

gn_val gn_pool_rule(const gn_backprop *b, int which)
{
    return adjoint(b, which, GN_OP_POOL, GN_OP_UNPOOL);
}

gn_val gn_warp_rule(const gn_backprop *b, int which)
{
    return adjoint(b, which, GN_OP_WARP, GN_OP_UNWARP);
}
