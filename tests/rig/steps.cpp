/* The linker routes some of the module's own calls through here (--wrap), for what no vendor's
 * call tells: which bytes a step may touch, what it is for, and when a program has been queued. */
#include <string.h>

#include "cuda/kernels/probe.h"
#include "rig.h"

extern "C" {
#include "base/clock.h"
#include "cuda/gpu.h"
#include "cuda/plan/form.h"

decltype(gn_step_enqueue) __real_gn_step_enqueue, __wrap_gn_step_enqueue;
decltype(gn_gpu_run) __real_gn_gpu_run, __wrap_gn_gpu_run;
decltype(gn_gpu_try) __real_gn_gpu_try, __wrap_gn_gpu_try;
decltype(gn_step_seconds) __real_gn_step_seconds, __wrap_gn_step_seconds;
decltype(gn_launch_fill) __real_gn_launch_fill, __wrap_gn_launch_fill;
decltype(gn_launch_digest) __real_gn_launch_digest, __wrap_gn_launch_digest;
}

using namespace rig;

Purpose rig::purpose;
double rig::trial_clock;

/* With no times planted, each variant is slower than the one before. */
static double planted_seconds(const gn_step *step)
{
    int variant = step->launch->variant;
    auto size = (uint32_t)(int64_t)gn_kernel_traffic(step->kernel);
    gn_bits draw = gn_philox((uint32_t)settings().times, size, {{(uint32_t)variant}});
    return settings().times ? 1e-3 * (1 + gn_unit_float(draw.word[0])) : 1e-3 + 1e-5 * variant;
}

static Range range_of(gn_view view)
{
    return {(char *)view.at, (size_t)gn_type_bytes({view.shape, view.dtype})};
}

/* A planted fault: the first half of its result is zero. */
static bool is_faulty(const gn_step *step)
{
    const std::string &fault = settings().fault;
    return fault == std::string(gn_op_name(step->kernel->op)) + "-wrong" ||
           (fault == "fast-wrong" && step->code != GN_CODE_PLAIN && step->kernel->op != GN_OP_MAP);
}

gn_trial_result __wrap_gn_gpu_try(gn_gpu *gpu, const gn_trial_request *request)
{
    if (!settings().trials)
        return {GN_UNTRIED, nullptr, 0, 0, ""};
    purpose.trial = true;
    counts[request->timed ? "timed_trials" : "trials"]++;
    gn_trial_result result = __real_gn_gpu_try(gpu, request);
    purpose.trial = false;
    return result;
}

double __wrap_gn_step_seconds(gn_gpu *gpu, const gn_step *step, double once)
{
    purpose.timing = true;
    double seconds = __real_gn_step_seconds(gpu, step, once);
    purpose.timing = false;
    return seconds;
}

void __wrap_gn_launch_fill(cudaStream_t stream, gn_view tensor, gn_noise noise,
                           const float *factors)
{
    const int64_t *d = tensor.shape.d;
    size_t bytes = factors ? sizeof(float) * (size_t)(d[0] + d[1] + d[2] + d[3]) : 0;
    step_operands =
        std::make_shared<const Operands>(Operands{range_of(tensor), {(char *)factors, bytes}});
    __real_gn_launch_fill(stream, tensor, noise, factors);
    step_operands = nullptr;
}

void __wrap_gn_launch_digest(cudaStream_t stream, gn_view tensor, gn_noise weights,
                             gn_digest *digests)
{
    Range results = {(char *)digests, sizeof *digests * (size_t)gn_digest_count(tensor.shape)};
    step_operands = std::make_shared<const Operands>(Operands{range_of(tensor), results});
    __real_gn_launch_digest(stream, tensor, weights, digests);
    step_operands = nullptr;
}

static void count_step(gn_gpu *gpu, const gn_step *step)
{
    const gn_kernel *kernel = step->kernel;
    bool interpreted = kernel->op == GN_OP_MAP && !step->compiled;
    bool small = gn_map_is_small(kernel);
    bool generated_vectors = step->compiled && step->width > 1 && !small;
    long earlier = gn_op_is_collective(kernel->op) ? 0 : collectives_issued();
    bool replayed = is_capturing(gpu->stream);
    enqueue(gpu->stream, [=, variant = step->launch->variant, followers = step->followers] {
        counts[small ? "interpreted_small_maps" : "interpreted_large_maps"] += interpreted;
        counts["bundled"] += followers;
        counts["generated_large_maps"] += generated_vectors;
        counts["overlapped"] += !replayed && counts["collectives"] < earlier;
        if (variant > 0)
            counts["variant " + std::to_string(variant) + " of " + gn_op_name(kernel->op) + " on " +
                   std::to_string((long)gn_kernel_traffic(kernel)) + " bytes"]++;
        return true;
    });
}

/* Outputs and scratch start as NaN, unless they hold what the step needs. */
static void add_operands(const gn_step *step, Operands &all, Operands &fresh)
{
    const gn_kernel *kernel = step->kernel;
    Operands own;
    for (int i = 0; i < kernel->inputs; i++)
        own.push_back({(char *)step->launch->in[i], (size_t)gn_type_bytes(kernel->in[i])});
    for (int o = 0; o < kernel->outputs; o++) {
        Range out = {(char *)step->launch->out[o], (size_t)gn_type_bytes(kernel->out[o])};
        bool kept = kernel->accumulate[o] || gn_op_is_collective(kernel->op);
        for (Range in : own)
            kept |= in.at < out.at + out.bytes && out.at < in.at + in.bytes;
        if (out.at)
            (kept ? own : fresh).push_back(out);
    }
    if (kernel->scratch_bytes > 0)
        fresh.push_back({(char *)step->launch->scratch, (size_t)kernel->scratch_bytes});
    all.insert(all.end(), own.begin(), own.end());
}

void __wrap_gn_step_enqueue(gn_gpu *gpu, const gn_step *step)
{
    const gn_kernel *kernel = step->kernel;
    Operands all, fresh;
    for (int i = 0; i <= step->followers; i++)
        add_operands(step + i, all, fresh);
    all.insert(all.end(), fresh.begin(), fresh.end());

    step_operands = std::make_shared<const Operands>(all);
    for (Range range : all)
        need_operand(range, gn_op_name(kernel->op));
    if (!purpose.trial)
        count_step(gpu, step);
    enqueue(gpu->stream, [fresh, why = purpose, seconds = planted_seconds(step)] {
        trial_clock += seconds;
        for (Range range : fresh)
            if (why.computes() && !why.trial) /* a trial sets them itself */
                memset(range.at, 0xFF, range.bytes);
        return true;
    });
    purpose.first_engine = step->launch->variant == 0;
    __real_gn_step_enqueue(gpu, step);
    Range result = {(char *)step->launch->out[0], (size_t)gn_type_bytes(kernel->out[0])};
    if (is_faulty(step) && purpose.computes())
        enqueue(gpu->stream, [=] { return memset(result.at, 0, result.bytes / 8 * 4) != nullptr; });
    step_operands = nullptr;
}

/* A GPU goes on while its host is in MPI. The rig does not, so it must finish the collectives that
 * other ranks wait for before the host moves on. */
void __wrap_gn_gpu_run(gn_gpu *gpu, gn_executable *executable)
{
    __real_gn_gpu_run(gpu, executable);
    double deadline = gn_now() + gpu->request.stall_seconds;
    while (collectives_pending() && !drain() && gn_now() < deadline)
        gn_sleep(1e-4);
}
