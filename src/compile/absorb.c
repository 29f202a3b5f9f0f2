/* For a GPU, which waits for memory, filters and pools absorb the pointwise work beside them.
 * graph/op.h defines the forms. This runs after differentiation, so they need no gradient rules:
 * where the backward pass wants a value from inside a form, it derives that from another output. */
#include "compile/stages.h"

enum {
    NONE = -1,
    FEW_CHANNELS = 4,
    LARGE = 1 << 21, /* elements; a pass over fewer costs less than cutting up x and w */
};

typedef struct {
    int readers, kernel_readers; /* the latter need it in memory */
    int last_filter;             /* the last GN_OP_FIR that it depends on, or NONE */

    /* Where a node absorbs others: what replaces it, and whose values that gives. */
    gn_node fused;
    int result, raw;

    bool widens; /* a convolution that becomes pointwise work */
    gn_val made, patch_sums;
} entry;

typedef struct {
    const gn_graph *source;
    gn_graph *result;
    entry *entries;
} absorber;

static const gn_node *at(const absorber *a, int id)
{
    return &a->source->nodes.at[id];
}

static bool applies(const absorber *a, int id, gn_fn fn)
{
    return at(a, id)->op == GN_OP_POINTWISE && at(a, id)->attrs.function.fn == fn;
}

static bool alike(const absorber *a, int one, int other)
{
    return gn_same_shape(at(a, one)->shape, at(a, other)->shape) &&
           at(a, one)->dtype == at(a, other)->dtype;
}

/* Whether node `id` is float32, and as long as `like` along `axes` only. */
static bool spans(const absorber *a, int id, int like, int axes)
{
    gn_shape shape = at(a, like)->shape;
    for (int axis = 0; axis < GN_RANK; axis++)
        shape.d[axis] = axes >> axis & 1 ? shape.d[axis] : 1;
    return at(a, id)->dtype == GN_F32 && gn_same_shape(at(a, id)->shape, shape);
}

/* If node *id is fn(x, factor), with a factor that spans `axes`: steps *id back to x. */
static bool peel(const absorber *a, int *id, gn_fn fn, int axes, int *factor)
{
    const int *in = at(a, *id)->in;
    if (!applies(a, *id, fn) || !alike(a, *id, in[0]) || !spans(a, in[1], *id, axes))
        return false;
    *factor = in[1];
    *id = in[0];
    return true;
}

static bool is_leaky(gn_function act)
{
    return act.a >= 0 && act.a <= 1 && act.b > 0;
}

/* Likewise for act(x + bias). */
static bool peel_act(const absorber *a, int *id, gn_function *act, int *bias)
{
    const gn_node *node = at(a, *id);
    int x = node->in[0];
    if (!applies(a, *id, GN_FN_ACT) || !is_leaky(node->attrs.function) || !alike(a, *id, x) ||
        !peel(a, &x, GN_FN_ADD, GN_CHANNELS, bias))
        return false;
    *act = node->attrs.function;
    *id = x;
    return true;
}

/* Only StyleGAN's filters have fast kernels for the forms. */
static bool can_absorb(const absorber *a, int id, int most_up)
{
    const gn_node *node = at(a, id);
    return node->op == GN_OP_FIR && !a->entries[id].fused.inputs &&
           gn_same_shape(at(a, node->in[1])->shape, gn_nhwc(1, 1, 4, 1)) &&
           node->attrs.fir.up <= most_up && node->attrs.fir.down == 1 && node->shape.d[GN_H] > 1 &&
           node->shape.d[GN_C] * gn_dtype_bytes(node->dtype) % GN_VECTOR_BYTES == 0;
}

/* The filter gets more inputs, NONE being left out. They move up before it, so none may wait for a
 * filter that comes as late. */
static void fuse_filter(absorber *a, int id, entry plan, int count, const int *more)
{
    for (int i = 0; i < count; i++) {
        if (more[i] != NONE && a->entries[more[i]].last_filter >= id)
            return;
        if (more[i] != NONE)
            plan.fused.in[plan.fused.inputs++] = more[i];
    }
    plan.fused.attrs.fused_fir.has_bias = more[0] != NONE;
    a->entries[id].fused = plan.fused;
    a->entries[id].result = plan.result;
    a->entries[id].raw = plan.raw;
}

static entry plan_of(const absorber *a, int id, gn_fir_form form, gn_function act)
{
    entry plan = {.fused = *at(a, id), .result = id, .raw = NONE};
    plan.fused.attrs.fused_fir.form = form;
    plan.fused.attrs.fused_fir.act = act;
    return plan;
}

