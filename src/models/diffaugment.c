#include "models/diffaugment.h"

enum { COLOR_CHANGES = 3 };

typedef struct {
    gn_scope *scope;
    gn_text name;
    gn_val on; /* 1 or 0 */
    const double *strengths;
} step;

/* A (row, column) for each sample, from first, first + stride, ... last. */
static gn_val drawn_pair(const step *s, int64_t first, int64_t last, int64_t stride)
{
    int64_t choices = (last - first) / stride + 1;
    gn_val u = gn_uniform(s->scope, gn_textf("%s.uniform", s->name.s).s, 1, 1, 2);
    gn_val pair =
        gn_affine(gn_floor(gn_mul_const(u, (double)choices)), (double)stride, (double)first);
    return gn_named(s->scope, s->name.s, pair);
}

static gn_val moved(const step *s, gn_val x, gn_val by, bool wrap)
{
    gn_val moves = gn_add(gn_slice(gn_mul(by, s->on), GN_C, 0, 3),
                          gn_table(x.graph, gn_nhwc(1, 1, 1, 3), (const float[]){0, 0, 1}));
    return gn_shift(x, moves, wrap, gn_dim(x, GN_H), gn_dim(x, GN_W));
}

static gn_val cutout(const step *s, gn_val x)
{
    int64_t side = gn_dim(x, GN_H);
    gn_val centre = drawn_pair(s, 0, side, 1), inside = s->on;
    for (int axis = GN_H; axis <= GN_W; axis++) {
        gn_val from = gn_sub(gn_add_const(gn_iota(x.graph, axis, side), 0.5),
                             gn_slice(centre, GN_C, axis - GN_H, 1));
        inside = gn_mul(inside, gn_less(gn_abs(from), gn_constant(x.graph, (double)side / 4)));
    }
    return gn_mul(x, gn_affine(inside, -1, 1));
}

static gn_val translation(const step *s, gn_val x)
{
    int64_t reach = gn_dim(x, GN_H) / 8;
    return moved(s, x, drawn_pair(s, -reach, reach, 1), false);
}

/* Changes of brightness, saturation and contrast, each with a draw of its own if it has any
 * strength. The last two scale the distance from a pixel's mean, and from the picture's. */
static gn_val color(const step *s, gn_val x)
{
    static const int axes[COLOR_CHANGES] = {0, GN_CHANNELS, GN_FEATURES};
    int draws = 0, used = 0;
    for (int i = 0; i < COLOR_CHANGES; i++)
        draws += s->strengths[i] > 0;
    gn_val u = gn_uniform(s->scope, s->name.s, 1, 1, draws), y = x;
    for (int i = 0; i < COLOR_CHANGES; i++) {
        double a = s->strengths[i];
        if (a == 0)
            continue;
        gn_val own = gn_slice(u, GN_C, used++, 1);
        y = axes[i] ? gn_lerp(gn_mean(y, axes[i]), y, gn_affine(own, a, 1 - a / 2))
                    : gn_add(y, gn_affine(own, a, -a / 2));
    }
    return gn_select(s->on, y, x);
}

static gn_val rolled(const step *s, gn_val x, float down, float right)
{
    int64_t side = gn_dim(x, GN_H);
    gn_val axes = gn_table(x.graph, gn_nhwc(1, 1, 1, 2), (const float[]){-down, -right});
    return moved(s, x, gn_mul(drawn_pair(s, -side, side, 2), axes), true);
}

static gn_val offset(const step *s, gn_val x)
{
    return rolled(s, x, 1, 1);
}

static gn_val offset_h(const step *s, gn_val x)
{
    return rolled(s, x, 0, 1);
}

static gn_val offset_v(const step *s, gn_val x)
{
    return rolled(s, x, 1, 0);
}

static const struct {
    const char *name;
    gn_val (*apply)(const step *s, gn_val x);
    double strengths[COLOR_CHANGES];
} kinds[] = {
    {"cutout", cutout},
    {"translation", translation},
    {"offset", offset},
    {"offset_h", offset_h},
    {"offset_v", offset_v},
    {"color", color, .strengths = {1, 2, 1}},
    {"brightness", color, .strengths = {1, 0, 0}},
    {"saturation", color, .strengths = {0, 2, 0}},
    {"contrast", color, .strengths = {0, 0, 1}},
    {"lightcolor", color, .strengths = {0.65, 1, 1}},
    {"lightbrightness", color, .strengths = {0.65, 0, 0}},
    {"lightsaturation", color, .strengths = {0, 1, 0}},
    {"lightcontrast", color, .strengths = {0, 0, 0.5}},
};

const char *gn_augmentation_name(int index)
{
    return index < (int)GN_COUNT(kinds) ? kinds[index].name : NULL;
}

gn_val gn_flipped(gn_val x, gn_val flip)
{
    const gn_shape row = gn_nhwc(1, 1, 1, 3);
    gn_val mirror = gn_table(x.graph, row, (const float[]){0, (float)gn_dim(x, GN_W) - 1, -1});
    gn_val moves = gn_select(flip, mirror, gn_table(x.graph, row, (const float[]){0, 0, 1}));
    return gn_shift(x, moves, false, gn_dim(x, GN_H), gn_dim(x, GN_W));
}

gn_val gn_diffaugmented(gn_scope *scope, const gn_diffaugment *plan, const char *side, gn_val x)
{
    if (plan->probability == 0)
        return x;
    gn_val u = gn_pass_uniform(scope, side, 2);
    gn_val on = gn_less(gn_slice(u, GN_C, 0, 1), gn_constant(x.graph, plan->probability));
    gn_val flip = gn_less(gn_slice(u, GN_C, 1, 1), gn_constant(x.graph, 0.5));
    x = gn_flipped(x, gn_mul(on, gn_named_shared(scope, gn_textf("%s.flip", side).s, flip)));
    for (int i = 0; i < plan->count; i++) {
        step s = {.scope = scope,
                  .name = gn_textf("%s.%s", side, kinds[plan->steps[i]].name),
                  .on = on,
                  .strengths = kinds[plan->steps[i]].strengths};
        x = kinds[plan->steps[i]].apply(&s, x);
    }
    return x;
}
