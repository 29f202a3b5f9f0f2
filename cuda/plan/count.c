#include "cuda/plan/count.h"

#include <string.h>

#include "cuda/plan/form.h"
#include "cuda/plan/route.h"

static gn_conv_route route_of(const gn_target *target, const gn_kernel *kernel)
{
    return gn_route_conv(target, &kernel->conv, kernel->attrs.conv);
}

static int map_launches(const gn_form *form, int width)
{
    gn_walk walk = gn_map_walk(form->kernel, form->space, width);
    return 1 + gn_map_needs_finish(form->kernel, &walk);
}

static gn_bundling map_bundling(const gn_kernel *kernel)
{
    gn_form form = gn_form_of(kernel);
    if (gn_form_best_width(&form) > 1 || map_launches(&form, 1) > 1)
        return (gn_bundling){0};
    int bytes = GN_MAP_HEAD_BYTES + kernel->inputs * GN_MAP_SOURCE_BYTES +
                kernel->outputs * GN_MAP_SINK_BYTES +
                gn_map_constant(kernel, (int)kernel->map.steps) * (int)sizeof(gn_function);
    gn_signature signature = gn_form_signature(&form, 1);
    return (gn_bundling){gn_hash_bytes(1, signature.s, strlen(signature.s)),
                         GN_MIN(GN_BUNDLE_BYTES / bytes, GN_MAX_BUNDLE)};
}

gn_bundling gn_cuda_bundling(const gn_target *target, const gn_kernel *kernel)
{
    if (kernel->op == GN_OP_MAP)
        return map_bundling(kernel);
    if (kernel->op == GN_OP_PACK_WEIGHTS || kernel->op == GN_OP_UNPACK_WEIGHTS ||
        kernel->op == GN_OP_RANDOM)
        return (gn_bundling){kernel->op, GN_MAX_BUNDLE};
    if (kernel->op == GN_OP_PERMUTE && kernel->out[0].dtype == GN_F32)
        return (gn_bundling){kernel->op, GN_MOST_PERMUTES};
    if (gn_op_is_conv(kernel->op) && route_of(target, kernel).by == GN_BY_PRODUCT &&
        !gn_product_needs_finish(gn_dense_product(&kernel->conv)))
        return (gn_bundling){GN_OP_CONV, GN_BUNDLE_BYTES / GN_PRODUCT_JOB_BYTES};
    return (gn_bundling){0};
}

int gn_map_call_width(const gn_kernel *kernel, const gn_call *call)
{
    gn_map_addresses at = {{0}};
    for (int i = 0; i < kernel->inputs; i++)
        at.in[i] = (uintptr_t)call->in[i].offset;
    for (int o = 0; o < kernel->outputs; o++)
        at.out[o] = (uintptr_t)call->out[o].offset;
    gn_form form = gn_form_of(kernel);
    return gn_form_width_at(&form, &at);
}

static int conv_launches(const gn_kernel *kernel, const gn_conv_route *route)
{
    if (route->by == GN_BY_PRODUCT)
        return 1 + gn_product_needs_finish(gn_dense_product(&kernel->conv));
    if (route->by == GN_BY_THIN)
        return 1 + (route->scratch_bytes > 0);
    return (int)(kernel->conv.x.d[GN_N] / route->x.d[GN_N]) *
           (1 + route->stages_x + route->stages_y + gn_conv_unpacks(kernel, route));
}

static int plain_fir_launches(gn_shape x, gn_shape taps, gn_shape y, gn_fir_attrs attrs)
{
    return 1 + (gn_fir_scratch_bytes(x, taps, y, attrs) > 0);
}

static int filtered_launches(const gn_kernel *kernel)
{
    gn_filtered_route route = gn_route_filtered(kernel);
    const gn_filtered_attrs *attrs = &kernel->attrs.filtered;
    const gn_type *in = kernel->in;
    if (route.streams)
        return 1;
    bool scales = route.fir_at > route.scaled_at;
    return scales + plain_fir_launches(in[0].shape, in[1].shape, route.middle, attrs->first) + 1 +
           plain_fir_launches(route.middle, in[2].shape, kernel->out[0].shape, attrs->second);
}

static int other_launches(const gn_kernel *kernel)
{
    if (kernel->op == GN_OP_MATMUL && !gn_matmul_suits_library(kernel))
        return 1 + gn_product_needs_finish(gn_matmul_product(kernel));
    if (kernel->op == GN_OP_FIR && !gn_fir_slides(kernel))
        return plain_fir_launches(kernel->in[0].shape, kernel->in[1].shape, kernel->out[0].shape,
                                  kernel->attrs.fir);
    if (kernel->op == GN_OP_FILTERED_ACT || kernel->op == GN_OP_FILTERED_MASK)
        return filtered_launches(kernel);
    return kernel->op != GN_OP_WAIT;
}

static bool is_listed(const char *compiled, const gn_form *form, int width)
{
    char *line = gn_format("\n%s\n", gn_form_signature(form, width).s);
    bool listed = !compiled || strstr(compiled, line);
    free(line);
    return listed;
}

gn_cuda_counts gn_cuda_count(const gn_target *target, const gn_program *program,
                             const char *compiled)
{
    gn_cuda_counts counts = {0};
    GN_EACH (call, program->calls) {
        const gn_kernel *kernel = &program->kernels.at[call->kernel];
        int launches = 0;
        if (kernel->op == GN_OP_MAP) {
            gn_form form = gn_form_of(kernel);
            int width = gn_map_call_width(kernel, call);
            launches = map_launches(&form, width);
            counts.unlisted_maps += !is_listed(compiled, &form, width);
        } else if (gn_op_is_conv(kernel->op)) {
            gn_conv_route route = route_of(target, kernel);
            launches = conv_launches(kernel, &route);
            counts.conv_flops += gn_kernel_flops(kernel);
            bool tf32 = route.tensor_cores && kernel->conv.dtype == GN_F32;
            counts.tf32_flops += tf32 ? gn_kernel_flops(kernel) : 0;
            counts.tensor_core_flops += route.tensor_cores ? gn_kernel_flops(kernel) : 0;
        } else {
            launches = other_launches(kernel);
        }
        counts.launches += call->joins ? 0 : launches;
    }
    return counts;
}
