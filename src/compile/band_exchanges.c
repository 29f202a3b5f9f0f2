/* Fewer exchanges among bands, and less waiting for them. */
#include <string.h>

#include "compile/stages.h"

/* Coalescing. A sum's exchange is held back, and with it the light work that depends on it, until
 * a kernel needs its result. All that are held by then go as one. */

enum { LARGEST_SUM = 1 << 16 }; /* floats; more are not worth copying to save a message */

typedef struct {
    const gn_graph *source;
    gn_graph *result;
    gn_val *copies; /* none for a node that is held back */
    GN_LIST(int) sums, dependants;
} coalescer;

static bool is_sum(const coalescer *c, const gn_node *node)
{
    gn_shape part = c->source->nodes.at[node->in[0]].shape;
    return node->op == GN_OP_JOIN_BANDS && node->dtype == GN_F32 && part.d[GN_H] == 1 &&
           part.d[GN_W] == 1 && gn_elements(part) <= LARGEST_SUM;
}

static void copy_node(coalescer *c, int id)
{
    gn_node node = c->source->nodes.at[id];
    gn_val in[GN_NODE_INPUTS] = {{0}};
    for (int i = 0; i < node.inputs; i++)
        in[i] = c->copies[node.in[i]];
    c->copies[id] = gn_rewrite_node(c->result, c->source, node, in);
}

/* Sends the held sums that have as many samples as the one at `first`. */
static void send_alike(coalescer *c, const int *first)
{
    const gn_node *nodes = c->source->nodes.at;
    const int *end = c->sums.at + c->sums.count;
    gn_node all = nodes[*first];
    all.shape.d[GN_C] = 0;
    for (const int *id = first; id < end; id++)
        if (nodes[*id].shape.d[GN_N] == all.shape.d[GN_N])
            all.shape.d[GN_C] += nodes[*id].shape.d[GN_C];

    gn_val packed = GN_NONE;
    int64_t at = 0;
    for (const int *id = first; id < end; id++) {
        if (nodes[*id].shape.d[GN_N] != all.shape.d[GN_N])
            continue;
        gn_val part = gn_slice(c->copies[nodes[*id].in[0]], GN_C, -at, all.shape.d[GN_C]);
        packed = packed.graph ? gn_add(packed, part) : part;
        at += nodes[*id].shape.d[GN_C];
    }
    gn_val sent = gn_rewrite_node(c->result, c->source, all, &packed);
    at = 0;
    for (const int *id = first; id < end; id++) {
        if (nodes[*id].shape.d[GN_N] != all.shape.d[GN_N])
            continue;
        c->copies[*id] = gn_slice(sent, GN_C, at, nodes[*id].shape.d[GN_C]);
        at += nodes[*id].shape.d[GN_C];
    }
}

static void release(coalescer *c)
{
    GN_EACH (id, c->sums)
        if (!c->copies[*id].graph)
            send_alike(c, id);
    GN_EACH (id, c->dependants)
        copy_node(c, *id);
    c->sums.count = c->dependants.count = 0;
}

gn_graph *gn_coalesce_sums(const gn_graph *graph)
{
    coalescer c = {.source = graph,
                   .result = gn_graph_new(graph->ranks),
                   .copies = GN_NEW(gn_val, graph->nodes.count)};
    for (int id = 0; id < graph->nodes.count; id++) {
        const gn_node *node = &graph->nodes.at[id];
        bool waits = false;
        for (int i = 0; i < node->inputs; i++)
            waits |= !c.copies[node->in[i]].graph;
        if (waits && !gn_op_is_kernel(node->op)) {
            GN_PUSH(c.dependants, id);
            continue;
        }
        if (waits)
            release(&c);
        if (is_sum(&c, node))
            GN_PUSH(c.sums, id);
        else
            copy_node(&c, id);
    }
    release(&c);
    free(c.copies);
    free(c.sums.at);
    free(c.dependants.at);
    return c.result;
}

/* Overlapping. A halo travels while the inside is normalised, or a weight's gradient is made. */

static bool makes(const gn_task *task, int tensor)
{
    for (int i = 0; i < GN_MAX_OUTPUTS; i++)
        if (task->out[i] == tensor)
            return true;
    return false;
}

void gn_hoist_halos(gn_timeline *timeline, const gn_program *program)
{
    gn_task *tasks = timeline->tasks.at;
    for (int from = 0; from < timeline->tasks.count; from++) {
        gn_task halo = tasks[from];
        if (program->kernels.at[halo.kernel].op != GN_OP_HALO ||
            timeline->tensors.at[halo.in[0]].address.space != GN_IN_ARENA)
            continue;
        int to = from;
        while (!makes(&tasks[to - 1], halo.in[0]))
            to--;
        memmove(&tasks[to + 1], &tasks[to], (size_t)(from - to) * sizeof halo);
        tasks[to] = halo;
    }
}

static bool overlap(gn_address a, int64_t a_bytes, gn_address b, gn_type b_type)
{
    return a.space == b.space && a.offset < b.offset + gn_type_bytes(b_type) &&
           b.offset < a.offset + a_bytes;
}

/* Whether `call` reads what `halo` brings, or writes where that reads or writes. */
static bool disturbs(const gn_program *program, const gn_call *call, const gn_call *halo)
{
    const gn_kernel *kernel = &program->kernels.at[call->kernel];
    gn_type sent = program->kernels.at[halo->kernel].in[0];
    gn_type brought = program->kernels.at[halo->kernel].out[0];
    bool found = overlap(call->scratch, kernel->scratch_bytes, halo->in[0], sent) ||
                 overlap(call->scratch, kernel->scratch_bytes, halo->out[0], brought);
    for (int i = 0; i < kernel->inputs; i++)
        found |= overlap(call->in[i], gn_type_bytes(kernel->in[i]), halo->out[0], brought);
    for (int i = 0; i < kernel->outputs; i++)
        found |= overlap(call->out[i], gn_type_bytes(kernel->out[i]), halo->in[0], sent) ||
                 overlap(call->out[i], gn_type_bytes(kernel->out[i]), halo->out[0], brought);
    return found;
}

void gn_overlap_halos(gn_program *program)
{
    GN_LIST(gn_call) calls = {0}, travelling = {0};
    gn_call wait = {.kernel = program->kernels.count};
    GN_EACH (call, program->calls) {
        bool needed = false;
        GN_EACH (halo, travelling)
            needed |= disturbs(program, call, halo);
        if (needed) {
            GN_PUSH(calls, wait);
            travelling.count = 0;
        }
        GN_PUSH(calls, *call);
        gn_kernel *kernel = &program->kernels.at[call->kernel];
        if (kernel->op == GN_OP_JOIN_BANDS) /* it waits for all before it */
            travelling.count = 0;
        if (kernel->op != GN_OP_HALO)
            continue;
        kernel->background = true;
        GN_PUSH(travelling, *call);
    }
    if (calls.count > program->calls.count) /* every halo has a reader, so none is left */
        GN_PUSH(program->kernels, (gn_kernel){.op = GN_OP_WAIT});
    free(travelling.at);
    free(program->calls.at);
    program->calls.at = calls.at;
    program->calls.count = calls.count;
    program->calls.capacity = calls.capacity;
}
