#include "compile/stages.h"

enum { MOST_REPEATED = 6 }; /* steps deep */

int gn_base_node(const gn_graph *graph, int id)
{
    while (graph->nodes.at[id].op == GN_OP_ALIAS)
        id = graph->nodes.at[id].in[0];
    return id;
}

static bool needs_copy(gn_op reader, gn_val x)
{
    const gn_node *base = &x.graph->nodes.at[gn_base_node(x.graph, x.id)];
    switch (reader) {
    case GN_OP_STORE: /* a store redirects a kernel's output, so it needs a kernel */
        return base->op == GN_OP_LOAD || base->op == GN_OP_TABLE;
    case GN_OP_ALIAS:
    case GN_OP_POINTWISE:
    case GN_OP_WINDOW:
    case GN_OP_REDUCE:
        return false;
    default:
        return base->op == GN_OP_LOAD &&
               (base->attrs.state.location.offset | base->attrs.state.location.pass_stride) %
                       GN_VECTOR_BYTES !=
                   0;
    }
}

gn_val gn_rewrite_node(gn_graph *graph, const gn_graph *source, gn_node node, const gn_val *in)
{
    if (node.op == GN_OP_TABLE)
        return gn_table(graph, node.shape, source->tables.at[node.attrs.table].values);
    for (int i = 0; i < node.inputs; i++) {
        gn_val x = in[i];
        if (needs_copy(node.op, x)) {
            gn_node copy = GN_NODE(GN_OP_POINTWISE, gn_shape_of(x), x);
            copy.attrs.function.fn = GN_FN_COPY;
            x = gn_emit(graph, &copy);
        }
        node.in[i] = x.id;
    }
    return gn_emit(graph, &node);
}

/* One row of channels, or one value, broadcasts alike to every shape with those channels. */
static bool is_row(gn_val x)
{
    return gn_elements(gn_shape_of(x)) == gn_dim(x, GN_C);
}

/* Whether the last steps to x could as well be taken in another shape with the same channels. */
static bool works_in_any_shape(gn_val x, int depth)
{
    const gn_node *node = gn_node_at(x);
    if (node->op != GN_OP_POINTWISE)
        return node->op != GN_OP_WINDOW;
    bool works = depth > 0;
    for (int i = 0; works && i < node->inputs; i++) {
        gn_val in = {x.graph, node->in[i]};
        works = is_row(in) ||
                (gn_same_shape(gn_shape_of(in), node->shape) && works_in_any_shape(in, depth - 1));
    }
    return works;
}

static gn_val in_shape(gn_val x, gn_shape shape)
{
    gn_node node = *gn_node_at(x);
    if (node.op != GN_OP_POINTWISE)
        return gn_reshape((gn_val){x.graph, gn_base_node(x.graph, x.id)}, shape);
    for (int i = 0; i < node.inputs; i++) {
        gn_val in = {x.graph, node.in[i]};
        node.in[i] = is_row(in) ? in.id : in_shape(in, shape).id;
    }
    node.shape = shape;
    return gn_emit(x.graph, &node);
}

/* An alias needs its input in memory, and a sum over the samples begins and ends with one. For a
 * row of each sample, it is cheaper to repeat a few steps than to launch them. */
static gn_val reshaped(gn_val x, gn_shape shape)
{
    gn_shape from = gn_shape_of(x);
    bool rows = from.d[GN_C] == shape.d[GN_C] && from.d[GN_W] * shape.d[GN_W] == 1 &&
                from.d[GN_N] == shape.d[GN_H] && from.d[GN_N] != from.d[GN_H] &&
                GN_MIN(from.d[GN_N], from.d[GN_H]) == 1;
    return rows && works_in_any_shape(x, MOST_REPEATED) ? in_shape(x, shape) : gn_reshape(x, shape);
}

static bool *find_live(const gn_node *nodes, int count)
{
    bool *live = GN_NEW(bool, count);
    for (int id = count - 1; id >= 0; id--) {
        const gn_node *node = &nodes[id];
        live[id] |= node->op == GN_OP_STORE;
        for (int i = 0; live[id] && i < node->inputs; i++)
            live[node->in[i]] = true;
    }
    return live;
}

gn_graph *gn_live_nodes(const gn_graph *graph)
{
    gn_graph *result = gn_graph_new(graph->ranks);
    bool *live = find_live(graph->nodes.at, graph->nodes.count);
    gn_val *copies = GN_NEW(gn_val, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        gn_node node = graph->nodes.at[id];
        gn_val in[GN_NODE_INPUTS] = {{0}};
        for (int i = 0; i < node.inputs; i++)
            in[i] = copies[node.in[i]];
        if (live[id])
            copies[id] = gn_rewrite_node(result, graph, node, in);
    }
    free(copies);
    free(live);
    return result;
}

static gn_graph *simplified(const gn_graph *graph)
{
    gn_graph *result = gn_graph_new(graph->ranks);
    gn_node *nodes = gn_clone(graph->nodes.at, (size_t)graph->nodes.count * sizeof *nodes);
    GN_EACH (substitute, graph->substitutes)
        nodes[substitute->node] = nodes[substitute->load];
    bool *live = find_live(nodes, graph->nodes.count);
    gn_val *copies = GN_NEW(gn_val, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        if (!live[id])
            continue;
        gn_node node = nodes[id];
        gn_val in[GN_NODE_INPUTS] = {{0}};
        for (int i = 0; i < node.inputs; i++)
            in[i] = copies[node.in[i]];
        if (node.op == GN_OP_LOAD)
            node.attrs.state.gradient = -1;
        if (node.op == GN_OP_ALIAS) {
            gn_val base = {result, gn_base_node(result, in[0].id)};
            copies[id] = reshaped(base, node.shape);
        } else {
            copies[id] = gn_rewrite_node(result, graph, node, in);
        }
    }
    free(copies);
    free(live);
    free(nodes);
    return result;
}

gn_graph *gn_simplify(const gn_graph *graph)
{
    gn_graph *first = simplified(graph); /* its rewrites leave dead nodes of their own */
    gn_graph *result = simplified(first);
    gn_graph_free(first);
    return result;
}
