#include "reference.h"

typedef struct {
    const gn_graph *graph;
    double *const *states;
    int pass;
    tensor *values; /* [node, rank] */
} evaluation;

static tensor *value(const evaluation *e, int id, int rank)
{
    return &e->values[id * e->graph->ranks + rank];
}

static void gather_inputs(const evaluation *e, const gn_node *node, int rank, tensor *in)
{
    for (int i = 0; i < node->inputs; i++)
        in[i] = *value(e, node->in[i], rank);
}

static double *cell(const evaluation *e, int rank, const gn_node *node, gn_dtype dtype, int64_t i)
{
    gn_location location = node->attrs.state.location;
    return &e->states[rank]
                     [location.offset + e->pass * location.pass_stride + i * gn_dtype_bytes(dtype)];
}

static double collective(const evaluation *e, const gn_node *node, int rank, int64_t i)
{
    int64_t part = gn_elements(value(e, node->in[0], 0)->shape);
    if (node->op == GN_OP_ALL_GATHER)
        return value(e, node->in[0], (int)(i / part))->at[i % part];
    int64_t first = node->op == GN_OP_REDUCE_SCATTER ? rank * gn_elements(node->shape) : 0;
    double sum = 0;
    for (int other = 0; other < e->graph->ranks; other++)
        sum += value(e, node->in[0], other)->at[first + i];
    return sum;
}

static tensor evaluate(const evaluation *e, const gn_node *node, int rank)
{
    tensor in[GN_NODE_INPUTS] = {0};
    if (node->op == GN_OP_SIGNS) {
        const gn_node *source = &e->graph->nodes.at[node->in[0]];
        gather_inputs(e, source, rank, in);
        return reference_slopes(source, in);
    }
    tensor out = tensor_new(node->shape);
    int64_t count = gn_elements(node->shape);
    if (node->op == GN_OP_LOAD) {
        for (int64_t i = 0; i < count; i++)
            out.at[i] = *cell(e, rank, node, node->dtype, i);
    } else if (node->op == GN_OP_TABLE) {
        for (int64_t i = 0; i < count; i++)
            out.at[i] = e->graph->tables.at[node->attrs.table].values[i];
    } else if (gn_op_is_collective(node->op)) {
        for (int64_t i = 0; i < count; i++)
            out.at[i] = collective(e, node, rank, i);
    } else {
        gather_inputs(e, node, rank, in);
        reference_op(node, in, out);
    }
    return out;
}

static void store(const evaluation *e, const gn_node *node, int rank)
{
    const tensor *x = value(e, node->in[0], rank);
    for (int64_t i = 0; i < gn_elements(x->shape); i++) {
        double *to = cell(e, rank, node, node->dtype, i);
        *to = x->at[i] + (node->attrs.state.accumulate ? *to : 0);
    }
}

static bool *find_needed(const gn_graph *graph)
{
    bool *needed = GN_NEW(bool, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const gn_node *node = &graph->nodes.at[id];
        for (int i = 0; i < node->inputs; i++)
            needed[node->in[i]] |= needed[id] || node->op == GN_OP_STORE;
    }
    return needed;
}

void reference_run(const gn_graph *graph, double *const *states, int pass)
{
    int nodes = graph->nodes.count;
    evaluation e = {graph, states, pass, GN_NEW(tensor, nodes * graph->ranks)};
    bool *needed = find_needed(graph);
    for (int id = 0; id < nodes; id++)
        for (int rank = 0; needed[id] && rank < graph->ranks; rank++)
            *value(&e, id, rank) = evaluate(&e, &graph->nodes.at[id], rank);

    GN_EACH (node, graph->nodes)
        for (int rank = 0; node->op == GN_OP_STORE && rank < graph->ranks; rank++)
            store(&e, node, rank);

    for (int i = 0; i < nodes * graph->ranks; i++)
        free(e.values[i].at);
    free(e.values);
    free(needed);
}
