/* Convolutions as matrix products. With P the matrix of patches:
 *
 *     y = P w'      P = y w, added back into x      dw = y' P
 *
 * P exists only a few rows at a time, and w is reordered a block at a time, in the cache. */
#include "cpu/vector/conv.h"

enum {
    PATCH = 288,         /* floats of a patch in one block, roughly */
    PATCHES = 4096,      /* floats of P at a time */
    SHORT_ROW = 64,      /* longer rows crowd a few sets of the cache, and are copied */
    WEIGHTS = 64 * 1024, /* floats of w in one block */
    PIXELS = 96,         /* the depth of dw's products */
};

typedef struct {
    convolution conv;
    int64_t inputs, outputs; /* in a block */
    int64_t input_blocks, output_blocks;
    conv_split split;
    int64_t rows; /* of P at a time */
    int64_t patch_row, output_row, thread_floats;
    float *scratch; /* the threads' */
} direct_plan;

/* Then x is its own matrix of patches. */
static bool is_pointwise(const convolution *conv)
{
    return conv->taps == 1 && conv->stride == 1 && !conv->pad_top && !conv->pad_left &&
           conv->rows == conv->height && conv->columns == conv->width;
}

/* The next pixels of x, where they are plain to find. */
static lookahead pixels_ahead(const convolution *conv, int64_t first, int64_t count,
                              gn_range inputs, int64_t steps)
{
    return lookahead_of(conv->x + first * conv->inputs + inputs.first,
                        is_pointwise(conv) ? count : 0, gn_length(inputs), conv->inputs, steps);
}

/* to[(tap, input)][output] */
static void pack_by_tap(const direct_plan *plan, gn_range outputs, gn_range inputs, float *to)
{
    const convolution *conv = &plan->conv;
    const int64_t count = gn_length(inputs), taps = conv->taps, row = conv->inputs * taps;
    const float gain = conv->gain;
    for (int64_t o = outputs.first; o < outputs.end; o += LANES, to += LANES) {
        const float *w = conv->w + kernel_at(conv, o, inputs.first);
        for (int64_t j = 0, input = 0, tap = 0; j < count * taps; j += LANES) {
            vec block[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                block[i] = o + i < outputs.end ? load(w + i * row + j) * gain : splat(0);
            transpose_square(block);
            UNROLL
            for (int i = 0; i < LANES; i++) {
                if (input < count)
                    store(to + (tap * count + input) * plan->output_row, block[i]);
                if (++tap == taps)
                    tap = 0, input++;
            }
        }
    }
}

/* to[output][(tap, input)] */
static void pack_by_output(const direct_plan *plan, gn_range outputs, gn_range inputs, float *to)
{
    const convolution *conv = &plan->conv;
    int64_t count = gn_length(inputs);
    for (int64_t o = outputs.first; o < outputs.end; o++, to += plan->patch_row) {
        const float *w = conv->w + kernel_at(conv, o, inputs.first);
        if (conv->taps > 1)
            transpose(to, count, w, conv->taps, count, conv->taps, conv->gain);
        else
            for (int64_t i = 0; i < count; i += LANES)
                store(to + i, load(w + i) * conv->gain);
    }
}

static void forward_block(const direct_plan *plan, gn_range pixels, gn_range outputs,
                          gn_range inputs, float *scratch)
{
    const convolution *conv = &plan->conv;
    float *patches = scratch, *weights = scratch + plan->rows * plan->patch_row;
    pack_by_tap(plan, outputs, inputs, weights);
    product p = {.columns = gn_length(outputs),
                 .depth = conv->taps * gn_length(inputs),
                 .a = patches,
                 .a_row = plan->patch_row,
                 .a_step = 1,
                 .b = weights,
                 .b_row = plan->output_row,
                 .c_row = conv->outputs,
                 .add = inputs.first > 0};
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += p.rows) {
        p.rows = GN_MIN(plan->rows, pixels.end - pixel);
        p.c = conv->y + pixel * conv->outputs + outputs.first;
        lookahead ahead =
            pixels_ahead(conv, pixel + p.rows, p.rows, inputs, blocks_in(p.rows, p.columns));
        p.ahead[0] = &ahead;
        if (is_pointwise(conv)) {
            p.a = conv->x + pixel * conv->inputs + inputs.first;
            p.a_row = conv->inputs;
        } else {
            gather_patches(conv, (gn_range){pixel, pixel + p.rows}, inputs, patches,
                           plan->patch_row);
        }
        multiply(&p);
    }
}