static void match_filter_of_act(absorber *a, int id)
{
    int y = at(a, id)->in[0], x = y, bias;
    gn_function act;
    if (!can_absorb(a, id, 1) || a->entries[y].kernel_readers > 1 || !peel_act(a, &x, &act, &bias))
        return;
    entry plan = plan_of(a, id, GN_FIR_OF_ACT, act);
    plan.fused.in[0] = x;
    fuse_filter(a, id, plan, 1, &bias);
    a->entries[y].kernel_readers--;
}

static void match_styled(absorber *a, int result)
{
    const int each = GN_SAMPLES | GN_CHANNELS;
    int x = result, style, bias, scale;
    gn_function act;
    if (!peel(a, &x, GN_FN_MUL, each, &style) || !peel_act(a, &x, &act, &bias) ||
        !applies(a, x, GN_FN_ADD) || !applies(a, at(a, x)->in[1], GN_FN_MUL))
        return;
    const int *grain = at(a, at(a, x)->in[1])->in;
    x = at(a, x)->in[0];
    if (!peel(a, &x, GN_FN_MUL, each, &scale) || !alike(a, x, result) || !can_absorb(a, x, 1) ||
        !spans(a, grain[0], x, GN_SAMPLES | GN_PIXELS) || !spans(a, grain[1], x, GN_CHANNELS))
        return;
    entry plan = plan_of(a, x, GN_FIR_STYLED, act);
    plan.result = result;
    plan.raw = x;
    fuse_filter(a, x, plan, 5, (int[]){bias, scale, grain[0], grain[1], style});
}

static void match_sloped(absorber *a, int result)
{
    const gn_node *node = at(a, result);
    int raw = node->in[0], key = node->in[1], filter = raw, other = NONE, bias = NONE;
    if (!applies(a, result, GN_FN_ACT_GRAD) || !is_leaky(node->attrs.function) ||
        !alike(a, key, result) || !alike(a, raw, result))
        return;
    if (applies(a, raw, GN_FN_ADD)) {
        int which = at(a, at(a, raw)->in[1])->op == GN_OP_FIR;
        filter = at(a, raw)->in[which];
        other = at(a, raw)->in[!which];
        if (a->entries[filter].readers > 1 || !alike(a, other, raw) || !alike(a, filter, raw))
            return;
    }
    if (!can_absorb(a, filter, 2))
        return;
    gn_function act = node->attrs.function;
    act.fn = GN_FN_ACT;
    if (a->entries[key].kernel_readers == 0)
        peel_act(a, &key, &act, &bias);
    entry plan = plan_of(a, filter, GN_FIR_SLOPED, act);
    plan.result = result;
    plan.raw = raw;
    fuse_filter(a, filter, plan, 3, (int[]){bias, key, other});
}

static void match_pool(absorber *a, int id)
{
    const gn_node *node = at(a, id);
    entry *e = &a->entries[id];
    if (node->op != GN_OP_POOL || node->in[0] != node->in[1] || node->attrs.pool.size > 16)
        return;
    e->fused = *node;
    e->fused.in[--e->fused.inputs] = 0;
    e->fused.attrs.fused_pool.own_key = true;
    e->result = id;
}

static void match_pool_then_act(absorber *a, int result)
{
    int id = result, bias;
    gn_function act;
    if (!peel_act(a, &id, &act, &bias) || at(a, id)->op != GN_OP_POOL)
        return;
    entry *e = &a->entries[id];
    if (e->fused.inputs != 1 || e->readers > 1 || a->entries[at(a, result)->in[0]].readers > 1 ||
        at(a, gn_base_node(a->source, bias))->op != GN_OP_LOAD)
        return;
    e->fused.in[e->fused.inputs++] = bias;
    e->fused.attrs.fused_pool.act = act;
    e->result = result;
}

/* A 1x1 convolution from a picture's few channels is a few multiply-adds, which the map that
 * activates its result can do itself. */
static void match_widening(absorber *a, int result)
{
    int id = result, bias;
    gn_function act;
    if (!peel_act(a, &id, &act, &bias) || at(a, id)->op != GN_OP_CONV)
        return;
    const gn_node *node = at(a, id);
    gn_shape x = at(a, node->in[0])->shape, y = node->shape;
    gn_conv_attrs conv = node->attrs.conv;
    a->entries[id].widens =
        x.d[GN_C] <= FEW_CHANNELS && gn_elements(y) >= LARGE && a->entries[id].readers == 1 &&
        conv.stride == 1 && !conv.pad_top && !conv.pad_left &&
        gn_same_shape(at(a, node->in[1])->shape, gn_nhwc(y.d[GN_C], x.d[GN_C], 1, 1)) &&
        gn_same_shape(gn_with_axis(x, GN_C, y.d[GN_C]), y);
}

