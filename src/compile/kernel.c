#include "compile/stages.h"

static double elements(gn_shape shape)
{
    return (double)gn_elements(shape);
}

/* Inserted zeros are not multiplied. Separable taps run along one axis, then the other. */
static double filtering(gn_fir_attrs fir, gn_shape taps, gn_shape out)
{
    double reach = (double)taps.d[GN_W] / fir.up;
    if (taps.d[GN_H] > 1)
        return 2 * elements(out) * reach * reach;
    return 2 * elements(out) * reach * (1 + (double)fir.down / fir.up);
}

static double fir_flops(const gn_kernel *kernel)
{
    return filtering(kernel->attrs.fir, kernel->in[1].shape, kernel->out[0].shape);
}

static double filtered_flops(const gn_kernel *kernel)
{
    const gn_filtered_attrs *attrs = &kernel->attrs.filtered;
    gn_shape in = kernel->in[0].shape;
    gn_shape middle = gn_nhwc(in.d[GN_N], attrs->height, attrs->width, in.d[GN_C]);
    return filtering(attrs->first, kernel->in[1].shape, middle) +
           filtering(attrs->second, kernel->in[2].shape, kernel->out[0].shape);
}

static double conv_flops(const gn_kernel *kernel)
{
    return 2 * elements(kernel->conv.y) * elements(kernel->conv.w) / (double)kernel->conv.w.d[0];
}

static double matmul_flops(const gn_kernel *kernel)
{
    return 2 * elements(kernel->in[0].shape) * (double)kernel->out[0].shape.d[3];
}

static double warping(gn_shape warped, gn_shape taps)
{
    double reach = (double)taps.d[GN_W] / 2 + 1;
    return 2 * elements(warped) * reach * reach;
}

static double warp_flops(const gn_kernel *kernel)
{
    return warping(kernel->out[0].shape, kernel->in[2].shape);
}

static double unwarp_flops(const gn_kernel *kernel)
{
    return warping(kernel->in[0].shape, kernel->in[2].shape);
}

/* Bound by memory, and not counted by the papers either. */
static double no_flops(const gn_kernel *kernel)
{
    (void)kernel;
    return 0;
}

double gn_kernel_flops(const gn_kernel *kernel)
{
#define FLOPS(NAME, name, rule, samples, flops, ...) [GN_OP_##NAME] = flops##_flops,
    static double (*const counts[])(const gn_kernel *) = {GN_OPS(FLOPS)};
    return counts[kernel->op](kernel);
}

double gn_kernel_traffic(const gn_kernel *kernel)
{
    double bytes = 0;
    for (int i = 0; i < kernel->inputs; i++) {
        gn_type type = kernel->in[i];
        if (kernel->op == GN_OP_MAP && gn_elements(type.shape) > gn_elements(kernel->map.space))
            type.shape = kernel->map.space; /* a window reads only its part */
        bytes += (double)gn_type_bytes(kernel->op == GN_OP_HALO ? kernel->out[0] : type);
    }
    for (int i = 0; i < kernel->outputs; i++)
        bytes += (double)gn_type_bytes(kernel->out[i]) * (kernel->accumulate[i] ? 2 : 1);
    return bytes;
}

static double rate_of(const gn_kernel *kernel, const gn_target *target)
{
    if (!target->gpu || !gn_op_is_conv(kernel->op))
        return target->flops_per_second;
    if (kernel->conv.dtype != GN_F32)
        return target->half_flops_per_second;
    bool rounds = target->tf32 && !kernel->attrs.conv.strict;
    return rounds ? target->tf32_flops_per_second : target->flops_per_second;
}

double gn_kernel_cost(const gn_kernel *kernel, const gn_target *target)
{
    return target->launch_seconds + fmax(gn_kernel_flops(kernel) / rate_of(kernel, target),
                                         gn_kernel_traffic(kernel) / target->bytes_per_second);
}
