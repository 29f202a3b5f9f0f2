/* philox.h: Philox4x32-10 (Salmon et al. 2011), for host code and CUDA kernels alike.
 * A draw is a function of its key and counter, so there is no generator state to save. */
#ifndef GN_BASE_PHILOX_H
#define GN_BASE_PHILOX_H

#include <stdint.h>

#ifdef __CUDACC__
#define GN_ANYWHERE static inline __host__ __device__
#else
#define GN_ANYWHERE static inline
#endif

typedef struct {
    uint32_t word[4];
} gn_bits;

GN_ANYWHERE gn_bits gn_philox(uint32_t key0, uint32_t key1, gn_bits counter)
{
    for (int round = 0; round < 10; round++) {
        uint64_t a = (uint64_t)0xD2511F53U * counter.word[0];
        uint64_t b = (uint64_t)0xCD9E8D57U * counter.word[2];
        gn_bits next = {{(uint32_t)(b >> 32) ^ counter.word[1] ^ key0, (uint32_t)b,
                         (uint32_t)(a >> 32) ^ counter.word[3] ^ key1, (uint32_t)a}};
        counter = next;
        key0 += 0x9E3779B9U;
        key1 += 0xBB67AE85U;
    }
    return counter;
}

/* In [0, 1), exactly. */
GN_ANYWHERE float gn_unit_float(uint32_t bits)
{
    return (float)(bits >> 8) * (1.0F / 16777216);
}

#endif
