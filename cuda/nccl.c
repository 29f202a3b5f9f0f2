/* Collectives. All go through one NCCL communicator on a stream of their own, in program order.
 * Each waits for the kernels before it, and kernels wait for collectives only at a join. */
#include <nccl.h>

#include "cuda/gpu.h"

enum { TIMERS = 256 };

/* The two events enclose a join: between them the kernels' stream does nothing but wait. */
typedef struct {
    cudaEvent_t before, after;
} timer;

struct gn_nccl {
    ncclComm_t comm;
    cudaStream_t stream;
    cudaEvent_t ready, done;
    bool unjoined;
    timer timers[TIMERS];
    int64_t started, counted; /* timers */
    double seconds;
};

static void check(const gn_gpu *gpu, ncclResult_t result)
{
    if (result != ncclSuccess)
        gn_gpu_fatal(gpu,
                     "NCCL failed: %s. %s Another rank may have died; NCCL_DEBUG=WARN tells more.",
                     ncclGetErrorString(result), ncclGetLastError(NULL));
}

static bool started(const gn_gpu *gpu, ncclResult_t result, gn_error *err)
{
    const gn_cluster *cluster = &gpu->request.cluster;
    if (result != ncclSuccess)
        gn_error_set(err, GN_EXIT_FAILED,
                     "NCCL did not start for %s: %s. %s NCCL_DEBUG=INFO tells more. The usual "
                     "cures are NCCL_SOCKET_IFNAME, more shared memory in a container, and Slurm's "
                     "--gpu-bind=none.",
                     gpu->place, ncclGetErrorString(result), ncclGetLastError(NULL));
    return cluster->agree(cluster->context, err);
}

bool gn_nccl_open(gn_gpu *gpu, gn_error *err)
{
    const gn_cluster *cluster = &gpu->request.cluster;
    ncclUniqueId id = {{0}};
    ncclComm_t comm = NULL;
    if (!started(gpu, cluster->rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess, err))
        return false;
    cluster->broadcast(cluster->context, &id, sizeof id);
    ncclResult_t result = ncclCommInitRank(&comm, cluster->ranks, id, cluster->rank);
    if (!started(gpu, result, err)) {
        if (result == ncclSuccess)
            ncclCommAbort(comm);
        return false;
    }

    gn_nccl *nccl = gpu->nccl = GN_NEW(gn_nccl, 1);
    nccl->comm = comm;
    /* At the kernels' priority, a collective would find no room on the card until they end. */
    int lowest = 0, highest = 0;
    GN_CUDA(gpu, cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    GN_CUDA(gpu, cudaStreamCreateWithPriority(&nccl->stream, cudaStreamNonBlocking, highest));
    nccl->ready = gn_gpu_event(gpu, false);
    nccl->done = gn_gpu_event(gpu, false);
    for (int i = 0; i < TIMERS; i++)
        nccl->timers[i] = (timer){gn_gpu_event(gpu, true), gn_gpu_event(gpu, true)};
    return true;
}

void gn_nccl_close(gn_gpu *gpu)
{
    gn_nccl *nccl = gpu->nccl;
    if (!nccl)
        return;
    ncclCommDestroy(nccl->comm);
    for (int i = 0; i < TIMERS; i++) {
        cudaEventDestroy(nccl->timers[i].before);
        cudaEventDestroy(nccl->timers[i].after);
    }
    cudaEventDestroy(nccl->ready);
    cudaEventDestroy(nccl->done);
    cudaStreamDestroy(nccl->stream);
    free(nccl);
    gpu->nccl = NULL;
}

void gn_nccl_check(const gn_gpu *gpu)
{
    ncclResult_t state = ncclSuccess;
    if (gpu->nccl)
        check(gpu, ncclCommGetAsyncError(gpu->nccl->comm, &state));
    check(gpu, state);
}

void gn_nccl_exchange(gn_gpu *gpu, const gn_kernel *kernel, const gn_launch *launch)
{
    gn_nccl *nccl = gpu->nccl;
    const void *in = launch->in[0];
    void *out = launch->out[0];
    size_t part =
        (size_t)GN_MIN(gn_elements(kernel->in[0].shape), gn_elements(kernel->out[0].shape));

    GN_CUDA(gpu, cudaEventRecord(nccl->ready, gpu->stream));
    GN_CUDA(gpu, cudaStreamWaitEvent(nccl->stream, nccl->ready, 0));
    if (kernel->op == GN_OP_ALL_GATHER)
        check(gpu, ncclAllGather(in, out, part, ncclFloat, nccl->comm, nccl->stream));
    else if (kernel->op == GN_OP_REDUCE_SCATTER)
        check(gpu, ncclReduceScatter(in, out, part, ncclFloat, ncclSum, nccl->comm, nccl->stream));
    else
        check(gpu, ncclAllReduce(in, out, part, ncclFloat, ncclSum, nccl->comm, nccl->stream));
    nccl->unjoined = true;
    if (!kernel->background || !gpu->request.overlap)
        gn_nccl_join(gpu);
}

static void count_timers(gn_gpu *gpu, int64_t up_to)
{
    gn_nccl *nccl = gpu->nccl;
    for (; nccl->counted < up_to; nccl->counted++) {
        timer *t = &nccl->timers[nccl->counted % TIMERS];
        gn_gpu_await(gpu, t->after);
        nccl->seconds += gn_gpu_seconds(gpu, t->before, t->after);
    }
}

void gn_nccl_join(gn_gpu *gpu)
{
    gn_nccl *nccl = gpu->nccl;
    if (!nccl || !nccl->unjoined)
        return;
    count_timers(gpu, nccl->started + 1 - TIMERS);
    timer *t = &nccl->timers[nccl->started++ % TIMERS];
    GN_CUDA(gpu, cudaEventRecord(nccl->done, nccl->stream));
    GN_CUDA(gpu, cudaEventRecord(t->before, gpu->stream));
    GN_CUDA(gpu, cudaStreamWaitEvent(gpu->stream, nccl->done, 0));
    GN_CUDA(gpu, cudaEventRecord(t->after, gpu->stream));
    nccl->unjoined = false;
}

double gn_nccl_seconds(gn_gpu *gpu)
{
    if (!gpu->nccl)
        return 0;
    count_timers(gpu, gpu->nccl->started);
    return gpu->nccl->seconds;
}
