/* functions.h: the functions of graph/scalar.h on vectors, to within a few units in the last
 * place. The series are Taylor's, on arguments reduced until these suffice. */
#ifndef GN_CPU_VECTOR_FUNCTIONS_H
#define GN_CPU_VECTOR_FUNCTIONS_H

#include "cpu/vector/simd.h"

#define POLYNOMIAL(x, ...)                                                                         \
    horner(x, (const float[]){__VA_ARGS__}, (int)GN_COUNT(((const float[]){__VA_ARGS__})))

/* The constant term comes first. */
INLINE vec horner(vec x, const float *terms, int count)
{
    vec sum = splat(terms[count - 1]);
    UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = sum * x + terms[i];
    return sum;
}

INLINE vec magnitude(vec x)
{
    return (vec)((ivec)x & INT32_MAX);
}

/* `size` must not be negative. */
INLINE vec with_sign_of(vec size, vec x)
{
    return (vec)((ivec)size | ((ivec)x & INT32_MIN));
}

INLINE vec one_if(ivec condition)
{
    return (vec)(condition & (ivec)splat(1));
}

/* NaN stays NaN. */
INLINE vec clamped(vec x, float low, float high)
{
    return lesser(splat(high), greater(splat(low), x));
}

INLINE vec vec_round(vec x)
{
    vec size = magnitude(x);
    return choose(size < 0x1p23F, with_sign_of(size + 0x1p23F - 0x1p23F, x), x);
}

INLINE vec vec_floor(vec x)
{
    vec nearest = vec_round(x);
    return nearest - one_if(nearest > x);
}

INLINE vec vec_act(vec x, float slope, float gain, float limit)
{
    return clamped(x * choose_if_less(splat(0), x, splat(gain), splat(gain * slope)), -limit,
                   limit);
}

INLINE vec vec_act_slope(vec y, float slope, float gain, float limit)
{
    vec open = choose_if_less(splat(0), y, splat(gain), splat(gain * slope));
    return choose(magnitude(y) >= limit, splat(0), open);
}

/* Rounds |x| < 2^22 to a whole number, given both ways. */
INLINE vec nearest_whole(vec x, ivec *whole)
{
    const vec shifter = splat(0x1.8p23F);
    vec shifted = x + shifter;
    *whole = (ivec)shifted - (ivec)shifter;
    return shifted - shifter;
}

#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

INLINE vec vec_exp(vec x)
{
    ivec power;
    x = clamped(x, -104, 89);
    vec n = nearest_whole(x * 1.44269504F, &power), r = x - n * LN2_HIGH - n * LN2_LOW;
    vec y = POLYNOMIAL(r, 1, 1, 1 / 2.F, 1 / 6.F, 1 / 24.F, 1 / 120.F, 1 / 720.F, 1 / 5040.F);
    ivec half = power >> 1; /* two factors reach both infinity and zero */
    return y * (vec)((uvec)(half + 127) << 23) * (vec)((uvec)(power - half + 127) << 23);
}

/* log(1 + f) = 2 atanh(f / (2 + f)), for f in [-1/2, 1]. */
INLINE vec log_one_plus(vec f)
{
    vec s = f / (2 + f);
    return s * POLYNOMIAL(s * s, 2, 2 / 3.F, 2 / 5.F, 2 / 7.F, 2 / 9.F, 2 / 11.F, 2 / 13.F);
}

INLINE vec vec_log(vec x)
{
    ivec power = (ivec)((uvec)x - (uvec)splat(0.70710678F)) >> 23;
    vec n = __builtin_convertvector(power, vec), mantissa = (vec)((uvec)x - ((uvec)power << 23));
    vec y = n * LN2_LOW + log_one_plus(mantissa - 1) + n * LN2_HIGH;
    vec special = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < INFINITY), y, special);
}

/* sin(x + quarters pi / 2). Pi / 2 is taken off in parts whose multiples are exact. */
INLINE vec vec_sin(vec x, int quarters)
{
    ivec quadrant;
    vec n = nearest_whole(x * 0.63661977F, &quadrant);
    vec r = x - n * 1.5703125F - n * 4.837512969970703125e-4F - n * 7.54978995489e-8F, s = r * r;
    vec sine = r * POLYNOMIAL(s, 1, -1 / 6.F, 1 / 120.F, -1 / 5040.F, 1 / 362880.F);
    vec cosine = POLYNOMIAL(s, 1, -1 / 2.F, 1 / 24.F, -1 / 720.F, 1 / 40320.F, -1 / 3628800.F);
    quadrant += quarters;
    vec y = (vec)((uvec)choose((quadrant & 1) != 0, cosine, sine) ^ (uvec)(quadrant & 2) << 30);
    /* Lane by lane, or the stale lanes past a tile's end would change the others' rounding. */
    if (bits_if_less(splat(8192), magnitude(x)))
        for (int i = 0; i < LANES; i++)
            y[i] = !(fabsf(x[i]) > 8192) ? y[i] : quarters ? cosf(x[i]) : sinf(x[i]);
    return y;
}

INLINE vec vec_tanh(vec x)
{
    vec size = magnitude(x), e = vec_exp(-2 * size);
    vec near = size * POLYNOMIAL(x * x, 1, -1 / 3.F, 2 / 15.F, -17 / 315.F, 62 / 2835.F);
    return with_sign_of(choose(size < 0.3F, near, (1 - e) / (1 + e)), x);
}

INLINE vec vec_sigmoid(vec x)
{
    return 1 / (1 + vec_exp(-x));
}

INLINE vec vec_softplus(vec x)
{
    return greater(x, splat(0)) + log_one_plus(vec_exp(-magnitude(x)));
}

/* Away from zero, formula 7.1.26 of Abramowitz and Stegun. */
INLINE vec vec_erf(vec x)
{
    vec size = magnitude(x), t = 1 / (1 + 0.3275911F * size);
    vec near = POLYNOMIAL(x * x, 1, -1 / 3.F, 1 / 10.F, -1 / 42.F, 1 / 216.F, -1 / 1320.F,
                          1 / 9360.F, -1 / 75600.F, 1 / 685440.F, -1 / 6894720.F);
    vec tail =
        POLYNOMIAL(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
    return with_sign_of(choose(size < 1, 1.12837917F * size * near, 1 - t * tail * vec_exp(-x * x)),
                        x);
}

#endif
