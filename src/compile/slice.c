/* Slicing runs a graph's per-sample work on a few samples at a time.
 *
 * An op that treats the samples alike and apart is copied once per slice. Any other op sees the
 * slices joined, and where its result feeds per-sample work again (the stddev plane), a new stage
 * begins. A stage runs slice by slice; recomputation then decides what to keep between stages. */
#include "compile/stages.h"

typedef enum {
    WHOLE,
    SLICED,  /* a value for each slice */
    PARTIAL, /* the sum of a value for each slice */
} form;

typedef struct {
    form form;
    int stage;
    bool late;   /* needs every slice of its stage */
    bool summed; /* partial, and read as a whole */
    gn_val whole, *parts;
} entry;

typedef struct {
    const gn_graph *source;
    gn_graph *result;
    int64_t samples, slice;
    int slices;
    entry *entries;
} slicer;

static bool keeps_axis_0(const gn_node *node, int64_t samples)
{
    if (node->op == GN_OP_WINDOW)
        return node->attrs.offset[GN_N] == 0;
    GN_ASSERT(node->op == GN_OP_PERMUTE);
    return node->attrs.permute.order[0] == 0 && node->attrs.permute.dims[0] == samples;
}

/* A bit for each input whose axis 0 counts the samples; 0 if the node mixes samples. */
static unsigned sample_inputs(const slicer *s, const gn_node *node)
{
    unsigned full = 0;
    for (int i = 0; i < node->inputs; i++)
        full |= (unsigned)(s->source->nodes.at[node->in[i]].shape.d[GN_N] == s->samples) << i;
    bool rows = node->shape.d[GN_N] == s->samples;
    switch (gn_op_samples(node->op)) {
    case GN_APART: /* taps and clocks have one row, so are not among `full` */
        return rows ? full : 0;
    case GN_FIRST_APART:
        return rows ? full & 1 : 0;
    case GN_BY_ATTRS:
        return rows && keeps_axis_0(node, s->samples) ? full : 0;
    case GN_SUMMED:
        return full;
    case GN_MIXED:
        return 0;
    }
    GN_UNREACHABLE();
}

/* Whether the op of a sum is the sum of the op, so that each slice can do its own. */
static bool distributes(const gn_node *node)
{
    return node->op == GN_OP_ALIAS || node->op == GN_OP_PERMUTE ||
           (node->op == GN_OP_STORE && node->attrs.state.accumulate);
}

static form form_of(const slicer *s, const gn_node *node)
{
    if (node->op == GN_OP_LOAD)
        return node->attrs.state.per_sample && node->shape.d[GN_N] == s->samples ? SLICED : WHOLE;
    if (distributes(node) && s->entries[node->in[0]].form == PARTIAL)
        return PARTIAL;
    unsigned per_sample = sample_inputs(s, node);
    for (int i = 0; i < node->inputs; i++)
        if (per_sample >> i & 1 && s->entries[node->in[i]].form == SLICED)
            return gn_op_samples(node->op) == GN_SUMMED ? PARTIAL : SLICED;
    return WHOLE;
}

/* Whether the node, run for one slice, reads just that slice's part of input i. */
static bool reads_part(const slicer *s, int id, int i)
{
    const gn_node *node = &s->source->nodes.at[id];
    form own = s->entries[id].form, input = s->entries[node->in[i]].form;
    if (own == PARTIAL && distributes(node))
        return true;
    return own != WHOLE && input == SLICED && sample_inputs(s, node) >> i & 1;
}

static int assign_stages(slicer *s)
{
    int stage = 0;
    for (int id = 0; id < s->source->nodes.count; id++) {
        const gn_node *node = &s->source->nodes.at[id];
        entry *e = &s->entries[id];
        e->form = form_of(s, node);
        bool waits = false;
        for (int i = 0; i < node->inputs; i++) {
            entry *input = &s->entries[node->in[i]];
            if (reads_part(s, id, i))
                continue;
            input->summed |= input->form == PARTIAL;
            waits |= input->stage == stage && (input->form != WHOLE || input->late);
        }
        e->late = waits && e->form == WHOLE;
        stage += waits && e->form != WHOLE;
        e->stage = stage;
        if (e->form != WHOLE)
            e->parts = GN_NEW(gn_val, s->slices);
    }
    return stage + 1;
}

