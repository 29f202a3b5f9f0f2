/* job.h: what a CPU kernel is given, and how it shares its work among threads. */
#ifndef GN_CPU_JOB_H
#define GN_CPU_JOB_H

#include "base/memory.h"
#include "compile/backend.h"
#include "cpu/team.h"

/* Kernels may read, but never write, this far outside an operand. */
enum { GN_CPU_SLACK = 1024 };

typedef struct {
    const gn_kernel *kernel;
    void *const *in, *const *out;
    float *scratch;
    int threads;
    gn_team *team;                /* or NULL, to do all shares on this thread */
    const char *_Atomic *failure; /* takes a static message, from any thread */
} gn_job;

/* `scratch` counts floats, and may be NULL for none. */
typedef struct {
    void (*run)(const gn_job *job);
    int64_t (*scratch)(const gn_kernel *kernel, int threads);
} gn_cpu_op;

/* cpu/vector/ is compiled once for each of these. */
extern const gn_cpu_op *const gn_cpu_ops_baseline[GN_OP_COUNT];
extern const gn_cpu_op *const gn_cpu_ops_avx2[GN_OP_COUNT];
extern const gn_cpu_op *const gn_cpu_ops_avx512[GN_OP_COUNT];

typedef struct {
    int64_t first, end;
} gn_range;

static inline int64_t gn_length(gn_range range)
{
    return range.end - range.first;
}

/* Piece `index` of [0, count), in pieces of `size`. */
static inline gn_range gn_piece(int64_t count, int64_t size, int64_t index)
{
    return (gn_range){GN_MIN(count, index * size), GN_MIN(count, (index + 1) * size)};
}

/* Share `index` of `shares` nearly equal ones. */
static inline gn_range gn_share(int64_t count, int64_t shares, int64_t index)
{
    return (gn_range){count * index / shares, count * (index + 1) / shares};
}

/* The size, a multiple of `unit`, that cuts `count` evenly into pieces of about `most` or less. */
static inline int64_t gn_even_size(int64_t count, int64_t most, int64_t unit)
{
    return gn_round_up(gn_ceil_div(count, GN_MAX(1, gn_ceil_div(count, most))), unit);
}

static inline int64_t gn_floor_div(int64_t a, int64_t b)
{
    return a >= 0 ? a / b : -gn_ceil_div(-a, b);
}

typedef void gn_task_fn(const void *context, gn_range tasks, int thread);

/* Gives each thread a run of the tasks, and waits for all. Work that touches fewer `floats` than
 * would pay for waking the others stays on this thread. */
void gn_parallel(const gn_job *job, int64_t tasks, int64_t floats, gn_task_fn *worker,
                 const void *context);

#endif
