/* probe.h: the kernels that cuda/trial.c checks the others with. */
#ifndef GN_CUDA_KERNELS_PROBE_H
#define GN_CUDA_KERNELS_PROBE_H

#include "cuda/kernels/launch.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Values of gain times [1/4, 5/4), as a function of the seed and the element's index. */
typedef struct {
    uint32_t seed;
    uint32_t negative_quarters; /* their share, from 0 to 4 */
    float gain;
} gn_noise;

/* Writes the noise, or for an integer type whole numbers below 256. `factors` is NULL, or a vector
 * for each axis in turn, whose outer product is added. */
void gn_launch_fill(cudaStream_t stream, gn_view tensor, gn_noise noise, const float *factors);

/* Of every count-th element of a tensor. The sums are over the finite ones. */
typedef struct {
    float projection, energy; /* sum x weight, and sum x^2 */
    uint32_t hash, not_finite;
} gn_digest;

/* Odd, so that a fault in one channel or column shows in many digests. */
static inline int gn_digest_count(gn_shape shape)
{
    int64_t count = gn_elements(shape) / 64;
    return (int)(count < 65521 ? count | 1 : 65521);
}

void gn_launch_digest(cudaStream_t stream, gn_view tensor, gn_noise weights, gn_digest *digests);

#ifdef __cplusplus
}
#endif

#endif
