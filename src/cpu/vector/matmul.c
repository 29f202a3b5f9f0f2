/* Batched matrix products, by oneDNN. Inside a parallel region it keeps to the calling thread. */
#include <dnnl.h>

#include "cpu/vector/ops.h"

typedef struct {
    const gn_job *job;
    _Atomic dnnl_status_t *failure; /* reported once the threads have joined */
} product;

static void multiply_matrices(const void *context, gn_range batch, int thread)
{
    (void)thread;
    const gn_job *job = ((const product *)context)->job;
    gn_matmul_attrs attrs = job->kernel->attrs.matmul;
    const int64_t *a = job->kernel->in[0].shape.d, *b = job->kernel->in[1].shape.d;
    const int64_t *c = job->kernel->out[0].shape.d;
    for (int64_t i = batch.first; i < batch.end; i++) {
        dnnl_status_t status =
            dnnl_sgemm(attrs.transpose_a ? 'T' : 'N', attrs.transpose_b ? 'T' : 'N', c[2], c[3],
                       a[attrs.transpose_a ? 2 : 3], 1, (const float *)job->in[0] + i * a[2] * a[3],
                       a[3], (const float *)job->in[1] + i * b[2] * b[3], b[3], 0,
                       (float *)job->out[0] + i * c[2] * c[3], c[3]);
        if (status != dnnl_success)
            *((const product *)context)->failure = status;
    }
}

static void run_matmul(const gn_job *job)
{
    gn_shape c = job->kernel->out[0].shape;
    _Atomic dnnl_status_t failure = dnnl_success;
    gn_parallel(job, c.d[0] * c.d[1], gn_elements(c) + gn_elements(job->kernel->in[0].shape),
                multiply_matrices, &(product){job, &failure});
    if (failure != dnnl_success)
        gn_die("oneDNN failed in a matrix product, with status %d.", (int)failure);
}

const gn_cpu_op PER_ISA(gn_cpu_matmul) = {run_matmul, NULL};
