/* The three convolutions, each by the route that cuda/plan/route.c chose. */
#include <string.h>

#include "cuda/gpu.h"

typedef struct {
    gn_view x, w, y;
} operands;

static gn_conv_route route_of(const gn_gpu *gpu, const gn_kernel *kernel)
{
    return gn_route_conv(&gpu->target, &kernel->conv, kernel->attrs.conv);
}

static operands operands_of(const gn_step *step)
{
    const gn_conv_problem *conv = &step->kernel->conv;
    void *first = step->launch->in[0], *second = step->launch->in[1], *out = step->launch->out[0];
    return (operands){
        .x = {conv->op == GN_OP_CONV_DX ? out : first, conv->x, conv->dtype},
        .w = {conv->op == GN_OP_CONV_DW ? out : second, conv->w, GN_F32},
        .y = {conv->op == GN_OP_CONV      ? out
              : conv->op == GN_OP_CONV_DX ? first
                                          : second,
              conv->y, conv->dtype},
    };
}

static gn_sink result_of(const gn_step *step)
{
    const gn_kernel *kernel = step->kernel;
    return (gn_sink){step->launch->out[0], kernel->out[0].dtype, kernel->attrs.conv.gain,
                     kernel->accumulate[0]};
}

static void by_product(gn_gpu *gpu, const gn_step *steps)
{
    gn_product_job jobs[GN_MAX_BUNDLE];
    for (int i = 0; i <= steps->followers; i++) {
        const gn_launch *launch = steps[i].launch;
        int first = steps[i].kernel->op == GN_OP_CONV_DW;
        jobs[i] = (gn_product_job){.product = gn_dense_product(&steps[i].kernel->conv),
                                   .a = launch->in[first],
                                   .b = launch->in[1 - first],
                                   .c = result_of(&steps[i]),
                                   .scratch = launch->scratch};
    }
    gn_launch_products(gpu->stream, jobs, 1 + steps->followers);
}

static void by_thin(gn_gpu *gpu, const gn_step *step, gn_walk walk)
{
    const gn_conv_problem *conv = &step->kernel->conv;
    const gn_launch *launch = step->launch;
    int32_t outputs = (int32_t)conv->w.d[0], inputs = (int32_t)conv->w.d[1];
    bool thin_x = inputs < outputs;
    gn_thin thin = {walk, GN_MIN(inputs, outputs), thin_x ? 1 : inputs, thin_x ? inputs : 1,
                    conv->dtype};
    if (conv->op == GN_OP_CONV_DW)
        gn_launch_thin_weights(gpu->stream, thin, launch->in[!thin_x], launch->in[thin_x],
                               result_of(step), launch->scratch);
    else if (thin_x == (conv->op == GN_OP_CONV))
        gn_launch_widen(gpu->stream, thin, launch->in[0], launch->in[1], result_of(step));
    else
        gn_launch_narrow(gpu->stream, thin, launch->in[0], launch->in[1], result_of(step),
                         launch->scratch);
}

static gn_view samples_of(gn_view all, int64_t first, int64_t count)
{
    gn_type before = {gn_with_axis(all.shape, GN_N, first), all.dtype};
    return (gn_view){(char *)all.at + gn_type_bytes(before), gn_with_axis(all.shape, GN_N, count),
                     all.dtype};
}

/* One call's samples: copies into scratch what the route stages, convolves, and copies back. */
static void convolve(gn_gpu *gpu, const gn_step *step, const gn_conv_route *route,
                     const gn_conv_plan *plan, operands real)
{
    gn_op op = step->kernel->op;
    char *scratch = step->launch->scratch;
    gn_dtype dtype = real.x.dtype;
    gn_view x = {route->stages_x ? scratch + route->x_at : real.x.at, route->x, dtype};
    gn_view y = {route->stages_y ? scratch + route->y_at : real.y.at, route->y, dtype};

    if (route->stages_x && op != GN_OP_CONV_DX)
        gn_launch_window(gpu->stream, real.x, route->origin[0], route->origin[1], x);
    if (route->stages_y && op != GN_OP_CONV)
        gn_launch_window(gpu->stream, real.y, 0, 0, y);
    gn_engines_run(gpu, plan, x.at, real.w.at, y.at, scratch + route->workspace_at);
    if (route->stages_x && op == GN_OP_CONV_DX)
        gn_launch_window(gpu->stream, x, -route->origin[0], -route->origin[1], real.x);
    if (route->stages_y && op == GN_OP_CONV)
        gn_launch_window(gpu->stream, y, 0, 0, real.y);
}

