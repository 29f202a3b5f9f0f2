/* Splitting pictures into bands of rows, a rank for each.
 *
 * Each op's row rule says how a rank computes its band of the result, or its term of a sum. An op
 * without one, or whose layer has few rows, is computed whole by every rank from gathered inputs.
 * What is added to state is a term too: whoever reads it sums it over the ranks.
 *
 * All ranks get the same graph, so they take the same memory and meet in the same exchanges. */
#include "compile/band_rules.h"

/* Each sample's sums are a message of their own, which lets the samples be sliced. */
enum { MOST_MESSAGES = 8 };

static const gn_node *source_node(const gn_row_split *s, int id)
{
    return &s->source->nodes.at[id];
}

/* x as [N,H,W,C] with just the rows along H, of which it holds `count`. */
static gn_val as_picture(gn_val x, gn_row_axis rows, int64_t count)
{
    gn_shape shape = gn_shape_of(x);
    int64_t outer = 1;
    for (int axis = 0; axis < rows.axis; axis++)
        outer *= shape.d[axis];
    if (rows.axis == GN_H && shape.d[GN_H] == count)
        return x;
    return gn_reshape(x, gn_nhwc(outer, count, 1, gn_elements(shape) / outer / count));
}

static gn_val joined(const gn_row_split *s, gn_val x)
{
    gn_shape shape = gn_with_axis(gn_shape_of(x), GN_H, s->bands.count * gn_dim(x, GN_H));
    gn_node node = GN_NODE(GN_OP_JOIN_BANDS, shape, x);
    node.attrs.exchange.bands = s->bands.count;
    return gn_emit(s->result, &node);
}

gn_val gn_from_each_band(gn_row_split *s, gn_val x)
{
    int64_t samples = gn_dim(x, GN_N) <= MOST_MESSAGES ? gn_dim(x, GN_N) : 1;
    return joined(s, gn_reshape(x, gn_nhwc(samples, 1, 1, gn_elements(gn_shape_of(x)) / samples)));
}

static gn_val gathered(const gn_row_split *s, gn_val band, gn_row_axis rows)
{
    int64_t pitch = gn_band_pitch(s->bands, rows.height),
            held = gn_band_rows(s->bands, rows.height);
    int64_t bands = s->bands.count;
    gn_val all = joined(s, as_picture(band, rows, held));
    if (held == pitch)
        return gn_slice(all, GN_H, 0, rows.height);
    /* The bands overlap: take a pitch of each, and the rest from the last. */
    gn_shape shape = gn_shape_of(all), each = shape;
    each.d[GN_N] *= bands;
    each.d[GN_H] = held;
    gn_val most = gn_reshape(gn_slice(gn_reshape(all, each), GN_H, 0, pitch),
                             gn_with_axis(shape, GN_H, bands * pitch));
    return gn_concat(most, gn_slice(all, GN_H, (bands - 1) * held + pitch, held - pitch), GN_H);
}

gn_val gn_whole_of(gn_row_split *s, int id)
{
    gn_banded_value *value = &s->values[id];
    if (!value->whole.graph) {
        gn_val all = value->term.graph ? gn_sum(gn_from_each_band(s, value->term), GN_ROWS)
                                       : gathered(s, value->band, value->rows);
        value->whole = gn_reshape(gn_cast(all, source_node(s, id)->dtype), gn_source_shape(s, id));
    }
    return value->whole;
}

static bool same_rows(gn_row_axis a, gn_row_axis b)
{
    return a.axis == b.axis && a.height == b.height;
}

static gn_val made_for_band(gn_row_split *s, gn_node node, gn_row_axis rows)
{
    gn_val in[GN_NODE_INPUTS] = {{0}};
    for (int i = 0; i < node.inputs; i++)
        in[i] = node.op == GN_OP_POINTWISE && gn_source_shape(s, node.in[i]).d[rows.axis] > 1
                    ? gn_band_of(s, node.in[i], rows)
                    : gn_whole_of(s, node.in[i]);
    if (node.op == GN_OP_RANDOM) {
        gn_strips strips = gn_band_strips(s->bands, node.shape, rows, 1);
        if (strips.count != node.shape.d[GN_N] || strips.first % 4 != 0 || strips.filled == 0)
            return GN_NONE;
        node.attrs.random.band_quads = (uint32_t)(strips.first / 4);
        in[node.inputs++] = s->band;
    }
    node.shape = gn_band_shape(s->bands, node.shape, rows);
    return gn_rewrite_node(s->result, s->source, node, in);
}

/* While a value has no `rows` of its own, `band` remembers its band along H. */
gn_val gn_band_of(gn_row_split *s, int id, gn_row_axis rows)
{
    gn_banded_value *value = &s->values[id];
    const gn_node *node = source_node(s, id);
    bool usual = same_rows(rows, value->rows.height ? value->rows : gn_rows_of(node->shape));
    if (usual && value->band.graph)
        return value->band;
    gn_val band = GN_NONE;
    if (usual && gn_is_made_anywhere(node) && !value->term.graph)
        band = made_for_band(s, *node, rows);
    if (!band.graph) {
        band = gn_cut_band(s, as_picture(gn_whole_of(s, id), rows, rows.height));
        band = gn_reshape(band, gn_band_shape(s->bands, node->shape, rows));
    }
    if (usual)
        value->band = band;
    return band;
}