static int64_t slice_length(const slicer *s, int k)
{
    return GN_MIN(s->slice, s->samples - k * s->slice);
}

static gn_val whole_of(slicer *s, int id)
{
    entry *e = &s->entries[id];
    if (e->form == SLICED && !e->whole.graph) {
        e->whole = gn_slice(e->parts[0], GN_N, 0, s->samples);
        for (int k = 1; k < s->slices; k++)
            e->whole = gn_add(e->whole, gn_slice(e->parts[k], GN_N, -k * s->slice, s->samples));
        e->whole = gn_cast(e->whole, s->source->nodes.at[id].dtype);
    }
    return e->whole;
}

static void emit_whole(slicer *s, int id)
{
    const gn_node *node = &s->source->nodes.at[id];
    gn_val in[GN_NODE_INPUTS] = {{0}};
    for (int i = 0; i < node->inputs; i++)
        in[i] = whole_of(s, node->in[i]);
    s->entries[id].whole = gn_rewrite_node(s->result, s->source, *node, in);
}

static void emit_part(slicer *s, int id, int k)
{
    gn_node node = s->source->nodes.at[id];
    entry *e = &s->entries[id];
    int64_t first = k * s->slice, length = slice_length(s, k);
    gn_val in[GN_NODE_INPUTS] = {{0}};
    for (int i = 0; i < node.inputs; i++) {
        if (reads_part(s, id, i))
            in[i] = s->entries[node.in[i]].parts[k];
        else if (sample_inputs(s, &node) >> i & 1)
            in[i] = gn_slice(whole_of(s, node.in[i]), GN_N, first, length);
        else
            in[i] = whole_of(s, node.in[i]);
    }
    if (e->form == SLICED) {
        if (node.op == GN_OP_LOAD || node.op == GN_OP_STORE)
            node.attrs.state.location.offset +=
                gn_type_bytes(gn_node_type(&node)) / s->samples * first;
        if (node.op == GN_OP_PERMUTE)
            node.attrs.permute.dims[0] = length;
        node.shape.d[GN_N] = length;
    }
    e->parts[k] = gn_rewrite_node(s->result, s->source, node, in);
    if (e->summed) /* kept in memory at once, or fusion would hold every part until the last */
        e->whole = e->whole.graph ? gn_distinct(gn_add(e->whole, e->parts[k])) : e->parts[k];
}

static void emit_stage(slicer *s, int stage, int first, int end)
{
    for (int turn = 0; turn < s->slices; turn++) {
        /* Begin where the stage before ended, as that slice's tensors are still in memory. */
        int k = stage % 2 ? s->slices - 1 - turn : turn;
        for (int id = first; id < end; id++) {
            if (s->entries[id].form != WHOLE)
                emit_part(s, id, k);
            else if (turn == 0 && !s->entries[id].late)
                emit_whole(s, id);
        }
    }
    for (int id = first; id < end; id++)
        if (s->entries[id].late)
            emit_whole(s, id);
}

gn_graph *gn_slice_samples(const gn_graph *graph, int64_t slice)
{
    slicer s = {.source = graph, .slice = slice};
    GN_EACH (node, graph->nodes)
        if (node->op == GN_OP_LOAD && node->attrs.state.per_sample)
            s.samples = GN_MAX(s.samples, node->shape.d[GN_N]);
    if (s.samples <= slice)
        return gn_simplify(graph);

    s.slices = (int)gn_ceil_div(s.samples, slice);
    s.result = gn_graph_new(graph->ranks);
    s.entries = GN_NEW(entry, graph->nodes.count);
    int stages = assign_stages(&s);
    for (int stage = 0, first = 0, end = 0; stage < stages; stage++, first = end) {
        while (end < graph->nodes.count && s.entries[end].stage == stage)
            end++;
        emit_stage(&s, stage, first, end);
    }
    for (int id = 0; id < graph->nodes.count; id++)
        free(s.entries[id].parts);
    free(s.entries);
    return s.result;
}
