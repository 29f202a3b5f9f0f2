#include "eval/pairwise.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"

enum { BLOCK = 1024, SUBSETS = 100, SUBSET_ROWS = 1000 };

/* `size` distinct rows, on every rank, and which of them are this rank's own. */
typedef struct {
    float *at;
    gn_span mine;
} subset;

static subset draw_subset(gn_comm *comm, const gn_rows *rows, int size, uint64_t key)
{
    subset s = {gn_alloc((int64_t)size * rows->width, sizeof(float))};
    size_t row_bytes = rows->width * sizeof(float);
    int64_t filled = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        gn_span theirs = gn_span_of(rows->total, rank, comm->size), part = {filled, 0};
        for (int i = 0; i < size; i++) {
            int64_t row = gn_random_permute(key, i, rows->total) - theirs.first;
            if (row < 0 || row >= theirs.count)
                continue;
            if (rank == comm->rank)
                memcpy(s.at + filled * rows->width, rows->at + row * rows->width, row_bytes);
            filled++;
        }
        part.count = filled - part.first;
        gn_comm_broadcast(comm, s.at + part.first * rows->width, part.count * row_bytes, rank);
        if (rank == comm->rank)
            s.mine = part;
    }
    return s;
}

/* The kernel summed over this rank's rows of `a` and all rows of `b`, bar a row with itself. */
static double kernel_sum(const subset *a, const subset *b, int size, int width)
{
    float *dots = gn_alloc(a->mine.count * size, sizeof(float));
    gn_dot_rows(a->at + a->mine.first * width, a->mine.count, b->at, size, width, dots);
    double sum = 0;
    for (int64_t i = 0; i < a->mine.count; i++)
        for (int j = 0; j < size; j++) {
            double base = (double)dots[i * size + j] / width + 1;
            if (a != b || a->mine.first + i != j)
                sum += base * base * base;
        }
    free(dots);
    return sum;
}

double gn_kernel_distance(gn_comm *comm, const gn_rows *real, const gn_rows *fake)
{
    int size = (int)GN_MIN(SUBSET_ROWS, GN_MIN(real->total, fake->total)), width = real->width;
    int subsets = size == real->total && size == fake->total ? 1 : SUBSETS;
    double sum = 0;
    for (int i = 0; i < subsets; i++) {
        subset x = draw_subset(comm, fake, size, gn_random_key(i, "kid.fake"));
        subset y = draw_subset(comm, real, size, gn_random_key(i, "kid.real"));
        sum += (kernel_sum(&x, &x, size, width) + kernel_sum(&y, &y, size, width)) / (size - 1) -
               2 * kernel_sum(&x, &y, size, width) / size;
        free(x.at);
        free(y.at);
    }
    gn_comm_reduce_reals(comm, &sum, 1, GN_COMM_SUM);
    return sum / subsets / size;
}

static void square_norms(const float *rows, int64_t count, int width, float *out)
{
    for (int64_t i = 0; i < count; i++) {
        double sum = 0;
        for (const float *x = rows + i * width; x < rows + (i + 1) * width; x++)
            sum += (double)*x * *x;
        out[i] = (float)sum;
    }
}

/* Takes the squared distances from one of this rank's rows to the rows `others` of another set. */
typedef void visitor(void *context, int64_t row, gn_span others, const float *distances);

static void visit_distances(gn_comm *comm, const gn_rows *rows, const gn_rows *to, visitor *visit,
                            void *context)
{
    int width = rows->width;
    float *block = gn_alloc((int64_t)BLOCK * width, sizeof(float)),
          *dots = gn_alloc(BLOCK * BLOCK, sizeof(float));
    float *norms = GN_NEW(float, rows->mine.count), block_norms[BLOCK];
    square_norms(rows->at, rows->mine.count, width, norms);
    for (int64_t start = 0; start < to->total; start += BLOCK) {
        gn_span others = {start, GN_MIN(BLOCK, to->total - start)};
        gn_rows_fetch(comm, to, others, block);
        square_norms(block, others.count, width, block_norms);
        for (int64_t first = 0; first < rows->mine.count; first += BLOCK) {
            int64_t count = GN_MIN(BLOCK, rows->mine.count - first);
            gn_dot_rows(rows->at + first * width, count, block, others.count, width, dots);
#pragma omp parallel for
            for (int64_t i = 0; i < count; i++) {
                float *line = dots + i * others.count;
                for (int64_t j = 0; j < others.count; j++)
                    line[j] = norms[first + i] + block_norms[j] - 2 * line[j];
                visit(context, first + i, others, line);
            }
        }
    }
    free(norms);
    free(dots);
    free(block);
}

typedef struct {
    int kept;
    float *least; /* [rows, kept], rising */
} neighbours;

static void keep_nearest(void *context, int64_t row, gn_span others, const float *distances)
{
    const neighbours *n = context;
    float *least = n->least + row * n->kept;
    for (int64_t j = 0; j < others.count; j++) {
        int place = n->kept - 1;
        if (!(distances[j] < least[place]))
            continue;
        for (; place > 0 && least[place - 1] > distances[j]; place--)
            least[place] = least[place - 1];
        least[place] = distances[j];
    }
}

/* Each row's squared distance to its k-th neighbour, itself being the 0th; on every rank. */
static double *square_radii(gn_comm *comm, const gn_rows *rows, int k)
{
    neighbours n = {k + 1, gn_alloc(rows->mine.count * (k + 1), sizeof(float))};
    for (int64_t i = 0; i < rows->mine.count * n.kept; i++)
        n.least[i] = INFINITY;
    visit_distances(comm, rows, rows, keep_nearest, &n);
    double *radii = GN_NEW(double, rows->total);
    for (int64_t i = 0; i < rows->mine.count; i++)
        radii[rows->mine.first + i] = n.least[i * n.kept + k];
    gn_comm_reduce_reals(comm, radii, (int)rows->total, GN_COMM_SUM);
    free(n.least);
    return radii;
}

typedef struct {
    double *radii;
    bool *inside;
} coverage;

static void mark_inside(void *context, int64_t row, gn_span others, const float *distances)
{
    const coverage *c = context;
    for (int64_t j = 0; j < others.count && !c->inside[row]; j++)
        c->inside[row] = distances[j] <= c->radii[others.first + j];
}

double gn_share_inside(gn_comm *comm, const gn_rows *manifold, const gn_rows *probes, int k)
{
    coverage c = {square_radii(comm, manifold, k), GN_NEW(bool, probes->mine.count)};
    visit_distances(comm, probes, manifold, mark_inside, &c);
    int64_t inside = 0;
    for (int64_t i = 0; i < probes->mine.count; i++)
        inside += c.inside[i];
    gn_comm_reduce_ints(comm, &inside, 1, GN_COMM_SUM);
    free(c.inside);
    free(c.radii);
    return (double)inside / (double)probes->total;
}
