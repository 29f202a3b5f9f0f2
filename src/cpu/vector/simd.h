/* simd.h: vectors of LANES floats. This folder is compiled once per instruction set, and only this
 * file knows which. PER_ISA gives each build's external names a suffix of their own. */
#ifndef GN_CPU_VECTOR_SIMD_H
#define GN_CPU_VECTOR_SIMD_H

#include <string.h>

#include "cpu/job.h"

#if defined(GN_ISA_avx512)
#include <immintrin.h>
#define PER_ISA(name) name##_avx512
#define NATIVE(op) _mm512_##op
#define LANES 16
#define REGISTERS 32
#define EACH_LANE(f, a) FOUR(f, a, 0), FOUR(f, a, 4), FOUR(f, a, 8), FOUR(f, a, 12)
#elif defined(GN_ISA_avx2)
#include <immintrin.h>
#define PER_ISA(name) name##_avx2
#define NATIVE(op) _mm256_##op
#define LANES 8
#define REGISTERS 16
#define EACH_LANE(f, a) FOUR(f, a, 0), FOUR(f, a, 4)
#else
#define PER_ISA(name) name##_baseline
#define LANES 4
#define REGISTERS 16
#define EACH_LANE(f, a) FOUR(f, a, 0)
#endif
#define FOUR(f, a, i) f(i, a), f((i) + 1, a), f((i) + 2, a), f((i) + 3, a)

/* For code that is fast only once its sizes are constants. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 36")

/* Floats in a cache line. */
enum { LINE = 16 };

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES))); /* comparisons give -1 or 0 */
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float loose_vec __attribute__((vector_size(4 * LANES), aligned(4)));

/* Lane i of the result is lane pick(i, argument) of a and b, laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, pick, argument) __builtin_shufflevector(a, b, EACH_LANE(pick, argument))
#else
#define SHUFFLE(a, b, pick, argument) __builtin_shuffle(a, b, (ivec){EACH_LANE(pick, argument)})
#endif

#define LANE_NUMBER(i, unused) (i)
#define LANE_NUMBERS ((ivec){EACH_LANE(LANE_NUMBER, 0)})

INLINE vec splat(float x)
{
    return x - (vec){0};
}

INLINE vec load(const float *from)
{
    return *(const loose_vec *)from;
}

INLINE void store(float *to, vec x)
{
    *(loose_vec *)to = x;
}

INLINE vec choose(ivec condition, vec then, vec otherwise)
{
#if LANES == 8
    return _mm256_blendv_ps(otherwise, then, (vec)condition);
#else
    return (vec)((condition & (ivec)then) | (~condition & (ivec)otherwise));
#endif
}

INLINE ivec first_lanes(int64_t count)
{
    return LANE_NUMBERS < (int32_t)GN_MIN(count, LANES);
}

/* The first `count` lanes, and zeros. */
INLINE vec load_part(const float *from, int64_t count)
{
    return (vec)((ivec)load(from) & first_lanes(count));
}

/* The first `count` lanes, at least one, or all if there are fewer. */
INLINE void store_part(float *to, vec x, int64_t count)
{
    if (count >= LANES) {
        store(to, x);
        return;
    }
#if LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
#else
    float lanes[LANES]; /* AVX2's masked store takes dozens of cycles on AMD */
    store(lanes, x);
    int done = 0;
    UNROLL
    for (int size = LANES / 2; size; size /= 2)
        if (count & size) {
            memcpy(to + done, lanes + done, (size_t)size * sizeof(float));
            done += size;
        }
#endif
}

/* As x < y ? x : y and x > y ? x : y, so a NaN gives y. */
INLINE vec lesser(vec x, vec y)
{
#ifdef NATIVE
    return NATIVE(min_ps)(x, y);
#else
    return choose(x < y, x, y);
#endif
}

INLINE vec greater(vec x, vec y)
{
#ifdef NATIVE
    return NATIVE(max_ps)(x, y);
#else
    return choose(x > y, x, y);
#endif
}

