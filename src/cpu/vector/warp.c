/* ADA's warp and its adjoint. Along an axis, reflecting, enlarging and interpolating come to
 * weights on a few neighbouring pixels of x, so a pixel of y is a small separable window of x. */
#include "cpu/vector/ops.h"

enum { MOST_TAPS = 30, SPAN = MOST_TAPS / 2 + 1 };

typedef struct {
    int64_t first, count;
    float weight[SPAN];
} axis_window;

typedef struct {
    const gn_job *job;
    float *x, *y;
    const int64_t *x_shape, *y_shape;
    int64_t taps, span, bands, thread_floats;

    /* For a position in [q, q + 1), phase[parity][0] are U[q]'s weights and phase[parity][1] are
     * U[q + 1]'s, on `span` pixels. The parity is that of q + taps / 2 - 1. */
    float phase[2][2][SPAN];
} warp_plan;

/* Folds weights that lie on the reflected copies back onto x. */
static void fold_window(axis_window *window, int64_t length)
{
    axis_window folded = {.first = length};
    int64_t pixel[SPAN], last = -1;
    for (int64_t j = 0; j < window->count; j++) {
        int64_t i = window->first + j;
        pixel[j] = i < 0 ? -i : i < length ? i : 2 * (length - 1) - i;
        if (pixel[j] >= 0 && pixel[j] < length) {
            folded.first = GN_MIN(folded.first, pixel[j]);
            last = GN_MAX(last, pixel[j]);
        }
    }
    for (int64_t j = 0; j < window->count; j++)
        if (pixel[j] >= 0 && pixel[j] < length)
            folded.weight[pixel[j] - folded.first] += window->weight[j];
    folded.count = GN_MAX(0, last + 1 - folded.first);
    *window = folded;
}

INLINE bool find_window(const warp_plan *plan, float position, int64_t length, axis_window *window)
{
    int64_t low = -2 * (length - 1), high = 4 * length - 2;
    if (!(position > (float)(low - 1) && position < (float)high))
        return false;
    float below = floorf(position), share = position - below;
    int64_t q = (int64_t)below, centre = q + plan->taps / 2 - 1;
    float here = q >= low ? 1 - share : 0, next = q + 1 < high ? share : 0;
    const float(*phase)[SPAN] = plan->phase[centre & 1];
    for (int j = 0; j < SPAN; j += LANES)
        store(window->weight + j, here * load(phase[0] + j) + next * load(phase[1] + j));
    window->first = ((centre + 1) >> 1) + 1 - plan->span;
    window->count = plan->span;
    if (window->first < 0 || window->first + window->count > length)
        fold_window(window, length);
    return window->count > 0;
}

INLINE bool find_windows(const warp_plan *plan, int64_t sample, int64_t row, int64_t column,
                         axis_window *rows, axis_window *columns)
{
    const float *m = (const float *)plan->job->in[1] + 6 * sample;
    float c = (float)column, r = (float)row;
    return find_window(plan, m[3] * c + m[4] * r + m[5], plan->x_shape[GN_H], rows) &&
           find_window(plan, m[0] * c + m[1] * r + m[2], plan->x_shape[GN_W], columns);
}

static void warp_lines(const void *context, gn_range lines, int thread)
{
    const warp_plan *plan = context;
    const int64_t *x = plan->x_shape, *y = plan->y_shape, channels = x[GN_C];
    float *strip = plan->job->scratch + thread * plan->thread_floats;
    for (int64_t line = lines.first; line < lines.end; line++) {
        int64_t sample = line / y[GN_H], row = line % y[GN_H];
        float *to = plan->y + line * y[GN_W] * channels;
        for (int64_t column = 0; column < y[GN_W]; column++, to += channels) {
            axis_window rows, columns;
            if (!find_windows(plan, sample, row, column, &rows, &columns)) {
                fill_run(to, 0, channels);
                continue;
            }
            const float *corner =
                plan->x + ((sample * x[GN_H] + rows.first) * x[GN_W] + columns.first) * channels;
            for (int64_t i = 0; i < columns.count * channels; i += LANES) {
                vec sum = splat(0);
                for (int64_t r = 0; r < rows.count; r++)
                    sum += rows.weight[r] * load(corner + r * x[GN_W] * channels + i);
                store(strip + i, sum);
            }
            for (int64_t c = 0; c < channels; c++) {
                float sum = 0;
                for (int64_t j = 0; j < columns.count; j++)
                    sum += columns.weight[j] * strip[j * channels + c];
                to[c] = sum;
            }
        }
    }
}

