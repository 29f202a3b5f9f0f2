#include "eval/frechet.h"

#include <math.h>

#include "base/memory.h"

/* The Fortran interface, which every BLAS and LAPACK has. It ends with the strings' lengths. */
void dgemm_(const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k,
            const double *alpha, const double *a, const int *lda, const double *b, const int *ldb,
            const double *beta, double *c, const int *ldc, size_t, size_t);
void dpstrf_(const char *uplo, const int *n, double *a, const int *lda, int *pivots, int *rank,
             const double *tolerance, double *work, int *info, size_t);
void dsyev_(const char *job, const char *uplo, const int *n, double *a, const int *lda,
            double *values, double *work, const int *work_size, int *info, size_t, size_t);

enum { TILE = 128 };

/* c [m,n] += a' b, for row-major a [k,m] and b [k,n]; if `upper`, only tiles that touch the upper
 * triangle. Tiling gives even the reference BLAS threads and a warm cache. */
static void add_product(const double *a, const double *b, int k, int m, int n, bool upper,
                        double *c)
{
    const double one = 1;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int i = 0; i < m; i += TILE)
        for (int j = 0; j < n; j += TILE)
            for (int l = 0; l < k && !(upper && j < i); l += TILE) {
                int rows = GN_MIN(TILE, m - i), columns = GN_MIN(TILE, n - j);
                int depth = GN_MIN(TILE, k - l);
                dgemm_("N", "T", &columns, &rows, &depth, &one, b + l * n + j, &n, a + l * m + i,
                       &m, &one, c + i * n + j, &n, 1, 1);
            }
}

int64_t gn_moments_length(int width)
{
    return 1 + width + (int64_t)width * width;
}

gn_moments gn_moments_new(int width)
{
    return (gn_moments){width, GN_NEW(double, gn_moments_length(width))};
}

void gn_moments_add(gn_moments *moments, const float *rows, int64_t count)
{
    int n = moments->width;
    double *sum = moments->sums + 1, *block = gn_alloc((int64_t)TILE * n, sizeof(double));
    for (int64_t first = 0; first < count; first += TILE) {
        int k = (int)GN_MIN(TILE, count - first);
        for (int i = 0; i < k; i++)
            for (int j = 0; j < n; j++)
                sum[j] += block[i * n + j] = rows[(first + i) * n + j];
        add_product(block, block, k, n, n, true, sum + n);
    }
    moments->sums[0] += (double)count;
    free(block);
}

void gn_moments_merge(gn_comm *comm, gn_moments *moments)
{
    gn_comm_reduce_reals(comm, moments->sums, (int)gn_moments_length(moments->width), GN_COMM_SUM);
}

static double mean(const gn_moments *moments, int i)
{
    return moments->sums[1 + i] / moments->sums[0];
}

static double *covariance(const gn_moments *moments, bool unbiased)
{
    int n = moments->width;
    double count = moments->sums[0], *s = gn_alloc((int64_t)n * n, sizeof(double));
    const double *products = moments->sums + 1 + n;
    for (int i = 0; i < n; i++)
        for (int j = i; j < n; j++)
            s[i * n + j] = s[j * n + i] =
                (products[i * n + j] - count * mean(moments, i) * mean(moments, j)) /
                (count - unbiased);
    return s;
}

/* F [n, *rank] with F F' = s, by Cholesky with pivoting, which accepts a singular s. Spoils s. */
static double *factorise(double *s, int n, int *rank)
{
    int *pivots = GN_NEW(int, n), info = 0;
    double *work = gn_alloc(2 * n, sizeof(double)), default_tolerance = -1;
    dpstrf_("L", &n, s, &n, pivots, rank, &default_tolerance, work, &info, 1);
    double *factor = gn_alloc((int64_t)n * *rank, sizeof(double));
    for (int j = 0; j < *rank; j++)
        for (int i = j; i < n; i++)
            factor[(pivots[i] - 1) * *rank + j] = s[j * n + i];
    free(work);
    free(pivots);
    return factor;
}

/* Of a symmetric m [n,n] whose upper triangle is filled. Spoils m. */
static double sum_of_root_eigenvalues(double *m, int n)
{
    int work_size = 66 * n, info = 0;
    double *values = GN_NEW(double, n), *work = GN_NEW(double, work_size), sum = 0;
    dsyev_("N", "L", &n, m, &n, values, work, &work_size, &info, 1, 1);
    for (int i = 0; i < n; i++)
        sum += sqrt(fmax(values[i], 0));
    free(work);
    free(values);
    return info == 0 ? sum : NAN;
}

/* With s1 = F F', s1 s2 has the eigenvalues of the symmetric F' s2 F. Spoils s1. */
static double trace_of_root(double *s1, const double *s2, int n)
{
    int rank = 0;
    double *f = factorise(s1, n, &rank);
    double *s2f = gn_alloc((int64_t)n * rank, sizeof(double)),
           *m = gn_alloc((int64_t)rank * rank, sizeof(double));
    add_product(s2, f, n, n, rank, false, s2f);
    add_product(f, s2f, n, rank, rank, true, m);
    double trace = rank > 0 ? sum_of_root_eigenvalues(m, rank) : 0;
    free(m);
    free(s2f);
    free(f);
    return trace;
}

static double distance(const gn_moments *a, const gn_moments *b, bool unbiased)
{
    int n = a->width;
    double *s1 = covariance(a, unbiased), *s2 = covariance(b, unbiased), sum = 0;
    for (int i = 0; i < n; i++)
        sum += pow(mean(a, i) - mean(b, i), 2) + s1[i * n + i] + s2[i * n + i];
    if (isfinite(sum))
        sum -= 2 * trace_of_root(s1, s2, n);
    free(s2);
    free(s1);
    return sum < 0 ? 0 : sum;
}

double gn_frechet_distance(gn_comm *comm, const gn_moments *a, const gn_moments *b, bool unbiased)
{
    double result = comm->rank == 0 ? distance(a, b, unbiased) : 0;
    gn_comm_broadcast(comm, &result, sizeof result, 0);
    return result;
}
