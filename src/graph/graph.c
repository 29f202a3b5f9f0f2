/* The graph itself, and the ops that have no inputs or no result. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "graph/node.h"

gn_text gn_shape_text(gn_shape s)
{
    return gn_textf("[%lld,%lld,%lld,%lld]", (long long)s.d[0], (long long)s.d[1],
                    (long long)s.d[2], (long long)s.d[3]);
}

gn_graph *gn_graph_new(int ranks)
{
    gn_graph *graph = GN_NEW(gn_graph, 1);
    graph->ranks = ranks;
    return graph;
}

void gn_graph_free(gn_graph *graph)
{
    if (!graph)
        return;
    GN_EACH (table, graph->tables)
        free(table->values);
    free(graph->tables.at);
    free(graph->nodes.at);
    free(graph->substitutes.at);
    free(graph->known.slots);
    free(graph);
}

bool gn_graph_check(const gn_graph *graph, gn_error *err)
{
    if (gn_failed(&graph->error))
        gn_error_set(err, graph->error.status, "%s", graph->error.message);
    return !gn_failed(&graph->error);
}

gn_val gn_graph_refuse(gn_graph *graph, const char *format, ...)
{
    char message[sizeof graph->error.message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    gn_fail_usage(&graph->error, "%s", message);
    return gn_constant(graph, 0);
}

gn_node gn_node_of(gn_op op, gn_shape shape, int inputs, const gn_val *in)
{
    gn_node node;
    memset(&node, 0, sizeof node);
    node.op = op;
    node.shape = shape;
    node.inputs = inputs;
    node.dtype = inputs > 0 ? gn_dtype_of(in[0]) : GN_F32;
    for (int i = 0; i < inputs; i++) {
        GN_ASSERT(in[i].graph && in[i].graph == in[0].graph);
        node.in[i] = in[i].id;
    }
    return node;
}

gn_val gn_emit(gn_graph *graph, const gn_node *node)
{
    double elements = 1;
    for (int axis = 0; axis < GN_RANK; axis++)
        elements *= (double)GN_MAX(node->shape.d[axis], 0);
    if (elements == 0 || elements > 0x1p44)
        return gn_graph_refuse(graph,
                               "these sizes give a layer (%s) the impossible shape %s. Check "
                               "--resolution, --batch and the widths.",
                               gn_op_name(node->op), gn_shape_text(node->shape).s);
    int id = graph->nodes.count;
    GN_PUSH(graph->nodes, *node);
    if (node->op == GN_OP_STORE)
        return (gn_val){graph, id};
    int known = gn_index_intern(&graph->known, graph->nodes.at, sizeof *node, id);
    graph->nodes.count -= known != id;
    return (gn_val){graph, known};
}

gn_shape gn_shape_of(gn_val x)
{
    return gn_node_at(x)->shape;
}

gn_dtype gn_dtype_of(gn_val x)
{
    return gn_node_at(x)->dtype;
}

int64_t gn_dim(gn_val x, int axis)
{
    return gn_node_at(x)->shape.d[axis];
}

static gn_val load(gn_graph *graph, gn_type type, gn_state_attrs attrs)
{
    gn_node node = gn_node_of(GN_OP_LOAD, type.shape, 0, NULL);
    node.dtype = type.dtype;
    node.attrs.state = attrs;
    return gn_emit(graph, &node);
}

gn_val gn_load(gn_graph *graph, gn_type type, int64_t offset)
{
    return load(graph, type, (gn_state_attrs){.location = {offset}, .gradient = -1});
}

gn_val gn_load_samples(gn_graph *graph, gn_type type, gn_location location)
{
    return load(graph, type,
                (gn_state_attrs){.location = location, .gradient = -1, .per_sample = true});
}

gn_val gn_load_trainable(gn_graph *graph, gn_shape shape, int64_t offset, int64_t gradient_offset)
{
    return load(graph, (gn_type){shape, GN_F32},
                (gn_state_attrs){.location = {offset}, .gradient = gradient_offset});
}

static void store(gn_val x, gn_state_attrs attrs)
{
    gn_node node = GN_NODE(GN_OP_STORE, gn_shape_of(x), x);
    node.attrs.state = attrs;
    gn_emit(x.graph, &node);
}

void gn_store(int64_t offset, gn_val x)
{
    store(x, (gn_state_attrs){.location = {offset}});
}

void gn_store_samples(gn_location location, gn_val x)
{
    store(x, (gn_state_attrs){.location = location, .per_sample = true});
}

void gn_accumulate(int64_t offset, gn_val x)
{
    store(gn_cast(x, GN_F32), (gn_state_attrs){.location = {offset}, .accumulate = true});
}

gn_val gn_table(gn_graph *graph, gn_shape shape, const float *values)
{
    int64_t count = gn_elements(shape);
    size_t bytes = (size_t)count * sizeof(float);
    int index = 0;
    while (index < graph->tables.count &&
           (graph->tables.at[index].count != count ||
            memcmp(graph->tables.at[index].values, values, bytes) != 0))
        index++;
    if (index == graph->tables.count)
        GN_PUSH(graph->tables, (gn_table_data){gn_clone(values, bytes), count});
    gn_node node = gn_node_of(GN_OP_TABLE, shape, 0, NULL);
    node.attrs.table = index;
    return gn_emit(graph, &node);
}

gn_val gn_iota(gn_graph *graph, int axis, int64_t length)
{
    float *values = GN_NEW(float, length);
    for (int64_t i = 0; i < length; i++)
        values[i] = (float)i;
    gn_val table = gn_table(graph, gn_with_axis(GN_SCALAR, axis, length), values);
    free(values);
    return table;
}

gn_val gn_random(gn_val places, gn_val clock, gn_shape shape, gn_random_attrs attrs)
{
    if (!gn_same_shape(gn_shape_of(places), gn_nhwc(shape.d[GN_N], 1, 1, 1)))
        return gn_graph_refuse(places.graph, "random: places %s do not suit draws %s",
                               gn_shape_text(gn_shape_of(places)).s, gn_shape_text(shape).s);
    gn_node node = GN_NODE(GN_OP_RANDOM, shape, places, clock);
    node.attrs.random = attrs;
    return gn_emit(places.graph, &node);
}