gn_val gn_in_first_band(gn_row_split *s, gn_val x)
{
    return gn_cast(gn_select(s->band, gn_constant(s->result, 0), x), gn_dtype_of(x));
}

bool gn_emit_band(gn_row_split *s, int id, gn_node node, const gn_val *in, gn_row_axis rows)
{
    node.shape = gn_band_shape(s->bands, node.shape, rows);
    s->values[id].rows = rows;
    s->values[id].band = gn_rewrite_node(s->result, s->source, node, in);
    return true;
}

/* Whether the node is linear in input i while the others stay as they are; or in both, for a sum.
 */
static bool is_linear(const gn_node *node, int i)
{
    gn_function f = node->attrs.function;
    if (node->op == GN_OP_POINTWISE)
        return f.fn == GN_FN_COPY || f.fn == GN_FN_ADD || f.fn == GN_FN_SUB || f.fn == GN_FN_MUL ||
               (f.fn == GN_FN_DIV && i == 0) || (f.fn == GN_FN_AFFINE && f.b == 0);
    return node->op == GN_OP_ALIAS || node->op == GN_OP_PERMUTE || node->op == GN_OP_WINDOW ||
           (node->op == GN_OP_REDUCE && !node->attrs.reduce.maximum) ||
           (node->op == GN_OP_STORE && node->attrs.state.accumulate);
}

static void find_added(gn_row_split *s)
{
    for (int id = 0; id < s->source->nodes.count; id++)
        s->values[id].added = true;
    for (int id = s->source->nodes.count - 1; id >= 0; id--) {
        const gn_node *node = source_node(s, id);
        for (int i = 0; i < node->inputs; i++)
            s->values[node->in[i]].added &= s->values[id].added && is_linear(node, i);
    }
}

/* So a weight's gradient needs no exchange but the one that all ranks make anyway. */
static bool stays_a_term(gn_row_split *s, int id, gn_node node)
{
    int carrier = -1;
    for (int i = 0; i < node.inputs; i++) {
        if (s->values[node.in[i]].rows.height > 0)
            return false;
        if (s->values[node.in[i]].term.graph && is_linear(&node, i))
            carrier = i;
    }
    if (carrier < 0 || !s->values[id].added)
        return false;
    gn_fn fn = node.op == GN_OP_POINTWISE ? node.attrs.function.fn : GN_FN_COPY;
    gn_val in[GN_NODE_INPUTS] = {{0}};
    for (int i = 0; i < node.inputs; i++) {
        gn_val term = s->values[node.in[i]].term;
        if (i == carrier || fn == GN_FN_ADD || fn == GN_FN_SUB)
            in[i] = term.graph ? term : gn_in_first_band(s, gn_whole_of(s, node.in[i]));
        else
            in[i] = gn_whole_of(s, node.in[i]);
    }
    s->values[id].term = gn_rewrite_node(s->result, s->source, node, in);
    return true;
}

static void split_node(gn_row_split *s, int id)
{
#define RULE(NAME, name, rule, samples, flops, rows) [GN_OP_##NAME] = gn_##rows##_rows,
    static gn_row_rule *const rules[] = {GN_OPS(RULE)};
    gn_node node = *source_node(s, id);
    if (stays_a_term(s, id, node) || rules[node.op](s, id, node))
        return;
    gn_val in[GN_NODE_INPUTS] = {{0}};
    for (int i = 0; i < node.inputs; i++)
        in[i] = gn_whole_of(s, node.in[i]);
    s->values[id].whole = gn_rewrite_node(s->result, s->source, node, in);
}

bool gn_pointwise_rows(gn_row_split *s, int id, gn_node node)
{
    gn_banded_value *value = &s->values[id];
    for (int i = (int)node.inputs - 1; i >= 0; i--)
        if (s->values[node.in[i]].rows.height > 0)
            value->rows = s->values[node.in[i]].rows;
    if (value->rows.height > 0)
        value->band = made_for_band(s, node, value->rows);
    return value->rows.height > 0;
}

gn_graph *gn_split_rows(const gn_graph *graph, gn_bands bands, int64_t band_offset)
{
    gn_row_split s = {.source = graph,
                      .result = gn_graph_new(graph->ranks * bands.count),
                      .bands = bands,
                      .values = GN_NEW(gn_banded_value, graph->nodes.count)};
    s.band = gn_load(s.result, (gn_type){GN_SCALAR, GN_F32}, band_offset);
    find_added(&s);
    for (int id = 0; id < graph->nodes.count; id++)
        split_node(&s, id);
    GN_ASSERT(!gn_failed(&s.result->error));

    gn_graph *live = gn_simplify(s.result), *coalesced = gn_coalesce_sums(live);
    gn_graph *result = gn_simplify(coalesced);
    gn_graph_free(coalesced);
    gn_graph_free(live);
    gn_graph_free(s.result);
    free(s.values);
    return result;
}
