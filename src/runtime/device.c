#include "runtime/device.h"

#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/exchange.h"
#include "cluster/launch.h"
#include "cluster/node.h"
#include "cluster/watchdog.h"
#include "cpu/cpu.h"
#include "cuda/plan/count.h"
#include "cuda/plan/target.h"
#include "runtime/cuda_module.h"
#include "runtime/tuner.h"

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

static void post(void *context, int peer, bool sends, void *bytes, int64_t size)
{
    gn_exchange_post(((gn_device *)context)->exchanger, peer, sends, bytes, size);
}

static void settle(void *context)
{
    gn_exchange_settle(((gn_device *)context)->exchanger);
}

static void fatal(void *context, const char *message)
{
    gn_die("rank %d: %s", ((gn_device *)context)->comm->rank, message);
}

static void warn(void *context, const char *message)
{
    (void)context;
    gn_warn("%s", message);
}

static void begin_wait(void *context, const char *phase, const char *advice)
{
    (void)context;
    gn_watchdog_errand_begin(phase, advice);
}

static void end_wait(void *context)
{
    (void)context;
    gn_watchdog_errand_end();
}

static int64_t budget_of(gn_device_spec spec, int64_t available)
{
    return spec.memory_bytes > 0 ? spec.memory_bytes : GN_MAX(0, available);
}

static bool uses_tf32(gn_device_spec spec)
{
    return spec.precision == GN_TF32 ||
           (spec.tf32 && (spec.precision != GN_FP32 || spec.tf32_chosen));
}

static gn_backend_request request_for(gn_device *device, gn_device_spec spec)
{
    gn_comm *comm = device->comm;
    int cores = gn_launch_cores(comm);
    return (gn_backend_request){
        .cluster = {.rank = comm->rank,
                    .ranks = comm->size,
                    .local_rank = comm->local_rank,
                    .local_ranks = comm->local_size,
                    .context = device,
                    .agree = agree,
                    .broadcast = broadcast,
                    .gather = gather,
                    .exchange = exchange,
                    .progress = progress,
                    .join = join,
                    .post = post,
                    .settle = settle,
                    .begin_wait = begin_wait,
                    .end_wait = end_wait,
                    .fatal = fatal,
                    .warn = warn},
        .precision = spec.precision,
        .precision_chosen = spec.precision_chosen,
        .tf32 = uses_tf32(spec),
        .threads = spec.threads > 0 ? spec.threads : cores,
        .graphs = !spec.no_graphs,
        .overlap = !spec.no_overlap,
        /* A little after the watchdog, where one runs: that can tell which rank is missing. */
        .stall_seconds = (spec.stall_seconds > 0 ? spec.stall_seconds : GN_WATCHDOG_SECONDS) + 5,
    };
}

/* Fails if any rank has a GPU, or was given one: such a job would hold its cards for a day while
 * it crawls along on the CPUs. Collective. */
static bool may_take_cpu(gn_comm *comm, bool sees_gpu, const char *reason, gn_error *err)
{
    gn_text sign = sees_gpu ? gn_textf("rank %d has one", comm->rank) : gn_node_gpu_sign();
    if (sign.s[0])
        gn_error_set(err, GN_EXIT_FAILED,
                     "this job was given GPUs (%s), but %s. --device=cpu runs without them.",
                     sign.s, reason);
    return gn_comm_agree(comm, err);
}

static const gn_backend *choose_backend(gn_comm *comm, gn_device_kind kind, gn_error *err)
{
    if (kind == GN_DEVICE_CPU)
        return &gn_cpu_backend;
    gn_error why = {0};
    const gn_cuda_module *module = gn_cuda_module_load(&why);
    bool sees_gpu = module && module->probe(&why);
    if (!sees_gpu && comm->nodes > 1)
        gn_error_prefix(&why, "on %s", gn_node_name().s);
    if (gn_comm_agree(comm, &why) && module)
        return &module->backend;
    if (kind == GN_DEVICE_CUDA) {
        gn_error_set(err, GN_EXIT_FAILED, "--device=cuda: %s. --device=cpu runs without a GPU.",
                     why.message);
        return NULL;
    }
    if (!may_take_cpu(comm, sees_gpu, why.message, err))
        return NULL;
    gn_info("Taking the CPU: %s.", why.message);
    return &gn_cpu_backend;
}

