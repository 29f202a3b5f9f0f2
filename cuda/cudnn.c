/* Convolutions through cuDNN's backend API. An engine is chosen by cuDNN's heuristics and never by
 * timing, so every rank and every restart gets the same one, and bits repeat. */
#include <cudnn.h>
#include <string.h>

#include "cuda/gpu.h"

typedef cudnnBackendDescriptor_t descriptor;

enum { X, W, Y, OPERANDS };
enum { MOST_ENGINES = 64, OPERAND_ALIGNMENT = 16 };
static const int64_t ids[OPERANDS] = {'x', 'w', 'y'};

struct gn_conv_plan {
    gn_conv_request request;
    descriptor plan;
    GN_LIST(descriptor) parts; /* all that went into it */
    cudnnStatus_t status;      /* the first failure in making them */
};

struct gn_engines {
    cudnnHandle_t handle;
    GN_LIST(gn_conv_plan *) plans;
};

typedef struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t operands[OPERANDS], convolution, alpha, beta;
} operation;

#define OPERATION(type, prefix, x, w, y)                                                           \
    {                                                                                              \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR,                                   \
            {prefix##x, prefix##w, prefix##y}, prefix##CONV_DESC, prefix##ALPHA, prefix##BETA      \
    }

static const operation operations[] = {
    [GN_OP_CONV] = OPERATION(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y),
    [GN_OP_CONV_DX] =
        OPERATION(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY),
    [GN_OP_CONV_DW] =
        OPERATION(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY),
};

/* These do nothing after a failure, so that it can be checked once. */

static descriptor create(gn_conv_plan *p, cudnnBackendDescriptorType_t type)
{
    descriptor made = NULL;
    if (!p->status && !(p->status = cudnnBackendCreateDescriptor(type, &made)))
        GN_PUSH(p->parts, made);
    return made;
}

static void set(gn_conv_plan *p, descriptor d, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    if (!p->status)
        p->status = cudnnBackendSetAttribute(d, name, type, count, values);
}

static void set_part(gn_conv_plan *p, descriptor d, cudnnBackendAttributeName_t name,
                     descriptor part)
{
    set(p, d, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &part);
}

static int64_t get(gn_conv_plan *p, descriptor d, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t room, void *values)
{
    int64_t count = 0;
    if (!p->status)
        p->status = cudnnBackendGetAttribute(d, name, type, room, &count, values);
    return p->status ? 0 : GN_MIN(count, room);
}

static descriptor finish(gn_conv_plan *p, descriptor d)
{
    if (!p->status)
        p->status = cudnnBackendFinalize(d);
    return d;
}

/* Destroys the parts made since there were `count`, and forgets their failure. */
static void undo(gn_conv_plan *p, int count)
{
    while (p->parts.count > count)
        cudnnBackendDestroyDescriptor(p->parts.at[--p->parts.count]);
    p->status = CUDNN_STATUS_SUCCESS;
}

/* cuDNN lists axes as N, C, H, W whatever their order in memory. */
static descriptor tensor(gn_conv_plan *p, int64_t id, gn_shape s)
{
    cudnnDataType_t type = p->request.dtype == GN_F16    ? CUDNN_DATA_HALF
                           : p->request.dtype == GN_BF16 ? CUDNN_DATA_BFLOAT16
                                                         : CUDNN_DATA_FLOAT;
    int64_t h = s.d[GN_H], w = s.d[GN_W], c = s.d[GN_C], alignment = OPERAND_ALIGNMENT;
    int64_t sizes[] = {s.d[GN_N], c, h, w}, strides[] = {h * w * c, 1, w * c, c};
    descriptor d = create(p, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(p, d, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    set(p, d, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, GN_RANK, sizes);
    set(p, d, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, GN_RANK, strides);
    set(p, d, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id);
    set(p, d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment);
    return finish(p, d);
}

static descriptor convolution(gn_conv_plan *p)
{
    const gn_conv_request *r = &p->request;
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t axes = 2, strides[] = {r->stride, r->stride}, dilations[] = {1, 1};
    descriptor d = create(p, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    set(p, d, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    set(p, d, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode);
    set(p, d, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes);
    set(p, d, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, r->pad_before);
    set(p, d, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, r->pad_after);
    set(p, d, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilations);
    set(p, d, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, strides);
    return finish(p, d);
}

static descriptor operation_graph(gn_conv_plan *p, cudnnHandle_t handle)
{
    const gn_conv_request *r = &p->request;
    const operation *kind = &operations[r->op];
    const gn_shape shapes[OPERANDS] = {r->x, r->w, r->y};
    float beta = r->accumulate ? 1 : 0;
    descriptor d = create(p, kind->type);
    for (int i = 0; i < OPERANDS; i++)
        set_part(p, d, kind->operands[i], tensor(p, ids[i], shapes[i]));
    set_part(p, d, kind->convolution, convolution(p));
    set(p, d, kind->alpha, CUDNN_TYPE_FLOAT, 1, &r->gain);
    set(p, d, kind->beta, CUDNN_TYPE_FLOAT, 1, &beta);

    descriptor graph = create(p, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set_part(p, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, finish(p, d));
    set(p, graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    return finish(p, graph);
}

/* Engine configurations, the most promising first. */
static int64_t suggest(gn_conv_plan *p, descriptor graph, cudnnBackendHeurMode_t mode,
                       descriptor configs[MOST_ENGINES])
{
    descriptor d = create(p, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    set_part(p, d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    set(p, d, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    finish(p, d);
    for (int i = 0; i < MOST_ENGINES; i++)
        configs[i] = create(p, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    return get(p, d, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_ENGINES,
               configs);
}

/* `refused` has a bit for each numerical note. Engines that compile at run time are left out too,
 * as they would add seconds to every start. */
static bool passes_filter(gn_conv_plan *p, descriptor config, unsigned refused)
{
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    cudnnBackendBehaviorNote_t habits[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    descriptor engine = create(p, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(p, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    for (int64_t i = get(p, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                         GN_COUNT(notes), notes);
         i-- > 0;)
        if (refused >> notes[i] & 1)
            return false;
    for (int64_t i = get(p, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                         GN_COUNT(habits), habits);
         i-- > 0;)
        if (habits[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
            return false;
    return !p->status;
}

static bool plan_fits(gn_conv_plan *p, cudnnHandle_t handle, descriptor config)
{
    int64_t workspace = 0;
    p->plan = create(p, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set(p, p->plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    set_part(p, p->plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    get(p, finish(p, p->plan), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
        &workspace);
    return !p->status && workspace <= p->request.workspace_bytes;
}

/* Takes the first engine that passes and fits. Sums in reduced precision are a last resort. */
static bool choose(gn_conv_plan *p, cudnnHandle_t handle, descriptor graph,
                   cudnnBackendHeurMode_t mode)
{
    unsigned never = 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC |
                     1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                     (p->request.tensor_cores ? 0 : 1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    unsigned filters[] = {never | 1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, never};
    descriptor configs[MOST_ENGINES];
    int before = p->parts.count;
    int64_t count = suggest(p, graph, mode, configs);
    int suggested = p->parts.count;
    for (size_t f = 0; f < GN_COUNT(filters); f++) {
        for (int64_t i = 0; i < count; i++) {
            if (passes_filter(p, configs[i], filters[f]) && plan_fits(p, handle, configs[i]))
                return true;
            undo(p, suggested);
        }
    }
    undo(p, before);
    return false;
}

static void free_plan(gn_conv_plan *p)
{
    undo(p, 0);
    free(p->parts.at);
    free(p);
}

static void refuse(const gn_gpu *gpu, const gn_conv_request *r, gn_error *err)
{
    char reason[512] = "";
    cudnnGetLastErrorString(reason, sizeof reason);
    gn_error_set(
        err, GN_EXIT_FAILED,
        "cuDNN %zu has no repeatable engine on %s for the %s of %lld samples of %lldx%lld, "
        "from %lld to %lld channels, %lldx%lld with stride %lld. Try another --precision, "
        "--batch-gpu or cuDNN. %s",
        cudnnGetVersion(), gpu->target.name, gn_op_name(r->op), (long long)r->x.d[GN_N],
        (long long)r->x.d[GN_W], (long long)r->x.d[GN_H], (long long)r->x.d[GN_C],
        (long long)r->y.d[GN_C], (long long)r->w.d[GN_W], (long long)r->w.d[GN_H],
        (long long)r->stride, reason);
}

const gn_conv_plan *gn_engines_plan(gn_gpu *gpu, const gn_conv_request *request, gn_error *err)
{
    gn_engines *engines = gpu->engines;
    GN_EACH (known, engines->plans)
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): it has no padding */
        if (memcmp(&(*known)->request, request, sizeof *request) == 0)
            return *known;

    gn_conv_plan *p = GN_NEW(gn_conv_plan, 1);
    p->request = *request;
    descriptor graph = operation_graph(p, engines->handle);
    if (p->status || !(choose(p, engines->handle, graph, CUDNN_HEUR_MODE_A) ||
                       choose(p, engines->handle, graph, CUDNN_HEUR_MODE_FALLBACK))) {
        refuse(gpu, request, err);
        free_plan(p);
        return NULL;
    }
    cudaGetLastError(); /* of an engine that was passed over */
    GN_PUSH(engines->plans, p);
    return p;
}

void gn_engines_run(gn_gpu *gpu, const gn_conv_plan *plan, void *x, void *w, void *y,
                    void *workspace)
{
    void *pointers[OPERANDS] = {x, w, y};
    gn_conv_plan call = {0};
    descriptor pack = create(&call, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set(&call, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, OPERANDS, ids);
    set(&call, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, OPERANDS,
        pointers);
    set(&call, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);
    finish(&call, pack);
    if (call.status ||
        (call.status = cudnnBackendExecute(gpu->engines->handle, plan->plan, pack))) {
        char reason[512] = "";
        cudnnGetLastErrorString(reason, sizeof reason);
        gn_gpu_fatal(gpu, "cuDNN failed in a %s: %s. %s", gn_op_name(plan->request.op),
                     cudnnGetErrorString(call.status), reason);
    }
    undo(&call, 0);
    free(call.parts.at);
}

gn_engines *gn_engines_new(const gn_gpu *gpu, gn_error *err)
{
    gn_engines *engines = GN_NEW(gn_engines, 1);
    cudnnStatus_t status = cudnnCreate(&engines->handle);
    if (!status && !(status = cudnnSetStream(engines->handle, gpu->stream)))
        return engines;
    gn_error_set(err, GN_EXIT_FAILED,
                 "cuDNN %zu did not start on %s: %s. It must be a build for CUDA %d that supports "
                 "this card, with all its libraries on LD_LIBRARY_PATH.",
                 cudnnGetVersion(), gpu->where, cudnnGetErrorString(status), CUDART_VERSION / 1000);
    gn_engines_free(engines);
    return NULL;
}

void gn_engines_free(gn_engines *engines)
{
    if (!engines)
        return;
    GN_EACH (plan, engines->plans)
        free_plan(*plan);
    if (engines->handle)
        cudnnDestroy(engines->handle);
    free(engines->plans.at);
    free(engines);
}
