#include "image/numbers.h"

#include <math.h>

#include "image/codec.h"

bool gn_number_type_known(gn_number_type type)
{
    bool wide = type.bytes == 2 || type.bytes == 4 || type.bytes == 8;
    return type.kind == 'f'   ? wide
           : type.kind == 'b' ? type.bytes == 1
                              : (type.kind == 'u' || type.kind == 'i') && (wide || type.bytes == 1);
}

int gn_number_depth(gn_number_type type)
{
    return type.kind == 'i' || type.kind == 'f' || type.bytes > 2 ? 32 : 8 * type.bytes;
}

gn_integer gn_number_integer(gn_number_type type)
{
    if (type.kind == 'i')
        return type.bytes == 1 ? GN_INT8 : type.bytes == 2 ? GN_INT16 : GN_INT32;
    return type.kind == 'u' && type.bytes > 2 ? GN_UINT32 : GN_NOT_INTEGER;
}

/* IEEE 754's binary16: a sign, 5 bits of exponent and 10 of fraction. */
static float from_half(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                 : exponent == 0 ? (float)fraction * 0x1p-24F
                                 : (float)(fraction + 1024) * (float)(1 << exponent) * 0x1p-25F;
    return half >> 15 ? -size : size;
}

double gn_number_at(const void *at, gn_number_type type)
{
    union {
        uint8_t u8;
        int8_t i8;
        uint16_t u16;
        int16_t i16;
        uint32_t u32;
        int32_t i32;
        uint64_t u64;
        int64_t i64;
        float f32;
        double f64;
    } x;
    switch (type.bytes) {
    case 1:
        memcpy(&x, at, 1);
        return type.kind == 'i' ? (double)x.i8 : (double)x.u8;
    case 2:
        memcpy(&x, at, 2);
        x.u16 = type.swapped ? __builtin_bswap16(x.u16) : x.u16;
        return type.kind == 'f' ? from_half(x.u16) : type.kind == 'i' ? (double)x.i16 : x.u16;
    case 4:
        memcpy(&x, at, 4);
        x.u32 = type.swapped ? __builtin_bswap32(x.u32) : x.u32;
        return type.kind == 'f' ? x.f32 : type.kind == 'i' ? (double)x.i32 : x.u32;
    default:
        memcpy(&x, at, 8);
        x.u64 = type.swapped ? __builtin_bswap64(x.u64) : x.u64;
        return type.kind == 'f' ? x.f64 : type.kind == 'i' ? (double)x.i64 : (double)x.u64;
    }
}

void gn_numbers_to_values(const void *in, size_t in_step, gn_number_type type, size_t count,
                          void *out, size_t out_step)
{
    int depth = gn_number_depth(type);
    size_t size = (size_t)type.bytes;
    if (in_step == 1 && out_step == 1 && !type.swapped && depth == 8 * type.bytes &&
        type.kind == (depth == 32 ? 'f' : 'u')) {
        memcpy(out, in, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double x = gn_number_at((const char *)in + i * in_step * size, type);
        if (depth == 32)
            ((float *)out)[i * out_step] = (float)x;
        else
            gn_set_level(out, depth, i * out_step,
                         type.kind == 'b' && x != 0 ? UINT8_MAX : (uint32_t)x);
    }
}
