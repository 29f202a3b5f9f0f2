/* Reverse-mode differentiation. The backward pass is more graph, in the order that it should run:
 * last layer first, and each weight's gradient handed over as soon as it exists. */
#include "graph/node.h"

gn_val gn_no_rule(const gn_backprop *b, int which)
{
    (void)b, (void)which;
    return GN_NONE;
}

#define RULE(NAME, name, rule, ...) [GN_OP_##NAME] = gn_##rule##_rule,
static gn_rule *const rules[] = {GN_OPS(RULE)};

/* Sums over the axes along which x was broadcast, and stores the result like x. */
static gn_val fit(gn_val g, gn_val x)
{
    int axes = 0;
    for (int axis = 0; axis < GN_RANK; axis++)
        if (gn_dim(x, axis) == 1 && gn_dim(g, axis) > 1)
            axes |= 1 << axis;
    return gn_cast(axes ? gn_sum(g, axes) : g, gn_dtype_of(x));
}

static bool is_trainable(const gn_node *node)
{
    return node->op == GN_OP_LOAD && node->attrs.state.gradient >= 0;
}

/* `wanted` marks the variables. Returns each node's gradient up to y, for the caller to free. */
static gn_val *propagate(gn_val y, bool *wanted, bool deliver)
{
    gn_graph *graph = y.graph;
    for (int id = 0; id <= y.id; id++) {
        const gn_node *node = &graph->nodes.at[id];
        bool passes = node->op != GN_OP_ALIAS || !node->attrs.alias.detached;
        for (int i = 0; passes && i < node->inputs; i++)
            wanted[id] |= wanted[node->in[i]];
    }

    gn_val *grads = GN_NEW(gn_val, y.id + 1);
    grads[y.id] = gn_cast(gn_broadcast(gn_constant(graph, 1), gn_shape_of(y)), gn_dtype_of(y));
    for (int id = y.id; id >= 0 && !gn_failed(&graph->error); id--) {
        gn_backprop b = {.node = graph->nodes.at[id], .y = {graph, id}, .g = grads[id]};
        if (!b.g.graph || (b.node.op == GN_OP_ALIAS && b.node.attrs.alias.detached))
            continue;
        for (int i = 0; i < b.node.inputs; i++)
            b.in[i] = (gn_val){graph, b.node.in[i]};
        /* Weights first: their gradient frees the layer's input before the next one is made. */
        for (int i = (int)b.node.inputs - 1; i >= 0; i--) {
            gn_val x = b.in[i], part = wanted[x.id] ? rules[b.node.op](&b, i) : GN_NONE;
            if (!part.graph)
                continue;
            part = fit(part, x);
            if (deliver && is_trainable(gn_node_at(x)))
                gn_accumulate(gn_node_at(x)->attrs.state.gradient, part);
            else
                grads[x.id] = grads[x.id].graph ? gn_add(grads[x.id], part) : part;
        }
    }
    return grads;
}

static void differentiate(gn_val y, bool deliver, int count, const gn_val *xs, gn_val *grads)
{
    bool *wanted = GN_NEW(bool, y.graph->nodes.count);
    for (int id = 0; deliver && id <= y.id; id++)
        wanted[id] = is_trainable(&y.graph->nodes.at[id]);
    for (int i = 0; i < count; i++)
        wanted[xs[i].id] = true;
    gn_val *all = propagate(y, wanted, deliver);
    for (int i = 0; i < count; i++) {
        bool reached = xs[i].id <= y.id && all[xs[i].id].graph;
        grads[i] = reached ? all[xs[i].id]
                           : fit(gn_broadcast(gn_constant(y.graph, 0), gn_shape_of(xs[i])), xs[i]);
    }
    free(all);
    free(wanted);
}

void gn_grads(gn_val y, int count, const gn_val *xs, gn_val *grads)
{
    differentiate(y, false, count, xs, grads);
}

gn_val gn_grad(gn_val y, gn_val x)
{
    gn_val grad;
    gn_grads(y, 1, &x, &grad);
    return grad;
}

void gn_backward_and_grads(gn_val y, int count, const gn_val *xs, gn_val *grads)
{
    differentiate(is_trainable(gn_node_at(y)) ? gn_distinct(y) : y, true, count, xs, grads);
}

void gn_backward(gn_val y)
{
    gn_backward_and_grads(y, 0, NULL, NULL);
}