/* cuDNN gives weight gradients packed and in the type of x, so we add them into float32. */
static void by_cudnn(gn_gpu *gpu, const gn_step *step, const gn_conv_route *route)
{
    operands all = operands_of(step);
    gn_sink result = result_of(step);
    bool unpacks = gn_conv_unpacks(step->kernel, route);
    gn_view w = all.w;
    if (unpacks)
        w = (gn_view){(char *)step->launch->scratch + route->w_at, route->w, all.x.dtype};

    int64_t count = route->x.d[GN_N];
    for (int64_t first = 0; first < all.x.shape.d[GN_N]; first += count) {
        convolve(gpu, step, route, step->plans[first > 0],
                 (operands){samples_of(all.x, first, count), w, samples_of(all.y, first, count)});
        if (unpacks)
            gn_launch_unpacks(gpu->stream, &(gn_unpack_job){w, all.w.shape, result}, 1);
        result.accumulate = true;
    }
}

/* That of the first samples. False where cuDNN does not carry out the kernel. */
bool gn_conv_request_of(const gn_gpu *gpu, const gn_kernel *kernel, gn_conv_request *request)
{
    if (kernel->op != GN_OP_CONV && kernel->op != GN_OP_CONV_DX && kernel->op != GN_OP_CONV_DW)
        return false;
    gn_conv_route route = route_of(gpu, kernel);
    *request = (gn_conv_request){
        .op = kernel->op,
        .dtype = kernel->conv.dtype,
        .x = route.x,
        .w = route.w,
        .y = route.y,
        .stride = kernel->attrs.conv.stride,
        .pad_before = {route.pad_before[0], route.pad_before[1]},
        .pad_after = {route.pad_after[0], route.pad_after[1]},
        .workspace_bytes = route.workspace_bytes,
        .gain = route.packs_w ? 1 : kernel->attrs.conv.gain,
        .accumulate = !route.packs_w && kernel->accumulate[0],
        .tensor_cores = route.tensor_cores,
    };
    return route.by == GN_BY_CUDNN;
}

/* The same engine for another request, or else that request's first. */
static const gn_conv_plan *counterpart(gn_gpu *gpu, const gn_conv_request *request,
                                       const gn_conv_plan *model)
{
    const gn_conv_plan *plan;
    for (int i = 0; (plan = gn_engines_plan(gpu, request, i)); i++)
        if (strcmp(gn_engines_variant(plan)->name, gn_engines_variant(model)->name) == 0)
            return plan;
    return gn_engines_plan(gpu, request, 0);
}

bool gn_conv_prepare(gn_gpu *gpu, gn_step *step, gn_error *err)
{
    const gn_kernel *kernel = step->kernel;
    gn_conv_request request;
    if (!gn_conv_request_of(gpu, kernel, &request))
        return true;
    step->plans[0] = gn_engines_plan(gpu, &request, step->launch->variant);
    if (step->plans[0] && request.x.d[GN_N] < kernel->conv.x.d[GN_N])
        request.accumulate = !route_of(gpu, kernel).packs_w && kernel->op == GN_OP_CONV_DW;
    step->plans[1] = step->plans[0] ? counterpart(gpu, &request, step->plans[0]) : NULL;
    return step->plans[1] || gn_engines_refuse(gpu, &request, err);
}

void gn_conv_enqueue(gn_gpu *gpu, const gn_step *step)
{
    gn_conv_route route = route_of(gpu, step->kernel);
    if (route.by == GN_BY_PRODUCT)
        by_product(gpu, step);
    else if (route.by == GN_BY_THIN)
        by_thin(gpu, step, route.walk);
    else
        by_cudnn(gpu, step, &route);
}

void gn_pack_enqueue(gn_gpu *gpu, const gn_step *step)
{
    gn_pack_job jobs[GN_MAX_BUNDLE];
    for (int i = 0; i <= step->followers; i++) {
        const gn_kernel *kernel = step[i].kernel;
        jobs[i] = (gn_pack_job){
            .w = {step[i].launch->in[0], kernel->conv.w, GN_F32},
            .packed = {step[i].launch->out[0], route_of(gpu, kernel).w, kernel->conv.dtype},
            .gain = kernel->attrs.conv.gain};
    }
    gn_launch_packs(gpu->stream, jobs, 1 + step->followers);
}

void gn_unpack_enqueue(gn_gpu *gpu, const gn_step *step)
{
    gn_unpack_job jobs[GN_MAX_BUNDLE];
    for (int i = 0; i <= step->followers; i++) {
        const gn_kernel *kernel = step[i].kernel;
        jobs[i] = (gn_unpack_job){
            .packed = {step[i].launch->in[0], route_of(gpu, kernel).w, kernel->conv.dtype},
            .w = kernel->conv.w,
            .sink = result_of(&step[i])};
    }
    gn_launch_unpacks(gpu->stream, jobs, 1 + step->followers);
}
