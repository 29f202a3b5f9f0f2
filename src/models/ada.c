#include "models/ada.h"

#include "models/ada_corruptions.h"

typedef struct {
    gn_val gate, uniform, normal, p;
} draws;

/* The sym6 wavelet's low-pass, scaled to sum to 1. */
static const float sym6[12] = {0.010892350F,  0.002468306F, -0.083431608F, -0.034161561F,
                               0.347228986F,  0.556946392F, 0.238952186F,  -0.051362485F,
                               -0.014891876F, 0.031625281F, 0.001249961F,  -0.005515934F};

static gn_val uniform(const draws *d, int i)
{
    return gn_slice(d->uniform, GN_C, i, 1);
}

static gn_val normal(const draws *d, int i)
{
    return gn_slice(d->normal, GN_C, i, 1);
}

/* `amount` where the gate is below `p`, else 0, which is every step's neutral value. */
static gn_val gated_at(const draws *d, int gate, gn_val p, gn_val amount)
{
    return gn_mul(amount, gn_less(gn_slice(d->gate, GN_C, gate, 1), p));
}

static gn_val gated(const draws *d, int gate, gn_val amount)
{
    return gated_at(d, gate, d->p, amount);
}

static gn_val power_of_two(gn_val x, double scale)
{
    return gn_exp(gn_mul_const(x, scale * M_LN2));
}

static gn_val combine(gn_val a, gn_val x, gn_val b, gn_val y)
{
    gn_val first = gn_mul(a, x);
    return gn_add(first, gn_mul(b, y));
}

/* A 2x3 matrix by its columns, each [N,1,1,2]. The steps multiply it from the right. */
typedef struct {
    gn_val x, y, origin;
} frame;

static void scale(frame *m, gn_val sx, gn_val sy)
{
    m->x = gn_mul(m->x, sx);
    m->y = gn_mul(m->y, sy);
}

static void rotate(frame *m, gn_val angle)
{
    gn_val cos = gn_cos(angle), sin = gn_sin(angle), x = m->x;
    m->x = combine(x, cos, m->y, sin);
    m->y = combine(m->y, cos, x, gn_neg(sin));
}

static void translate(frame *m, gn_val tx, gn_val ty)
{
    m->origin = gn_add(m->origin, combine(m->x, tx, m->y, ty));
}

static gn_val pair(gn_graph *graph, double a, double b)
{
    return gn_table(graph, gn_nhwc(1, 1, 1, 2), (float[]){(float)a, (float)b});
}

/* From an output position to an input position, both in pixels from the centre. */
static frame geometry(const draws *d, double width, double height)
{
    gn_graph *graph = d->p.graph;
    gn_val one = gn_constant(graph, 1);
    /* Either of the two rotations acts with probability p. */
    gn_val p_turn = gn_sub(one, gn_sqrt(gn_relu(gn_sub(one, d->p))));
    frame m = {pair(graph, 1, 0), pair(graph, 0, 1), pair(graph, 0, 0)};

    scale(&m, gn_affine(gated(d, 0, gn_floor(gn_mul_const(uniform(d, 0), 2))), -2, 1), one);
    rotate(&m, gn_mul_const(gated(d, 1, gn_floor(gn_mul_const(uniform(d, 1), 4))), M_PI_2));
    gn_val tx = gated(d, 2, gn_round(gn_affine(uniform(d, 2), -width / 4, width / 8)));
    translate(&m, tx, gated(d, 2, gn_round(gn_affine(uniform(d, 3), -height / 4, height / 8))));

    gn_val zoom = power_of_two(gated(d, 3, normal(d, 0)), -0.2);
    scale(&m, zoom, zoom);
    rotate(&m, gated_at(d, 4, p_turn, gn_affine(uniform(d, 4), 2 * M_PI, -M_PI)));
    gn_val stretch = power_of_two(gated(d, 5, normal(d, 1)), 0.2);
    scale(&m, gn_div(one, stretch), stretch);
    rotate(&m, gated_at(d, 6, p_turn, gn_affine(uniform(d, 5), 2 * M_PI, -M_PI)));
    tx = gated(d, 7, gn_mul_const(normal(d, 2), -width / 8));
    translate(&m, tx, gated(d, 7, gn_mul_const(normal(d, 3), -height / 8)));
    return m;
}

/* Samples the picture at twice its rate, with a margin for the filter that halves it again. */
static gn_val warped(gn_val image, const draws *d)
{
    gn_graph *graph = image.graph;
    int64_t n = gn_dim(image, GN_N), h = gn_dim(image, GN_H), w = gn_dim(image, GN_W);
    frame m = geometry(d, (double)w, (double)h);
    m.origin = gn_add(gn_mul_const(m.origin, 2), pair(graph, (double)w - 1, (double)h - 1));
    translate(&m, gn_constant(graph, (double)(-w - 5)), gn_constant(graph, (double)(-h - 5)));

    gn_shape column = gn_nhwc(n, 1, 2, 1);
    gn_val matrix = gn_concat(gn_reshape(m.x, column), gn_reshape(m.y, column), GN_C);
    matrix = gn_concat(matrix, gn_reshape(m.origin, column), GN_C);
    gn_val taps = gn_table(graph, gn_nhwc(1, 1, 12, 1), sym6);
    image = gn_warp(image, gn_reshape(matrix, gn_nhwc(n, 1, 1, 6)), taps, 2 * h + 12, 2 * w + 12);
    return gn_fir(image, taps, (gn_fir_spec){.down = 2, .pad0 = -1, .pad1 = -1, .reversed = true});
}

