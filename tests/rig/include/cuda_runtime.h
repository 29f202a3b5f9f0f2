/* Takes the place of NVIDIA's header, so that the host's C++ compiler can build our kernels.
 * Each thread of a block is a fiber (fibers.cpp), and blocks run one at a time. */
#ifndef GN_RIG_CUDA_RUNTIME_H
#define GN_RIG_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <vector_functions.h>

#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#undef __shared__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

extern uint3 threadIdx, blockIdx, blockDim;

namespace rig
{
void barrier(int line);
float shuffle_xor(unsigned mask, float value, int distance);
uint32_t shuffle_xor(unsigned mask, uint32_t value, int distance);
unsigned take_ticket(unsigned *counter, unsigned last);

using Thread = void (*)(const void *kernel, const void *arguments);
cudaError_t launch(Thread thread, const void *kernel, const void *arguments, size_t bytes,
                   dim3 grid, dim3 block, cudaStream_t stream);
} // namespace rig

#define __syncthreads() rig::barrier(__LINE__)
#define __threadfence() ((void)0)
#define atomicInc rig::take_ticket
#define __shfl_xor_sync rig::shuffle_xor

inline float __saturatef(float x)
{
    return fminf(fmaxf(x, 0), 1);
}

inline uint32_t __umulhi(uint32_t a, uint32_t b)
{
    return (uint32_t)((uint64_t)a * b >> 32);
}

template <class Args> Args rig_arguments_of(void (*kernel)(Args));

template <class Kernel>
cudaError_t cudaLaunchKernel(Kernel *kernel, dim3 grid, dim3 block, void **arguments, size_t,
                             cudaStream_t stream)
{
    using Args = decltype(rig_arguments_of(kernel));
    rig::Thread thread = [](const void *function, const void *args) {
        ((void (*)(Args))function)(*(const Args *)args);
    };
    return rig::launch(thread, (const void *)kernel, arguments[0], sizeof(Args), grid, block,
                       stream);
}

template <class Args>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *out, void (*kernel)(Args))
{
    return cudaFuncGetAttributes(out, (const void *)kernel);
}

#endif
