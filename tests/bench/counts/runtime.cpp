/* Takes the place of the CUDA runtime under nvcc's objects. A launch runs a sample of its blocks.
 */
#include <cuda_runtime_api.h>

#include <cmath>
#include <cstring>

#include "counts.h"

Tally tally;

namespace
{

enum { ARGUMENTS_AT = 0x210, MOST_ARGUMENT_BYTES = 4096 }; /* in constant bank 0, on sm_90 */
enum { FEWEST_BLOCKS = 8, MOST_BLOCKS = 256, ENOUGH_INSTRUCTIONS = 500000 };

std::map<const void *, std::string> &names()
{
    static std::map<const void *, std::string> all;
    return all;
}

} // namespace

extern "C" {

void __cudaRegisterFunction(void **, const char *stub, char *, const char *name)
{
    names()[stub] = name;
}

/* The rest of what nvcc's stubs call. */
#define IGNORED(name)                                                                              \
    void *name()                                                                                   \
    {                                                                                              \
        return nullptr;                                                                            \
    }
IGNORED(__cudaRegisterFatBinary)
IGNORED(__cudaRegisterFatBinaryEnd)
IGNORED(__cudaUnregisterFatBinary)
IGNORED(__cudaInitModule)
IGNORED(__cudaPopCallConfiguration)
IGNORED(__cudaGetKernel)
IGNORED(__cudaLaunchKernel)

/* The blocks are picked by the golden ratio, so that they spread over every axis of the grid. */
cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 threads, void **arguments, size_t,
                             cudaStream_t)
{
    const Kernel &kernel = find_kernel(names().at(stub));
    std::vector<uint8_t> constants(ARGUMENTS_AT + MOST_ARGUMENT_BYTES);
    memcpy(&constants[0], &threads, sizeof threads);
    memcpy(&constants[sizeof threads], &grid, sizeof grid);
    memcpy(&constants[ARGUMENTS_AT], arguments[0], kernel.constant_bytes - ARGUMENTS_AT);

    Counts sample;
    int blocks = 0;
    for (; blocks < FEWEST_BLOCKS ||
           (blocks < MOST_BLOCKS && sample.instructions < ENOUGH_INSTRUCTIONS);
         blocks++) {
        Block block = {kernel, constants,
                       (uint32_t)(fmod(0.3 + 0.6180339887 * blocks, 1) * grid.x)};
        for (unsigned warp = 0; warp < threads.x / LANES; warp++)
            run_warp(block, (int)warp, sample);
    }
    for (auto count :
         {&Counts::instructions, &Counts::products, &Counts::conflicts, &Counts::sectors})
        tally.counts.*count += sample.*count * grid.x / blocks;
    tally.launches++;
    tally.registers = std::max(tally.registers, kernel.registers);
    return cudaSuccess;
}
}
