#include "runtime/device.h"

#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/exchange.h"
#include "cluster/launch.h"
#include "cluster/watchdog.h"
#include "cpu/cpu.h"
#include "cuda/target.h"
#include "runtime/cuda_module.h"

const gn_option gn_device_options[] = {
    {"device", GN_CHOICE, "auto", "where to compute; auto takes the GPUs if there are any",
     .values = "auto|cuda|cpu", .transient = true},
    {"precision", GN_CHOICE, NULL, "arithmetic on a GPU; by default the model's own",
     .values = "fp32|tf32|fp16|bf16", .transient = true},
    {"tf32", GN_SWITCH, NULL, "with fp16 or bf16, use TF32 in the layers that stay float32",
     .transient = true},
    {"memory", GN_BYTES, NULL, "most that a rank may take on its device; by default what is free",
     .min = 1, .transient = true},
    {"threads", GN_INT, NULL, "CPU threads per rank; by default its share of the node", 1, 1024,
     .transient = true},
    {"cuda-graphs", GN_SWITCH, "true", "replay programs as CUDA Graphs", .transient = true},
    {"overlap", GN_SWITCH, "true", "exchange gradients during the backward pass",
     .transient = true},
    {0},
};

/* What a rank keeps of a node's memory for all that lies outside its block. */
static const int64_t host_reserve = 256 << 20;

/* The backend's view of the other ranks. The context is the gn_device. */

static bool agree(void *context, gn_error *err)
{
    return gn_comm_agree(((gn_device *)context)->comm, err);
}

static void broadcast(void *context, void *bytes, size_t size)
{
    gn_comm_broadcast(((gn_device *)context)->comm, bytes, size, 0);
}

static void gather(void *context, const void *mine, size_t size, void *all)
{
    gn_comm_gather(((gn_device *)context)->comm, mine, size, all);
}

static void exchange(void *context, gn_op op, const float *in, float *out, int64_t count,
                     bool background)
{
    gn_exchange_kind kind = op == GN_OP_ALL_GATHER       ? GN_GATHER_PARTS
                            : op == GN_OP_REDUCE_SCATTER ? GN_SUM_PARTS
                                                         : GN_SUM_WHOLE;
    gn_exchange(((gn_device *)context)->exchanger, kind, in, out, count, background);
}

static void progress(void *context)
{
    gn_exchange_progress(((gn_device *)context)->exchanger);
}

static void join(void *context)
{
    gn_exchange_join(((gn_device *)context)->exchanger);
}

static void fatal(void *context, const char *message)
{
    gn_die("rank %d: %s", ((gn_device *)context)->comm->rank, message);
}

static gn_precision precision_of(const gn_options *options, gn_precision fallback)
{
    const char *words[] = {
        [GN_FP32] = "fp32", [GN_TF32] = "tf32", [GN_FP16] = "fp16", [GN_BFP16] = "bf16"};
    for (size_t i = 0; i < GN_COUNT(words); i++)
        if (gn_option_present(options, "precision") && gn_option_is(options, "precision", words[i]))
            return (gn_precision)i;
    return fallback;
}

static int64_t budget_of(const gn_options *options, int64_t available)
{
    return gn_option_present(options, "memory") ? gn_option_int(options, "memory")
                                                : GN_MAX(0, available);
}

static gn_backend_request request_for(gn_device *device, const gn_options *options,
                                      gn_precision gpu_precision)
{
    gn_comm *comm = device->comm;
    int cores = gn_launch_cores(comm);
    bool watched = gn_option_declared(options, "watchdog");
    return (gn_backend_request){
        .cluster = {comm->rank, comm->size, comm->local_rank, comm->local_size, device, agree,
                    broadcast, gather, exchange, progress, join, fatal},
        .precision = precision_of(options, gpu_precision),
        .tf32 = gn_option_on(options, "tf32"),
        .threads =
            gn_option_present(options, "threads") ? (int)gn_option_int(options, "threads") : cores,
        .graphs = gn_option_on(options, "cuda-graphs"),
        .overlap = gn_option_on(options, "overlap"),
        /* A little after the watchdog, where one runs: that can tell which rank is missing. */
        .stall_seconds = (watched ? gn_option_real(options, "watchdog") : 600) + 5,
    };
}

/* The CUDA module's table, if every rank has the module and a GPU. Else NULL on every rank, with
 * the reason in `why`. Collective. */
static const gn_backend *find_cuda(gn_comm *comm, gn_error *why)
{
    const gn_cuda_module *module = gn_cuda_module_load(why);
    if (module)
        module->probe(why);
    return gn_comm_agree(comm, why) && module ? &module->backend : NULL;
}

static const gn_backend *choose_backend(gn_comm *comm, const gn_options *options, gn_error *err)
{
    if (gn_option_is(options, "device", "cpu"))
        return &gn_cpu_backend;
    gn_error why = {0};
    const gn_backend *cuda = find_cuda(comm, &why);
    if (cuda)
        return cuda;
    if (gn_option_is(options, "device", "cuda")) {
        gn_error_set(err, GN_EXIT_FAILED, "--device=cuda: %s. --device=cpu runs without a GPU.",
                     why.message);
        return NULL;
    }
    gn_info("Taking the CPU: %s.", why.message);
    return &gn_cpu_backend;
}

gn_device *gn_device_open(gn_comm *comm, const gn_options *options, gn_precision gpu_precision,
                          gn_error *err)
{
    gn_device *device = GN_NEW(gn_device, 1);
    device->comm = comm;
    device->exchanger = gn_exchanger_new(comm);
    device->backend = choose_backend(comm, options, err);
    gn_backend_request request = request_for(device, options, gpu_precision);
    gn_backend_info info = {0};
    if (device->backend)
        GN_WATCHED(device->state = device->backend->open(&request, &info, err));
    if (!device->state) {
        gn_device_close(device);
        return NULL;
    }
    device->target = info.target;
    snprintf(device->description, sizeof device->description, "%s", info.description);

    int64_t available = info.target.gpu ? info.free_bytes - info.target.reserve_bytes
                                        : gn_launch_memory(comm) - host_reserve;
    gn_comm_reduce_ints(comm, &available, 1, GN_COMM_MIN);
    device->budget = budget_of(options, available);

    gn_info("Device: %s", device->description);
    if (!info.target.gpu && precision_of(options, GN_FP32) != GN_FP32)
        gn_info("A CPU computes in float32, so --precision=%s has no effect.",
                gn_option_text(options, "precision"));
    return device;
}

gn_device *gn_device_describe(const gn_options *options, const char *gpu_model, int ranks,
                              gn_precision gpu_precision)
{
    gn_device *device = GN_NEW(gn_device, 1);
    gn_comm alone = GN_COMM_ALONE;
    int threads = gn_option_present(options, "threads")
                      ? (int)gn_option_int(options, "threads")
                      : GN_MAX(1, gn_launch_cores(&alone) / ranks);
    gn_target *target = &device->target;
    *target = gn_option_is(options, "device", "cuda")
                  ? gn_cuda_described_target(gpu_model, precision_of(options, gpu_precision), ranks)
                  : gn_cpu_target(threads);
    target->tf32 |= gn_option_on(options, "tf32");
    device->budget =
        budget_of(options, target->gpu ? target->memory_bytes - target->reserve_bytes
                                       : gn_launch_memory(&alone) / ranks - host_reserve);
    snprintf(device->description, sizeof device->description, "%s", device->target.name);
    return device;
}

void gn_device_close(gn_device *device)
{
    if (!device)
        return;
    if (device->state)
        device->backend->close(device->state);
    gn_exchanger_free(device->exchanger);
    free(device);
}