static void imitate_if_asked(gn_target *target, gn_device_spec spec)
{
    if (target->gpu || !spec.precision_chosen || spec.precision == GN_FP32)
        return;
    target->imitates = true;
    target->precision = spec.precision;
    target->tf32 = uses_tf32(spec);
}

gn_device *gn_device_open(gn_comm *comm, gn_device_spec spec, gn_error *err)
{
    gn_watchdog_phase("opening the device");
    gn_device *device = GN_NEW(gn_device, 1);
    device->comm = comm;
    device->exchanger = gn_exchanger_new(comm);
    device->backend = choose_backend(comm, spec.kind, err);
    gn_backend_request request = request_for(device, spec);
    gn_backend_info info = {0};
    if (device->backend)
        device->state = device->backend->open(&request, &info, err);
    gn_watchdog_phase("the work on the device");
    if (!device->state) {
        gn_device_close(device);
        return NULL;
    }
    device->target = info.target;
    device->tuner = gn_tuner_new(device, spec.timing);
    imitate_if_asked(&device->target, spec);
    device->driver_bytes = info.driver_bytes;
    device->nccl_bytes = info.nccl_bytes;
    snprintf(device->description, sizeof device->description, "%s", info.description);

    int64_t available = info.target.gpu ? info.free_bytes - info.target.reserve_bytes
                                        : gn_launch_memory(comm) - host_reserve;
    gn_comm_reduce_ints(comm, &available, 1, GN_COMM_MIN);
    device->budget = budget_of(spec, available);

    gn_info("Device: %s", device->description);
    if (info.target.gpu)
        gn_info("In use there already: %s by the driver and other jobs, %s by NCCL.",
                gn_bytes_text(info.driver_bytes).s, gn_bytes_text(info.nccl_bytes).s);
    else if (device->target.imitates)
        gn_info("The CPU rounds as a GPU would under --precision. --precision=fp32 is faster.");
    return device;
}

gn_device *gn_device_describe(gn_device_spec spec, const char *gpu_model, int ranks)
{
    gn_device *device = GN_NEW(gn_device, 1);
    gn_comm alone = GN_COMM_ALONE;
    int threads = spec.threads > 0 ? spec.threads : GN_MAX(1, gn_launch_cores(&alone) / ranks);
    gn_target *target = &device->target;
    *target = spec.kind == GN_DEVICE_CUDA
                  ? gn_cuda_described_target(gpu_model, spec.precision, ranks)
                  : gn_cpu_target(threads);
    target->tf32 = target->gpu && uses_tf32(spec);
    imitate_if_asked(target, spec);
    device->budget = budget_of(spec, target->gpu ? target->memory_bytes - target->reserve_bytes
                                                 : gn_launch_memory(&alone) / ranks - host_reserve);
    snprintf(device->description, sizeof device->description, "%s", device->target.name);
    return device;
}

gn_work gn_device_work(const gn_device *device, const gn_program *program)
{
    if (!device->target.gpu)
        return (gn_work){.launches = program->calls.count};
    gn_map_list maps = gn_cuda_module_maps();
    gn_cuda_counts counts = gn_cuda_count(&device->target, program, maps.signatures);
    gn_work work = {.launches = counts.launches,
                    .conv_flops = counts.conv_flops,
                    .tensor_core_flops = counts.tensor_core_flops,
                    .tf32_flops = counts.tf32_flops};
    *(maps.can_compile ? &work.maps_compiled_at_start : &work.interpreted_maps) =
        counts.unlisted_maps;
    if (!maps.signatures)
        work.interpreted_maps = work.maps_compiled_at_start = -1;
    free(maps.signatures);
    return work;
}

void gn_device_pace(const gn_device *device)
{
    if (device->backend->pace)
        GN_WATCHED(device->backend->pace(device->state));
}

void gn_device_close(gn_device *device)
{
    if (!device)
        return;
    if (device->state)
        device->backend->close(device->state);
    gn_tuner_free(device->tuner);
    gn_exchanger_free(device->exchanger);
    free(device);
}
