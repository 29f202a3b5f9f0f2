/* scalar.h: the pointwise functions and random draws, defined once for host and CUDA code. */
#ifndef GN_GRAPH_SCALAR_H
#define GN_GRAPH_SCALAR_H

#include <math.h>

#include "base/philox.h"

/* The list of pointwise functions. Each row is X(NAME, name, operands, ONNX op, value). The value
 * is written in the operands x, y, z and the constants f.a, f.b, f.c, and CUDA kernels use it as it
 * stands. A new row also needs a derivative in pointwise.c and vector code in cpu/vector/steps.c:
 * the compiler asks for both. */

// clang-format off

/* gn_<name>(x) */
#define GN_UNARY_FUNCTIONS(X)                                                                      \
    X(ABS,      abs,      1, "Abs",      fabsf(x))                                                 \
    X(SIGN,     sign,     1, "Sign",     x > 0 ? 1.0F : x < 0 ? -1.0F : 0.0F)                      \
    X(FLOOR,    floor,    1, "Floor",    floorf(x))                                                \
    X(ROUND,    round,    1, "Round",    rintf(x) /* ties to even */)                              \
    X(INVERSE,  inverse,  1, "Reciprocal", 1 / x)                                                  \
    X(SQRT,     sqrt,     1, "Sqrt",     sqrtf(x))                                                 \
    X(RSQRT,    rsqrt,    1, NULL,       1 / sqrtf(x))                                             \
    X(EXP,      exp,      1, "Exp",      expf(x))                                                  \
    X(LOG,      log,      1, "Log",      logf(x))                                                  \
    X(SIN,      sin,      1, "Sin",      sinf(x))                                                  \
    X(COS,      cos,      1, "Cos",      cosf(x))                                                  \
    X(TANH,     tanh,     1, "Tanh",     tanhf(x))                                                 \
    X(SIGMOID,  sigmoid,  1, "Sigmoid",  1 / (1 + expf(-x)))                                       \
    X(SOFTPLUS, softplus, 1, "Softplus", (x > 0 ? x : 0) + log1pf(expf(-fabsf(x))))                \
    X(ERF,      erf,      1, "Erf",      erff(x))                                                  \
    X(FINITE,   is_finite,1, NULL,       fabsf(x) < INFINITY ? 1.0F : 0.0F)

/* gn_<name>(x, y) */
#define GN_BINARY_FUNCTIONS(X)                                                                     \
    X(SUB,      sub,      2, "Sub",      x - y)                                                    \
    X(DIV,      div,      2, "Div",      x / y)                                                    \
    X(MIN,      min,      2, "Min",      x < y ? x : y)                                            \
    X(MAX,      max,      2, "Max",      x > y ? x : y)                                            \
    X(LESS,     less,     2, NULL,       x < y ? 1.0F : 0.0F)                                      \
    X(EQUAL,    equal,    2, NULL,       x == y ? 1.0F : 0.0F)

/* Built by hand, as they take constants or fold them. INPUT is one of a fused map's inputs. */
#define GN_OTHER_FUNCTIONS(X)                                                                      \
    X(INPUT,    input,    0, NULL,       x)                                                        \
    X(CONSTANT, constant, 0, NULL,       f.a)                                                      \
    X(COPY,     copy,     1, NULL,       x)                                                        \
    X(AFFINE,   affine,   1, NULL,       f.a * x + f.b)                                            \
    X(ACT,      act,      1, NULL,       gn_act_of(x, f.a, f.b, f.c))                              \
    X(CLEAN,    clean,    1, NULL,       fabsf(x) < INFINITY ? x : x > 0 ? f.a : x < 0 ? -f.a : 0) \
    X(ADD,      add,      2, "Add",      x + y)                                                    \
    X(MUL,      mul,      2, "Mul",      x * y)                                                    \
    X(ACT_GRAD, act_grad, 2, NULL,       x * gn_act_slope(y, f.a, f.b, f.c))                       \
    X(SELECT,   select,   3, NULL,       x != 0 ? y : z)

#define GN_FUNCTIONS(X) GN_OTHER_FUNCTIONS(X) GN_UNARY_FUNCTIONS(X) GN_BINARY_FUNCTIONS(X)

#define GN_FN_ENUMERATOR(NAME, ...) GN_FN_##NAME,
#define GN_FN_OPERANDS(NAME, name, operands, ...) case GN_FN_##NAME: return operands;
#define GN_FN_VALUE(NAME, name, operands, onnx, value) case GN_FN_##NAME: return value;
#define GN_ONE_MORE(...) +1 /* NOLINT(bugprone-macro-parentheses) */

typedef enum { GN_FUNCTIONS(GN_FN_ENUMERATOR) } gn_fn;
enum { GN_FN_COUNT = 0 GN_FUNCTIONS(GN_ONE_MORE) };

// clang-format on

typedef struct {
    gn_fn fn;
    float a, b, c;
} gn_function;

GN_ANYWHERE int gn_fn_arity(gn_fn fn)
{
    switch (fn) {
        GN_FUNCTIONS(GN_FN_OPERANDS) /* NOLINT(bugprone-branch-clone) */
    }
    return 0;
}

/* Leaky rectifier, gain and clamp. NaN stays NaN. */
GN_ANYWHERE float gn_act_of(float x, float slope, float gain, float limit)
{
    float y = x * (x > 0 ? gain : gain * slope);
    return y > limit ? limit : y < -limit ? -limit : y;
}

/* Its derivative, told from its result `y`. */
GN_ANYWHERE float gn_act_slope(float y, float slope, float gain, float limit)
{
    return fabsf(y) >= limit ? 0 : y > 0 ? gain : gain * slope;
}

GN_ANYWHERE float gn_apply(gn_function f, float x, float y, float z)
{
    switch (f.fn) {
        GN_FUNCTIONS(GN_FN_VALUE) /* NOLINT(bugprone-branch-clone) */
    }
    return NAN;
}

/* Four draws, U[0,1) or N(0,1), for the sample at `place` in the global batch.
 * `clock` is (seed, step, pass, 0), and `stream` stands for the input's name. */
GN_ANYWHERE void gn_draw(const uint32_t clock[4], uint32_t stream, uint32_t place, uint32_t quad,
                         int normal, float out[4])
{
    gn_bits counter = {{quad, place, clock[1], clock[2]}};
    gn_bits bits = gn_philox(clock[0], stream, counter);
    for (int i = 0; i < 4; i++)
        out[i] = gn_unit_float(bits.word[i]);
    for (int i = 0; normal && i < 4; i += 2) {
        float radius = sqrtf(-2 * logf(1 - out[i])), angle = 6.2831853F * out[i + 1];
        out[i] = radius * cosf(angle);
        out[i + 1] = radius * sinf(angle);
    }
}

#endif
