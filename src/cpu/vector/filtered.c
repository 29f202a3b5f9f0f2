/* StyleGAN3's filtered activation. A task takes one vector of channels down a strip of columns.
 * Each of the two filters keeps just the rows that it still needs, in a ring that stays in the
 * cache, so the enlarged tensor exists one row of a strip at a time. */
#include "cpu/vector/functions.h"
#include "cpu/vector/ops.h"
#include "cpu/vector/taps.h"

enum { STRIP = 32 };

/* A vector's signs: a bit a lane for "positive", then one for "not clamped". */
#if LANES == 16
typedef uint32_t sign_bits;
#elif LANES == 8
typedef uint16_t sign_bits;
#else
typedef uint8_t sign_bits;
#endif

/* A filter that is fed a row at a time. A separable one filters each row as it arrives. */
typedef struct {
    fir_filter filter;
    gn_range inputs, outputs; /* columns */
    int64_t slots, row_floats, next_row;
    float *incoming, *ring;
    fir_term *rows, *terms;
} stage;

typedef struct {
    const gn_job *job;
    gn_filtered_attrs attrs;
    stage first, second;
    int64_t strip, strips, blocks, thread_floats;
} filtered_plan;

static int64_t term_floats(const stage *s)
{
    return padded_row((s->filter.count + 1) * s->filter.count * TERM_FLOATS);
}

/* Gives the floats that the stage needs for up to `outputs` columns. */
static int64_t size_stage(stage *s, int64_t outputs, int64_t *inputs)
{
    gn_fir_attrs attrs = s->filter.attrs;
    *inputs = gn_ceil_div((outputs - 1) * attrs.down + s->filter.count, attrs.up);
    s->slots = gn_ceil_div(s->filter.count, attrs.up);
    s->row_floats = padded_row(GN_MAX(*inputs, outputs) * LANES);
    return term_floats(s) + (s->slots + 1) * s->row_floats;
}

static float *start_stage(stage *s, gn_range outputs, int64_t first_row, float *scratch)
{
    s->outputs = outputs;
    s->inputs = inputs_of(&s->filter, outputs);
    s->next_row = reach_of(&s->filter, first_row).first;
    s->rows = (fir_term *)scratch;
    s->terms = s->rows + s->filter.count;
    s->incoming = scratch + term_floats(s);
    s->ring = s->incoming + s->row_floats;
    return s->ring + s->slots * s->row_floats;
}

static float *slot_of(const stage *s, int64_t row)
{
    return s->ring + (row - gn_floor_div(row, s->slots) * s->slots) * s->row_floats;
}

/* Write the next row here, then accept it. */
static float *next_row(const stage *s)
{
    return s->filter.separable ? s->incoming : slot_of(s, s->next_row);
}

static void accept_row(stage *s)
{
    if (s->filter.separable)
        filter_columns(&s->filter, (fir_reach){0}, &(fir_term){s->incoming}, s->inputs.first,
                       s->outputs, (line_shape){1, LANES, LANES, LANES}, slot_of(s, s->next_row),
                       s->terms);
    s->next_row++;
}

static void emit_row(const stage *s, fir_reach reach, float *to, int64_t lanes, int64_t step)
{
    const fir_filter *f = &s->filter;
    const float *slot = slot_of(s, reach.first), *end = s->ring + s->slots * s->row_floats;
    for (int64_t r = 0; r < reach.count; r++) {
        s->rows[r] = (fir_term){slot, row_weight(f, reach.tap, r)};
        slot = slot + s->row_floats == end ? s->ring : slot + s->row_floats;
    }
    line_shape line = {gn_length(s->outputs), lanes, LANES, step};
    if (f->separable)
        filter_line(to, line, s->rows, reach.count);
    else
        filter_columns(f, reach, s->rows, s->inputs.first, s->outputs, line, to, s->terms);
}

