/* Runs a kernel. One warp goes on through its shuffles and products to the next barrier before
 * another starts, which is the schedule that punishes a missing barrier most. */
#include <string.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "rig.h"

uint3 threadIdx, blockIdx, blockDim;

/* Every __shared__ array lies between these; see shared.ld. */
extern "C" char rig_shared_begin[], rig_shared_end[];

/* Saves the callee's registers and the stack pointer, and goes on with another stack's. */
extern "C" void rig_switch(void **save, void *resume);
asm(R"(
    .pushsection .text
    .hidden rig_switch
rig_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace rig
{
namespace
{

enum { WARP = 32, MOST_THREADS = 1024, MOST_ARGUMENT_BYTES = 4096 };
enum { STACK_BYTES = 128 << 10, GUARD_BYTES = 4096, SAVED_REGISTERS = 6 };
enum State { READY, AT_MEETING, AT_BARRIER, DONE };

struct Fiber {
    void *stack_pointer; /* NULL before it begins and after it ends */
    State state;
    int tag; /* a barrier's line */
    Meeting meeting;
    void *operands;
};

Fiber fibers[MOST_THREADS], *current;
void *scheduler;
std::vector<void *> idle_stacks; /* the last to be left is still in the cache, so it goes first */
std::function<void()> body;
std::map<unsigned *, unsigned>
    tickets; /* apart, as the kernels' variables are wiped for each block */

void park(State state, int tag)
{
    current->state = state;
    current->tag = tag;
    rig_switch(&current->stack_pointer, scheduler);
}

[[noreturn]] void fiber_main()
{
    for (;;) {
        body();
        park(DONE, 0);
    }
}

void *new_stack()
{
    static int made;
    auto *low = (char *)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (low == MAP_FAILED || mprotect(low, GUARD_BYTES, PROT_NONE) != 0)
        broken("no memory for a thread's stack");
    int stagger = made++ % 64 * 64; /* or all stacks would compete for one set of the cache */
    auto **top = (void **)(low + STACK_BYTES - stagger) - 2;
    *top = (void *)fiber_main;
    return top - SAVED_REGISTERS;
}

/* Until it parks. */
void run_current()
{
    if (!current->stack_pointer) {
        if (idle_stacks.empty())
            idle_stacks.push_back(new_stack());
        current->stack_pointer = idle_stacks.back();
        idle_stacks.pop_back();
    }
    rig_switch(&scheduler, current->stack_pointer);
    if (current->state == DONE)
        idle_stacks.push_back(std::exchange(current->stack_pointer, nullptr));
}

unsigned in_order(unsigned i, unsigned count)
{
    static const bool reverse = settings().reverse;
    return reverse ? count - 1 - i : i;
}

/* Until each of its threads has ended or reached a barrier. */
void run_warp(unsigned first)
{
    Fiber *lanes = fibers + first;
    for (;;) {
        int meeting = 0;
        for (unsigned i = 0; i < WARP; i++) {
            threadIdx.x = first + in_order(i, WARP);
            current = &fibers[threadIdx.x];
            if (current->state == READY)
                run_current();
            meeting += current->state == AT_MEETING;
        }
        if (meeting == 0)
            return;
        void *operands[WARP];
        for (int lane = 0; lane < WARP; lane++) {
            if (meeting < WARP || lanes[lane].meeting != lanes[0].meeting)
                broken("not all lanes of a warp reach the same shuffle or product");
            operands[lane] = lanes[lane].operands;
            lanes[lane].state = READY;
        }
        lanes[0].meeting(operands);
    }
}

struct Shuffle {
    int distance;
    uint32_t offered, received;
};

void exchange(void *const *lanes)
{
    for (int lane = 0; lane < WARP; lane++) {
        auto *own = (Shuffle *)lanes[lane];
        if (own->distance != ((Shuffle *)lanes[0])->distance)
            broken("not all lanes of a warp reach the same shuffle");
        own->received = ((Shuffle *)lanes[lane ^ own->distance])->offered;
    }
}

void run_block(unsigned threads)
{
    /* A block finds anything in shared memory, so here it finds NaN. This memset is the C
     * library's, not ASan's, and passes over the red zones between the arrays. */
    memset(rig_shared_begin, 0xFF, rig_shared_end - rig_shared_begin);
    do {
        std::for_each(fibers, fibers + threads, [](Fiber &fiber) { fiber.state = READY; });
        for (unsigned warp = 0; warp < threads / WARP; warp++)
            run_warp(in_order(warp, threads / WARP) * WARP);
        for (unsigned i = 0; i < threads; i++)
            if (fibers[i].state != fibers[0].state || fibers[i].tag != fibers[0].tag)
                broken("not all threads reach the barrier of line %d",
                       std::max(fibers[i].tag, fibers[0].tag));
    } while (fibers[0].state != DONE);
}

void run_grid(unsigned blocks, unsigned threads)
{
    blockDim = {threads, 1, 1};
    for (unsigned i = 0; i < blocks; i++) {
        blockIdx.x = in_order(i, blocks);
        run_block(threads);
    }
    if (!tickets.empty())
        broken("a launch leaves a counter that is not 0");
}

} // namespace

void barrier(int line)
{
    park(AT_BARRIER, line);
}

unsigned take_ticket(unsigned *counter, unsigned last)
{
    unsigned ticket = tickets[counter]++;
    if (ticket >= last)
        tickets.erase(counter);
    return ticket;
}

void meet(Meeting meeting, void *operands)
{
    current->meeting = meeting;
    current->operands = operands;
    park(AT_MEETING, 0);
}

uint32_t shuffle_xor(unsigned mask, uint32_t value, int distance)
{
    if (mask != ~0U || distance >= WARP)
        broken("a shuffle must be over one whole warp");
    Shuffle own = {distance, value};
    meet(exchange, &own);
    return own.received;
}

float shuffle_xor(unsigned mask, float value, int distance)
{
    return __builtin_bit_cast(float,
                              shuffle_xor(mask, __builtin_bit_cast(uint32_t, value), distance));
}

cudaError_t launch(Thread thread, const void *kernel, const void *arguments, size_t bytes,
                   dim3 grid, dim3 block, cudaStream_t stream)
{
    need_device("a kernel launch");
    if (grid.x < 1 || grid.x > INT32_MAX || block.x < 1 || block.x > MOST_THREADS ||
        block.x % WARP || grid.y * grid.z * block.y * block.z != 1 || bytes > MOST_ARGUMENT_BYTES)
        broken("a launch of %u blocks of %u threads with %zu bytes of arguments", grid.x, block.x,
               bytes);
    std::vector<char> frozen((const char *)arguments, (const char *)arguments + bytes);
    enqueue(stream, [=, why = purpose] {
        counts["launches"] += !why.trial;
        body = [&] { thread(kernel, frozen.data()); };
        if (why.computes())
            run_grid(grid.x, block.x);
        return true;
    });
    return cudaSuccess;
}

} // namespace rig
