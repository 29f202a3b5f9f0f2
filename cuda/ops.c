/* From an op to the functions that queue it. */
#include "cuda/gpu.h"

static gn_view input(const gn_step *step, int i)
{
    return (gn_view){step->launch->in[i], step->kernel->in[i].shape, step->kernel->in[i].dtype};
}

static gn_view output(const gn_step *step)
{
    return (gn_view){step->launch->out[0], step->kernel->out[0].shape, step->kernel->out[0].dtype};
}

/* Kernels index within a sample by 32 bits. */
static bool samples_fit(const gn_type *types, int count, gn_error *err)
{
    for (int i = 0; i < count; i++) {
        int64_t elements = gn_elements(gn_with_axis(types[i].shape, GN_N, 1));
        if (elements > GN_MOST_GPU_VALUES)
            return gn_fail(
                err,
                "a layer has %lld values for one image, and the CUDA backend takes under "
                "2^31. Share each picture among more ranks with --bands, or use a lower resolution "
                "or fewer channels.",
                (long long)elements);
    }
    return true;
}

bool gn_step_prepare(gn_gpu *gpu, gn_step *step, gn_error *err)
{
    const gn_kernel *kernel = step->kernel;
    if (gn_op_is_collective(kernel->op))
        return gpu->nccl || gn_nccl_open(gpu, err); /* more ranks than one have it already */
    if (!samples_fit(kernel->in, kernel->inputs, err) ||
        !samples_fit(kernel->out, kernel->outputs, err))
        return false;
    if (kernel->op == GN_OP_MAP)
        gn_map_prepare(gpu, step);
    if (gn_op_is_conv(kernel->op))
        return gn_conv_prepare(gpu, step, err);
    return true;
}

static const void *optional_input(const gn_step *step, int i)
{
    return i < step->kernel->inputs ? step->launch->in[i] : NULL;
}

static void filtered(gn_gpu *gpu, const gn_step *step)
{
    bool masks = step->kernel->op == GN_OP_FILTERED_MASK;
    gn_filtered op = {.x = input(step, 0),
                      .first = input(step, 1),
                      .second = input(step, 2),
                      .y = output(step),
                      .signs = masks ? step->launch->in[3] : step->launch->out[1],
                      .masks = masks,
                      .attrs = step->kernel->attrs.filtered};
    int after = gn_filtered_after_input(step->kernel->op);
    op.scaling = (gn_filtered_scaling){.after = optional_input(step, after),
                                       .before = optional_input(step, after + 1),
                                       .bias = optional_input(step, after + 2)};
    if (step->code == GN_CODE_MMA)
        gn_launch_filtered_mma(gpu->stream, &op);
    else if (step->code == GN_CODE_STREAMING)
        gn_launch_filtered_streaming(gpu->stream, &op);
    else
        gn_launch_filtered(gpu->stream, &op, gn_route_filtered(step->kernel),
                           step->launch->scratch);
}

static gn_fir_extras fir_extras(const gn_step *step)
{
    const gn_kernel *kernel = step->kernel;
    gn_fir_extras extras = {0};
    int next = 2;
    if (kernel->attrs.fused_fir.has_bias)
        extras.bias = optional_input(step, next++);
    if (kernel->attrs.fused_fir.form == GN_FIR_SLOPED) {
        extras.key = optional_input(step, next++);
        extras.other = optional_input(step, next++);
    }
    extras.scale = optional_input(step, next++);
    extras.noise = optional_input(step, next++);
    extras.strength = optional_input(step, next++);
    extras.style = optional_input(step, next);
    for (int o = 1; o < kernel->outputs; o++) {
        if (gn_same_shape(kernel->out[o].shape, kernel->out[0].shape))
            extras.raw = step->launch->out[o];
        else
            extras.sums = step->launch->out[o];
    }
    return extras;
}

static void fir(gn_gpu *gpu, const gn_step *step)
{
    gn_fir_operands op = {.x = input(step, 0),
                          .taps = input(step, 1),
                          .y = output(step),
                          .attrs = step->kernel->attrs.fused_fir,
                          .extras = fir_extras(step)};
    if (step->code == GN_CODE_SLIDING)
        gn_launch_fir_sliding(gpu->stream, &op);
    else if (step->code == GN_CODE_TILED)
        gn_launch_fir_tiled(gpu->stream, &op, step->launch->scratch);
    else if (op.attrs.form != GN_FIR_ALONE)
        gn_launch_fir_fused(gpu->stream, &op);
    else
        gn_launch_fir(gpu->stream, op.x, op.taps, op.attrs.fir, op.y, step->launch->scratch);
}

static void plain(gn_gpu *gpu, const gn_step *step)
{
#define LAUNCH(NAME, name, ...) [GN_OP_##NAME] = gn_launch_##name,
    static void (*const launch[])(cudaStream_t, const gn_operands *) = {GN_PLAIN_OPS(LAUNCH)};
    gn_operands ops[GN_MAX_BUNDLE];
    for (int i = 0; i <= step->followers; i++)
        ops[i] =
            (gn_operands){.in = {input(step + i, 0), input(step + i, 1), input(step + i, 2)},
                          .out = output(step + i),
                          .second_out = step[i].kernel->outputs > 1 ? step[i].launch->out[1] : NULL,
                          .attrs = step[i].kernel->attrs};
    if (step->kernel->op == GN_OP_PERMUTE)
        gn_launch_permutes(gpu->stream, ops, 1 + step->followers);
    else if (step->kernel->op == GN_OP_RANDOM)
        gn_launch_randoms(gpu->stream, ops, 1 + step->followers);
    else if (step->code == GN_CODE_TILED)
        (step->kernel->op == GN_OP_WARP ? gn_launch_warp_tiled
                                        : gn_launch_unwarp_tiled)(gpu->stream, ops);
    else
        launch[step->kernel->op](gpu->stream, ops);
}

void gn_step_enqueue(gn_gpu *gpu, const gn_step *step)
{
    const gn_kernel *kernel = step->kernel;

    // clang-format off
    switch (kernel->op) {
    case GN_OP_MAP:            gn_map_enqueue(gpu, step); break;
    case GN_OP_PACK_WEIGHTS:   gn_pack_enqueue(gpu, step); break;
    case GN_OP_UNPACK_WEIGHTS: gn_unpack_enqueue(gpu, step); break;
    case GN_OP_CONV:
    case GN_OP_CONV_DX:
    case GN_OP_CONV_DW:        gn_conv_enqueue(gpu, step); break;
    case GN_OP_MATMUL:         gn_matmul_enqueue(gpu, step); break;
    case GN_OP_FIR:            fir(gpu, step); break;
    case GN_OP_FILTERED_ACT:
    case GN_OP_FILTERED_MASK:  filtered(gpu, step); break;
    GN_PLAIN_OPS(GN_OP_CASE)   plain(gpu, step); break;
    GN_COLLECTIVE_OPS(GN_OP_CASE) gn_nccl_exchange(gpu, kernel, step->launch); break;
    case GN_OP_WAIT:           gn_nccl_join(gpu); break;
    GN_GRAPH_OPS(GN_OP_CASE)   GN_UNREACHABLE();
    }
    // clang-format on
    cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess && status != cudaErrorNotReady) /* the latter is left by polling */
        gn_gpu_refused(gpu, "%s did not start: %s.", gn_op_name(kernel->op),
                       cudaGetErrorString(status));
}
