/* ptx.cuh: all of our inline PTX. It needs sm_80, so kernels that use it are offered only there.
 * On the host, tests/rig/include/ptx_twin.h stands in for each instruction.
 *
 * A Pair is two fp16 numbers in one register, the first in the low half. */
#ifndef GN_CUDA_KERNELS_PTX_CUH
#define GN_CUDA_KERNELS_PTX_CUH

#include "cuda/kernels/common.cuh"

using Pair = uint32_t;

/* One lane's share of the operands of mma.m16n8k16. With g = lane / 4 and t = 2 (lane % 4):
 *
 *     A, 16 x 16   the pairs from (g, t), (g + 8, t), (g, t + 8) and (g + 8, t + 8), rightwards
 *     B, 16 x 8    the pairs from (t, g) and (t + 8, g), downwards
 *     C, 16 x 8    (g, t), (g, t + 1), (g + 8, t) and (g + 8, t + 1) */
using FragmentA = Vector<Pair, 4>;
using FragmentB = Vector<Pair, 2>;
using FragmentC = Floats<4>;

#ifndef __CUDACC__
#include <ptx_twin.h>
#else

#if __CUDA_ARCH__ >= 800
#define GN_PTX asm
#else
#define GN_PTX(...) __trap()
#endif

/* A B + C. The whole warp calls it. */
GN_DEVICE FragmentC mma(FragmentA a, FragmentB b, FragmentC c)
{
    FragmentC d = {};
    GN_PTX("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
           "{%8, %9}, {%10, %11, %12, %13};"
           : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])
           : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "f"(c[0]), "f"(c[1]),
             "f"(c[2]), "f"(c[3]));
    return d;
}

/* Reads shared memory, and keeps the compiler from holding the value in registers instead. */
GN_DEVICE Vector<uint32_t, 4> reread(const Vector<uint32_t, 4> &shared)
{
    Vector<uint32_t, 4> d;
    asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3])
                 : "r"((uint32_t)__cvta_generic_to_shared(&shared))
                 : "memory");
    return d;
}

#define GN_INSTRUCTION(name, parameters, text, ...)                                                \
    GN_DEVICE Pair name parameters                                                                 \
    {                                                                                              \
        Pair d = 0;                                                                                \
        GN_PTX(text : "=r"(d) : __VA_ARGS__);                                                      \
        return d;                                                                                  \
    }
#define GN_BINARY(name, text)                                                                      \
    GN_INSTRUCTION(name, (Pair a, Pair b), text " %0, %1, %2;", "r"(a), "r"(b))
#define GN_TERNARY(name, text)                                                                     \
    GN_INSTRUCTION(name, (Pair a, Pair b, Pair c), text " %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))

/* Nibble i of c picks byte i of the result from the eight of (a, b). With 8 added, it fills the
 * byte with the top bit of that one. */
GN_TERNARY(permute_bytes, "prmt.b32")

GN_INSTRUCTION(pair_abs, (Pair a), "abs.f16x2 %0, %1;", "r"(a))
GN_BINARY(pair_mul, "mul.rn.f16x2")
GN_TERNARY(pair_fma, "fma.rn.f16x2")

/* NaN stays NaN. */
GN_BINARY(pair_min, "min.NaN.f16x2")
GN_BINARY(pair_max, "max.NaN.f16x2")

/* 0xFFFF in each half where a <= b. */
GN_BINARY(pair_at_most, "set.le.u32.f16x2")

#endif
#endif
