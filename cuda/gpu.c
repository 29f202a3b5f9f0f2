/* Opening and closing a GPU, its one block of memory, and waiting for it. */
#include "cuda/gpu.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cuda/compiler.h"
#include "cuda/plan/target.h"

void gn_gpu_fatal(const gn_gpu *gpu, const char *format, ...)
{
    char cause[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    const gn_cluster *cluster = &gpu->request.cluster;
    cluster->fatal(cluster->context, gn_format("%s, in %s: %s", gpu->where, gpu->doing, cause));
    GN_UNREACHABLE();
}

void gn_gpu_check(const gn_gpu *gpu, cudaError_t status, const char *call)
{
    if (status == cudaErrorMemoryAllocation)
        gn_gpu_fatal(gpu, "the driver ran out of memory (%s). A lower --memory leaves it more.",
                     call);
    if (status != cudaSuccess)
        gn_gpu_fatal(gpu, "%s (%s). `ganglion doctor` checks the card.", cudaGetErrorString(status),
                     call);
}

void gn_gpu_refused(gn_gpu *gpu, const char *format, ...)
{
    char cause[GN_FAILURE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    if (!gpu->failure)
        gn_gpu_fatal(gpu, "%s `ganglion doctor` with this run's flags checks its kernels.", cause);
    if (!gpu->failure[0])
        snprintf(gpu->failure, GN_FAILURE_BYTES, "%s", cause);
}

cudaEvent_t gn_gpu_event(const gn_gpu *gpu, bool timed)
{
    cudaEvent_t event = NULL;
    GN_CUDA(gpu,
            cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming));
    return event;
}

double gn_gpu_seconds(const gn_gpu *gpu, cudaEvent_t from, cudaEvent_t to)
{
    float milliseconds = 0;
    GN_CUDA(gpu, cudaEventElapsedTime(&milliseconds, from, to));
    return 1e-3 * milliseconds;
}

void gn_gpu_await(const gn_gpu *gpu, cudaEvent_t event)
{
    const double eager_seconds = 2e-3, nap_seconds = 5e-5;
    double start = gn_now();
    cudaError_t status;
    while ((status = cudaEventQuery(event)) == cudaErrorNotReady) {
        double waited = gn_now() - start;
        gn_nccl_check(gpu);
        if (gpu->request.cluster.ranks > 1 && waited > gpu->request.stall_seconds)
            gn_gpu_fatal(gpu,
                         "the GPU has stalled for %s, most likely in NCCL, waiting for another "
                         "rank. NCCL_DEBUG=INFO shows its connections; --watchdog sets the limit.",
                         gn_duration_text(waited).s);
        if (waited < eager_seconds)
            sched_yield();
        else
            gn_sleep(nap_seconds);
    }
    gn_gpu_check(gpu, status, "queued work");
}

void gn_gpu_wait(gn_gpu *gpu)
{
    GN_CUDA(gpu, cudaEventRecord(gpu->idle, gpu->stream));
    gn_gpu_await(gpu, gpu->idle);
}

/* The first call that opens a context. */
static bool take_device(gn_gpu *gpu, const struct cudaDeviceProp *card, gn_error *err)
{
    if (gpu->request.precision == GN_MIXED_BF16 && gpu->request.precision_chosen && card->major < 8)
        return gn_fail(err, "%s (%s) has no bf16. Use --precision=fp16.", gpu->where, card->name);
    cudaError_t status = cudaSetDevice(gpu->device);
    if (status == cudaSuccess)
        status = cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking);
    if (status != cudaSuccess)
        return gn_fail(err, "cannot use %s: %s. Is another job on it? nvidia-smi tells.",
                       gpu->where, cudaGetErrorString(status));
    if ((status = gn_kernels_status()) != cudaSuccess)
        return gn_fail(err,
                       "%s (%s) cannot run this build's kernels: %s. Build with "
                       "-DGANGLION_CUDA_ARCHITECTURES=%d%d.",
                       gpu->where, card->name, cudaGetErrorString(status), card->major,
                       card->minor);
    gpu->idle = gn_gpu_event(gpu, false);
    return (gpu->staging = gn_staging_new(gpu, err)) && (gpu->engines = gn_engines_new(gpu, err));
}

static int64_t least_of_ranks(const gn_cluster *cluster, int64_t value)
{
    int64_t *all = GN_NEW(int64_t, cluster->ranks);
    cluster->gather(cluster->context, &value, sizeof value, all);
    for (int rank = 0; rank < cluster->ranks; rank++)
        value = GN_MIN(value, all[rank]);
    free(all);
    return value;
}

