/* The rows that a band needs from beyond its own. */
#include "compile/band_rules.h"

static gn_val emit_rows(const gn_row_split *s, gn_val x, gn_val halo, int64_t count,
                        gn_band_attrs attrs)
{
    gn_shape shape = gn_with_axis(gn_shape_of(x), GN_H, count);
    shape.d[GN_W] += 2L * attrs.margin;
    gn_node node = gn_node_of(GN_OP_BAND, shape, halo.graph ? 3 : 2, (gn_val[]){x, s->band, halo});
    node.attrs.band = attrs;
    return gn_emit(s->result, &node);
}

static gn_band_attrs placed(const gn_row_split *s, gn_band_attrs attrs, int64_t height)
{
    attrs.pitch = (int32_t)gn_band_pitch(s->bands, height);
    attrs.height = (int32_t)height;
    return attrs;
}

gn_val gn_cut_band(gn_row_split *s, gn_val whole)
{
    int64_t height = gn_dim(whole, GN_H);
    return emit_rows(s, whole, GN_NONE, gn_band_rows(s->bands, height),
                     placed(s, (gn_band_attrs){.whole = true}, height));
}

gn_val gn_own_rows(gn_row_split *s, gn_val band, gn_row_axis rows, float fill)
{
    if (gn_band_pitch(s->bands, rows.height) * s->bands.count == rows.height)
        return band;
    int64_t held = gn_band_rows(s->bands, rows.height), length = gn_dim(band, rows.axis);
    gn_val ones = gn_broadcast(gn_constant(s->result, 1), gn_nhwc(1, held, 1, length / held));
    gn_val own = emit_rows(s, ones, GN_NONE, held,
                           placed(s, (gn_band_attrs){.owners = s->bands.count}, rows.height));
    own = gn_reshape(own, gn_with_axis(GN_SCALAR, rows.axis, length));
    return gn_cast(gn_select(own, band, gn_constant(s->result, fill)), gn_dtype_of(band));
}

/* A halo of a pointwise result is that op on its operands' halos. So a norm's input can travel
 * while its sums are taken and the inside is normalised, and nothing waits for the halo. */

typedef struct {
    int above, rows;
} halo_size;

static bool has_halo(const gn_banded_value *value, halo_size size)
{
    return value->halo.graph && value->halo_above == size.above &&
           gn_dim(value->halo, GN_H) == size.rows;
}

/* Whether the halo of node `id` follows from known ones and that of one kernel's result, `*sent`.
 * A pointwise operand with many readers is not followed further than `*steps`. */
static bool derives(const gn_row_split *s, int id, halo_size size, int *sent, int *steps)
{
    const gn_node *node = &s->source->nodes.at[id];
    if (node->shape.d[GN_H] == 1 || has_halo(&s->values[id], size))
        return true;
    if (!gn_is_banded_picture(s, id) || (*steps)-- == 0)
        return false;
    if (node->op != GN_OP_POINTWISE) {
        bool first = *sent < 0 || *sent == id;
        *sent = id;
        return first && gn_op_is_kernel(gn_node_at(s->values[id].band)->op);
    }
    for (int i = 0; i < node->inputs; i++)
        if (!derives(s, node->in[i], size, sent, steps))
            return false;
    return true;
}

static gn_val halo_of(gn_row_split *s, int id, halo_size size, bool derived)
{
    gn_node node = s->source->nodes.at[id];
    gn_banded_value *value = &s->values[id];
    if (node.shape.d[GN_H] == 1)
        return gn_whole_of(s, id);
    if (has_halo(value, size))
        return value->halo;
    gn_row_axis rows = gn_rows_of(node.shape);
    gn_val in[GN_NODE_INPUTS] = {{0}};
    node.shape.d[GN_H] = size.rows;
    if (derived && node.op == GN_OP_POINTWISE) {
        for (int i = 0; i < node.inputs; i++)
            in[i] = halo_of(s, node.in[i], size, true);
    } else {
        in[0] = gn_band_of(s, id, rows);
        node = gn_node_of(GN_OP_HALO, node.shape, 1, in);
        node.attrs.exchange =
            (gn_exchange_attrs){.bands = s->bands.count,
                                .pitch = (int32_t)gn_band_pitch(s->bands, rows.height),
                                .above = size.above};
    }
    value->halo_above = size.above;
    return value->halo = gn_rewrite_node(s->result, s->source, node, in);
}

/* The rows of x that any band reads, and whether each gets just its x as it is. */
typedef struct {
    int first, end;
    bool plain;
} reach;

static reach reach_of(const gn_row_split *s, gn_band_attrs attrs, int held, int64_t count)
{
    reach all = {.end = held, .plain = count == held && attrs.margin == 0};
    for (int band = 0; band < s->bands.count; band++) {
        for (int r = 0; r < count; r++) {
            int rows[3], sources = gn_band_sources(attrs, band, r, rows);
            all.plain &= sources == 1 && rows[0] == r;
            for (int i = 0; i < sources; i++) {
                all.first = GN_MIN(all.first, rows[i]);
                all.end = GN_MAX(all.end, rows[i] + 1);
            }
        }
    }
    return all;
}

gn_val gn_rows_near(gn_row_split *s, int id, int64_t count, gn_band_attrs wanted)
{
    const gn_node *node = &s->source->nodes.at[id];
    if (node->op == GN_OP_REFLECT && wanted.margin == 0 && gn_is_banded_picture(s, id)) {
        /* One halo then serves the mirror and its reader. */
        wanted.margin =
            (int32_t)(node->shape.d[GN_H] - gn_source_shape(s, node->in[0]).d[GN_H]) / 2;
        return gn_rows_near(s, node->in[0], count, wanted);
    }
    gn_band_attrs attrs = placed(s, wanted, node->shape.d[GN_H]);
    int held = (int)gn_band_rows(s->bands, attrs.height);
    reach read = reach_of(s, attrs, held, count);
    bool banded =
        s->values[id].rows.height ? gn_is_banded_picture(s, id) : gn_is_made_anywhere(node);
    attrs.whole = !banded || -read.first > attrs.pitch || read.end - held > attrs.pitch;
    if (attrs.whole)
        return emit_rows(s, gn_whole_of(s, id), GN_NONE, count, attrs);

    gn_val x = gn_band_of(s, id, gn_rows_of(node->shape)), halo = GN_NONE;
    if (read.plain)
        return x;
    attrs.above = -read.first;
    halo_size size = {attrs.above, read.end - read.first - held};
    if (size.rows > 0)
        halo = halo_of(s, id, size, derives(s, id, size, &(int){-1}, &(int){GN_MAX_STEPS}));
    return emit_rows(s, x, halo, count, attrs);
}
