#include "compile/stages.h"

static double elements(gn_shape shape)
{
    return (double)gn_elements(shape);
}

/* Inserted zeros are not multiplied. Separable taps run along one axis, then the other. */
static double fir_flops(gn_fir_attrs fir, gn_shape taps, gn_shape out)
{
    double reach = (double)taps.d[GN_W] / fir.up;
    if (taps.d[GN_H] > 1)
        return 2 * elements(out) * reach * reach;
    return 2 * elements(out) * reach * (1 + (double)fir.down / fir.up);
}

double gn_kernel_flops(const gn_kernel *kernel)
{
    const gn_filtered_attrs *filtered = &kernel->attrs.filtered;
    gn_shape in = kernel->in[0].shape, out = kernel->out[0].shape, w = kernel->conv.w;
    switch (kernel->op) {
    case GN_OP_CONV:
    case GN_OP_CONV_DX:
    case GN_OP_CONV_DW:
        return 2 * elements(kernel->conv.y) * elements(w) / (double)w.d[0];
    case GN_OP_MATMUL:
        return 2 * elements(in) * (double)out.d[3];
    case GN_OP_FIR:
        return fir_flops(kernel->attrs.fir, kernel->in[1].shape, out);
    case GN_OP_FILTERED_ACT:
    case GN_OP_FILTERED_MASK:
        return fir_flops(filtered->first, kernel->in[1].shape,
                         gn_nhwc(in.d[GN_N], filtered->height, filtered->width, in.d[GN_C])) +
               fir_flops(filtered->second, kernel->in[2].shape, out);
    case GN_OP_WARP:
    case GN_OP_UNWARP: {
        double reach = (double)kernel->in[2].shape.d[GN_W] / 2 + 1;
        return 2 * elements(kernel->op == GN_OP_WARP ? out : in) * reach * reach;
    }
    default: /* bound by memory, and not counted by the papers either */
        return 0;
    }
}

double gn_kernel_traffic(const gn_kernel *kernel)
{
    double bytes = 0;
    for (int i = 0; i < kernel->inputs; i++) {
        gn_type type = kernel->in[i];
        if (kernel->op == GN_OP_MAP && gn_elements(type.shape) > gn_elements(kernel->map.space))
            type.shape = kernel->map.space; /* a window reads only its part */
        bytes += (double)gn_type_bytes(type);
    }
    for (int i = 0; i < kernel->outputs; i++)
        bytes += (double)gn_type_bytes(kernel->out[i]) * (kernel->accumulate[i] ? 2 : 1);
    return bytes;
}

double gn_kernel_cost(const gn_kernel *kernel, const gn_target *target)
{
    return target->launch_seconds + fmax(gn_kernel_flops(kernel) / target->flops_per_second,
                                         gn_kernel_traffic(kernel) / target->bytes_per_second);
}
