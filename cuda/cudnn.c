/* Convolutions through cuDNN's backend API: lists the engines that a problem may use, in the order
 * of cuDNN's heuristics, and runs them. */
#include <cudnn.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cuda/gpu.h"

typedef cudnnBackendDescriptor_t descriptor;

enum { X, W, Y, OPERANDS };
enum { MOST_ENGINES = 64, MOST_KNOBS = 16, OPERAND_ALIGNMENT = 16 };

/* After this many, a problem's list takes only engines of a number that it lacks. */
enum { LEADERS = 8 };

#define BAN_VARIABLE "GANGLION_BAN_ENGINES"

static const int64_t ids[OPERANDS] = {'x', 'w', 'y'};

typedef struct {
    GN_LIST(descriptor) parts;
    cudnnStatus_t status; /* the first failure in making them */
} builder;

struct gn_conv_plan {
    gn_op op;
    int64_t engine;
    unsigned notes;
    gn_variant variant;
    descriptor plan;
};

/* The list grows only as far as it is asked for, since each plan takes milliseconds to make. */
typedef struct {
    gn_conv_request request;
    builder made;
    descriptor graph, configs[MOST_ENGINES];
    int sweep; /* the one under way, which has reached configs[next] of `suggested` */
    int64_t next, suggested;
    GN_LIST(gn_conv_plan *) plans;
} problem;

struct gn_engines {
    cudnnHandle_t handle;
    GN_LIST(problem *) problems;
};

/* Only the first sweep's engines are timed. The others are reserves. */
static const struct {
    cudnnBackendHeurMode_t mode;
    bool lesser;
} sweeps[] = {{CUDNN_HEUR_MODE_A, false},
              {CUDNN_HEUR_MODE_A, true},
              {CUDNN_HEUR_MODE_FALLBACK, false},
              {CUDNN_HEUR_MODE_FALLBACK, true}};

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

static descriptor create(builder *p, cudnnBackendDescriptorType_t type)
{
    descriptor made = NULL;
    if (!p->status && !(p->status = cudnnBackendCreateDescriptor(type, &made)))
        GN_PUSH(p->parts, made);
    return made;
}

static void set(builder *p, descriptor d, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    if (!p->status)
        p->status = cudnnBackendSetAttribute(d, name, type, count, values);
}

static void set_part(builder *p, descriptor d, cudnnBackendAttributeName_t name, descriptor part)
{
    set(p, d, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &part);
}

static int64_t get(builder *p, descriptor d, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t room, void *values)
{
    int64_t count = 0;
    if (!p->status)
        p->status = cudnnBackendGetAttribute(d, name, type, room, &count, values);
    return p->status ? 0 : GN_MIN(count, room);
}

static descriptor finish(builder *p, descriptor d)
{
    if (!p->status)
        p->status = cudnnBackendFinalize(d);
    return d;
}

/* Destroys the parts made since there were `count`, and forgets their failure. */
static void undo(builder *p, int count)
{
    while (p->parts.count > count)
        cudnnBackendDestroyDescriptor(p->parts.at[--p->parts.count]);
    p->status = CUDNN_STATUS_SUCCESS;
}