typedef struct {
    const filtered_plan *plan;
    stage first, second;
    const float *x;   /* the task's sample and channels */
    sign_bits *signs; /* likewise, or NULL */
    vec after, before, bias;
    int64_t lanes;
    int64_t signs_end; /* from this column on, the next strip writes the signs */
} strip_state;

static void feed_first(strip_state *strip)
{
    const int64_t *x = strip->plan->job->kernel->in[0].shape.d, channels = x[GN_C];
    stage *s = &strip->first;
    int64_t row = s->next_row, width = row >= 0 && row < x[GN_H] ? x[GN_W] : 0;
    const float *from = strip->x + row * width * channels;
    const vec before = strip->before, bias = strip->bias;
    float *to = next_row(s);
    for (int64_t column = s->inputs.first; column < s->inputs.end; column++, to += LANES) {
        bool inside = column >= 0 && column < width;
        if (inside)
            __builtin_prefetch(from + (column + width) * channels);
        store(to, inside ? load_part(from + column * channels, strip->lanes) * before + bias
                         : splat(0));
    }
    accept_row(s);
}

static void activate(const strip_state *strip, float *row, sign_bits *signs, gn_range columns)
{
    const float slope = strip->plan->attrs.slope, gain = strip->plan->attrs.gain;
    const float limit = strip->plan->attrs.limit;
    const int64_t signs_end = strip->signs_end;
    const vec after = strip->after;
    for (int64_t column = columns.first; column < columns.end; column++, row += LANES) {
        vec y = vec_act(load(row), slope, gain, limit);
        store(row, y * after);
        if (signs && column < signs_end)
            signs[column] = (sign_bits)(bits_if_less(splat(0), y) |
                                        bits_if_less(magnitude(y), splat(limit)) << LANES);
    }
}

static void mask(const strip_state *strip, float *row, const sign_bits *signs, gn_range columns)
{
    vec positive = strip->after * strip->plan->attrs.gain,
        negative = positive * strip->plan->attrs.slope;
    for (int64_t column = columns.first; column < columns.end; column++, row += LANES) {
        uint32_t bits = signs[column];
        vec slope = choose_by_bits(bits, positive, negative);
        store(row, load(row) * choose_by_bits(bits >> LANES, slope, splat(0)));
    }
}

static void feed_second(strip_state *strip)
{
    const filtered_plan *plan = strip->plan;
    stage *first = &strip->first, *second = &strip->second;
    int64_t row = second->next_row, floats = gn_length(second->inputs) * LANES;
    float *to = next_row(second);
    if (row < 0 || row >= plan->attrs.height || gn_length(first->outputs) <= 0) {
        fill_run(to, 0, floats);
    } else {
        fir_reach reach = reach_of(&first->filter, row);
        while (first->next_row < reach.first + reach.count)
            feed_first(strip);
        int64_t before = (first->outputs.first - second->inputs.first) * LANES;
        int64_t end = before + gn_length(first->outputs) * LANES;
        fill_run(to, 0, before);
        fill_run(to + end, 0, floats - end);
        emit_row(first, reach, to + before, LANES, LANES);
        sign_bits *signs = strip->signs ? strip->signs + row * plan->attrs.width : NULL;
        if (plan->job->kernel->op == GN_OP_FILTERED_ACT)
            activate(strip, to + before, signs, first->outputs);
        else if (signs)
            mask(strip, to + before, signs, first->outputs);
    }
    accept_row(second);
}

/* Of input `after` + `number`, or neutral where the op has none. */
static vec scaling(const gn_job *job, int number, int64_t first, int64_t lanes, float neutral)
{
    int i = gn_filtered_after_input(job->kernel->op) + number;
    return i < job->kernel->inputs ? load_part((const float *)job->in[i] + first, lanes)
                                   : splat(neutral);
}

