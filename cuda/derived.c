#include "cuda/derived.h"

#include "base/memory.h"

static gn_attrs adjoint_attrs(const gn_kernel *kernel)
{
    gn_attrs attrs = kernel->attrs;
    const gn_fir_attrs *fir = &kernel->attrs.fir;
    const gn_permute_attrs *permute = &kernel->attrs.permute;
    if (kernel->op == GN_OP_FIR)
        attrs.fir = (gn_fir_attrs){.up = fir->down,
                                   .down = fir->up,
                                   .pad = (int32_t)kernel->in[1].shape.d[GN_W] - 1 - fir->pad,
                                   .flip = !fir->flip,
                                   .gain = fir->gain};
    for (int axis = 0; kernel->op == GN_OP_PERMUTE && axis < GN_PERMUTE_RANK; axis++) {
        attrs.permute.dims[axis] = permute->dims[permute->order[axis]];
        attrs.permute.order[permute->order[axis]] = axis;
    }
    return attrs;
}

bool gn_kernel_adjoint(const gn_target *target, const gn_kernel *kernel, gn_kernel *adjoint)
{
#define PAIR(ONE, OTHER) {GN_OP_##ONE, GN_OP_##OTHER},
    static const gn_op pairs[][2] = {GN_ADJOINT_OPS(PAIR)};
    if ((kernel->op == GN_OP_FIR && kernel->attrs.fused_fir.form != GN_FIR_ALONE) ||
        (kernel->op == GN_OP_POOL && kernel->attrs.fused_pool.own_key))
        return false;
    for (size_t i = 0; i < 2 * GN_COUNT(pairs) && kernel->in[0].dtype < GN_U8; i++) {
        if (pairs[i / 2][i % 2] != kernel->op)
            continue;
        *adjoint = *kernel;
        adjoint->op = pairs[i / 2][1 - i % 2];
        adjoint->in[0] = kernel->out[0];
        adjoint->out[0] = kernel->in[0];
        adjoint->attrs = adjoint_attrs(kernel);
        adjoint->scratch_bytes = target->scratch_bytes(target, adjoint);
        return true;
    }
    return false;
}

bool gn_kernel_shrink(gn_kernel *kernel)
{
    enum { GROUP = 16 }; /* channels whose signs lie together, in 4 bytes */
    gn_shape *x = &kernel->in[0].shape, *y = &kernel->out[0].shape;
    bool masks = kernel->op == GN_OP_FILTERED_MASK;
    if ((!masks && kernel->op != GN_OP_FILTERED_ACT) || (x->d[GN_N] == 1 && x->d[GN_C] <= GROUP))
        return false;
    if (x->d[GN_N] == 1)
        x->d[GN_C] = y->d[GN_C] = gn_round_up(x->d[GN_C] / 2, GROUP);
    gn_shape *signs = masks ? &kernel->in[3].shape : &kernel->out[1].shape;
    x->d[GN_N] = y->d[GN_N] = signs->d[GN_N] = 1;
    signs->d[GN_C] = 4 * gn_ceil_div(x->d[GN_C], GROUP);
    for (int i = gn_filtered_after_input(kernel->op); i < kernel->inputs; i++)
        kernel->in[i].shape = gn_nhwc(1, 1, 1, x->d[GN_C]);
    return true;
}
