/* StyleGAN3's filtered activation. A task takes one vector of channels down a strip of columns, a
 * chunk of rows at a time. A separable filter enlarges down the columns first, and shrinks down
 * them last. So the enlarged tensor is made, activated and filtered again a few rows at a time, in
 * the first cache. */
#include "cpu/vector/functions.h"
#include "cpu/vector/ops.h"
#include "cpu/vector/taps.h"

enum {
    STRIP = 192, /* columns of the enlarged tensor, roughly */
    CHUNK = 32,  /* its rows */
    GROUP = 4,   /* those of them that are in the first cache */
};

/* A vector's signs: a bit a lane for "positive", then one for "not clamped". */
#if LANES == 16
typedef uint32_t sign_bits;
#elif LANES == 8
typedef uint16_t sign_bits;
#else
typedef uint8_t sign_bits;
#endif

/* A part of a picture whose pixels are one vector each. */
typedef struct {
    float *at;
    int64_t row; /* a distance */
    gn_range rows, columns;
} plane;

/* x, and that enlarged down the columns; the middle; and what the second filter reads and makes. */
enum { INPUT, TALL, MIDDLE, KEPT, OUTPUT, PLANES };

typedef struct {
    const gn_job *job;
    gn_filtered_attrs attrs;
    fir_filter first, second; /* without their gains */
    int64_t strip, strips, chunk, blocks;
    int64_t row[PLANES], start[PLANES], thread_floats;
} filtered_plan;

typedef struct {
    const filtered_plan *plan;
    plane planes[PLANES];
    fir_term *rows, *terms;
    const float *x;   /* the task's sample and channels */
    float *y;         /* likewise, or NULL */
    sign_bits *signs; /* likewise */
    vec after, before, bias;
    int64_t lanes;
    gn_range columns;  /* of the middle, those that exist */
    int64_t signs_end; /* from this column on, the next strip writes the signs */
} strip_state;

static float *pixel_of(const plane *p, int64_t row, int64_t column)
{
    return p->at + (row - p->rows.first) * p->row + (column - p->columns.first) * LANES;
}

static gn_range within(gn_range range, int64_t length)
{
    int64_t first = GN_MIN(GN_MAX(range.first, 0), range.end);
    return (gn_range){first, GN_MAX(first, GN_MIN(range.end, length))};
}

/* These three fill the given rows and columns of `to`. */

static void filter_down(const strip_state *s, const fir_filter *f, const plane *from,
                        const plane *to, gn_range rows, gn_range columns)
{
    fir_term top = {pixel_of(from, from->rows.first, columns.first)};
    line_shape line = {1, LANES, from->row, to->row, NULL, gn_length(columns) - 1, LANES, LANES};
    filter_columns(f, (fir_reach){0}, &top, from->rows.first, rows, line,
                   pixel_of(to, rows.first, columns.first), s->terms);
}

static void filter_across(const strip_state *s, const fir_filter *f, const plane *from,
                          const plane *to, gn_range rows, gn_range columns)
{
    fir_term left = {pixel_of(from, rows.first, from->columns.first)};
    line_shape line = {1, LANES, LANES, LANES, NULL, gn_length(rows) - 1, from->row, to->row};
    filter_columns(f, (fir_reach){0}, &left, from->columns.first, columns, line,
                   pixel_of(to, rows.first, columns.first), s->terms);
}

static void filter_both_ways(const strip_state *s, const fir_filter *f, const plane *from,
                             const plane *to, gn_range rows, gn_range columns)
{
    const int64_t up = f->attrs.up;
    for (int64_t row = rows.first; row < GN_MIN(rows.end, rows.first + up); row++) {
        fir_reach reach = reach_of(f, row);
        for (int64_t r = 0; r < reach.count; r++)
            s->rows[r].from = pixel_of(from, reach.first + r, from->columns.first);
        line_shape line = {1, LANES, LANES, LANES, .more = (rows.end - 1 - row) / up};
        line.from_line = f->attrs.down * from->row, line.to_line = up * to->row;
        filter_columns(f, reach, s->rows, from->columns.first, columns, line,
                       pixel_of(to, row, columns.first), s->terms);
    }
}