static void run_strip(const filtered_plan *plan, int64_t sample, int64_t block, gn_range columns,
                      float *scratch)
{
    const gn_job *job = plan->job;
    const int64_t *x = job->kernel->in[0].shape.d, *y = job->kernel->out[0].shape.d;
    const int64_t channels = y[GN_C], width = plan->attrs.width, height = plan->attrs.height;
    strip_state strip = {plan, plan->first, plan->second};
    strip.x = (const float *)job->in[0] + sample * x[GN_H] * x[GN_W] * channels + block * LANES;
    strip.lanes = GN_MIN(LANES, channels - block * LANES);
    strip.after = scaling(job, 0, sample * channels + block * LANES, strip.lanes, 1);
    strip.before = scaling(job, 1, sample * channels + block * LANES, strip.lanes, 1);
    strip.bias = scaling(job, 2, block * LANES, strip.lanes, 0);
    strip.signs_end =
        columns.end < y[GN_W] ? reach_of(&plan->second.filter, columns.end).first : width;
    char *signs = job->kernel->op == GN_OP_FILTERED_MASK ? job->in[3]
                  : job->kernel->outputs > 1             ? job->out[1]
                                                         : NULL;
    int64_t sample_bytes = height * gn_round_up(width, 16) * 4 * gn_ceil_div(channels, 16);
    if (signs)
        strip.signs = (sign_bits *)(signs + sample * sample_bytes) + block * height * width;

    stage *second = &strip.second;
    scratch = start_stage(second, columns, 0, scratch);
    gn_range middle = {GN_MAX(0, second->inputs.first), GN_MIN(width, second->inputs.end)};
    start_stage(&strip.first, middle, GN_MAX(0, second->next_row), scratch);
    for (int64_t row = 0; row < y[GN_H]; row++) {
        fir_reach reach = reach_of(&second->filter, row);
        while (second->next_row < reach.first + reach.count)
            feed_second(&strip);
        int64_t pixel = (sample * y[GN_H] + row) * y[GN_W] + columns.first;
        if (job->out[0])
            emit_row(second, reach, (float *)job->out[0] + pixel * channels + block * LANES,
                     strip.lanes, channels);
    }
}

static void run_strips(const void *context, gn_range tasks, int thread)
{
    const filtered_plan *plan = context;
    int64_t width = plan->job->kernel->out[0].shape.d[GN_W];
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        int64_t rest = task / plan->blocks;
        run_strip(plan, rest / plan->strips, task % plan->blocks,
                  gn_piece(width, plan->strip, rest % plan->strips),
                  plan->job->scratch + thread * plan->thread_floats);
    }
}

static filtered_plan plan_filtered(const gn_kernel *kernel)
{
    const int64_t *y = kernel->out[0].shape.d;
    filtered_plan plan = {.attrs = kernel->attrs.filtered};
    plan.first.filter = filter_of(plan.attrs.first, NULL, kernel->in[1].shape);
    plan.second.filter = filter_of(plan.attrs.second, NULL, kernel->in[2].shape);
    plan.strip = gn_even_size(y[GN_W], STRIP, 4);
    plan.strips = gn_ceil_div(y[GN_W], plan.strip);
    plan.blocks = gn_ceil_div(y[GN_C], LANES);
    int64_t middle = 0, inputs = 0;
    plan.thread_floats = size_stage(&plan.second, plan.strip, &middle);
    plan.thread_floats += size_stage(&plan.first, middle, &inputs);
    return plan;
}

static void run_filtered(const gn_job *job)
{
    filtered_plan plan = plan_filtered(job->kernel);
    plan.job = job;
    plan.first.filter.taps = job->in[1];
    plan.second.filter.taps = job->in[2];
    gn_shape y = job->kernel->out[0].shape;
    gn_parallel(job, y.d[GN_N] * plan.strips * plan.blocks, 16 * gn_elements(y), run_strips, &plan);
}

static int64_t filtered_scratch(const gn_kernel *kernel, int threads)
{
    return threads * plan_filtered(kernel).thread_floats;
}

const gn_cpu_op PER_ISA(gn_cpu_filtered_act) = {run_filtered, filtered_scratch};
const gn_cpu_op PER_ISA(gn_cpu_filtered_mask) = {run_filtered, filtered_scratch};