static gn_val widened(const gn_node *conv, gn_val x, gn_val w)
{
    gn_val sum = GN_NONE;
    for (int i = 0; i < gn_dim(x, GN_C); i++) {
        gn_val column = gn_mul_const(gn_slice(w, 1, i, 1), conv->attrs.conv.gain);
        gn_val row = gn_reshape(column, gn_nhwc(1, 1, 1, gn_dim(w, 0)));
        gn_val term = gn_mul(gn_slice(x, GN_C, i, 1), row);
        sum = i == 0 ? term : gn_add(sum, term);
    }
    return gn_cast(sum, conv->dtype);
}

static gn_val other_output(gn_val of, gn_type type)
{
    gn_node node = GN_NODE(GN_OP_SIGNS, type.shape, of);
    node.dtype = type.dtype;
    return gn_emit(of.graph, &node);
}

/* The winners that a pool has found in the key of this pool or unpool, or else that key. */
static gn_val shortest_key(const absorber *a, int id)
{
    const gn_node *node = at(a, id);
    gn_shape windows = node->op == GN_OP_POOL ? node->shape : at(a, node->in[0])->shape;
    gn_pool_attrs own = node->attrs.pool;
    for (int earlier = node->in[1] + 1; earlier < id; earlier++) {
        const entry *e = &a->entries[earlier];
        gn_pool_attrs its = e->fused.attrs.pool;
        if (e->fused.op == GN_OP_POOL && e->made.graph && e->fused.in[0] == node->in[1] &&
            gn_same_shape(e->fused.shape, windows) && its.size == own.size &&
            its.stride == own.stride && its.pad == own.pad)
            return other_output(e->made, (gn_type){windows, GN_U8});
    }
    return a->entries[node->in[1]].made;
}

/* Outputs that nothing reads are dropped afterwards. */
static void share_outputs(absorber *a, entry *e)
{
    gn_val y = a->entries[e->result].made = e->made;
    gn_shape shape = e->fused.shape;
    if (e->fused.op != GN_OP_FIR || e->raw == NONE)
        return;
    a->entries[e->raw].made = other_output(y, gn_node_type(&e->fused));
    shape.d[GN_H] = gn_ceil_div(shape.d[GN_H], GN_PATCH_ROWS);
    shape.d[GN_W] = gn_ceil_div(shape.d[GN_W], GN_PATCH_COLUMNS);
    if (e->fused.attrs.fused_fir.form == GN_FIR_SLOPED)
        a->entries[e->result].patch_sums = other_output(y, (gn_type){shape, GN_F32});
}

static gn_val make(absorber *a, int id)
{
    entry *e = &a->entries[id];
    const gn_node *node = e->fused.inputs ? &e->fused : at(a, id);
    gn_val in[GN_NODE_INPUTS] = {{0}};
    for (int i = 0; i < node->inputs && !e->made.graph; i++)
        in[i] = make(a, node->in[i]);
    if (e->made.graph) /* perhaps just now, by a filter that absorbs it */
        return e->made;
    if (e->widens)
        return e->made = widened(node, in[0], in[1]);

    const gn_reduce_attrs *reduce = &node->attrs.reduce;
    if (node->op == GN_OP_REDUCE && reduce->over == GN_OVER_PIXELS && !reduce->maximum &&
        a->entries[node->in[0]].patch_sums.graph)
        in[0] = a->entries[node->in[0]].patch_sums;
    if ((node->op == GN_OP_POOL || node->op == GN_OP_UNPOOL) && !e->fused.inputs)
        in[1] = shortest_key(a, id);
    e->made = gn_rewrite_node(a->result, a->source, *node, in);
    if (e->fused.inputs)
        share_outputs(a, e);
    return e->made;
}

gn_graph *gn_absorb(const gn_graph *graph)
{
    int count = graph->nodes.count;
    absorber a = {
        .source = graph, .result = gn_graph_new(graph->ranks), .entries = GN_NEW(entry, count)};
    for (int id = 0; id < count; id++) {
        const gn_node *node = at(&a, id);
        a.entries[id].last_filter = node->op == GN_OP_FIR ? id : NONE;
        for (int i = 0; i < node->inputs; i++) {
            entry *input = &a.entries[node->in[i]];
            input->readers++;
            input->kernel_readers += node->op != GN_OP_POINTWISE && node->op != GN_OP_REDUCE;
            a.entries[id].last_filter = GN_MAX(a.entries[id].last_filter, input->last_filter);
        }
    }
    for (int id = 0; id < count; id++) {
        match_filter_of_act(&a, id);
        match_styled(&a, id);
        match_sloped(&a, id);
        match_pool(&a, id);
        match_pool_then_act(&a, id);
        match_widening(&a, id);
    }
    for (int id = 0; id < count; id++)
        make(&a, id);
    gn_graph *live = gn_live_nodes(a.result);
    gn_graph_free(a.result);
    free(a.entries);
    return live;
}