static void read_rows(strip_state *s, gn_range rows)
{
    const int64_t *x = s->plan->job->kernel->in[0].shape.d, channels = x[GN_C];
    const vec before = s->before, bias = s->bias;
    const ivec used = first_lanes(s->lanes);
    plane *p = &s->planes[INPUT];
    p->rows = rows;
    for (int64_t row = rows.first; row < rows.end; row++) {
        gn_range inside = within(p->columns, row >= 0 && row < x[GN_H] ? x[GN_W] : 0);
        float *to = pixel_of(p, row, inside.first);
        fill_run(pixel_of(p, row, p->columns.first), 0, (inside.first - p->columns.first) * LANES);
        for (int64_t column = inside.first; column < inside.end; column++, to += LANES) {
            vec pixel = load(s->x + (row * x[GN_W] + column) * channels);
            store(to, (vec)((ivec)pixel & used) * before + bias);
        }
        fill_run(to, 0, (p->columns.end - inside.end) * LANES);
    }
}

static void write_rows(const strip_state *s, gn_range rows)
{
    const int64_t *y = s->plan->job->kernel->out[0].shape.d, channels = y[GN_C], lanes = s->lanes;
    const plane *p = &s->planes[OUTPUT];
    const int64_t count = gn_length(p->columns);
    const vec after = s->after;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const float *from = pixel_of(p, row, p->columns.first);
        float *to = s->y + (row * y[GN_W] + p->columns.first) * channels;
        for (int64_t i = 0; i < count; i++)
            store_part(to + i * channels, load(from + i * LANES) * after, lanes);
    }
}

/* A task reads and writes a part of each pixel, which the hardware does not foresee. So activating
 * a row of the middle fetches a row of pixels: in turn one of the next chunk's x, and one of y. */
typedef struct {
    const float *next, *last;
    int64_t step;
} pixel_run;

static pixel_run pixels_ahead(const strip_state *s, int64_t row)
{
    const filtered_plan *plan = s->plan;
    const bool of_y = row % 2 && s->y;
    const int64_t *shape = (of_y ? plan->job->kernel->out : plan->job->kernel->in)->shape.d;
    const plane *p = &s->planes[of_y ? OUTPUT : INPUT];
    int64_t turn = (row - s->planes[TALL].rows.first) / 2;
    row = GN_MAX(0, GN_MIN((of_y ? p->rows.first : p->rows.end) + turn, shape[GN_H] - 1));
    gn_range columns = within(p->columns, shape[GN_W]);
    const float *line = (of_y ? s->y : s->x) + row * shape[GN_W] * shape[GN_C];
    return (pixel_run){line + columns.first * shape[GN_C], line + columns.end * shape[GN_C],
                       shape[GN_C]};
}

INLINE void fetch(pixel_run *run)
{
    if (run->next < run->last) {
        __builtin_prefetch(run->next, 0, 2);
        run->next += run->step;
    }
}

static void activate(const strip_state *s, float *row, sign_bits *signs, pixel_run ahead)
{
    const float slope = s->plan->attrs.slope, gain = s->plan->attrs.gain;
    const float limit = s->plan->attrs.limit;
    const int64_t end = s->columns.end, signs_end = GN_MIN(s->signs_end, end);
    int64_t column = s->columns.first;
    for (; signs && column < signs_end; column++, row += LANES) {
        vec y = vec_act(load(row), slope, gain, limit);
        fetch(&ahead);
        store(row, y);
        signs[column] = (sign_bits)(bits_if_less(splat(0), y) |
                                    bits_if_less(magnitude(y), splat(limit)) << LANES);
    }
    for (; column < end; column++, row += LANES) {
        fetch(&ahead);
        store(row, vec_act(load(row), slope, gain, limit));
    }
}

static void mask(const strip_state *s, float *row, const sign_bits *signs, pixel_run ahead)
{
    const vec positive = splat(s->plan->attrs.gain), negative = positive * s->plan->attrs.slope;
    for (int64_t column = s->columns.first, end = s->columns.end; column < end; column++) {
        fetch(&ahead);
        uint32_t bits = signs[column];
        vec slope = choose_by_bits(bits, positive, negative);
        store(row, load(row) * choose_by_bits(bits >> LANES, slope, splat(0)));
        row += LANES;
    }
}

