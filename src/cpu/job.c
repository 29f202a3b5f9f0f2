#include "cpu/job.h"

#include <omp.h>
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

void gn_parallel(const gn_job *job, int64_t tasks, int64_t floats, gn_task_fn *worker,
                 const void *context)
{
    int64_t shares = GN_MIN(tasks, job->threads);
    if (shares <= 1 || floats < SMALL_WORK) {
        work(worker, context, (gn_range){0, tasks}, 0);
        return;
    }
    /* Always the whole team: OpenMP ends and restarts threads when its size changes. */
#pragma omp parallel for schedule(static, 1) num_threads(job->threads)
    for (int share = 0; share < shares; share++)
        work(worker, context, gn_share(tasks, shares, share), share);
}
