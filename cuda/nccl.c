/* Collectives. All go through one NCCL communicator on a stream of their own, in program order.
 * Each waits for the kernels before it, and kernels wait for collectives only at a join. */
#include <nccl.h>

#include "compile/band_messages.h"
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

static const char cures[] = "NCCL_DEBUG=INFO tells more. The usual cures are NCCL_SOCKET_IFNAME, "
                            "open ports between the nodes, more shared memory in a container, and "
                            "Slurm's --gpu-bind=none.";

static bool started(const gn_gpu *gpu, ncclResult_t result, gn_error *err)
{
    const gn_cluster *cluster = &gpu->request.cluster;
    if (result != ncclSuccess)
        gn_error_set(err, GN_EXIT_FAILED, "NCCL did not start for %s: %s. %s %s", gpu->where,
                     ncclGetErrorString(result), ncclGetLastError(NULL), cures);
    return cluster->agree(cluster->context, err);
}

/* The user's own settings win. */
static void choose_settings(void)
{
    /* Sums made inside an NVSwitch differ from call to call, and a continued run would too. */
    setenv("NCCL_NVLS_ENABLE", "0", 0);
    /* Else each algorithm connects, and takes its buffers, when a collective first needs it. */
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
}

/* One of each kind, in place as in training. A bad link shows now, and what NCCL takes of the card
 * at their first use is taken before the free memory is read. */
static void try_collectives(gn_gpu *gpu)
{
    enum { PART = 256 };
    const gn_cluster *cluster = &gpu->request.cluster;
    gn_type part = {{{1, 1, 1, PART}}, GN_F32}, whole = {{{cluster->ranks, 1, 1, PART}}, GN_F32};
    void *all = NULL;
    GN_CUDA(gpu, cudaMalloc(&all, (size_t)gn_type_bytes(whole)));
    GN_CUDA(gpu, cudaMemsetAsync(all, 0, (size_t)gn_type_bytes(whole), gpu->stream));
    void *mine = (float *)all + (size_t)cluster->rank * PART;

    const gn_op ops[] = {GN_OP_REDUCE_SCATTER, GN_OP_ALL_GATHER, GN_OP_ALL_REDUCE};
    for (size_t i = 0; i < GN_COUNT(ops); i++) {
        bool gathers = ops[i] == GN_OP_ALL_GATHER, scatters = ops[i] == GN_OP_REDUCE_SCATTER;
        gn_kernel kernel = {.op = ops[i],
                            .inputs = 1,
                            .outputs = 1,
                            .in = {gathers ? part : whole},
                            .out = {scatters ? part : whole}};
        gn_launch launch = {.in = {gathers ? mine : all}, .out = {scatters ? mine : all}};
        gn_step_enqueue(gpu, &(gn_step){.kernel = &kernel, .launch = &launch});
    }
    gn_gpu_await(gpu, gpu->nccl->done);
    gn_nccl_seconds(gpu);
    gpu->nccl->seconds = 0;
    GN_CUDA(gpu, cudaFree(all));
}

static bool connect_ranks(gn_gpu *gpu, gn_error *err)
{
    const gn_cluster *cluster = &gpu->request.cluster;
    ncclUniqueId id = {{0}};
    ncclComm_t comm = NULL;
    if (!started(gpu, cluster->rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess, err))
        return false;
    cluster->broadcast(cluster->context, &id, sizeof id);
    ncclResult_t result = ncclCommInitRank(&comm, cluster->ranks, id, cluster->rank);
    /* The others may be blocked in that call for ever, so the cause must not wait for them. */
    if (result != ncclSuccess && cluster->ranks > 1)
        gn_gpu_fatal(gpu, "NCCL did not start: %s. %s %s", ncclGetErrorString(result),
                     ncclGetLastError(NULL), cures);
    if (!started(gpu, result, err))
        return false;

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

bool gn_nccl_open(gn_gpu *gpu, gn_error *err)
{
    const gn_cluster *cluster = &gpu->request.cluster;
    if (cluster->ranks > 1)
        choose_settings();
    cluster->begin_wait(cluster->context, "NCCL's start", cures);
    bool connected = connect_ranks(gpu, err);
    if (connected && cluster->ranks > 1)
        try_collectives(gpu);
    cluster->end_wait(cluster->context);
    return connected;
}

void gn_nccl_close(gn_gpu *gpu)
{
    gn_nccl *nccl = gpu->nccl;
    if (!nccl)
        return;
    const gn_cluster *cluster = &gpu->request.cluster;
    cluster->begin_wait(cluster->context, "NCCL's end", NULL);
    ncclCommDestroy(nccl->comm);
    cluster->end_wait(cluster->context);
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

/* One group, so that NCCL makes one kernel of it and no order of the ranks can block. */
static void exchange_rows(gn_gpu *gpu, const gn_kernel *kernel, const gn_launch *launch)
{
    gn_nccl *nccl = gpu->nccl;
    gn_band_message m;
    check(gpu, ncclGroupStart());
    for (int i = 0; gn_band_message_at(kernel, gpu->request.cluster.rank, i, &m); i++) {
        if (m.sent > 0)
            check(gpu, ncclSend((char *)launch->in[0] + m.from, (size_t)m.sent, ncclUint8, m.peer,
                                nccl->comm, nccl->stream));
        if (m.received > 0)
            check(gpu, ncclRecv((char *)launch->out[0] + m.to, (size_t)m.received, ncclUint8,
                                m.peer, nccl->comm, nccl->stream));
    }
    check(gpu, ncclGroupEnd());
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
    if (gn_op_is_among_bands(kernel->op))
        exchange_rows(gpu, kernel, launch);
    else if (kernel->op == GN_OP_ALL_GATHER)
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
