/* The runtime has opened the driver and made its context current, so we only look its calls up. */
#include <cuda.h>
#include <dlfcn.h>

#include "cuda/compiler.h"

static void *driver_call(const char *name)
{
    static void *library;
    if (!library)
        library = dlopen("libcuda.so.1", RTLD_LAZY);
    return library ? dlsym(library, name) : NULL;
}

#define DRIVER(name) (__extension__(__typeof__(name) *) driver_call(#name))

int gn_driver_load(const void *cubin, const char *name, void **function)
{
    CUmodule module = NULL;
    if (!DRIVER(cuModuleLoadData))
        return CUDA_ERROR_NOT_FOUND;
    CUresult status = DRIVER(cuModuleLoadData)(&module, cubin);
    return (int)(status ? status
                        : DRIVER(cuModuleGetFunction)((CUfunction *)function, module, name));
}

int gn_driver_launch(void *function, cudaStream_t stream, int blocks, int threads, void *arguments)
{
    return (int)DRIVER(cuLaunchKernel)(function, (unsigned)blocks, 1, 1, (unsigned)threads, 1, 1, 0,
                                       stream, &arguments, NULL);
}
