/* scalar.h: the pointwise functions and random draws, defined once for host and CUDA code. */
#ifndef GN_GRAPH_SCALAR_H
#define GN_GRAPH_SCALAR_H

#include <math.h>

#include "base/philox.h"

typedef enum {
    GN_FN_INPUT, /* in a fused map only: one of the kernel's inputs */
    GN_FN_CONSTANT,

    GN_FN_COPY, /* one operand from here on */
    GN_FN_AFFINE,
    GN_FN_ACT,
    GN_FN_ABS,
    GN_FN_SIGN,
    GN_FN_FLOOR,
    GN_FN_ROUND,
    GN_FN_SQRT,
    GN_FN_RSQRT,
    GN_FN_EXP,
    GN_FN_LOG,
    GN_FN_SIN,
    GN_FN_COS,
    GN_FN_TANH,
    GN_FN_SIGMOID,
    GN_FN_SOFTPLUS,
    GN_FN_ERF,
    GN_FN_FINITE,
    GN_FN_CLEAN,

    GN_FN_ADD, /* two */
    GN_FN_SUB,
    GN_FN_MUL,
    GN_FN_DIV,
    GN_FN_MIN,
    GN_FN_MAX,
    GN_FN_LESS,
    GN_FN_EQUAL,
    GN_FN_ACT_GRAD,

    GN_FN_SELECT, /* three */
    GN_FN_COUNT
} gn_fn;

typedef struct {
    gn_fn fn;
    float a, b, c;
} gn_function;

GN_ANYWHERE int gn_fn_arity(gn_fn fn)
{
    return fn < GN_FN_COPY ? 0 : fn < GN_FN_ADD ? 1 : fn < GN_FN_SELECT ? 2 : 3;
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
    // clang-format off
    switch (f.fn) {
    case GN_FN_CONSTANT: return f.a;
    case GN_FN_AFFINE:   return f.a * x + f.b;
    case GN_FN_ACT:      return gn_act_of(x, f.a, f.b, f.c);
    case GN_FN_ABS:      return fabsf(x);
    case GN_FN_SIGN:     return x > 0 ? 1.0F : x < 0 ? -1.0F : 0.0F;
    case GN_FN_FLOOR:    return floorf(x);
    case GN_FN_ROUND:    return rintf(x);
    case GN_FN_SQRT:     return sqrtf(x);
    case GN_FN_RSQRT:    return 1 / sqrtf(x);
    case GN_FN_EXP:      return expf(x);
    case GN_FN_LOG:      return logf(x);
    case GN_FN_SIN:      return sinf(x);
    case GN_FN_COS:      return cosf(x);
    case GN_FN_TANH:     return tanhf(x);
    case GN_FN_SIGMOID:  return 1 / (1 + expf(-x));
    case GN_FN_SOFTPLUS: return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
    case GN_FN_ERF:      return erff(x);
    case GN_FN_FINITE:   return fabsf(x) < INFINITY ? 1.0F : 0.0F;
    case GN_FN_CLEAN:    return fabsf(x) < INFINITY ? x : x > 0 ? f.a : x < 0 ? -f.a : 0;
    case GN_FN_ADD:      return x + y;
    case GN_FN_SUB:      return x - y;
    case GN_FN_MUL:      return x * y;
    case GN_FN_DIV:      return x / y;
    case GN_FN_MIN:      return x < y ? x : y;
    case GN_FN_MAX:      return x > y ? x : y;
    case GN_FN_LESS:     return x < y ? 1.0F : 0.0F;
    case GN_FN_EQUAL:    return x == y ? 1.0F : 0.0F;
    case GN_FN_ACT_GRAD: return x * gn_act_slope(y, f.a, f.b, f.c);
    case GN_FN_SELECT:   return x != 0 ? y : z;
    default:             return x;
    }
    // clang-format on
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
