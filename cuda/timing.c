/* Times a step as it will run: in a CUDA Graph, where the host's cost of launching does not count.
 */
#include <math.h>

#include "cuda/gpu.h"

enum { REPLAYS = 5, MOST_COPIES = 8 };

static const double shortest_replay = 2e-4; /* seconds, far above an event's resolution */

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double gn_step_seconds(gn_gpu *gpu, const gn_step *step, double once)
{
    int copies = (int)fmin(MOST_COPIES, ceil(shortest_replay / fmax(once, 1e-6)));
    gn_step steps[MOST_COPIES];
    for (int i = 0; i < copies; i++)
        steps[i] = *step;
    char failure[GN_FAILURE_BYTES];
    cudaGraphExec_t graph =
        gpu->request.graphs ? gn_gpu_capture(gpu, steps, copies, failure) : NULL;

    cudaEvent_t marks[REPLAYS + 1];
    for (int i = 0; i <= REPLAYS; i++) {
        if (graph)
            GN_CUDA(gpu, cudaGraphLaunch(graph, gpu->stream));
        for (int copy = 0; !graph && copy < copies; copy++)
            gn_step_enqueue(gpu, step);
        marks[i] = gn_gpu_event(gpu, true);
        GN_CUDA(gpu, cudaEventRecord(marks[i], gpu->stream));
    }
    gn_gpu_await(gpu, marks[REPLAYS]);

    double seconds[REPLAYS];
    for (int i = 0; i < REPLAYS; i++)
        seconds[i] = gn_gpu_seconds(gpu, marks[i], marks[i + 1]) / copies;
    for (int i = 0; i <= REPLAYS; i++)
        cudaEventDestroy(marks[i]);
    if (graph)
        GN_CUDA(gpu, cudaGraphExecDestroy(graph));
    qsort(seconds, REPLAYS, sizeof *seconds, ascending);
    return seconds[REPLAYS / 2];
}
