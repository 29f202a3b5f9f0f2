#include "graph/op.h"

#define ROW(NAME, name, rule, samples, ...) [GN_OP_##NAME] = {#name, samples},
static const struct {
    const char *name;
    gn_sample_use samples;
} ops[] = {GN_OPS(ROW)};

#define MEMBER(NAME, ...) [GN_OP_##NAME] = true,
static const bool collectives[GN_OP_COUNT] = {GN_COLLECTIVE_OPS(MEMBER)};
static const bool in_graphs_only[GN_OP_COUNT] = {GN_GRAPH_OPS(MEMBER)};

const char *gn_op_name(gn_op op)
{
    return ops[op].name;
}

gn_sample_use gn_op_samples(gn_op op)
{
    return ops[op].samples;
}

bool gn_op_is_collective(gn_op op)
{
    return collectives[op];
}

bool gn_op_is_kernel(gn_op op)
{
    return !in_graphs_only[op];
}
