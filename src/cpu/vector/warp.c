/* ADA's warp and its adjoint. Along an axis, reflecting, enlarging and interpolating come to
 * weights on a few neighbouring pixels of x, so a pixel of y is a small separable window of x. */
#include "cpu/vector/ops.h"

enum { MOST_TAPS = 30, SPAN = MOST_TAPS / 2 + 1 };

/* For positions in [q, q + 1): the weights of U[q] and of U[q + 1] on the pixels from `first`. */
typedef struct {
    float weight[2][SPAN];
    int64_t first;
} axis_entry;

/* An entry for each q from `low` - 1 on; U is zero outside [low, high). */
typedef struct {
    axis_entry *entries;
    int64_t length, low, high, span;
} axis_table;

typedef struct {
    int64_t first, count;
    float weight[SPAN];
} axis_window;

typedef struct {
    const gn_job *job;
    float *x, *y;
    const int64_t *x_shape, *y_shape;
    int64_t bands, thread_floats;
    axis_table rows, columns;
} warp_plan;

static axis_table table_for(int64_t length, int64_t taps)
{
    return (axis_table){NULL, length, -2 * (length - 1), 4 * length - 2,
                        GN_MIN(length, taps / 2 + 1)};
}

static int64_t table_floats(axis_table table)
{
    return padded_row((table.high - table.low + 1) * (int64_t)(sizeof(axis_entry) / sizeof(float)));
}

/* The pixel of x that tap k of U[q] falls on, or -1. Reflection keeps neighbours neighbours. */
static int64_t pixel_under(const axis_table *table, int64_t taps, int64_t q, int64_t k)
{
    int64_t z = q + taps / 2 - 1 - k, i = z / 2, length = table->length;
    if (z % 2 || q < table->low || q >= table->high)
        return -1;
    int64_t pixel = i < 0 ? -i : i < length ? i : 2 * (length - 1) - i;
    return pixel >= 0 && pixel < length ? pixel : -1;
}

static void fill_table(const axis_table *table, const float *taps, int64_t count)
{
    for (int64_t q = table->low - 1; q < table->high; q++) {
        axis_entry entry = {.first = table->length - table->span};
        int64_t pixel[2][MOST_TAPS];
        for (int next = 0; next < 2; next++)
            for (int64_t k = 0; k < count; k++)
                if ((pixel[next][k] = pixel_under(table, count, q + next, k)) >= 0)
                    entry.first = GN_MIN(entry.first, pixel[next][k]);
        for (int next = 0; next < 2; next++)
            for (int64_t k = 0; k < count; k++)
                if (pixel[next][k] >= 0)
                    entry.weight[next][pixel[next][k] - entry.first] += 2 * taps[k];
        table->entries[q - table->low + 1] = entry;
    }
}

INLINE bool find_window(const axis_table *table, float position, axis_window *window)
{
    if (!(position > (float)(table->low - 1) && position < (float)table->high))
        return false;
    float below = floorf(position), share = position - below;
    const axis_entry *entry = &table->entries[(int64_t)below - table->low + 1];
    for (int j = 0; j < table->span; j += LANES)
        store(window->weight + j,
              (1 - share) * load(entry->weight[0] + j) + share * load(entry->weight[1] + j));
    window->first = entry->first;
    window->count = table->span;
    return true;
}

INLINE bool find_windows(const warp_plan *plan, int64_t sample, int64_t row, int64_t column,
                         axis_window *rows, axis_window *columns)
{
    const float *m = (const float *)plan->job->in[1] + 6 * sample;
    float c = (float)column, r = (float)row;
    return find_window(&plan->rows, m[3] * c + m[4] * r + m[5], rows) &&
           find_window(&plan->columns, m[0] * c + m[1] * r + m[2], columns);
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

static warp_plan plan_warp(const gn_kernel *kernel)
{
    bool adjoint = kernel->op == GN_OP_UNWARP;
    const int64_t *x = (adjoint ? kernel->out : kernel->in)->shape.d;
    int64_t taps = kernel->in[2].shape.d[GN_W];
    GN_ASSERT(taps <= MOST_TAPS);
    return (warp_plan){.x_shape = x,
                       .y_shape = (adjoint ? kernel->in : kernel->out)->shape.d,
                       .thread_floats = padded_row(SPAN * x[GN_C] + LANES),
                       .rows = table_for(x[GN_H], taps),
                       .columns = table_for(x[GN_W], taps)};
}

static int64_t warp_scratch(const gn_kernel *kernel, int threads)
{
    warp_plan plan = plan_warp(kernel);
    return threads * plan.thread_floats + table_floats(plan.rows) + table_floats(plan.columns);
}

static void run_warp(const gn_job *job)
{
    bool adjoint = job->kernel->op == GN_OP_UNWARP;
    warp_plan plan = plan_warp(job->kernel);
    plan.job = job;
    plan.x = adjoint ? job->out[0] : job->in[0];
    plan.y = adjoint ? job->in[0] : job->out[0];
    float *tables = job->scratch + job->threads * plan.thread_floats;
    plan.rows.entries = (axis_entry *)tables;
    plan.columns.entries = (axis_entry *)(tables + table_floats(plan.rows));
    fill_table(&plan.rows, job->in[2], job->kernel->in[2].shape.d[GN_W]);
    fill_table(&plan.columns, job->in[2], job->kernel->in[2].shape.d[GN_W]);

    int64_t samples = plan.y_shape[GN_N], lines = samples * plan.y_shape[GN_H];
    int64_t work = 64 * lines * plan.y_shape[GN_W];
    plan.bands = gn_ceil_div(job->threads, samples);
    if (adjoint)
        gn_parallel(job, samples * plan.bands, work, unwarp_bands, &plan);
    else
        gn_parallel(job, lines, work, warp_lines, &plan);
}

const gn_cpu_op PER_ISA(gn_cpu_warp) = {run_warp, warp_scratch};
const gn_cpu_op PER_ISA(gn_cpu_unwarp) = {run_warp, warp_scratch};
