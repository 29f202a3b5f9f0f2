#include "models/views.h"

#include "models/diffaugment.h"
#include "models/resampling.h"

enum { CHANGES = 4, TRIES = 10 };

typedef struct {
    gn_scope *scope;
    const char *name;
} view;

static gn_text name_of(view v, const char *draw)
{
    return gn_textf("%s.%s", v.name, draw);
}

static gn_val uniforms(view v, const char *draw, int64_t w, int64_t c)
{
    return gn_uniform(v.scope, gn_textf("%s.%s.uniform", v.name, draw).s, 1, w, c);
}

static gn_val toss(view v, const char *draw, double probability)
{
    gn_val u = uniforms(v, draw, 1, 1);
    return gn_named(v.scope, name_of(v, draw).s, gn_less(u, gn_constant(u.graph, probability)));
}

static gn_val channel(gn_val x, int c)
{
    return gn_slice(x, GN_C, c, 1);
}

static gn_val row_of(gn_graph *graph, int count, const float *values)
{
    return gn_table(graph, gn_nhwc(1, 1, 1, count), values);
}

/* Colours. */

static gn_val luma(gn_val x)
{
    return gn_sum(gn_mul(x, row_of(x.graph, 3, (float[]){0.299F, 0.587F, 0.114F})), GN_CHANNELS);
}

/* Hue counts sixths of a turn here, with red at 0, green at 2 and blue at 4. */
static gn_val hue_turned(gn_val x, gn_val turns)
{
    gn_val r = channel(x, 0), g = channel(x, 1), b = channel(x, 2);
    gn_val top = gn_max(gn_max(r, g), b), range = gn_sub(top, gn_min(gn_min(r, g), b));
    gn_val unit = gn_max(range, gn_constant(x.graph, 1e-30));
    gn_val hue = gn_select(gn_less(g, b), gn_add_const(gn_div(gn_sub(r, g), unit), 4),
                           gn_add_const(gn_div(gn_sub(b, r), unit), 2));
    hue = gn_select(gn_less(r, top), hue, gn_div(gn_sub(g, b), unit));
    gn_val k = gn_add(gn_add(hue, gn_mul_const(turns, 6)), row_of(x.graph, 3, (float[]){5, 3, 1}));
    k = gn_sub(k, gn_mul_const(gn_floor(gn_mul_const(k, 1.0 / 6)), 6));
    return gn_sub(top, gn_mul(range, gn_clamp(gn_min(k, gn_affine(k, -1, 4)), 0, 1)));
}

/* Changes 0 to 2 scale the distance from black, from the picture's luma and from the pixel's. */
static gn_val changed(gn_val x, gn_val which, gn_val factors)
{
    gn_val is = gn_equal(which, gn_iota(x.graph, GN_C, CHANGES)), y = luma(x);
    gn_val factor = gn_sum(gn_mul(is, factors), GN_CHANNELS);
    gn_val centre =
        gn_add(gn_mul(channel(is, 1), gn_mean(y, GN_PIXELS)), gn_mul(channel(is, 2), y));
    return gn_select(channel(is, 3), hue_turned(x, factor),
                     gn_clamp(gn_lerp(centre, x, factor), 0, 1));
}

static gn_val jittered(view v, gn_val x)
{
    gn_val u = gn_pass_uniform(v.scope, name_of(v, "order").s, CHANGES);
    gn_val ranks = gn_sum(gn_less(gn_reshape(u, gn_nhwc(1, 1, CHANGES, 1)), u), GN_COLUMNS);
    gn_val order = gn_named_shared(v.scope, name_of(v, "order").s, ranks);

    gn_val spans = row_of(x.graph, CHANGES, (float[]){1.6F, 1.6F, 1.6F, 0.4F});
    gn_val least = row_of(x.graph, CHANGES, (float[]){0.2F, 0.2F, 0.2F, -0.2F});
    gn_val factors = gn_named(v.scope, name_of(v, "jitter").s,
                              gn_add(gn_mul(uniforms(v, "jitter", 1, CHANGES), spans), least));
    for (int i = 0; i < CHANGES; i++)
        x = changed(x, channel(order, i), factors);
    return x;
}

/* Cropping. */

/* (height, width) of the first try that fits. */
static gn_val drawn_size(view v, double side)
{
    gn_val u = uniforms(v, "size", TRIES, 2);
    gn_graph *graph = u.graph;
    gn_val mean = gn_mul_const(gn_sqrt(gn_affine(channel(u, 0), 0.92, 0.08)), side);
    gn_val stretch = gn_mul(gn_affine(channel(u, 1), log(4.0 / 3), -log(4.0 / 3) / 2),
                            row_of(graph, 2, (float[]){1, -1}));
    gn_val sizes = gn_round(gn_mul(mean, gn_exp(stretch)));
    gn_val fits = gn_less(gn_largest(sizes, GN_CHANNELS), gn_constant(graph, side));

    gn_val earliness = gn_affine(gn_iota(graph, GN_W, TRIES), -1, TRIES);
    gn_val first = gn_largest(gn_mul(fits, earliness), GN_COLUMNS);
    return gn_select(first, gn_sum(gn_mul(sizes, gn_equal(earliness, first)), GN_COLUMNS),
                     row_of(graph, 2, (float[]){(float)(0.75 * side), (float)side}));
}

/* Stretches `length` rows from `first` on over the whole height, and transposes the picture. */
static gn_val stretched(gn_val x, gn_val first, gn_val length)
{
    int64_t side = gn_dim(x, GN_H);
    gn_val step = gn_mul_const(gn_add_const(length, -1), 1 / (double)(side - 1));
    gn_val from = gn_add(first, gn_mul(gn_iota(x.graph, GN_W, side), step));
    gn_val weights = gn_relu(gn_affine(gn_abs(gn_sub(from, gn_iota(x.graph, GN_C, side))), -1, 1));
    gn_val rows = gn_reshape(x, gn_nhwc(gn_dim(x, GN_N), 1, side, side * gn_dim(x, GN_C)));
    rows = gn_matmul(weights, rows, (gn_matmul_attrs){0});
    return gn_transpose(gn_reshape(rows, gn_shape_of(x)), GN_N, GN_W, GN_H, GN_C);
}

static gn_val cropped(view v, gn_val x)
{
    double side = (double)gn_dim(x, GN_H);
    gn_val size = drawn_size(v, side);
    gn_val corner = gn_floor(gn_mul(uniforms(v, "corner", 1, 2), gn_affine(size, -1, side + 1)));
    gn_val box = gn_named(v.scope, name_of(v, "box").s, gn_concat(corner, size, GN_C));
    for (int axis = 0; axis < 2; axis++)
        x = stretched(x, channel(box, axis), channel(box, 2 + axis));
    return x;
}

gn_val gn_random_view(gn_scope *scope, const char *name, gn_val x)
{
    view v = {scope, name};
    gn_val gates = gn_less(gn_pass_uniform(scope, name_of(v, "gates").s, 2),
                           row_of(x.graph, 2, (float[]){0.8F, 0.1F}));
    gates = gn_named_shared(scope, name_of(v, "gates").s, gates);
    x = gn_detach(x);
    x = gn_select(channel(gates, 0), jittered(v, x), x);
    x = gn_select(toss(v, "grey", 0.2), luma(x), x);
    x = gn_flipped(x, toss(v, "flip", 0.5));
    float bell = expf(-1 / 4.5F);
    x = gn_select(channel(gates, 1), gn_smoothed(x, bell / (1 + 2 * bell)), x);
    return cropped(v, x);
}
