#include "cuda/plan/target.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "cuda/plan/count.h"
#include "cuda/plan/route.h"
#include "cuda/plan/walk.h"

#define GIB ((int64_t)1 << 30)

static gn_weight_form weight_form(const gn_target *target, const gn_conv_problem *conv,
                                  gn_conv_attrs attrs)
{
    gn_conv_route route = gn_route_conv(target, conv, attrs);
    /* A gradient in parts is unpacked after each of them. */
    bool in_parts = conv->op == GN_OP_CONV_DW && route.x.d[GN_N] < conv->x.d[GN_N];
    if (route.by != GN_BY_CUDNN || !route.packs_w || in_parts)
        return (gn_weight_form){0};
    return (gn_weight_form){.bytes = gn_type_bytes((gn_type){route.w, conv->dtype}),
                            .layout = 1 + (uint64_t)conv->dtype};
}

static int64_t scratch_bytes(const gn_target *target, const gn_kernel *kernel)
{
    switch (kernel->op) {
    case GN_OP_MAP:
        return gn_map_scratch_bytes(kernel);
    case GN_OP_CONV:
    case GN_OP_CONV_DX:
    case GN_OP_CONV_DW:
        return gn_route_conv(target, &kernel->conv, kernel->attrs.conv).scratch_bytes;
    case GN_OP_MATMUL:
        return gn_product_scratch_bytes(gn_matmul_product(kernel));
    case GN_OP_FIR:
        return gn_fir_scratch_bytes(kernel->in[0].shape, kernel->in[1].shape, kernel->out[0].shape,
                                    kernel->attrs.fir);
    case GN_OP_FILTERED_ACT:
    case GN_OP_FILTERED_MASK:
        return gn_route_filtered(kernel).scratch_bytes;
    default:
        return 0;
    }
}

gn_target gn_cuda_target(const char *name, int capability, int64_t memory_bytes,
                         gn_precision precision)
{
    /* Cards are taken for an H100 or for half of one, so that `plan` chooses as `train` does. */
    double speed = capability >= 90 ? 1 : 0.5;
    gn_target target = {
        .gpu = true,
        .variant = capability,
        .threads = 1,
        .precision = precision,
        .tf32 = precision == GN_TF32,
        .channel_multiple = precision == GN_MIXED_F16 || precision == GN_MIXED_BF16 ? 8 : 4,
        .inlining_elements = 1 << 22, /* 15 more instructions for each take as long as a launch */
        .memory_bytes = memory_bytes,
        .reserve_bytes = GIB, /* for what comes later: CUDA Graphs, and kernels as they load */
        .flops_per_second = speed * 30e12,
        .tf32_flops_per_second = speed * (capability >= 80 ? 300e12 : 30e12),
        .half_flops_per_second = speed * 600e12,
        .bytes_per_second = speed * 2.7e12,
        .launch_seconds = 2e-6,
        .weight_form = weight_form,
        .scratch_bytes = scratch_bytes,
        .bundling = gn_cuda_bundling,
    };
    snprintf(target.name, sizeof target.name, "%s", name);
    return target;
}

gn_target gn_cuda_described_target(const char *model, gn_precision precision, int ranks)
{
    bool a100 = strcmp(model, "a100") == 0;
    GN_ASSERT(a100 || strcmp(model, "h100") == 0);
    gn_target target = gn_cuda_target(a100 ? "A100" : "H100", a100 ? 80 : 90, 79 * GIB, precision);
    target.reserve_bytes += ranks > 1 ? 2 * GIB : 0; /* NCCL's share, which a job measures */
    return target;
}
