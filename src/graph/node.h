/* node.h: a graph from the inside, for ops, the compiler and exporters. */
#ifndef GN_GRAPH_NODE_H
#define GN_GRAPH_NODE_H

#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "graph/graph.h"

enum { GN_NODE_INPUTS = 8 };

/* Inputs come before the node, so ids are an order of execution. */
typedef struct {
    gn_op op;
    gn_dtype dtype;
    int in[GN_NODE_INPUTS];
    int64_t inputs;
    gn_shape shape;
    gn_attrs attrs;
} gn_node;

typedef struct {
    float *values;
    int64_t count;
} gn_table_data;

/* State already holds the value of `node`: the compiler reads it with `load` instead of computing
 * it. Derivatives still pass through `node`. */
typedef struct {
    int node, load;
} gn_substitute;

struct gn_graph {
    int ranks;
    GN_LIST(gn_node) nodes;
    GN_LIST(gn_table_data) tables;
    GN_LIST(gn_substitute) substitutes;
    gn_index known; /* nodes by their bytes */
    int tags;
    bool strict; /* see gn_graph_keep_float32 */
    gn_error error;
};

/* A node with every other byte zero, of the first input's storage type, for gn_emit. */
gn_node gn_node_of(gn_op op, gn_shape shape, int inputs, const gn_val *in);
#define GN_NODE(op, shape, ...)                                                                    \
    gn_node_of(op, shape, (int)GN_COUNT(((gn_val[]){__VA_ARGS__})), (gn_val[]){__VA_ARGS__})

gn_val gn_emit(gn_graph *graph, const gn_node *node);

/* Valid until the graph next grows. */
static inline const gn_node *gn_node_at(gn_val x)
{
    return &x.graph->nodes.at[x.id];
}

static inline gn_type gn_node_type(const gn_node *node)
{
    return (gn_type){node->shape, node->dtype};
}

gn_text gn_shape_text(gn_shape shape);

/* What a gradient rule gets: the node, its result `y`, its inputs and the gradient `g` of y. */
typedef struct {
    gn_node node;
    gn_val y, g, in[GN_NODE_INPUTS];
} gn_backprop;

/* The gradient of input `which`, or GN_NONE where there is none. A rule is ordinary graph code,
 * and stands beside its op's shape rule. A broadcast operand's may come unsummed. */
typedef gn_val gn_rule(const gn_backprop *b, int which);
#define GN_DECLARE_RULE(NAME, name, rule, ...) gn_rule gn_##rule##_rule;
GN_OPS(GN_DECLARE_RULE)

#endif
