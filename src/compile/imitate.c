/* Rounding as a GPU would, on a device whose kernels know only float32: to learn on a CPU what a
 * precision does to training.
 *
 * Maps read and write 16-bit tensors themselves. Every other kernel gets float32 copies of them,
 * and its result is stored in 16 bits again. All products round here as cuDNN's do, though a
 * GPU keeps the smallest in float32. */
#include "compile/stages.h"

static bool is_half(gn_dtype dtype)
{
    return dtype == GN_F16 || dtype == GN_BF16;
}

/* A value rounds only when it reaches memory. */
static gn_val stored_as(gn_val x, gn_dtype dtype)
{
    gn_val cast = gn_cast(x, dtype);
    gn_node kept = GN_NODE(GN_OP_ALIAS, gn_shape_of(x), cast);
    return gn_emit(x.graph, &kept);
}

static gn_val rounded_to(gn_val x, gn_dtype dtype)
{
    return gn_cast(stored_as(x, dtype), GN_F32);
}

/* The leading 11 bits of 24, by Veltkamp's splitting. */
static gn_val rounded_to_tf32(gn_val x)
{
    gn_val large = gn_mul_const(x, 0x1p13 + 1);
    return gn_sub(large, gn_sub(large, x));
}

static gn_val emit(gn_graph *result, gn_node node, const gn_val *in)
{
    return gn_rewrite_node(result, NULL, node, in);
}

/* The gain is inside the rounded weights, and outside a rounded gradient of them. */
static gn_val half_conv(gn_graph *result, gn_node node, gn_val *in, gn_dtype dtype)
{
    float gain = node.attrs.conv.gain;
    node.attrs.conv.gain = 1;
    if (node.op == GN_OP_CONV_DW)
        return gn_mul_const(rounded_to(emit(result, node, in), dtype), gain);
    in[1] = rounded_to(gn_mul_const(in[1], gain), dtype);
    return emit(result, node, in);
}

static gn_val in_float32(gn_graph *result, gn_node node, gn_val *in, bool tf32)
{
    gn_dtype operands = gn_dtype_of(in[0]);
    for (int i = 0; i < node.inputs; i++)
        if (is_half(gn_dtype_of(in[i])))
            in[i] = rounded_to(in[i], gn_dtype_of(in[i]));
    if (is_half(node.dtype))
        node.dtype = GN_F32;
    if (gn_op_is_conv(node.op) && is_half(operands))
        return half_conv(result, node, in, operands);
    bool may_round = gn_op_is_conv(node.op) ? !node.attrs.conv.strict
                                            : node.op == GN_OP_MATMUL && !node.attrs.matmul.strict;
    for (int i = 0; i < 2 && tf32 && may_round; i++)
        in[i] = rounded_to_tf32(in[i]);
    return emit(result, node, in);
}

gn_graph *gn_imitate(const gn_graph *graph, bool tf32)
{
    gn_graph *result = gn_graph_new(graph->ranks);
    gn_val *made = GN_NEW(gn_val, graph->nodes.count), *seen = GN_NEW(gn_val, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        gn_node node = graph->nodes.at[id];
        gn_val in[GN_NODE_INPUTS] = {{0}};
        for (int i = 0; i < node.inputs; i++)
            in[i] = (node.op == GN_OP_SIGNS ? made : seen)[node.in[i]];
        bool kernel = gn_op_is_kernel(node.op);
        made[id] =
            kernel ? in_float32(result, node, in, tf32) : gn_rewrite_node(result, graph, node, in);
        seen[id] = kernel && is_half(node.dtype) ? stored_as(made[id], node.dtype) : made[id];
    }
    free(made);
    free(seen);
    return result;
}
