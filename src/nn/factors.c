#include "nn/factors.h"

#include "graph/node.h"
#include "nn/scope_internal.h"

enum { LEAST_FLOATS = 1 << 20 }; /* a smaller weight would not repay the launches */

static gn_text port_of(int weight, int side)
{
    return gn_textf("factor/%d/%c", weight, "xy"[side]);
}

/* The trained weight that `node` convolves with, or -1. */
static int weight_of(const gn_scope *scope, const gn_node *node)
{
    if (node->op != GN_OP_CONV && node->op != GN_OP_CONV_DX)
        return -1;
    const gn_node *load = &scope->graph->nodes.at[node->in[1]];
    const gn_state *state = gn_state_of(scope);
    for (int i = 0; load->op == GN_OP_LOAD && i < state->variables.count; i++) {
        const gn_variable *v = &state->variables.at[i];
        if (v->role == GN_WEIGHT && v->offset == load->attrs.state.location.offset &&
            gn_scope_trains(scope, v))
            return i;
    }
    return -1;
}

static int readers_of(const gn_graph *graph, int id)
{
    int readers = 0;
    GN_EACH (node, graph->nodes)
        for (int i = 0; i < node->inputs; i++)
            readers += node->in[i] == id;
    return readers;
}

static bool pays(const gn_scope *scope, const gn_variable *weight, const gn_factors *factors)
{
    int64_t ranks = scope->spec.ranks, rows = weight->dims.dim[0];
    int64_t gathered = ranks * (gn_elements(factors->shape[0]) + gn_elements(factors->shape[1]));
    return weight->end >= LEAST_FLOATS && 2 * gathered <= weight->end &&
           8 * ranks * gn_rows_per_rank(weight, (int)ranks) <= 9 * rows;
}

void gn_choose_factored(gn_scope *scope)
{
    gn_state *state = gn_state_of(scope);
    GN_EACH (node, scope->graph->nodes) {
        int weight = weight_of(scope, node);
        /* In 16 bits the product can overflow where its factors do not. */
        if (weight < 0 || node->dtype != GN_F32 || node->shape.d[GN_N] != gn_slots(scope))
            continue;
        gn_factors factors = {.attrs = node->attrs.conv};
        factors.shape[node->op == GN_OP_CONV] = node->shape;
        factors.shape[node->op != GN_OP_CONV] = scope->graph->nodes.at[node->in[0]].shape;
        gn_variable *v = &state->variables.at[weight];
        bool grouped = factors.shape[0].d[GN_C] != gn_graph_shape(v->dims).d[1];
        if (grouped || !pays(scope, v, &factors) || readers_of(scope->graph, node->in[1]) > 1)
            continue;
        v->factored = true;
        v->factors = factors;
        for (int side = 0; side < 2; side++)
            gn_state_region(state, port_of(weight, side).s,
                            gn_type_bytes((gn_type){factors.shape[side], GN_F32}));
    }
}

void gn_backward_with_factors(gn_scope *scope, gn_val loss)
{
    gn_graph *graph = scope->graph;
    GN_LIST(gn_val) products = {0};
    for (int id = 0; id <= loss.id; id++) {
        int weight = weight_of(scope, &graph->nodes.at[id]);
        if (weight >= 0 && gn_state_of(scope)->variables.at[weight].factored)
            GN_PUSH(products, (gn_val){graph, id});
    }
    gn_val *grads = GN_NEW(gn_val, products.count);
    gn_backward_and_grads(loss, products.count, products.at, grads);
    for (int i = 0; i < products.count; i++) {
        gn_node node = *gn_node_at(products.at[i]);
        int weight = weight_of(scope, &node), side = node.op == GN_OP_CONV;
        gn_output(scope, port_of(weight, side).s, grads[i]);
        gn_output(scope, port_of(weight, !side).s, (gn_val){graph, node.in[0]});
    }
    free(grads);
    free(products.at);
}

static gn_val factor(gn_scope *scope, int weight, int side)
{
    return gn_setting(scope, port_of(weight, side).s,
                      gn_state_of(scope)->variables.at[weight].factors.shape[side]);
}

gn_val gn_factored_rows(gn_scope *scope, int weight, int64_t first, int64_t rows)
{
    gn_val x = gn_all_gather(factor(scope, weight, 0));
    gn_val y = gn_slice(gn_all_gather(factor(scope, weight, 1)), GN_C, first, rows);
    const gn_variable *v = &gn_state_of(scope)->variables.at[weight];
    return gn_conv_weights(x, y, v->factors.attrs, gn_with_axis(gn_graph_shape(v->dims), 0, rows));
}

/* By the Cauchy-Schwarz inequality. */
gn_val gn_factored_energy(gn_scope *scope, int weight, gn_val scale)
{
    gn_val x = factor(scope, weight, 0), y = gn_mul(factor(scope, weight, 1), scale);
    return gn_mul(gn_sum(gn_square(x), GN_EVERY_AXIS), gn_sum(gn_square(y), GN_EVERY_AXIS));
}
