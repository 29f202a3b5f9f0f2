/* The arithmetic behind include/ptx_twin.h. */
#include <cuda_fp16.h>

#include <algorithm>

#include "cuda/kernels/ptx.cuh"
#include "rig.h"

namespace rig
{
namespace
{

/* Element i of some registers, counted from the low half of the first. */
float element(const uint32_t *registers, int i)
{
    static const std::vector<float> values = [] {
        std::vector<float> all(1 << 16);
        for (size_t bits = 0; bits < all.size(); bits++)
            all[bits] = __half2float(same_bits<__half>((uint16_t)bits));
        return all;
    }();
    return values[registers[i / 2] >> 16 * (i % 2) & 0xFFFF];
}

uint16_t on_halves(PairOp op, double a, double b, double c)
{
    if (op == AT_MOST)
        return a <= b ? 0xFFFF : 0;
    if (isnan(a) || isnan(b))
        return 0x7FFF;
    double exact = op == FMA ? a * b + c : op == MIN ? std::min(a, b) : std::max(a, b);
    return same_bits<uint16_t>(__double2half(exact));
}

struct MmaOperands {
    const uint32_t *a, *b;
    float *c;
};

/* "Matrix Fragments for mma.m16n8k16 with floating point type", in the manual's own terms. */
void multiply(void *const *lanes)
{
    static long &products = counts["tensor_core_products"];
    products++;
    float a[16][16], b[16][8], product[16][8] = {};
    for (int lane = 0; lane < GN_WARP; lane++) {
        const auto *own = (const MmaOperands *)lanes[lane];
        int group = lane >> 2, thread = lane % 4;
        for (int i = 0; i < 8; i++) {
            int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
            a[row][thread * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(own->a, i);
        }
        for (int i = 0; i < 4; i++)
            b[thread * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(own->b, i);
    }
    for (int k = 0; k < 16; k++)
        for (int row = 0; row < 16; row++)
#pragma omp simd
            for (int column = 0; column < 8; column++)
                product[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < GN_WARP; lane++) {
        int group = lane >> 2, thread = lane % 4;
        for (int i = 0; i < 4; i++)
            ((MmaOperands *)lanes[lane])->c[i] +=
                product[i < 2 ? group : group + 8][thread * 2 + (i & 1)];
    }
}

} // namespace

uint32_t on_pairs(PairOp op, uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t result = 0;
    for (int i = 0; i < 2; i++)
        result |= (uint32_t)on_halves(op, element(&a, i), element(&b, i), element(&c, i)) << 16 * i;
    return result;
}

uint32_t prmt(uint32_t a, uint32_t b, uint32_t selectors)
{
    uint64_t bytes = (uint64_t)b << 32 | a;
    uint32_t result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint32_t byte = bytes >> 8 * (selectors & 7) & 0xFF;
        result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
}

void mma_m16n8k16(const uint32_t a[4], const uint32_t b[2], float c[4])
{
    MmaOperands own = {a, b, c};
    meet(multiply, &own);
}

} // namespace rig