/* All ranks must compile the same programs, so all plan for the least card among them. */
static gn_target common_target(const gn_backend_request *request, const struct cudaDeviceProp *card)
{
    const gn_cluster *cluster = &request->cluster;
    int capability = (int)least_of_ranks(cluster, 10 * card->major + card->minor);
    int64_t memory = least_of_ranks(cluster, (int64_t)card->totalGlobalMem);
    bool lacking = request->precision == GN_MIXED_BF16 && capability < 80;
    gn_target target =
        gn_cuda_target(card->name, capability, memory, lacking ? GN_FP32 : request->precision);
    target.tf32 |= request->tf32 && capability >= 80;
    return target;
}

static int64_t free_memory(const gn_gpu *gpu)
{
    size_t free_bytes = 0, total = 0;
    GN_CUDA(gpu, cudaMemGetInfo(&free_bytes, &total));
    return (int64_t)free_bytes;
}

static void describe(const gn_gpu *gpu, gn_backend_info *info)
{
    static const char *const precisions[] = {
        [GN_FP32] = "fp32", [GN_TF32] = "tf32", [GN_MIXED_F16] = "fp16", [GN_MIXED_BF16] = "bf16"};
    info->target = gpu->target;
    info->free_bytes = free_memory(gpu);
    snprintf(info->description, sizeof info->description, "%s (%.72s, %.16s free), %.4s%s",
             gpu->target.name, gpu->where, gn_bytes_text(info->free_bytes).s,
             precisions[gpu->target.precision],
             gpu->target.tf32 && gpu->target.precision != GN_TF32 ? " and tf32" : "");
}

gn_gpu *gn_gpu_open(const gn_backend_request *request, gn_backend_info *info, gn_error *err)
{
    const gn_cluster *cluster = &request->cluster;
    struct cudaDeviceProp card;
    int device;
    if (!gn_gpu_choose(cluster, &device, &card, err))
        return NULL;

    gn_gpu *gpu = GN_NEW(gn_gpu, 1);
    *gpu = (gn_gpu){.request = *request, .device = device, .doing = "start-up"};
    char host[64] = {0};
    gethostname(host, sizeof host - 1);
    snprintf(gpu->where, sizeof gpu->where, "GPU %d on %s", device, host);
    gpu->target = common_target(request, &card);
    int64_t before_nccl = take_device(gpu, &card, err) ? free_memory(gpu) : 0;
    if (!cluster->agree(cluster->context, err) || (cluster->ranks > 1 && !gn_nccl_open(gpu, err))) {
        gn_gpu_close(gpu);
        return NULL;
    }
    describe(gpu, info);
    info->driver_bytes = (int64_t)card.totalGlobalMem - before_nccl;
    info->nccl_bytes = GN_MAX(0, before_nccl - info->free_bytes);
    return gpu;
}

static void release_block(gn_gpu *gpu)
{
    if (!gpu->block)
        return;
    gn_gpu_wait(gpu);
    GN_CUDA(gpu, cudaFree(gpu->block));
    gpu->block = NULL;
}

void gn_gpu_close(gn_gpu *gpu)
{
    release_block(gpu);
    gn_nccl_close(gpu);
    gn_engines_free(gpu->engines);
    gn_compiler_free(gpu->compiler);
    gn_cublas_free(gpu->cublas);
    gn_staging_free(gpu->staging);
    if (gpu->idle)
        cudaEventDestroy(gpu->idle);
    if (gpu->stream)
        cudaStreamDestroy(gpu->stream);
    free(gpu);
}

void *gn_gpu_allocate(gn_gpu *gpu, int64_t bytes, gn_error *err)
{
    release_block(gpu);
    void *block = NULL;
    cudaError_t status = cudaMalloc(&block, (size_t)bytes);
    if (status != cudaSuccess) {
        size_t free_bytes = 0, total = 0;
        cudaGetLastError(); /* or the next launch would take it for its own */
        cudaMemGetInfo(&free_bytes, &total);
        gn_error_set(err, GN_EXIT_FAILED,
                     "cannot allocate %s on %s, which has %s free: %s. Give a lower --memory.",
                     gn_bytes_text(bytes).s, gpu->where, gn_bytes_text((int64_t)free_bytes).s,
                     cudaGetErrorString(status));
        return NULL;
    }
    GN_CUDA(gpu, cudaMemsetAsync(block, 0, (size_t)bytes, gpu->stream));
    return gpu->block = block;
}

int64_t gn_gpu_used_bytes(gn_gpu *gpu)
{
    size_t free_bytes = 0, total = 0;
    gn_gpu_wait(gpu);
    GN_CUDA(gpu, cudaMemGetInfo(&free_bytes, &total));
    return (int64_t)(total - free_bytes);
}
