/* Batched matrix products, by oneDNN. Inside a parallel region it keeps to the calling thread. */
#include <dnnl.h>

#include "cpu/vector/ops.h"

/* Few matrices are cut into bands of rows, so that every thread has some. */
static int64_t bands_of(const gn_job *job)
{
    const int64_t *c = job->kernel->out[0].shape.d;
    return GN_MIN(gn_ceil_div(job->threads, c[0] * c[1]), c[2]);
}

static void multiply_matrices(const void *context, gn_range tasks, int thread)
{
    (void)thread;
    const gn_job *job = context;
    gn_matmul_attrs attrs = job->kernel->attrs.matmul;
    const int64_t *a = job->kernel->in[0].shape.d, *b = job->kernel->in[1].shape.d;
    const int64_t *c = job->kernel->out[0].shape.d, bands = bands_of(job);
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        int64_t i = task / bands;
        gn_range rows = gn_share(c[2], bands, task % bands);
        const float *left = (const float *)job->in[0] + i * a[2] * a[3] +
                            rows.first * (attrs.transpose_a ? 1 : a[3]);
        if (dnnl_sgemm(attrs.transpose_a ? 'T' : 'N', attrs.transpose_b ? 'T' : 'N',
                       gn_length(rows), c[3], a[attrs.transpose_a ? 2 : 3], 1, left, a[3],
                       (const float *)job->in[1] + i * b[2] * b[3], b[3], 0,
                       (float *)job->out[0] + (i * c[2] + rows.first) * c[3], c[3]) != dnnl_success)
            *job->failure = "oneDNN failed in a matrix product; memory may have run out.";
    }
}

static void run_matmul(const gn_job *job)
{
    gn_shape c = job->kernel->out[0].shape;
    gn_parallel(job, c.d[0] * c.d[1] * bands_of(job),
                gn_elements(c) + gn_elements(job->kernel->in[0].shape), multiply_matrices, job);
}

const gn_cpu_op PER_ISA(gn_cpu_matmul) = {run_matmul, NULL};
