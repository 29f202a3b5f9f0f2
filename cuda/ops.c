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
    if (step->code == GN_CODE_STREAMING)
        gn_launch_filtered_streaming(gpu->stream, &op);
    else
        gn_launch_filtered(gpu->stream, &op, gn_route_filtered(step->kernel),
                           step->launch->scratch);
}

static void fir(gn_gpu *gpu, const gn_step *step)
{
    gn_view x = input(step, 0), taps = input(step, 1), y = output(step);
    if (step->code == GN_CODE_SLIDING)
        gn_launch_fir_sliding(gpu->stream, x, taps, step->kernel->attrs.fir, y);
    else
        gn_launch_fir(gpu->stream, x, taps, step->kernel->attrs.fir, y, step->launch->scratch);
}

static void plain(gn_gpu *gpu, const gn_step *step)
{
#define LAUNCH(NAME, name, ...) [GN_OP_##NAME] = gn_launch_##name,
    static void (*const launch[])(cudaStream_t, const gn_operands *) = {GN_PLAIN_OPS(LAUNCH)};
    gn_operands ops[GN_MAX_BUNDLE];
    for (int i = 0; i <= step->followers; i++)
        ops[i] = (gn_operands){.in = {input(step + i, 0), input(step + i, 1), input(step + i, 2)},
                               .out = output(step + i),
                               .attrs = step[i].kernel->attrs};
    if (step->kernel->op == GN_OP_PERMUTE)
        gn_launch_permutes(gpu->stream, ops, 1 + step->followers);
    else if (step->kernel->op == GN_OP_RANDOM)
        gn_launch_randoms(gpu->stream, ops, 1 + step->followers);
    else
        launch[step->kernel->op](gpu->stream, ops);
}

static void matmul(gn_gpu *gpu, const gn_step *step)
{
    gn_product_job job = {.product = gn_matmul_product(step->kernel),
                          .a = step->launch->in[0],
                          .b = step->launch->in[1],
                          .c = {step->launch->out[0], GN_F32, 1, false},
                          .scratch = step->launch->scratch};
    gn_launch_products(gpu->stream, &job, 1);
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
    case GN_OP_MATMUL:         matmul(gpu, step); break;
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
