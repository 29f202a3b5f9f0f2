/* probe.cu: makes the data of a trial, and sums up its results so that no copy of them is needed.
 * In both kernels thread t of T takes the elements t, t + T, t + 2T and so on. */
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/probe.h"

namespace
{

enum { THREADS = 128 };

/* The finaliser of MurmurHash3. */
GN_DEVICE uint32_t mix(uint32_t x)
{
    x = (x ^ x >> 16) * 0x85EBCA6BU;
    x = (x ^ x >> 13) * 0xC2B2AE35U;
    return x ^ x >> 16;
}

GN_DEVICE uint32_t bits_at(uint32_t seed, int64_t index)
{
    return mix((uint32_t)index + 0x9E3779B9U * (seed + 64 * (uint32_t)(index >> 32) + 1));
}

GN_DEVICE float value_of(const gn_noise &noise, uint32_t bits)
{
    float size = noise.gain * (0.25F + gn_unit_float(bits));
    return (bits & 3) < noise.negative_quarters ? -size : size;
}

struct Fill {
    gn_view tensor;
    gn_noise noise;
    const float *factors;
    int64_t elements;
    int threads;
};

GN_KERNEL(THREADS) fill_kernel(GN_ARGUMENTS Fill op)
{
    int thread = (int)(blockIdx.x * THREADS + threadIdx.x);
    const int64_t *d = op.tensor.shape.d;
    GN_ROLLED for (int64_t i = thread; thread < op.threads && i < op.elements; i += op.threads)
    {
        uint32_t bits = bits_at(op.noise.seed, i);
        float value = op.tensor.dtype >= GN_U8 ? (float)(bits & 255) : value_of(op.noise, bits);
        if (op.factors) {
            int64_t pixel = i / d[3], row = pixel / d[2], n = row / d[1];
            const float *h = op.factors + d[0], *w = h + d[1], *c = w + d[2];
            value +=
                op.factors[n] * h[row - n * d[1]] * w[pixel - row * d[2]] * c[i - pixel * d[3]];
        }
        store_any<1>(op.tensor.at, op.tensor.dtype, i, {{value}});
    }
}

struct Digest {
    gn_view tensor;
    gn_noise weights;
    gn_digest *digests;
    int64_t elements;
    int threads;
};

GN_KERNEL(THREADS) digest_kernel(GN_ARGUMENTS Digest op)
{
    int thread = (int)(blockIdx.x * THREADS + threadIdx.x);
    if (thread >= op.threads)
        return;
    gn_digest digest = {};
    GN_ROLLED for (int64_t i = thread; i < op.elements; i += op.threads)
    {
        float x = load_any<1>(op.tensor.at, op.tensor.dtype, i)[0];
        uint32_t bits = bits_at(op.weights.seed, i);
        digest.hash += mix(same_bits<uint32_t>(x) ^ bits);
        if (fabsf(x) < INFINITY) {
            digest.projection += x * value_of(op.weights, bits);
            digest.energy += x * x;
        } else {
            digest.not_finite++;
        }
    }
    op.digests[thread] = digest;
}

} // namespace

void gn_launch_fill(cudaStream_t stream, gn_view tensor, gn_noise noise, const float *factors)
{
    int threads = gn_digest_count(tensor.shape);
    launch(stream, fill_kernel, ceil_div(threads, THREADS), THREADS,
           Fill{tensor, noise, factors, gn_elements(tensor.shape), threads});
}

void gn_launch_digest(cudaStream_t stream, gn_view tensor, gn_noise weights, gn_digest *digests)
{
    int threads = gn_digest_count(tensor.shape);
    launch(stream, digest_kernel, ceil_div(threads, THREADS), THREADS,
           Digest{tensor, weights, digests, gn_elements(tensor.shape), threads});
}
