/* half.h: between float32 and the bits of fp16 and bf16, rounding to the nearest even. */
#ifndef GN_CPU_VECTOR_HALF_H
#define GN_CPU_VECTOR_HALF_H

#include "cpu/vector/functions.h"

INLINE uvec choose_bits(ivec condition, uvec then, uvec otherwise)
{
    return ((uvec)condition & then) | (~(uvec)condition & otherwise);
}

INLINE uvec without_low_bits(uvec bits, int count)
{
    return (bits + ((1U << (count - 1)) - 1) + (bits >> count & 1)) >> count;
}

INLINE vec from_half(gn_dtype dtype, uvec bits)
{
    if (dtype == GN_BF16)
        return (vec)(bits << 16);
    uvec size = bits & 0x7FFF;
    vec small = __builtin_convertvector((ivec)size, vec) * 0x1p-24F;
    uvec wide = choose_bits(size < 0x400, (uvec)small, (size << 13) + (112U << 23));
    return (vec)(wide | ((uvec)(size >= 0x7C00) & 0x7F800000) | (bits & 0x8000) << 16);
}

INLINE uvec to_half(gn_dtype dtype, vec x)
{
    uvec size = (uvec)magnitude(x), sign = (uvec)x >> 31 << 15, bits;
    if (dtype == GN_BF16) {
        bits = without_low_bits(size, 16);
    } else {
        uvec small = (uvec)(magnitude(x) + 0.5F) & 0x7FF; /* floats there are 2^-24 apart */
        bits =
            choose_bits(magnitude(x) < 0x1p-14F, small, without_low_bits(size - (112U << 23), 13));
        bits = choose_bits(bits > 0x7C00, (uvec){0} + 0x7C00, bits);
    }
    return choose_bits(size > 0x7F800000, (uvec){0} + 0x7FFF, bits | sign);
}

#endif