static void forward_tasks(const void *context, gn_range tasks, int thread)
{
    const direct_plan *plan = context;
    const convolution *conv = &plan->conv;
    for (int64_t task = tasks.first; task < tasks.end; task++)
        for (int64_t block = 0; block < plan->input_blocks; block++)
            forward_block(plan, part_of(plan->split, conv_pixels(conv), task / plan->output_blocks),
                          gn_piece(conv->outputs, plan->outputs, task % plan->output_blocks),
                          gn_piece(conv->inputs, plan->inputs, block),
                          plan->scratch + thread * plan->thread_floats);
}

/* Patches that are scattered together add up in another order. So they end where a sample does, and
 * a sample rounds alike wherever it stands in the batch. */
static int64_t scattered_together(const direct_plan *plan, int64_t first, int64_t end)
{
    int64_t sample = plan->conv.rows * plan->conv.columns, last = first + plan->rows;
    bool crosses = plan->conv.taps > 1 && last / sample > first / sample;
    return GN_MIN(crosses ? last / sample * sample : last, end) - first;
}

static void backward_block(const direct_plan *plan, gn_range pixels, gn_range outputs,
                           gn_range inputs, float *scratch)
{
    const convolution *conv = &plan->conv;
    float *patches = scratch, *weights = scratch + plan->rows * plan->patch_row;
    pack_by_output(plan, outputs, inputs, weights);
    product p = {.columns = conv->taps * gn_length(inputs),
                 .depth = gn_length(outputs),
                 .a_row = conv->outputs,
                 .a_step = 1,
                 .b = weights,
                 .b_row = plan->patch_row,
                 .c = patches,
                 .c_row = plan->patch_row};
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += p.rows) {
        p.rows = scattered_together(plan, pixel, pixels.end);
        p.a = conv->y + pixel * conv->outputs + outputs.first;
        lookahead ahead = lookahead_of(p.a + p.rows * p.a_row, p.rows, p.depth, p.a_row,
                                       blocks_in(p.rows, p.columns));
        p.ahead[0] = &ahead;
        if (is_pointwise(conv)) {
            p.c = conv->x + pixel * conv->inputs + inputs.first;
            p.c_row = conv->inputs;
            p.add = outputs.first > 0;
            multiply(&p);
        } else {
            multiply(&p);
            scatter_patches(conv, (gn_range){pixel, pixel + p.rows}, inputs, patches,
                            plan->patch_row);
        }
    }
}

static void backward_tasks(const void *context, gn_range tasks, int thread)
{
    const direct_plan *plan = context;
    const convolution *conv = &plan->conv;
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        gn_range pixels = part_of(plan->split, conv_pixels(conv), task / plan->input_blocks);
        for (int64_t block = 0; block < plan->output_blocks; block++)
            backward_block(plan, pixels, gn_piece(conv->outputs, plan->outputs, block),
                           gn_piece(conv->inputs, plan->inputs, task % plan->input_blocks),
                           plan->scratch + thread * plan->thread_floats);
    }
}

/* sums[output][(tap, input)] */
static void sum_gradient(const direct_plan *plan, gn_range pixels, gn_range outputs,
                         gn_range inputs, float *sums)
{
    const convolution *conv = &plan->conv;
    float *patches = sums + plan->outputs * plan->patch_row;
    float *y = patches + PIXELS * plan->patch_row;
    product p = {.rows = gn_length(outputs),
                 .columns = conv->taps * gn_length(inputs),
                 .a = y,
                 .a_row = 1,
                 .a_step = plan->output_row,
                 .b = patches,
                 .b_row = plan->patch_row,
                 .c = sums,
                 .c_row = plan->patch_row};
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += PIXELS, p.add = true) {
        p.depth = GN_MIN(PIXELS, pixels.end - pixel);
        if (is_pointwise(conv) && conv->inputs <= SHORT_ROW)
            p.b = conv->x + pixel * conv->inputs + inputs.first, p.b_row = conv->inputs;
        else
            gather_patches(conv, (gn_range){pixel, pixel + p.depth}, inputs, patches,
                           plan->patch_row);
        const float *first = conv->y + pixel * conv->outputs + outputs.first;
        if (conv->outputs <= SHORT_ROW)
            p.a = first, p.a_step = conv->outputs;
        else
            for (int64_t i = 0; i < p.depth; i++)
                copy_run(y + i * plan->output_row, first + i * conv->outputs, p.rows);
        int64_t steps = blocks_in(p.rows, p.columns);
        lookahead x_ahead = pixels_ahead(conv, pixel + PIXELS, PIXELS, inputs, steps);
        lookahead y_ahead =
            lookahead_of(first + PIXELS * conv->outputs, PIXELS, p.rows, conv->outputs, steps);
        p.ahead[0] = &x_ahead, p.ahead[1] = &y_ahead;
        multiply(&p);
    }
}

