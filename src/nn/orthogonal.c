#include "nn/orthogonal.h"

#include <math.h>

#include "base/random.h"

enum { BLOCK = 64 }; /* LAPACK's workspace is this many columns */

void sgeqrf_(const int *m, const int *n, float *a, const int *lda, float *tau, float *work,
             const int *work_size, int *info);
void sorgqr_(const int *m, const int *n, const int *k, float *a, const int *lda, const float *tau,
             float *work, const int *work_size, int *info);

/* Q of a normal matrix's QR factors is uniformly random once R's diagonal is made positive. */
static void fill(float *values, gn_dims dims, uint64_t key, const gn_init *init)
{
    int64_t count = gn_dims_count(dims), rows = dims.dim[0], columns = count / rows;
    int m = (int)GN_MAX(rows, columns), n = (int)GN_MIN(rows, columns), size = BLOCK * n, info = 0;
    float *q = GN_NEW(float, count + 2L * n + size), *tau = q + count, *gains = tau + n;
    gn_fill_normal(q, count, key, 0, 1);
    sgeqrf_(&m, &n, q, &m, tau, gains + n, &size, &info);
    for (int64_t j = 0; j < n; j++)
        gains[j] = copysignf((float)init->a, q[j * m + j]);
    sorgqr_(&m, &n, &n, q, &m, tau, gains + n, &size, &info);
    GN_ASSERT(info == 0);
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = 0; i < m; i++)
            values[rows == n ? j * m + i : i * n + j] = gains[j] * q[j * m + i];
    free(q);
}

gn_init gn_orthogonal(double gain)
{
    return (gn_init){.a = gain, .fill = fill};
}