/* Rows of the middle that exist, into the plane that the second filter's last pass reads. */
static void make_group(strip_state *s, gn_range rows)
{
    const filtered_plan *plan = s->plan;
    plane *kept = &s->planes[KEPT], *middle = plan->second.separable ? &s->planes[MIDDLE] : kept;
    s->planes[MIDDLE].rows = rows;
    if (plan->first.separable)
        filter_across(s, &plan->first, &s->planes[TALL], middle, rows, s->columns);
    else
        filter_both_ways(s, &plan->first, &s->planes[INPUT], middle, rows, s->columns);
    for (int64_t row = rows.first; row < rows.end; row++) {
        float *pixels = pixel_of(middle, row, s->columns.first);
        sign_bits *signs = s->signs ? s->signs + row * plan->attrs.width : NULL;
        if (plan->job->kernel->op == GN_OP_FILTERED_ACT)
            activate(s, pixels, signs, pixels_ahead(s, row));
        else if (signs)
            mask(s, pixels, signs, pixels_ahead(s, row));
        fill_run(pixel_of(middle, row, middle->columns.first), 0,
                 (s->columns.first - middle->columns.first) * LANES);
        fill_run(pixel_of(middle, row, s->columns.end), 0,
                 (middle->columns.end - s->columns.end) * LANES);
    }
    if (plan->second.separable && s->y)
        filter_across(s, &plan->second, middle, kept, rows, kept->columns);
}

/* Moves the kept rows on to these, and makes those that are new. */
static void keep_rows(strip_state *s, gn_range rows)
{
    const filtered_plan *plan = s->plan;
    plane *kept = &s->planes[KEPT], *tall = &s->planes[TALL];
    int64_t old = GN_MAX(0, kept->rows.end - rows.first);
    if (old > 0)
        memmove(kept->at, pixel_of(kept, rows.first, kept->columns.first),
                (size_t)(old * kept->row) * sizeof(float));
    kept->rows = rows;
    rows.first += old;
    gn_range made = within(rows, gn_length(s->columns) > 0 ? plan->attrs.height : 0);
    fill_run(kept->at + old * kept->row, 0, (made.first - rows.first) * kept->row);
    fill_run(pixel_of(kept, made.end, kept->columns.first), 0, (rows.end - made.end) * kept->row);
    if (gn_length(made) == 0)
        return;
    read_rows(s, inputs_of(&plan->first, made));
    tall->rows = made;
    if (plan->first.separable)
        filter_down(s, &plan->first, &s->planes[INPUT], tall, made, tall->columns);
    for (int64_t row = made.first; row < made.end; row += GROUP)
        make_group(s, (gn_range){row, GN_MIN(row + GROUP, made.end)});
}

/* Of input `after` + `number`, or neutral where the op has none. */
static vec scaling(const gn_job *job, int number, int64_t first, int64_t lanes, float neutral)
{
    int i = gn_filtered_after_input(job->kernel->op) + number;
    return i < job->kernel->inputs ? load_part((const float *)job->in[i] + first, lanes)
                                   : splat(neutral);
}

static void find_operands(strip_state *s, int64_t sample, int64_t block)
{
    const gn_job *job = s->plan->job;
    const gn_kernel *kernel = job->kernel;
    const gn_filtered_attrs *attrs = &s->plan->attrs;
    const int64_t *x = kernel->in[0].shape.d, *y = kernel->out[0].shape.d, channels = y[GN_C];
    const int64_t first = block * LANES, own = sample * channels + first;
    s->lanes = GN_MIN(LANES, channels - first);
    s->x = (const float *)job->in[0] + sample * x[GN_H] * x[GN_W] * channels + first;
    if (job->out[0])
        s->y = (float *)job->out[0] + sample * y[GN_H] * y[GN_W] * channels + first;
    s->after = scaling(job, 0, own, s->lanes, 1) * attrs->second.gain;
    s->before = scaling(job, 1, own, s->lanes, 1) * attrs->first.gain;
    s->bias = scaling(job, 2, first, s->lanes, 0) * attrs->first.gain;

    char *signs = kernel->op == GN_OP_FILTERED_MASK ? job->in[3]
                  : kernel->outputs > 1             ? job->out[1]
                                                    : NULL;
    int64_t height = attrs->height, width = attrs->width;
    int64_t sample_bytes = height * gn_round_up(width, 16) * 4 * gn_ceil_div(channels, 16);
    if (signs)
        s->signs = (sign_bits *)(signs + sample * sample_bytes) + block * height * width;
}

