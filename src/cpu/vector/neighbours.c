/* The products of attention to a pixel's neighbours, a line (one row of one sample) at a time. */
#include "cpu/vector/ops.h"

enum { PADDED = (GN_NEIGHBOURS + LANES - 1) / LANES * LANES };

typedef struct {
    int64_t height, width, heads, depth;
    bool swapped;
    const float *first, *second;
    float *result;
} neighbourhood;

/* The pixel that lies `sign` times neighbour j's step from this one, or -1 outside. */
INLINE int64_t neighbour_of(const neighbourhood *n, int64_t line, int64_t column, int j, int sign)
{
    int64_t down = sign * (j / 3 - 1), row = line % n->height + down;
    column += sign * (j % 3 - 1);
    bool inside = row >= 0 && row < n->height && column >= 0 && column < n->width;
    return inside ? (line + down) * n->width + column : -1;
}

static void score_pixel(const neighbourhood *n, int64_t line, int64_t column)
{
    const int64_t depth = n->depth, channels = n->heads * depth, pixel = line * n->width + column;
    const float *queries = (n->swapped ? n->second : n->first) + pixel * channels;
    const float *keys[GN_NEIGHBOURS];
    bool inside[GN_NEIGHBOURS];
    for (int j = 0; j < GN_NEIGHBOURS; j++) {
        int64_t other = neighbour_of(n, line, column, j, 1);
        inside[j] = other >= 0;
        keys[j] = (n->swapped ? n->first : n->second) + (inside[j] ? other : pixel) * channels;
    }
    for (int64_t head = 0; head < n->heads; head++) {
        vec sums[PADDED] = {0};
        for (int64_t at = head * depth, end = at + depth; at < end; at += LANES) {
            vec query = load_part(queries + at, end - at);
            UNROLL
            for (int j = 0; j < GN_NEIGHBOURS; j++)
                sums[j] += query * load_part(keys[j] + at, end - at);
        }
        UNROLL
        for (int j = 0; j < GN_NEIGHBOURS; j++)
            sums[j] = inside[j] ? sums[j] : splat(0);
        float *scores = n->result + (pixel * n->heads + head) * GN_NEIGHBOURS;
        UNROLL
        for (int j = 0; j < GN_NEIGHBOURS; j += LANES) {
            transpose_square(sums + j);
            UNROLL
            for (int lane = 1; lane < LANES; lane++)
                sums[j] += sums[j + lane];
            store_part(scores + j, sums[j], GN_NEIGHBOURS - j);
        }
    }
}

/* Swapped, a pixel collects from those whose neighbour it is, by their scores. */
static void sum_pixel(const neighbourhood *n, int64_t line, int64_t column)
{
    const int64_t depth = n->depth, channels = n->heads * depth, pixel = line * n->width + column;
    const float *values[GN_NEIGHBOURS], *scores[GN_NEIGHBOURS];
    bool inside[GN_NEIGHBOURS];
    for (int j = 0; j < GN_NEIGHBOURS; j++) {
        int64_t other = neighbour_of(n, line, column, j, n->swapped ? -1 : 1);
        inside[j] = other >= 0;
        other = inside[j] ? other : pixel;
        values[j] = n->second + other * channels;
        scores[j] = n->first + (n->swapped ? other : pixel) * n->heads * GN_NEIGHBOURS + j;
    }
    float *result = n->result + pixel * channels;
    for (int64_t head = 0; head < n->heads; head++) {
        vec weights[GN_NEIGHBOURS];
        UNROLL
        for (int j = 0; j < GN_NEIGHBOURS; j++)
            weights[j] = splat(inside[j] ? scores[j][head * GN_NEIGHBOURS] : 0);
        for (int64_t at = head * depth, end = at + depth; at < end; at += LANES) {
            vec sum = splat(0);
            UNROLL
            for (int j = 0; j < GN_NEIGHBOURS; j++)
                sum += weights[j] * load(values[j] + at);
            store_part(result + at, sum, end - at);
        }
    }
}

static void run_lines(const void *context, gn_range lines, int thread)
{
    (void)thread;
    const gn_job *job = context;
    const gn_kernel *kernel = job->kernel;
    const bool scores = kernel->op == GN_OP_NEIGHBOUR_QK;
    const int64_t *wide = kernel->in[1].shape.d;
    const int64_t heads = (scores ? kernel->out : kernel->in)->shape.d[GN_W] / wide[GN_W];
    neighbourhood n = {.height = wide[GN_H],
                       .width = wide[GN_W],
                       .heads = heads,
                       .depth = wide[GN_C] / heads,
                       .swapped = kernel->attrs.neighbour.swapped,
                       .first = job->in[0],
                       .second = job->in[1],
                       .result = job->out[0]};
    for (int64_t line = lines.first; line < lines.end; line++)
        for (int64_t column = 0; column < n.width; column++)
            (scores ? score_pixel : sum_pixel)(&n, line, column);
}

static void run_neighbours(const gn_job *job)
{
    gn_shape wide = job->kernel->in[1].shape;
    gn_parallel(job, wide.d[GN_N] * wide.d[GN_H], 4 * gn_elements(wide), run_lines, job);
}

const gn_cpu_op PER_ISA(gn_cpu_neighbour_qk) = {run_neighbours, NULL};
const gn_cpu_op PER_ISA(gn_cpu_neighbour_av) = {run_neighbours, NULL};