static void gradient_tasks(const void *context, gn_range tasks, int thread)
{
    const direct_plan *plan = context;
    const convolution *conv = &plan->conv;
    float *line = plan->scratch + thread * plan->thread_floats, *sums = line + plan->patch_row;
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        int64_t rest = task / plan->input_blocks, part = rest / plan->output_blocks;
        gn_range inputs = gn_piece(conv->inputs, plan->inputs, task % plan->input_blocks);
        gn_range outputs = gn_piece(conv->outputs, plan->outputs, rest % plan->output_blocks);
        sum_gradient(plan, part_of(plan->split, conv_pixels(conv), part), outputs, inputs, sums);
        for (int64_t o = outputs.first; o < outputs.end; o++)
            store_gradient(conv, gradient_part(conv, part) + kernel_at(conv, o, inputs.first),
                           conv->accumulate && part == 0,
                           sums + (o - outputs.first) * plan->patch_row, gn_length(inputs),
                           gn_length(inputs), line);
    }
}

static direct_plan plan_direct(const convolution *conv)
{
    direct_plan plan = {.conv = *conv};
    int64_t pixels = conv_pixels(conv), taps = conv->taps;
    int64_t inputs =
        gn_even_size(conv->inputs, gn_round_up(PATCH / taps + (taps > PATCH), LINE), LINE);
    plan.inputs = GN_MIN(conv->inputs, inputs);
    int64_t most = GN_MAX(BLOCK_COLUMNS, GN_MIN(512, WEIGHTS / (plan.inputs * taps)));
    if (conv->op == GN_OP_CONV && pixels < 64 * conv->threads)
        most = GN_MIN(most, gn_ceil_div(conv->outputs, conv->threads));
    plan.outputs = GN_MIN(conv->outputs, gn_even_size(conv->outputs, most, BLOCK_COLUMNS));
    plan.input_blocks = gn_ceil_div(conv->inputs, plan.inputs);
    plan.output_blocks = gn_ceil_div(conv->outputs, plan.outputs);
    plan.patch_row = padded_row(plan.inputs * taps + LANES);
    plan.rows = BLOCK_ROWS * GN_MAX(1, PATCHES / (BLOCK_ROWS * plan.patch_row));
    plan.output_row = padded_row(plan.outputs);

    int64_t weights = plan.outputs * plan.patch_row, parts = 1;
    if (conv->op == GN_OP_CONV) {
        int64_t least = plan.input_blocks > 1 ? gn_ceil_div(pixels, 512) : 1;
        parts = conv_even_parts(plan.output_blocks, least, pixels / BLOCK_ROWS, conv->threads);
        plan.thread_floats = plan.rows * plan.patch_row + plan.inputs * taps * plan.output_row;
    } else if (conv->op == GN_OP_CONV_DX) {
        int64_t reach =
            is_pointwise(conv) ? BLOCK_ROWS : 2 * (conv->kernel_rows + 1) * conv->columns;
        int64_t least = plan.input_blocks > 1 ? gn_ceil_div(pixels, 1024) : 1;
        parts = conv_even_parts(plan.input_blocks, least, pixels / reach, conv->threads);
        plan.thread_floats = plan.rows * plan.patch_row + weights;
    } else {
        parts = conv_even_parts(plan.input_blocks * plan.output_blocks, 1, pixels / PIXELS,
                                conv->threads);
        plan.thread_floats = plan.patch_row + weights + PIXELS * (plan.patch_row + plan.output_row);
    }
    plan.split = split_in(conv, parts);
    return plan;
}

static void run_direct(const convolution *conv)
{
    direct_plan plan = plan_direct(conv);
    int64_t parts = plan.split.parts, work = conv_work(conv);
    plan.scratch = conv->scratch + gradient_copy_floats(conv, parts);
    if (conv->op == GN_OP_CONV) {
        gn_parallel(conv->job, parts * plan.output_blocks, work, forward_tasks, &plan);
    } else if (conv->op == GN_OP_CONV_DW) {
        gn_parallel(conv->job, parts * plan.output_blocks * plan.input_blocks, work, gradient_tasks,
                    &plan);
        conv_add_parts(conv, parts);
    } else if (is_pointwise(conv)) {
        gn_parallel(conv->job, parts * plan.input_blocks, work, backward_tasks, &plan);
    } else {
        conv_scatter(conv, &plan.split, parts * plan.input_blocks, backward_tasks, &plan);
    }
}

static int64_t direct_scratch(const convolution *conv)
{
    direct_plan plan = plan_direct(conv);
    return gradient_copy_floats(conv, plan.split.parts) + conv->threads * plan.thread_floats;
}

const conv_method direct_method = {run_direct, direct_scratch};
