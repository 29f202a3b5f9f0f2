/* The distances on more rows than one block or subset holds. tests/test_eval.py also runs this
 * program on three ranks. */
#include "unit.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "eval/frechet.h"
#include "eval/pairwise.h"

enum { REALS = 1301, FAKES = 1100, WIDTH = 3, WIDE = 150 };

static gn_comm *comm;

static float *draw(int count, int width, float mean, float deviation)
{
    float *values = gn_alloc((size_t)count * width, sizeof(float));
    gn_fill_normal(values, (int64_t)count * width, count, mean, deviation);
    return values;
}

static gn_rows deal(const float *all, int count)
{
    gn_rows rows = gn_rows_new(comm, count, WIDTH);
    memcpy(rows.at, all + rows.mine.first * WIDTH, rows.mine.count * WIDTH * sizeof(float));
    return rows;
}

static double distance(const float *a, const float *b)
{
    return pow(a[0] - b[0], 2) + pow(a[1] - b[1], 2) + pow(a[2] - b[2], 2);
}

static double plain_share_inside(const float *manifold, const float *probes, int k)
{
    bool inside[FAKES] = {0};
    int count = 0;
    for (const float *centre = manifold; centre < manifold + REALS * WIDTH; centre += WIDTH) {
        double radius = -1;
        for (int n = 0; n <= k; n++) {
            double next = INFINITY;
            for (int j = 0; j < REALS; j++)
                if (distance(centre, manifold + j * WIDTH) > radius)
                    next = fmin(next, distance(centre, manifold + j * WIDTH));
            radius = next;
        }
        for (int i = 0; i < FAKES; i++)
            if (!inside[i] && distance(centre, probes + i * WIDTH) <= radius)
                count += inside[i] = true;
    }
    return (double)count / FAKES;
}

static double plain_mean_kernel(const float *a, int m, const float *b, int n)
{
    double sum = 0;
    for (const float *x = a; x < a + m * WIDTH; x += WIDTH)
        for (const float *y = b; y < b + n * WIDTH; y += WIDTH)
            sum += x == y ? 0 : pow((x[0] * y[0] + x[1] * y[1] + x[2] * y[2]) / WIDTH + 1, 3);
    return sum / m / (n - (a == b));
}

GN_TEST(pairwise_scores_match_plain_loops)
{
    float *reals = draw(REALS, WIDTH, 0, 1), *fakes = draw(FAKES, WIDTH, 1, 1.2F);
    gn_rows real = deal(reals, REALS), fake = deal(fakes, FAKES);
    double precision = plain_share_inside(reals, fakes, 3);
    assert_true(precision > 0.5 && precision < 0.95);
    assert_true(fabs(gn_share_inside(comm, &real, &fake, 3) - precision) < 0.5 / FAKES);

    double mmd = plain_mean_kernel(reals, REALS, reals, REALS) +
                 plain_mean_kernel(fakes, FAKES, fakes, FAKES) -
                 2 * plain_mean_kernel(reals, REALS, fakes, FAKES);
    /* Subsets estimate it without bias, each to about 4%, and there are a hundred. */
    assert_true(fabs(gn_kernel_distance(comm, &real, &fake) / mmd - 1) < 0.02);
    free(real.at);
    free(fake.at);
    free(reals);
    free(fakes);
}

static gn_moments moments_of(const float *rows)
{
    gn_moments moments = gn_moments_new(WIDE);
    gn_span mine = gn_span_of(REALS, comm->rank, comm->size);
    gn_moments_add(&moments, rows + mine.first * WIDE, mine.count);
    gn_moments_merge(comm, &moments);
    return moments;
}

/* Doubling moves the mean by m, and each deviation by itself: the distance is the mean of |x|^2. */
GN_TEST(the_frechet_distance_to_a_doubled_copy_is_the_mean_square)
{
    float *rows = draw(REALS, WIDE, 0.5F, 1);
    gn_moments plain = moments_of(rows);
    double square = 0;
    for (int i = 0; i < REALS * WIDE; i++) {
        square += (double)rows[i] * rows[i] / REALS;
        rows[i] *= 2;
    }
    gn_moments doubled = moments_of(rows);
    assert_true(fabs(gn_frechet_distance(comm, &plain, &doubled, false) / square - 1) < 1e-10);
    free(plain.sums);
    free(doubled.sums);
    free(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pairwise_scores_match_plain_loops),
        cmocka_unit_test(the_frechet_distance_to_a_doubled_copy_is_the_mean_square),
    };
    comm = gn_comm_start();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    gn_comm_finish(comm);
    return failed;
}
