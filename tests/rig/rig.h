/* rig.h: stand-ins for the CUDA runtime, cuDNN's execution and NCCL, under the unchanged sources of
 * cuda/. They are written against the vendors' headers, and end the process when a vendor's
 * contract is broken. tests/cuda-on-host lists the settings. */
#ifndef GN_RIG_RIG_H
#define GN_RIG_RIG_H

#include <cuda_runtime.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace rig
{

struct Card {
    const char *name;
    int capability, processors;
    long shared_bytes, cache_bytes;
};

struct Settings {
    Card card;
    int gpus;
    size_t memory;
    bool reverse; /* threads run last to first, and side streams as early as they may */
    bool dry;     /* kernels and convolutions are checked and queued, but do no arithmetic */
    bool trials;  /* else every trial of a kernel passes without running */
    int times;    /* the seed of the times that are planted on variants, or 0 */
    std::string fault, report;
};
const Settings &settings();

[[noreturn]] void broken(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* What a process did, written to settings().report when it ends. */
extern std::map<std::string, long> &counts;

/* Every call that would open a context on a real card starts with this. */
void need_device(const char *call);

/* fibers.cpp. Waits for the whole warp. `meeting` then runs once, on all its lanes' operands. */
using Meeting = void (*)(void *const *operands);
void meet(Meeting meeting, void *operands);

/* memory.cpp. Device memory is unreadable except while queued work runs, and even then ASan lets a
 * kernel touch only the operands of its own step. */

struct Range {
    char *at;
    size_t bytes;
};
using Operands = std::vector<Range>;

size_t allocated_bytes();
bool on_device(Range range);
bool is_pinned(Range range);
void open_memory(bool open);
void expose(const Operands &operands, bool exposed);

/* streams.cpp. Nothing runs until the host waits for it. */

/* Returns false if it cannot finish yet, and is then called again. */
using Work = std::function<bool()>;

/* Those of the step being queued; NULL between steps. */
extern std::shared_ptr<const Operands> step_operands;

/* Ends the process unless the range lies within one of them. */
void need_operand(Range range, const char *what);

void enqueue(cudaStream_t stream, Work work);
bool is_capturing(cudaStream_t stream);
void need_no_capture(const char *call);

/* Runs what can run; true if nothing is left. */
bool drain();

/* steps.cpp. What the module is queueing work for. Trials are left out of the counts. Within one,
 * events read a clock that only steps advance, so choices do not depend on the host's load. */

struct Purpose {
    bool trial, timing;
    bool first_engine; /* of its problem */

    bool computes() const
    {
        return !settings().dry && !timing;
    }
};
extern Purpose purpose;
extern double trial_clock; /* in seconds */

/* nccl.cpp */
bool collectives_pending(); /* and the communicator has not failed */
long collectives_issued();  /* counts["collectives"] says how many of them are done */
size_t nccl_bytes();        /* of the card, which it takes at the first collective */

} // namespace rig

#endif
