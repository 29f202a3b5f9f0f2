#include "cpu/job.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { SMALL_WORK = 24 * 1024 };

/* Denormals cost a hundred cycles each on some CPUs. The caller's mode is put back afterwards. */
static void work(gn_task_fn *worker, const void *context, gn_range tasks, int thread)
{
#ifdef __x86_64__
    const unsigned flush_denormals = 0x8040, mode = _mm_getcsr();
    _mm_setcsr(mode | flush_denormals);
    worker(context, tasks, thread);
    _mm_setcsr(mode);
#else
    worker(context, tasks, thread);
#endif
}

typedef struct {
    gn_task_fn *worker;
    const void *context;
    int64_t tasks, shares;
} shared_tasks;

static void work_on_share(const void *context, int share)
{
    const shared_tasks *s = context;
    work(s->worker, s->context, gn_share(s->tasks, s->shares, share), share);
}

void gn_parallel(const gn_job *job, int64_t tasks, int64_t floats, gn_task_fn *worker,
                 const void *context)
{
    shared_tasks s = {.worker = worker,
                      .context = context,
                      .tasks = tasks,
                      .shares = floats < SMALL_WORK ? 1 : GN_MAX(GN_MIN(tasks, job->threads), 1)};
    if (job->team && s.shares > 1)
        gn_team_share(job->team, (int)s.shares, work_on_share, &s);
    else
        for (int share = 0; share < s.shares; share++)
            work_on_share(&s, share);
}
