/* Streams are queues that run only when the host waits. Of the orders that their events allow, the
 * rig takes one extreme or the other, so a missing wait gives a wrong result in one of them. */
#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

#include "rig.h"

struct Queued {
    rig::Work work;
    std::shared_ptr<const rig::Operands> operands;
};

struct CUgraph_st {
    std::vector<Queued> nodes;
};

struct CUgraphExec_st : CUgraph_st {
};

struct CUstream_st {
    std::deque<Queued> queue;
    CUgraph_st *capture = nullptr;
};

/* One recording of an event. A wait is for the last recording before it. */
struct Moment {
    bool passed = false, polled = false;
    double time;
};

struct CUevent_st {
    bool timed;
    std::shared_ptr<Moment> last;
};

namespace rig
{
namespace
{

std::vector<cudaStream_t> streams; /* in the order in which they get their turn */

bool run_next(cudaStream_t stream)
{
    if (stream->queue.empty())
        return false;
    const Queued &next = stream->queue.front();
    if (next.operands)
        expose(*next.operands, true);
    bool done = next.work();
    if (next.operands)
        expose(*next.operands, false);
    if (done)
        stream->queue.pop_front();
    return done;
}

void run_until(const std::function<bool()> &reached)
{
    open_memory(true);
    while (!reached() && std::any_of(streams.begin(), streams.end(), run_next)) {
    }
    open_memory(false);
}

void need_stream(cudaStream_t stream)
{
    if (std::find(streams.begin(), streams.end(), stream) == streams.end())
        broken("work on the default stream, or on one that is destroyed");
}

/* For events, which our captures must not hold: a forked stream would have to rejoin. */
void enqueue_marker(cudaStream_t stream, Work work, const char *call)
{
    need_device(call);
    need_stream(stream);
    need_no_capture(call);
    stream->queue.push_back({std::move(work), nullptr});
}

} // namespace

std::shared_ptr<const Operands> step_operands;

void enqueue(cudaStream_t stream, Work work)
{
    need_stream(stream);
    if (stream->capture)
        stream->capture->nodes.push_back({std::move(work), step_operands});
    else
        stream->queue.push_back({std::move(work), step_operands});
}

bool is_capturing(cudaStream_t stream)
{
    return stream->capture != nullptr;
}

void need_no_capture(const char *call)
{
    if (std::any_of(streams.begin(), streams.end(), is_capturing))
        broken("%s during a capture", call);
}

bool drain()
{
    run_until([] { return false; });
    return std::all_of(streams.begin(), streams.end(), [](auto s) { return s->queue.empty(); });
}

} // namespace rig

using namespace rig;

cudaError_t cudaDeviceGetStreamPriorityRange(int *lowest, int *highest)
{
    need_device(__func__);
    *lowest = 0;
    *highest = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned, int)
{
    need_device("creating a stream");
    *stream = new CUstream_st;
    streams.insert(settings().reverse ? streams.begin() : streams.end(), *stream);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    need_stream(stream);
    drain();
    streams.erase(std::find(streams.begin(), streams.end(), stream));
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned)
{
    enqueue_marker(
        stream, [moment = event->last] { return !moment || moment->passed; }, __func__);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    need_device(__func__);
    *event = new CUevent_st{!(flags & cudaEventDisableTiming), nullptr};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    event->last = std::make_shared<Moment>();
    auto pass = [moment = event->last, trial = purpose.trial] {
        std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
        moment->time = trial ? trial_clock : now.count();
        return moment->passed = true;
    };
    enqueue_marker(stream, pass, __func__);
    return cudaSuccess;
}

/* The first query of pending work finds it pending, as it would on a card. */
cudaError_t cudaEventQuery(cudaEvent_t event)
{
    need_device(__func__);
    need_no_capture(__func__);
    Moment *moment = event->last.get();
    if (!moment)
        return cudaSuccess;
    if (moment->polled && !moment->passed)
        run_until([&] { return moment->passed; });
    moment->polled = true;
    return moment->passed ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t from, cudaEvent_t to)
{
    for (cudaEvent_t event : {from, to})
        if (!event->timed || !event->last || !event->last->passed)
            broken("the time of an event that has none");
    *milliseconds = (float)(1e3 * (to->last->time - from->last->time));
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode)
{
    need_stream(stream);
    need_no_capture(__func__);
    if (mode != cudaStreamCaptureModeThreadLocal)
        broken("a capture that is not thread-local, which NCCL's own threads would spoil");
    stream->capture = new CUgraph_st;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    if (!stream->capture)
        broken("the end of a capture that never began");
    *graph = stream->capture;
    stream->capture = nullptr;
    if (settings().fault != "capture-fails")
        return cudaSuccess;
    delete std::exchange(*graph, nullptr);
    return cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long)
{
    *executable = new CUgraphExec_st{*graph};
    return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t stream)
{
    need_stream(stream);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    need_stream(stream);
    need_no_capture(__func__);
    counts["graph_launches"] += !purpose.trial;
    stream->queue.insert(stream->queue.end(), executable->nodes.begin(), executable->nodes.end());
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    delete executable;
    return cudaSuccess;
}