INLINE vec square_root(vec x)
{
#ifdef NATIVE
    return NATIVE(sqrt_ps)(x);
#else
    return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

/* The upper halves of the 64-bit products. */
INLINE uvec multiply_high(uvec x, uint32_t factor)
{
    typedef uint64_t wide __attribute__((vector_size(4 * LANES)));
#ifdef NATIVE
    typedef long long native __attribute__((vector_size(4 * LANES)));
    native factors = (native)((uvec){0} + factor);
    wide even = (wide)NATIVE(mul_epu32)((native)x, factors);
    wide odd = (wide)NATIVE(mul_epu32)((native)((wide)x >> 32), factors);
#else
    wide even = ((wide)x & UINT32_MAX) * factor, odd = ((wide)x >> 32) * factor;
#endif
    return (uvec)(even >> 32 | odd >> 32 << 32);
}

/* A condition as one bit a lane, and back. */
INLINE uint32_t bits_if_less(vec x, vec y)
{
#if LANES == 16
    return _mm512_cmp_ps_mask(x, y, _CMP_LT_OQ);
#elif LANES == 8
    return (uint32_t)_mm256_movemask_ps((vec)(x < y));
#else
    ivec bit = (x < y) & (1 << LANE_NUMBERS);
    return (uint32_t)(bit[0] | bit[1] | bit[2] | bit[3]);
#endif
}

INLINE vec choose_by_bits(uint32_t bits, vec then, vec otherwise)
{
#if LANES == 16
    return _mm512_mask_blend_ps((__mmask16)bits, otherwise, then);
#else
    return choose(((1 << LANE_NUMBERS) & (int32_t)bits) != 0, then, otherwise);
#endif
}

/* As choose(x < y, ...), but in one of AVX-512's mask registers. */
INLINE vec choose_if_less(vec x, vec y, vec then, vec otherwise)
{
    return LANES == 16 ? choose_by_bits(bits_if_less(x, y), then, otherwise)
                       : choose(x < y, then, otherwise);
}

/* Keeps the compiler from loading a value again for each use. */
INLINE vec in_register(vec x)
{
#ifdef NATIVE
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* Keeps the compiler from holding each multiple of a step in a register of its own. */
INLINE float *stepped(const float *at, int64_t step)
{
    at += step;
    __asm__("" : "+r"(at));
    return (float *)at;
}

#define LOW_BLOCKS(i, size) ((i) & (size) ? LANES + (i) - (size) : (i))
#define HIGH_BLOCKS(i, size) ((i) & (size) ? LANES + (i) : ((i) + (size)) % LANES)
#define SWAP_BLOCKS(rows, size)                                                                    \
    UNROLL                                                                                         \
    for (int i = 0; i + (size) < LANES; i++)                                                       \
        if (!(i & (size))) {                                                                       \
            vec upper = rows[i], lower = rows[i + (size)];                                         \
            rows[i] = SHUFFLE(upper, lower, LOW_BLOCKS, size);                                     \
            rows[i + (size)] = SHUFFLE(upper, lower, HIGH_BLOCKS, size);                           \
        }

INLINE void transpose_square(vec rows[LANES]){SWAP_BLOCKS(rows, 8) SWAP_BLOCKS(rows, 4)
                                                  SWAP_BLOCKS(rows, 2) SWAP_BLOCKS(rows, 1)}

/* Runs of floats. These write exactly `count`, and cost less than a call when it is small. */

INLINE void copy_run(float *to, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store_part(to + i, load(from + i), count - i);
}

INLINE void add_run(float *to, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store_part(to + i, load(to + i) + load(from + i), count - i);
}

INLINE void fill_run(float *to, float value, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store_part(to + i, splat(value), count - i);
}

/* A row length of whole cache lines, and an odd number, so that rows spread over the cache. */
INLINE int64_t padded_row(int64_t floats)
{
    return (gn_ceil_div(floats, LINE) | 1) * LINE;
}

#endif
