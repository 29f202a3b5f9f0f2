/* FIR filters, a row of the result at a time: down the columns first, then along the row. */
#include "cpu/vector/ops.h"
#include "cpu/vector/taps.h"

typedef struct {
    const gn_job *job;
    fir_filter filter;
    gn_shape x, y;
    gn_range columns; /* of x, with the zeros beyond its edges */
    int64_t row_floats, term_floats, thread_floats;
} fir_plan;

static fir_plan plan_fir(const gn_kernel *kernel)
{
    fir_plan plan = {.x = kernel->in[0].shape, .y = kernel->out[0].shape};
    fir_filter *f = &plan.filter;
    *f = filter_of(kernel->attrs.fir, NULL, kernel->in[1].shape);
    plan.columns = inputs_of(f, (gn_range){0, plan.y.d[GN_W]});
    int64_t rows = f->separable ? 1 : f->count;
    plan.row_floats = padded_row(gn_length(plan.columns) * plan.x.d[GN_C]);
    plan.term_floats = padded_row((rows + 1) * f->count * TERM_FLOATS);
    plan.thread_floats = plan.term_floats + rows * plan.row_floats;
    return plan;
}

static void filter_rows(const void *context, gn_range lines, int thread)
{
    const fir_plan *plan = context;
    const fir_filter *f = &plan->filter;
    const int64_t *x = plan->x.d, *y = plan->y.d, channels = x[GN_C], up = f->attrs.up;
    float *scratch = plan->job->scratch + thread * plan->thread_floats;
    fir_term *rows = (fir_term *)scratch, *terms = rows + f->count;
    float *buffer = scratch + plan->term_floats;
    fill_run(buffer, 0, plan->thread_floats - plan->term_floats);

    int64_t left = GN_MAX(0, plan->columns.first), margin = (left - plan->columns.first) * channels;
    int64_t floats = GN_MAX(0, GN_MIN(x[GN_W], plan->columns.end) - left) * channels;
    for (int64_t line = lines.first; line < lines.end; line++) {
        fir_reach reach = reach_of(f, line % y[GN_H]);
        int64_t skipped = GN_MAX(0, -reach.first);
        reach =
            (fir_reach){reach.first + skipped, GN_MIN(reach.count, x[GN_H] - reach.first) - skipped,
                        reach.tap + skipped * up};
        for (int64_t r = 0; r < reach.count; r++) {
            int64_t row = line / y[GN_H] * x[GN_H] + reach.first + r;
            rows[r].from = (const float *)plan->job->in[0] + (row * x[GN_W] + left) * channels;
            if (f->separable) {
                rows[r].weight = row_weight(f, reach.tap, r);
            } else {
                copy_run(buffer + r * plan->row_floats + margin, rows[r].from, floats);
                rows[r].from = buffer + r * plan->row_floats;
            }
        }
        /* The first pass fetches this row of y, and the second the next rows of x. */
        int64_t x_row = x[GN_W] * channels, y_row = y[GN_W] * channels;
        float *to = (float *)plan->job->out[0] + line * y_row;
        const float *next = (const float *)plan->job->in[0] +
                            (line / y[GN_H] * x[GN_H] + reach.first + reach.count) * x_row;
        lookahead y_ahead = lookahead_of(to, 1, y_row, 0, gn_ceil_div(x_row, 8 * LANES));
        lookahead x_ahead =
            lookahead_of(next, f->attrs.down, x_row, x_row, gn_ceil_div(y_row, 8 * LANES));
        if (f->separable) {
            filter_line(buffer + margin, (line_shape){1, floats, .ahead = &y_ahead}, rows,
                        reach.count);
            rows[0].from = buffer;
        }
        filter_columns(f, reach, rows, plan->columns.first, (gn_range){0, y[GN_W]},
                       (line_shape){1, channels, channels, channels, &x_ahead}, to, terms);
    }
}

/* A blur that fades leaves zeros at both ends of its taps. */
static void trim(fir_plan *plan)
{
    fir_filter *f = &plan->filter;
    while (f->separable && f->attrs.up == 1 && f->count > 2 && f->taps[0] == 0 &&
           f->taps[f->count - 1] == 0) {
        f->taps++;
        f->count -= 2;
        f->attrs.pad--;
    }
    plan->columns = inputs_of(f, (gn_range){0, plan->y.d[GN_W]});
}

static void run_fir(const gn_job *job)
{
    fir_plan plan = plan_fir(job->kernel);
    plan.job = job;
    plan.filter.taps = job->in[1];
    trim(&plan);
    gn_parallel(job, plan.y.d[GN_N] * plan.y.d[GN_H], gn_elements(plan.x) + gn_elements(plan.y),
                filter_rows, &plan);
}

static int64_t fir_scratch(const gn_kernel *kernel, int threads)
{
    return threads * plan_fir(kernel).thread_floats;
}

const gn_cpu_op PER_ISA(gn_cpu_fir) = {run_fir, fir_scratch};