static void run_strip(strip_state *s, gn_range columns)
{
    const filtered_plan *plan = s->plan;
    const fir_filter *second = &plan->second;
    const int64_t *y = plan->job->kernel->out[0].shape.d;
    plane *planes = s->planes, *output = &planes[OUTPUT];
    planes[MIDDLE].columns = inputs_of(second, columns);
    s->columns = within(planes[MIDDLE].columns, plan->attrs.width);
    s->signs_end = columns.end < y[GN_W] ? reach_of(second, columns.end).first : plan->attrs.width;
    planes[INPUT].columns = planes[TALL].columns = inputs_of(&plan->first, s->columns);
    planes[KEPT].columns = second->separable ? columns : planes[MIDDLE].columns;
    planes[KEPT].rows.end = reach_of(second, 0).first;
    output->columns = columns;
    for (int64_t chunk = 0; chunk * plan->chunk < y[GN_H]; chunk++) {
        output->rows = gn_piece(y[GN_H], plan->chunk, chunk);
        keep_rows(s, inputs_of(second, output->rows));
        if (!s->y)
            continue;
        (second->separable ? filter_down : filter_both_ways)(s, second, &planes[KEPT], output,
                                                             output->rows, columns);
        write_rows(s, output->rows);
    }
}

static int64_t most_taps(const filtered_plan *plan)
{
    return GN_MAX(plan->first.count, plan->second.count);
}

static void run_strips(const void *context, gn_range tasks, int thread)
{
    const filtered_plan *plan = context;
    float *scratch = plan->job->scratch + thread * plan->thread_floats;
    int64_t width = plan->job->kernel->out[0].shape.d[GN_W];
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        strip_state s = {.plan = plan, .rows = (fir_term *)scratch};
        s.terms = s.rows + most_taps(plan);
        for (int i = 0; i < PLANES; i++)
            s.planes[i] = (plane){scratch + plan->start[i], plan->row[i]};
        int64_t rest = task / plan->blocks;
        find_operands(&s, rest / plan->strips, task % plan->blocks);
        run_strip(&s, gn_piece(width, plan->strip, rest % plan->strips));
    }
}

static int64_t most_inputs(const fir_filter *f, int64_t outputs)
{
    return gn_ceil_div((outputs - 1) * f->attrs.down + f->count, f->attrs.up);
}

static void add_plane(filtered_plan *plan, int which, int64_t rows, int64_t columns)
{
    plan->row[which] = padded_row(columns * LANES);
    plan->start[which] = plan->thread_floats;
    plan->thread_floats += rows * plan->row[which];
}

static filtered_plan plan_filtered(const gn_kernel *kernel)
{
    const int64_t *y = kernel->out[0].shape.d;
    filtered_plan plan = {.attrs = kernel->attrs.filtered};
    plan.first = filter_of(plan.attrs.first, NULL, kernel->in[1].shape);
    plan.second = filter_of(plan.attrs.second, NULL, kernel->in[2].shape);
    plan.first.attrs.gain = plan.second.attrs.gain = 1;
    const int64_t down = plan.attrs.second.down, taps = most_taps(&plan);
    plan.strip = gn_even_size(y[GN_W], GN_MAX(STRIP / down, 32), 8);
    plan.chunk = GN_MAX(CHUNK / down, 8);
    plan.strips = gn_ceil_div(y[GN_W], plan.strip);
    plan.blocks = gn_ceil_div(y[GN_C], LANES);

    int64_t rows = most_inputs(&plan.second, plan.chunk);
    int64_t columns = most_inputs(&plan.second, plan.strip);
    plan.thread_floats = padded_row((taps + 1) * taps * TERM_FLOATS);
    add_plane(&plan, INPUT, most_inputs(&plan.first, rows), most_inputs(&plan.first, columns));
    add_plane(&plan, TALL, rows, most_inputs(&plan.first, columns));
    add_plane(&plan, MIDDLE, GROUP, columns);
    add_plane(&plan, KEPT, rows, plan.second.separable ? plan.strip : columns);
    add_plane(&plan, OUTPUT, plan.chunk, plan.strip);
    return plan;
}

static void run_filtered(const gn_job *job)
{
    filtered_plan plan = plan_filtered(job->kernel);
    plan.job = job;
    plan.first.taps = job->in[1];
    plan.second.taps = job->in[2];
    gn_shape y = job->kernel->out[0].shape;
    gn_parallel(job, y.d[GN_N] * plan.strips * plan.blocks, 16 * gn_elements(y), run_strips, &plan);
}

static int64_t filtered_scratch(const gn_kernel *kernel, int threads)
{
    return threads * plan_filtered(kernel).thread_floats;
}

const gn_cpu_op PER_ISA(gn_cpu_filtered_act) = {run_filtered, filtered_scratch};
const gn_cpu_op PER_ISA(gn_cpu_filtered_mask) = {run_filtered, filtered_scratch};