/* Brightness, contrast and luma flip move the grey part of a colour; contrast, hue and
 * saturation move the rest. */
static gn_val recoloured(gn_val image, const draws *d)
{
    gn_graph *graph = image.graph;
    int64_t channels = gn_dim(image, GN_C);
    gn_val contrast = power_of_two(gated(d, 9, normal(d, 5)), 0.5);
    gn_val flips = gated(d, 10, gn_floor(gn_mul_const(uniform(d, 6), 2)));
    gn_val grey_gain = gn_mul(contrast, gn_affine(flips, -2, 1));
    gn_val lift = gn_mul(grey_gain, gated(d, 8, gn_mul_const(normal(d, 4), 0.2)));
    if (channels != 3 && channels != 4)
        return gn_add(gn_mul(image, grey_gain), lift);

    gn_val hue = gated(d, 11, gn_affine(uniform(d, 7), 2 * M_PI, -M_PI));
    gn_val chroma_gain = gn_mul(contrast, power_of_two(gated(d, 12, normal(d, 6)), 1));
    gn_val cos = gn_mul(chroma_gain, gn_cos(hue));
    gn_val sin = gn_mul_const(gn_mul(chroma_gain, gn_sin(hue)), 1 / sqrt(3));

    gn_shape row = gn_nhwc(1, 1, 1, channels);
    gn_val colour = gn_table(graph, row, (float[]){1, 1, 1, 0});
    gn_val grey = gn_mul(colour, gn_mul_const(gn_sub(grey_gain, cos), 1.0 / 3));
    gn_val result = gn_mul(colour, lift);
    for (int j = 0; j < 3; j++) { /* column j of the colour matrix */
        float own[4] = {0}, cross[4] = {0};
        own[j] = cross[(j + 1) % 3] = 1;
        cross[(j + 2) % 3] = -1;
        gn_val along = gn_table(graph, row, own);
        gn_val column = gn_add(grey, combine(cos, along, sin, gn_table(graph, row, cross)));
        result = gn_add(result, gn_mul(gn_slice(image, GN_C, j, 1), column));
    }
    return channels == 3 ? result : gn_select(colour, result, image);
}

/* Zeroes a square of half the side, which may reach over the edge. */
static gn_val cut_out(gn_val image, const draws *d)
{
    gn_val inside = gated(d, 13, gn_constant(image.graph, 1));
    for (int axis = GN_H; axis <= GN_W; axis++) {
        int64_t side = gn_dim(image, axis);
        gn_val at =
            gn_affine(gn_iota(image.graph, axis, side), 1 / (double)side, 0.5 / (double)side);
        gn_val distance = gn_abs(gn_sub(at, uniform(d, axis == GN_W ? 8 : 9)));
        inside = gn_mul(inside, gn_less(distance, gn_constant(image.graph, 0.25)));
    }
    return gn_mul(image, gn_affine(inside, -1, 1));
}

static draws draw(gn_scope *scope, const char *side, gn_val p, bool cutout)
{
    draws d = {.p = p};
    d.gate = gn_uniform(scope, gn_textf("%sada_gate", side).s, 1, 1, cutout ? 14 : 13);
    d.uniform = gn_uniform(scope, gn_textf("%sada_uniform", side).s, 1, 1, cutout ? 10 : 8);
    d.normal = gn_normal(scope, gn_textf("%sada_normal", side).s, 1, 1, 7);
    return d;
}

gn_val gn_ada(gn_scope *scope, const char *side, gn_val image, gn_val p, unsigned groups)
{
    draws d = draw(scope, side, p, groups & GN_ADA_CUTOUT), moves = d;
    unsigned moving = groups & (GN_ADA_BLIT | GN_ADA_GEOMETRY);
    if (moving == GN_ADA_BLIT || moving == GN_ADA_GEOMETRY) { /* shuts the other's gates */
        gn_val gates = gn_iota(p.graph, GN_C, gn_dim(d.gate, GN_C));
        gn_val blits = gn_less(gates, gn_constant(p.graph, 3));
        moves.gate = gn_add(d.gate, moving == GN_ADA_BLIT ? gn_affine(blits, -1e9, 1e9)
                                                          : gn_mul_const(blits, 1e9));
    }
    if (moving)
        image = warped(image, &moves);
    if (groups & GN_ADA_COLOUR)
        image = recoloured(image, &d);
    if (groups & GN_ADA_FILTER)
        image = gn_ada_filtered(scope, side, image, p);
    if (groups & GN_ADA_NOISE)
        image = gn_ada_noisy(scope, side, image, p);
    return groups & GN_ADA_CUTOUT ? cut_out(image, &d) : image;
}

gn_val gn_ada_with_cutout(gn_scope *scope, const char *side, gn_val image, gn_val p)
{
    draws d = draw(scope, side, p, true), rarer = d;
    rarer.p = gn_mul_const(p, 0.5);
    return cut_out(recoloured(warped(image, &d), &rarer), &d);
}