/* A task owns a band of a sample's rows, and adds to those alone. */
static void unwarp_band(const warp_plan *plan, int64_t sample, gn_range band, float *strip)
{
    const int64_t *x = plan->x_shape, *y = plan->y_shape, channels = x[GN_C];
    const int64_t line = x[GN_W] * channels;
    float *image = plan->x + sample * x[GN_H] * line;
    const float *from = plan->y + sample * y[GN_H] * y[GN_W] * channels;
    fill_run(image + band.first * line, 0, gn_length(band) * line);
    for (int64_t row = 0; row < y[GN_H]; row++)
        for (int64_t column = 0; column < y[GN_W]; column++, from += channels) {
            axis_window rows, columns;
            if (!find_windows(plan, sample, row, column, &rows, &columns))
                continue;
            int64_t first = GN_MAX(band.first, rows.first), floats = columns.count * channels;
            int64_t end = GN_MIN(band.end, rows.first + rows.count);
            for (int64_t j = 0; first < end && j < columns.count; j++)
                for (int64_t c = 0; c < channels; c += LANES)
                    store(strip + j * channels + c, columns.weight[j] * load(from + c));
            for (int64_t r = first; r < end; r++) {
                float *to = image + r * line + columns.first * channels;
                for (int64_t i = 0; i < floats; i += LANES)
                    store_part(to + i, load(to + i) + rows.weight[r - rows.first] * load(strip + i),
                               floats - i);
            }
        }
}

static void unwarp_bands(const void *context, gn_range tasks, int thread)
{
    const warp_plan *plan = context;
    for (int64_t task = tasks.first; task < tasks.end; task++)
        unwarp_band(plan, task / plan->bands,
                    gn_share(plan->x_shape[GN_H], plan->bands, task % plan->bands),
                    plan->job->scratch + thread * plan->thread_floats);
}

static int64_t warp_scratch(const gn_kernel *kernel, int threads)
{
    return threads * padded_row(SPAN * kernel->in[0].shape.d[GN_C] + LANES);
}

static void run_warp(const gn_job *job)
{
    const gn_kernel *kernel = job->kernel;
    const float *taps = job->in[2];
    bool adjoint = kernel->op == GN_OP_UNWARP;
    warp_plan plan = {
        .job = job,
        .x = adjoint ? job->out[0] : job->in[0],
        .y = adjoint ? job->in[0] : job->out[0],
        .x_shape = (adjoint ? kernel->out : kernel->in)->shape.d,
        .y_shape = (adjoint ? kernel->in : kernel->out)->shape.d,
        .taps = kernel->in[2].shape.d[GN_W],
        .thread_floats = warp_scratch(kernel, 1),
    };
    GN_ASSERT(plan.taps <= MOST_TAPS);
    plan.span = plan.taps / 2 + 1;
    for (int parity = 0; parity < 2; parity++)
        for (int next = 0; next < 2; next++)
            for (int64_t j = 0; j < plan.span; j++) {
                int64_t k = next - parity + 2 * (plan.span - 1 - j);
                plan.phase[parity][next][j] = k >= 0 && k < plan.taps ? 2 * taps[k] : 0;
            }
    int64_t samples = plan.y_shape[GN_N], lines = samples * plan.y_shape[GN_H];
    int64_t work = 64 * lines * plan.y_shape[GN_W];
    plan.bands = gn_ceil_div(job->threads, samples);
    if (adjoint)
        gn_parallel(job, samples * plan.bands, work, unwarp_bands, &plan);
    else
        gn_parallel(job, lines, work, warp_lines, &plan);
}

const gn_cpu_op PER_ISA(gn_cpu_warp) = {run_warp, warp_scratch};