/* cuDNN lists axes as N, C, H, W whatever their order in memory. */
static descriptor tensor(builder *p, gn_dtype dtype, int64_t id, gn_shape s)
{
    cudnnDataType_t type = dtype == GN_F16    ? CUDNN_DATA_HALF
                           : dtype == GN_BF16 ? CUDNN_DATA_BFLOAT16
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

static descriptor convolution(builder *p, const gn_conv_request *r)
{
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

static descriptor operation_graph(builder *p, const gn_conv_request *r, cudnnHandle_t handle)
{
    const operation *kind = &operations[r->op];
    const gn_shape shapes[OPERANDS] = {r->x, r->w, r->y};
    float beta = r->accumulate ? 1 : 0;
    descriptor d = create(p, kind->type);
    for (int i = 0; i < OPERANDS; i++)
        set_part(p, d, kind->operands[i], tensor(p, r->dtype, ids[i], shapes[i]));
    set_part(p, d, kind->convolution, convolution(p, r));
    set(p, d, kind->alpha, CUDNN_TYPE_FLOAT, 1, &r->gain);
    set(p, d, kind->beta, CUDNN_TYPE_FLOAT, 1, &beta);

    descriptor graph = create(p, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set_part(p, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, finish(p, d));
    set(p, graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    return finish(p, graph);
}

/* Engine configurations, the most promising first. */
static int64_t suggest(builder *p, descriptor graph, cudnnBackendHeurMode_t mode,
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

/* A bit for each numerical note. */
static unsigned notes_of(builder *p, descriptor engine)
{
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    unsigned bits = 0;
    for (int64_t i = get(p, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                         GN_COUNT(notes), notes);
         i-- > 0;)
        bits |= 1U << notes[i];
    return bits;
}

/* An engine that sums in reduced precision; or one without tensor cores, in 16 bits or on a large
 * problem where the first has them, which can hardly win and may take seconds to lose. */
static bool is_lesser(const problem *q, unsigned notes)
{
    const gn_conv_request *r = &q->request;
    double flops = 2.0 * (double)gn_elements(r->y) * (double)gn_elements(r->w) / (double)r->w.d[0];
    unsigned lacks = q->plans.count > 0 && flops > 1e9 ? q->plans.at[0]->notes & ~notes : 0;
    if (r->dtype != GN_F32)
        lacks = ~notes;
    return notes >> CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION & 1 ||
           lacks >> CUDNN_NUMERICAL_NOTE_TENSOR_CORE & 1;
}

/* Engines that compile at run time are left out too, as they would add seconds to every start. */
static bool passes_filter(problem *q, descriptor engine, unsigned notes)
{
    cudnnBackendBehaviorNote_t habits[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    for (int64_t i = get(&q->made, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                         CUDNN_TYPE_BEHAVIOR_NOTE, GN_COUNT(habits), habits);
         i-- > 0;)
        if (habits[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
            return false;
    unsigned never = 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC |
                     1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                     (q->request.tensor_cores ? 0 : 1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    return !q->made.status && !(notes & never) && is_lesser(q, notes) == sweeps[q->sweep].lesser;
}

/* The variable lists engines as "conv_dw:46,conv:3". */
static bool is_banned(const gn_conv_plan *plan)
{
    const char *banned = getenv(BAN_VARIABLE);
    char *list = gn_format(",%s,", banned ? banned : "");
    bool found = strstr(list, gn_textf(",%s:%d,", gn_op_name(plan->op), (int)plan->engine).s);
    free(list);
    return found;
}

/* The engine's number and knobs, the latter in the order of their types. */
static void name_plan(builder *p, descriptor config, gn_conv_plan *plan)
{
    descriptor knobs[MOST_KNOBS];
    int64_t values[CUDNN_KNOB_TYPE_COUNTS];
    bool has[CUDNN_KNOB_TYPE_COUNTS] = {false};
    for (int i = 0; i < MOST_KNOBS; i++)
        knobs[i] = create(p, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
    for (int64_t i = get(p, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                         CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_KNOBS, knobs);
         i-- > 0;) {
        cudnnBackendKnobType_t type = CUDNN_KNOB_TYPE_COUNTS;
        get(p, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
        if (type < CUDNN_KNOB_TYPE_COUNTS) /* the library may be newer than its header */
            has[type] = get(p, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1,
                            &values[type]);
    }
    gn_text name = gn_textf("engine %d", (int)plan->engine);
    for (int type = 0; type < CUDNN_KNOB_TYPE_COUNTS; type++)
        if (has[type])
            name = gn_textf("%s k%d=%d", name.s, type, (int)values[type]);
    snprintf(plan->variant.name, sizeof plan->variant.name, "%.95s", name.s);
}

static bool adds_to_list(const problem *q, const gn_conv_plan *plan)
{
    GN_EACH (listed, q->plans)
        if (q->plans.count >= LEADERS ? (*listed)->engine == plan->engine
                                      : !strcmp((*listed)->variant.name, plan->variant.name))
            return false;
    return !is_banned(plan);
}

static bool plan_fits(problem *q, cudnnHandle_t handle, descriptor config, gn_conv_plan *plan)
{
    builder *p = &q->made;
    int64_t workspace = 0;
    plan->plan = create(p, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set(p, plan->plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    set_part(p, plan->plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    get(p, finish(p, plan->plan), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
        &workspace);
    return !p->status && workspace <= q->request.workspace_bytes;
}

static void consider(problem *q, cudnnHandle_t handle, descriptor config)
{
    builder *p = &q->made;
    int before = p->parts.count;
    gn_conv_plan plan = {.op = q->request.op, .variant.reserve = q->sweep > 0};
    descriptor engine = create(p, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(p, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    get(p, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &plan.engine);
    plan.notes = notes_of(p, engine);
    bool passes = passes_filter(q, engine, plan.notes);
    if (passes)
        name_plan(p, config, &plan);
    undo(p, before);
    if (passes && adds_to_list(q, &plan) && plan_fits(q, handle, config, &plan))
        GN_PUSH(q->plans, gn_clone(&plan, sizeof plan));
    else
        undo(p, before);
}

/* Looks at one more configuration, or starts the next sweep. False at the end. */
static bool advance(problem *q, cudnnHandle_t handle)
{
    if (q->next < q->suggested) {
        consider(q, handle, q->configs[q->next++]);
        return true;
    }
    if (!q->graph || q->sweep + 1 == (int)GN_COUNT(sweeps))
        return false;
    q->next = 0;
    if (!sweeps[++q->sweep].lesser)
        q->suggested = suggest(&q->made, q->graph, sweeps[q->sweep].mode, q->configs);
    q->made.status = CUDNN_STATUS_SUCCESS;
    return true;
}

static problem *problem_of(gn_engines *engines, const gn_conv_request *request)
{
    GN_EACH (known, engines->problems)
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): it has no padding */
        if (memcmp(&(*known)->request, request, sizeof *request) == 0)
            return *known;
    problem *q = GN_NEW(problem, 1);
    *q = (problem){.request = *request, .sweep = -1};
    descriptor graph = operation_graph(&q->made, request, engines->handle);
    q->graph = q->made.status ? NULL : graph;
    GN_PUSH(engines->problems, q);
    return q;
}

const gn_conv_plan *gn_engines_plan(gn_gpu *gpu, const gn_conv_request *request, int index)
{
    problem *q = problem_of(gpu->engines, request);
    while (q->plans.count <= index && advance(q, gpu->engines->handle))
        cudaGetLastError(); /* of an engine that was passed over */
    return index < q->plans.count ? q->plans.at[index] : NULL;
}

const gn_variant *gn_engines_variant(const gn_conv_plan *plan)
{
    return &plan->variant;
}

void gn_engines_version(char *text, size_t size)
{
    snprintf(text, size, "cuDNN %zu for CUDA %zu", cudnnGetVersion(), cudnnGetCudartVersion());
}

bool gn_engines_refuse(const gn_gpu *gpu, const gn_conv_request *r, gn_error *err)
{
    char reason[512] = "";
    cudnnGetLastErrorString(reason, sizeof reason);
    return gn_fail(
        err,
        "cuDNN %zu has no repeatable engine on %s for the %s of %lld samples of %lldx%lld, "
        "from %lld to %lld channels, %lldx%lld with stride %lld. Try another --precision, "
        "--batch-gpu or cuDNN. %s",
        cudnnGetVersion(), gpu->target.name, gn_op_name(r->op), (long long)r->x.d[GN_N],
        (long long)r->x.d[GN_W], (long long)r->x.d[GN_H], (long long)r->x.d[GN_C],
        (long long)r->y.d[GN_C], (long long)r->w.d[GN_W], (long long)r->w.d[GN_H],
        (long long)r->stride, reason);
}

void gn_engines_run(gn_gpu *gpu, const gn_conv_plan *plan, void *x, void *w, void *y,
                    void *workspace)
{
    void *pointers[OPERANDS] = {x, w, y};
    builder call = {0};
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
        gn_gpu_refused(gpu, "cuDNN's %s failed in a %s: %s%s%s.", plan->variant.name,
                       gn_op_name(plan->op), cudnnGetErrorString(call.status),
                       reason[0] ? ", " : "", reason);
    }
    undo(&call, 0);
    free(call.parts.at);
}

gn_engines *gn_engines_new(const gn_gpu *gpu, gn_error *err)
{
    if (!gn_cublas_open(err))
        return NULL;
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

static void free_problem(problem *q)
{
    undo(&q->made, 0);
    GN_EACH (plan, q->plans)
        free(*plan);
    free(q->plans.at);
    free(q->made.parts.at);
    free(q);
}

void gn_engines_free(gn_engines *engines)
{
    if (!engines)
        return;
    GN_EACH (q, engines->problems)
        free_problem(*q);
    if (engines->handle)
        cudnnDestroy(engines->handle);
    free(engines->problems.at);
    free(engines);
}
