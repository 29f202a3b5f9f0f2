#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>

#include <algorithm>

#include "rig.h"

namespace rig
{
namespace
{

const size_t margin = 1 << 16; /* around a block, so that ASan sees an overrun of its ends too */
std::vector<Range> blocks, pinned;

bool within(const std::vector<Range> &ranges, Range r)
{
    return std::any_of(ranges.begin(), ranges.end(), [&](Range whole) {
        return r.at >= whole.at && r.at + r.bytes <= whole.at + whole.bytes;
    });
}

Range take(std::vector<Range> &ranges, void *at, const char *call)
{
    need_device(call);
    need_no_capture(call);
    auto found = std::find_if(ranges.begin(), ranges.end(), [&](Range r) { return r.at == at; });
    if (found == ranges.end() || !drain())
        broken("%s of memory that was not allocated, or behind work that cannot finish", call);
    Range range = *found;
    ranges.erase(found);
    return range;
}

Range with_margins(Range block)
{
    return {block.at - margin, block.bytes + 2 * margin};
}

/* Queues a copy or a fill. A dry run's memory is all zeros, and is never touched. */
void change(cudaStream_t stream, Range device, const std::function<void()> &work)
{
    if (!on_device(device))
        broken("a copy of %zu bytes reaches outside device memory", device.bytes);
    enqueue(stream, [=] {
        expose({device}, true);
        work();
        expose({device}, false);
        return true;
    });
}

} // namespace

size_t allocated_bytes()
{
    size_t sum = 0;
    for (Range block : blocks)
        sum += block.bytes;
    return sum;
}

bool on_device(Range range)
{
    return within(blocks, range);
}

bool is_pinned(Range range)
{
    return within(pinned, range);
}

void need_operand(Range range, const char *what)
{
    if (!step_operands || !within(*step_operands, range) || !on_device(range))
        broken("%s reaches outside the operands of its step", what);
}

void open_memory(bool open)
{
    for (Range block : blocks)
        if (!settings().dry)
            mprotect(block.at, block.bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void expose(const Operands &operands, bool exposed)
{
    for (Range range : operands)
        if (!settings().dry)
            (exposed ? __asan_unpoison_memory_region : __asan_poison_memory_region)(range.at,
                                                                                    range.bytes);
}

} // namespace rig

using namespace rig;

cudaError_t cudaMalloc(void **address, size_t bytes)
{
    need_device(__func__);
    need_no_capture(__func__);
    if (allocated_bytes() + nccl_bytes() + bytes > settings().memory)
        return cudaErrorMemoryAllocation;
    void *mapped = mmap(nullptr, bytes + 2 * margin, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return cudaErrorMemoryAllocation;
    Range block = {(char *)mapped + margin, bytes};
    blocks.push_back(block);
    counts["peak_bytes"] = std::max(counts["peak_bytes"], (long)allocated_bytes());
    open_memory(true);
    if (!settings().dry)
        memset(block.at, 0xFF, bytes); /* NaN in every type */
    open_memory(false);
    expose({with_margins(block)}, false);
    *address = block.at;
    return cudaSuccess;
}

cudaError_t cudaFree(void *address)
{
    Range all = with_margins(take(blocks, address, __func__));
    expose({all}, true);
    munmap(all.at, all.bytes);
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total)
{
    need_device(__func__);
    *total = settings().memory;
    *free_bytes = *total - allocated_bytes() - nccl_bytes();
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned)
{
    need_device(__func__);
    *address = malloc(bytes);
    pinned.push_back({(char *)*address, bytes});
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *address)
{
    free(take(pinned, address, __func__).at);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream)
{
    need_device(__func__);
    change(stream, {(char *)to, bytes}, [=] {
        if (!settings().dry)
            memset(to, value, bytes);
    });
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    need_device(__func__);
    bool up = kind == cudaMemcpyHostToDevice;
    if (!is_pinned({(char *)(up ? from : to), bytes}))
        broken("an asynchronous copy of pageable memory, which would block");
    change(stream, {(char *)(up ? to : from), bytes}, [=] {
        if (!settings().dry)
            memcpy(to, from, bytes);
        else if (!up)
            memset(to, 0, bytes);
    });
    return cudaSuccess;
}
