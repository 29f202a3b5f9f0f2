/* Runs a map's steps on a strip of eight vectors at a time. The latest value stays in registers,
 * and all operands stream together, so memory and arithmetic overlap. */
#include "cpu/vector/functions.h"
#include "cpu/vector/tile.h"

enum { VECTORS = STRIP / LANES };

/* Functions that need the registers for themselves. */
#define LONG_FUNCTIONS(F)                                                                          \
    F(GN_FN_SIGN, one_if(x > 0) - one_if(x < 0))                                                   \
    F(GN_FN_FLOOR, vec_floor(x))                                                                   \
    F(GN_FN_ROUND, vec_round(x))                                                                   \
    F(GN_FN_EXP, vec_exp(x))                                                                       \
    F(GN_FN_LOG, vec_log(x))                                                                       \
    F(GN_FN_SIN, vec_sin(x, 0))                                                                    \
    F(GN_FN_COS, vec_sin(x, 1))                                                                    \
    F(GN_FN_TANH, vec_tanh(x))                                                                     \
    F(GN_FN_SIGMOID, vec_sigmoid(x))                                                               \
    F(GN_FN_SOFTPLUS, vec_softplus(x))                                                             \
    F(GN_FN_ERF, vec_erf(x))                                                                       \
    F(GN_FN_FINITE, one_if(magnitude(x) < INFINITY))                                               \
    F(GN_FN_CLEAN, choose(magnitude(x) < INFINITY, x, (one_if(x > 0) - one_if(x < 0)) * f->a))

#define EACH(which, result)                                                                        \
    if (f->fn == (which))                                                                          \
        for (float *at = strip; at < strip + STRIP; at += LANES) {                                 \
            vec x = load(at);                                                                      \
            store(at, result);                                                                     \
        }

static __attribute__((noinline)) void apply_long(const gn_function *f,
                                                 float *strip){LONG_FUNCTIONS(EACH)}

#undef EACH
#define LABEL(fn, result) case fn:
#define ALL(statement)                                                                             \
    UNROLL                                                                                         \
    for (int v = 0; v < VECTORS; v++)                                                              \
    statement
#define EACH(fn, result)                                                                           \
    case fn:                                                                                       \
        ALL(x[v] = result);                                                                        \
        break
#define X x[v]
#define Y load(y + v * LANES)

INLINE float *strip_of(tile_operand operand, int64_t at)
{
    return operand.floats + (at & operand.mask);
}

void tile_run(const tile_code *code, int64_t count)
{
    vec x[VECTORS];
    ALL(x[v] = splat(0));
    float spilled[STRIP];
    for (int64_t at = 0; at < count; at += STRIP)
        for (const tile_step *s = code->step, *end = s + code->steps; s < end; s++) {
            if (s->x) {
                const float *from = strip_of(*s->x, at);
                ALL(x[v] = load(from + v * LANES));
            }
            const float *y = strip_of(*s->y, at);
            const gn_function *f = &s->function;
            switch (f->fn) {
                EACH(GN_FN_CONSTANT, splat(f->a));
                EACH(GN_FN_COPY, X);
                EACH(GN_FN_AFFINE, f->a * X + f->b);
                EACH(GN_FN_ACT, vec_act(X, f->a, f->b, f->c));
                EACH(GN_FN_ABS, magnitude(X));
                EACH(GN_FN_INVERSE, 1 / X);
                EACH(GN_FN_SQRT, square_root(X));
                EACH(GN_FN_RSQRT, 1 / square_root(X));
                EACH(GN_FN_ADD, X + Y);
                EACH(GN_FN_SUB, X - Y);
                EACH(GN_FN_MUL, X * Y);
                EACH(GN_FN_DIV, X / Y);
                EACH(GN_FN_MIN, lesser(X, Y));
                EACH(GN_FN_MAX, greater(X, Y));
                EACH(GN_FN_LESS, one_if(X < Y));
                EACH(GN_FN_EQUAL, one_if(X == Y));
                EACH(GN_FN_ACT_GRAD, X * vec_act_slope(Y, f->a, f->b, f->c));
                EACH(GN_FN_SELECT, choose(X != 0, Y, load(strip_of(*s->z, at) + v * LANES)));
            case GN_FN_INPUT: /* never a step of its own */
                LONG_FUNCTIONS(LABEL)
                ALL(store(spilled + v * LANES, x[v]));
                apply_long(f, spilled);
                ALL(x[v] = load(spilled + v * LANES));
            }
            if (!s->to)
                continue;
            float *to = strip_of(*s->to, at);
            if (at + STRIP <= count || !s->exact) {
                ALL(store(to + v * LANES, x[v]));
            } else {
                ALL(store(spilled + v * LANES, x[v]));
                copy_run(to, spilled, count - at);
            }
        }
}
