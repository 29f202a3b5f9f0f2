/* A program on the GPU. Its first run is launch by launch, which also loads the kernels and lets
 * cuDNN set itself up. Then each stretch between collectives is captured as a CUDA Graph, which
 * later runs replay where that succeeds. Arguments freeze at capture, as they may: all that changes
 * is in state. */
#include <nvtx3/nvToolsExt.h>

#include "cuda/gpu.h"

enum { FEWEST_CAPTURED = 3 }; /* steps */

typedef struct {
    int begin, end;
    cudaGraphExec_t graph; /* or NULL */
} segment;

struct gn_executable {
    const char *name;
    gn_step *steps;
    int count;
    GN_LIST(segment) segments;
    bool captured;
};

static void divide(gn_executable *e)
{
    bool open = false;
    for (int i = 0; i < e->count; i++) {
        gn_op op = e->steps[i].kernel->op;
        bool collective = gn_op_is_collective(op) || op == GN_OP_WAIT;
        if (collective || !open)
            GN_PUSH(e->segments, (segment){.begin = i});
        e->segments.at[e->segments.count - 1].end = i + 1;
        open = !collective;
    }
}

/* The plan's bundles hold, but for maps that lack their generated kernel. */
static void bundle(gn_executable *e)
{
    gn_step *leader = e->steps;
    for (gn_step *step = leader + 1; step < e->steps + e->count; step++) {
        bool alike =
            step->kernel->op != GN_OP_MAP || (step->compiled && step->compiled == leader->compiled);
        if (step->launch->joins && alike)
            leader->followers++;
        else
            leader = step;
    }
}

gn_executable *gn_gpu_load(gn_gpu *gpu, const char *name, const gn_kernel *kernels,
                           int kernel_count, const gn_launch *launches, int launch_count,
                           gn_error *err)
{
    gn_executable *e = GN_NEW(gn_executable, 1);
    *e = (gn_executable){name, GN_NEW(gn_step, launch_count), launch_count};
    for (int i = 0; i < launch_count; i++) {
        GN_ASSERT(launches[i].kernel < kernel_count);
        const gn_kernel *kernel = &kernels[launches[i].kernel];
        e->steps[i] = (gn_step){.kernel = kernel,
                                .launch = &launches[i],
                                .code = gn_variant_code(gpu, kernel, launches[i].variant)};
        if (!gn_step_prepare(gpu, &e->steps[i], err)) {
            gn_gpu_unload(gpu, e);
            return NULL;
        }
    }
    bundle(e);
    divide(e);
    return e;
}

void gn_gpu_unload(gn_gpu *gpu, gn_executable *e)
{
    gpu->doing = "a copy";
    GN_EACH (s, e->segments)
        if (s->graph)
            GN_CUDA(gpu, cudaGraphExecDestroy(s->graph));
    free(e->segments.at);
    free(e->steps);
    free(e);
}

static void enqueue(gn_gpu *gpu, const gn_step *steps, int count)
{
    for (int i = 0; i < count; i += 1 + steps[i].followers) {
        nvtxRangePushA(gn_op_name(steps[i].kernel->op));
        gn_step_enqueue(gpu, &steps[i]);
        nvtxRangePop();
    }
}

static bool succeeds(gn_gpu *gpu, cudaError_t status, const char *call)
{
    if (status != cudaSuccess)
        gn_gpu_refused(gpu, "%s: %s.", call, cudaGetErrorString(status));
    return !gpu->failure[0];
}

cudaGraphExec_t gn_gpu_capture(gn_gpu *gpu, const gn_step *steps, int count,
                               char failure[GN_FAILURE_BYTES])
{
    cudaStream_t stream = gpu->stream;
    cudaGraph_t graph = NULL;
    cudaGraphExec_t ready = NULL;
    char *outer = gpu->failure;
    gpu->failure = failure;
    failure[0] = 0;
    if (succeeds(gpu, cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin")) {
        enqueue(gpu, steps, count);
        if (succeeds(gpu, cudaStreamEndCapture(stream, &graph), "capture") &&
            succeeds(gpu, cudaGraphInstantiateWithFlags(&ready, graph, 0), "instantiate") &&
            !succeeds(gpu, cudaGraphUpload(ready, stream), "upload"))
            cudaGraphExecDestroy(ready);
    }
    if (graph)
        cudaGraphDestroy(graph);
    cudaGetLastError(); /* or the next launch would take it for its own */
    gpu->failure = outer;
    return failure[0] ? NULL : ready;
}

static void capture(gn_gpu *gpu, const gn_executable *e, segment *s)
{
    char failure[GN_FAILURE_BYTES];
    s->graph = gn_gpu_capture(gpu, e->steps + s->begin, s->end - s->begin, failure);
    if (s->graph || gpu->warned_of_capture)
        return;
    char *message = gn_format("a CUDA Graph of %s could not be captured (%s) Such parts run launch "
                              "by launch, which is slower and gives the same results.",
                              e->name, failure);
    gpu->request.cluster.warn(gpu->request.cluster.context, message);
    gpu->warned_of_capture = true;
    free(message);
}

void gn_gpu_run(gn_gpu *gpu, gn_executable *e)
{
    gpu->doing = e->name;
    nvtxRangePushA(e->name);
    GN_EACH (s, e->segments) {
        if (s->graph)
            GN_CUDA(gpu, cudaGraphLaunch(s->graph, gpu->stream));
        else
            enqueue(gpu, e->steps + s->begin, s->end - s->begin);
    }
    gn_nccl_join(gpu);
    nvtxRangePop();

    if (gpu->request.graphs && !e->captured) {
        gn_gpu_wait(gpu); /* so that a fault of the run is not taken for one of the capture */
        GN_EACH (s, e->segments)
            if (s->end - s->begin >= FEWEST_CAPTURED)
                capture(gpu, e, s);
        e->captured = true;
    }
}

void gn_gpu_profile(gn_gpu *gpu, gn_executable *e, gn_launch_profile *entries)
{
    cudaEvent_t *marks = GN_NEW(cudaEvent_t, e->count + 1);
    for (int i = 0; i <= e->count; i++)
        marks[i] = gn_gpu_event(gpu, true);
    gpu->doing = e->name;
    nvtxRangePushA(e->name);
    GN_CUDA(gpu, cudaEventRecord(marks[0], gpu->stream));
    for (int i = 0, next = 0; i < e->count; i++) { /* a bundle's time goes to its first step */
        if (i == next) {
            enqueue(gpu, e->steps + i, 1);
            next += 1 + e->steps[i].followers;
        }
        gn_nccl_join(gpu);
        GN_CUDA(gpu, cudaEventRecord(marks[i + 1], gpu->stream));
    }
    nvtxRangePop();

    gn_gpu_await(gpu, marks[e->count]);
    for (int i = 0; i < e->count; i++) {
        entries[i].seconds += gn_gpu_seconds(gpu, marks[i], marks[i + 1]);
        entries[i].interpreted = e->steps[i].kernel->op == GN_OP_MAP && !e->steps[i].compiled;
    }
    for (int i = 0; i <= e->count; i++)
        cudaEventDestroy(marks[i]);
    free(marks);
}
