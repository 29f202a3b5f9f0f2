/* band_rules.h: between the pass that splits rows, bands.c, and the ops' row rules. */
#ifndef GN_COMPILE_BAND_RULES_H
#define GN_COMPILE_BAND_RULES_H

#include "compile/stages.h"

/* A node of the source, as the ranks hold it. With neither `rows` nor `term`, each computes all. */
typedef struct {
    gn_row_axis rows; /* each computes its `band` of these */
    gn_val term;      /* it is the sum of this over the bands */
    gn_val band, whole;
    gn_val halo; /* the last that was asked for */
    int halo_above;
    bool added; /* linear ops lead from it to sums in state, and nothing else does */
} gn_banded_value;

typedef struct {
    const gn_graph *source;
    gn_graph *result;
    gn_bands bands;
    gn_val band; /* this rank's */
    gn_banded_value *values;
} gn_row_split;

/* A row rule fills in the value of node `id`, or gives false to have it computed whole. */
typedef bool gn_row_rule(gn_row_split *s, int id, gn_node node);
#define GN_DECLARE_ROW_RULE(NAME, name, rule, samples, flops, rows) gn_row_rule gn_##rows##_rows;
GN_OPS(GN_DECLARE_ROW_RULE)

static inline gn_shape gn_source_shape(const gn_row_split *s, int id)
{
    return s->source->nodes.at[id].shape;
}

static inline gn_row_axis gn_rows_of(gn_shape picture)
{
    return (gn_row_axis){GN_H, (int32_t)picture.d[GN_H]};
}

static inline bool gn_is_banded_picture(const gn_row_split *s, int id)
{
    gn_row_axis rows = s->values[id].rows;
    return rows.axis == GN_H && rows.height == gn_source_shape(s, id).d[GN_H];
}

/* Whether a node that could be computed whole can as well be computed for a band alone. */
static inline bool gn_is_made_anywhere(const gn_node *node)
{
    return node->op == GN_OP_POINTWISE || node->op == GN_OP_RANDOM;
}

/* A node of the source in the form that a rule wants, by an exchange if need be. */
gn_val gn_whole_of(gn_row_split *s, int id);
gn_val gn_band_of(gn_row_split *s, int id, gn_row_axis rows);

gn_val gn_cut_band(gn_row_split *s, gn_val whole); /* this rank's, of a picture */

/* `count` rows of a picture around this rank's band, by GN_OP_BAND. `wanted` has `first`, and
 * perhaps `margin`, `owners` and `fill`. */
gn_val gn_rows_near(gn_row_split *s, int id, int64_t count, gn_band_attrs wanted);

/* A band with `fill` in the rows that it does not own, so that a sum counts each row once. */
gn_val gn_own_rows(gn_row_split *s, gn_val band, gn_row_axis rows, float fill);

gn_val gn_in_first_band(gn_row_split *s, gn_val x); /* and 0 in the others */

/* The x of every band, as [N, bands, 1, the rest]. */
gn_val gn_from_each_band(gn_row_split *s, gn_val x);

/* Emits `node` with new inputs as the band of node `id`. True, for a rule to return. */
bool gn_emit_band(gn_row_split *s, int id, gn_node node, const gn_val *in, gn_row_axis rows);

#endif
