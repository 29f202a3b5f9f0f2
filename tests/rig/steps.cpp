/* The linker routes two of the module's own calls through here (--wrap), for what no vendor's
 * call tells: which bytes a step may touch, and when a program has been queued. */
#include <string.h>

#include "cuda/kernels/launch.h"
#include "rig.h"

extern "C" {
#include "base/clock.h"
#include "cuda/gpu.h"
#include "cuda/plan/form.h"

decltype(gn_step_enqueue) __real_gn_step_enqueue, __wrap_gn_step_enqueue;
decltype(gn_gpu_run) __real_gn_gpu_run, __wrap_gn_gpu_run;
}

using namespace rig;

/* Outputs and scratch start as NaN, unless they hold what the step needs. */
void __wrap_gn_step_enqueue(gn_gpu *gpu, const gn_step *step)
{
    const gn_kernel *kernel = step->kernel;
    Operands all, fresh;
    for (int i = 0; i < kernel->inputs; i++)
        all.push_back({(char *)step->launch->in[i], (size_t)gn_type_bytes(kernel->in[i])});
    for (int o = 0; o < kernel->outputs; o++) {
        Range out = {(char *)step->launch->out[o], (size_t)gn_type_bytes(kernel->out[o])};
        bool kept = kernel->accumulate[o] || gn_op_is_collective(kernel->op);
        for (Range in : all)
            kept |= in.at < out.at + out.bytes && out.at < in.at + in.bytes;
        if (out.at)
            (kept ? all : fresh).push_back(out);
    }
    if (kernel->scratch_bytes > 0)
        fresh.push_back({(char *)step->launch->scratch, (size_t)kernel->scratch_bytes});
    all.insert(all.end(), fresh.begin(), fresh.end());

    step_operands = std::make_shared<const Operands>(all);
    for (Range range : all)
        need_operand(range, gn_op_name(kernel->op));
    bool interpreted = kernel->op == GN_OP_MAP && !step->compiled;
    bool small = gn_map_is_small(kernel);
    bool generated_vectors = step->compiled && step->width > 1 && !small;
    long earlier = gn_op_is_collective(kernel->op) ? 0 : collectives_issued();
    bool replayed = is_capturing(gpu->stream);
    enqueue(gpu->stream, [=] {
        counts[small ? "interpreted_small_maps" : "interpreted_large_maps"] += interpreted;
        counts["generated_large_maps"] += generated_vectors;
        counts["overlapped"] += !replayed && counts["collectives"] < earlier;
        for (Range range : fresh)
            if (!settings().dry)
                memset(range.at, 0xFF, range.bytes);
        return true;
    });
    __real_gn_step_enqueue(gpu, step);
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
