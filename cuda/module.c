#include "cuda/module.h"

#include <cudnn.h>
#include <nccl.h>
#include <stdio.h>

#include "cuda/gpu.h"

static void versions(char *text, size_t size)
{
    int driver = 0, nccl = 0, cudnn = (int)cudnnGetVersion();
    cudaDriverGetVersion(&driver);
    ncclGetVersion(&nccl);
    snprintf(text, size, "driver %d.%d, CUDA %d.%d, cuDNN %d.%d.%d, NCCL %d.%d.%d", driver / 1000,
             driver / 10 % 100, CUDART_VERSION / 1000, CUDART_VERSION / 10 % 100, cudnn / 10000,
             cudnn / 100 % 100, cudnn % 100, nccl / 10000, nccl / 100 % 100, nccl % 100);
}

const gn_cuda_module gn_cuda = {
    .interface = gn_module_interface,
    .backend = {.open = gn_gpu_open,
                .close = gn_gpu_close,
                .allocate = gn_gpu_allocate,
                .load = gn_gpu_load,
                .unload = gn_gpu_unload,
                .run = gn_gpu_run,
                .profile = gn_gpu_profile,
                .upload = gn_gpu_upload,
                .download = gn_gpu_download,
                .wait = gn_gpu_wait,
                .pace = gn_gpu_pace,
                .comm_seconds = gn_nccl_seconds,
                .used_bytes = gn_gpu_used_bytes,
                .variants = &gn_gpu_variants},
    .probe = gn_gpu_probe,
    .versions = versions,
};
