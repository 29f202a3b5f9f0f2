/* Convolutions as matrix products. The patch of a pixel of y is what it sees of x, in the order
 * (tap, input). With P the matrix of patches:
 *
 *     y = P w'      P = y w, added back into x      dw = y' P
 *
 * P exists only a few rows at a time, and w is reordered a block at a time, in the cache. */
#include "cpu/vector/conv.h"

enum {
    PATCH = 288,         /* floats of a patch in one block, roughly */
    WEIGHTS = 64 * 1024, /* floats of w in one block */
    PIXELS = 96,         /* the depth of dw's products */
};

typedef struct {
    convolution conv;
    int64_t inputs, outputs; /* in a block */
    int64_t input_blocks, output_blocks;
    int64_t parts; /* of the pixels */
    int64_t patch_row, output_row, thread_floats;
    int colour;
} direct_plan;

/* Where a pixel's patch starts. */
typedef struct {
    int64_t sample, row, column;
} pixel_place;

static pixel_place place_of(const convolution *conv, int64_t pixel)
{
    int64_t line = pixel / conv->columns;
    return (pixel_place){line / conv->rows, line % conv->rows, pixel % conv->columns};
}

INLINE void advance(const convolution *conv, pixel_place *at)
{
    if (++at->column < conv->columns)
        return;
    at->column = 0;
    if (++at->row == conv->rows)
        at->row = 0, at->sample++;
}

/* Copies one patch out of x, or adds it into x. A copy may spill a vector past the patch. */
INLINE void move_patch(const convolution *conv, pixel_place at, gn_range inputs, float *patch,
                       bool into_x)
{
    const int64_t count = gn_length(inputs), channels = conv->inputs, taps = conv->kernel_columns;
    const int64_t top = at.row * conv->stride - conv->pad_top, height = conv->height;
    const int64_t left = at.column * conv->stride - conv->pad_left, width = conv->width;
    const int64_t first = GN_MAX(0, -left), end = GN_MIN(taps, width - left);
    const int64_t runs = count == channels ? 1 : end - first; /* whole pixels adjoin */
    const int64_t length = count == channels ? (end - first) * count : count;
    const int64_t rows = conv->kernel_rows;
    bool clipped = first > 0 || end < taps || top < 0 || top + rows > height;
    if (clipped && !into_x)
        fill_run(patch, 0, conv->taps * count);
    for (int64_t ky = GN_MAX(0, -top); ky < GN_MIN(rows, height - top); ky++) {
        float *x = conv->x + ((at.sample * height + top + ky) * width + left + first) * channels +
                   inputs.first;
        float *part = patch + (ky * taps + first) * count;
        for (int64_t run = 0; run < runs; run++, x += channels, part += count) {
            if (into_x)
                add_run(x, part, length);
            else if (clipped)
                copy_run(part, x, length);
            else
                for (int64_t i = 0; i < length; i += LANES)
                    store(part + i, load(x + i));
        }
    }
}

static void gather_patches(const direct_plan *plan, pixel_place *at, int64_t pixels,
                           gn_range inputs, float *patches)
{
    for (int64_t i = 0; i < pixels; i++, advance(&plan->conv, at))
        move_patch(&plan->conv, *at, inputs, patches + i * plan->patch_row, false);
}

static void scatter_patches(const direct_plan *plan, pixel_place *at, int64_t pixels,
                            gn_range inputs, float *patches)
{
    for (int64_t i = 0; i < pixels; i++, advance(&plan->conv, at))
        move_patch(&plan->conv, *at, inputs, patches + i * plan->patch_row, true);
}

/* Then x is its own matrix of patches. */
static bool is_pointwise(const convolution *conv)
{
    return conv->taps == 1 && conv->stride == 1 && !conv->pad_top && !conv->pad_left &&
           conv->rows == conv->height && conv->columns == conv->width;
}

static float *weights_at(const convolution *conv, int64_t output, int64_t input)
{
    return conv->w + (output * conv->inputs + input) * conv->taps;
}

/* to[(tap, input)][output] */
static void pack_by_tap(const direct_plan *plan, gn_range outputs, gn_range inputs, float *to)
{
    const convolution *conv = &plan->conv;
    const int64_t count = gn_length(inputs), taps = conv->taps, row = conv->inputs * taps;
    const float gain = conv->gain;
    for (int64_t o = outputs.first; o < outputs.end; o += LANES, to += LANES) {
        const float *w = weights_at(conv, o, inputs.first);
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
        const float *w = weights_at(conv, o, inputs.first);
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
    float *patches = scratch, *weights = scratch + BLOCK_ROWS * plan->patch_row;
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
    pixel_place at = place_of(conv, pixels.first);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += p.rows) {
        p.c = conv->y + pixel * conv->outputs + outputs.first;
        if (is_pointwise(conv)) {
            p.rows = gn_length(pixels);
            p.a = conv->x + pixel * conv->inputs + inputs.first;
            p.a_row = conv->inputs;
        } else {
            p.rows = GN_MIN(BLOCK_ROWS, pixels.end - pixel);
            gather_patches(plan, &at, p.rows, inputs, patches);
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
            forward_block(plan,
                          gn_share(conv_pixels(conv), plan->parts, task / plan->output_blocks),
                          gn_piece(conv->outputs, plan->outputs, task % plan->output_blocks),
                          gn_piece(conv->inputs, plan->inputs, block),
                          conv->scratch + thread * plan->thread_floats);
}

static void backward_block(const direct_plan *plan, gn_range pixels, gn_range outputs,
                           gn_range inputs, float *scratch)
{
    const convolution *conv = &plan->conv;
    float *patches = scratch, *weights = scratch + BLOCK_ROWS * plan->patch_row;
    pack_by_output(plan, outputs, inputs, weights);
    product p = {.columns = conv->taps * gn_length(inputs),
                 .depth = gn_length(outputs),
                 .a_row = conv->outputs,
                 .a_step = 1,
                 .b = weights,
                 .b_row = plan->patch_row,
                 .c = patches,
                 .c_row = plan->patch_row};
    pixel_place at = place_of(conv, pixels.first);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += p.rows) {
        p.a = conv->y + pixel * conv->outputs + outputs.first;
        if (is_pointwise(conv)) {
            p.rows = gn_length(pixels);
            p.c = conv->x + pixel * conv->inputs + inputs.first;
            p.c_row = conv->inputs;
            p.add = outputs.first > 0;
            multiply(&p);
        } else {
            p.rows = GN_MIN(BLOCK_ROWS, pixels.end - pixel);
            multiply(&p);
            scatter_patches(plan, &at, p.rows, inputs, patches);
        }
    }
}

/* Neighbouring parts add into the same rows of x. So each part runs as two halves, and all first
 * halves are done before any second. */
static void backward_tasks(const void *context, gn_range tasks, int thread)
{
    const direct_plan *plan = context;
    const convolution *conv = &plan->conv;
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        int64_t part = task / plan->input_blocks;
        gn_range pixels = plan->colour < 0 ? gn_share(conv_pixels(conv), plan->parts, part)
                                           : gn_share(conv_pixels(conv), 2 * plan->parts,
                                                      2 * part + plan->colour);
        for (int64_t block = 0; block < plan->output_blocks; block++)
            backward_block(plan, pixels, gn_piece(conv->outputs, plan->outputs, block),
                           gn_piece(conv->inputs, plan->inputs, task % plan->input_blocks),
                           conv->scratch + thread * plan->thread_floats);
    }
}

static void clear_x(const void *context, gn_range lines, int thread)
{
    (void)thread;
    const convolution *conv = context;
    int64_t line = conv->width * conv->inputs;
    memset(conv->x + lines.first * line, 0, (size_t)(gn_length(lines) * line) * sizeof(float));
}

static void run_backward(direct_plan *plan)
{
    const convolution *conv = &plan->conv;
    int64_t lines = conv->samples * conv->height;
    if (!is_pointwise(conv))
        gn_parallel(conv->job, lines, lines * conv->width * conv->inputs, clear_x, conv);
    bool overlap = !is_pointwise(conv) && conv->samples % plan->parts != 0;
    for (plan->colour = overlap ? 0 : -1; plan->colour < (overlap ? 2 : 0); plan->colour++)
        gn_parallel(conv->job, plan->parts * plan->input_blocks, conv_work(conv), backward_tasks,
                    plan);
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
    pixel_place at = place_of(conv, pixels.first);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += PIXELS, p.add = true) {
        p.depth = GN_MIN(PIXELS, pixels.end - pixel);
        gather_patches(plan, &at, p.depth, inputs, patches);
        for (int64_t i = 0; i < p.depth; i++)
            copy_run(y + i * plan->output_row,
                     conv->y + (pixel + i) * conv->outputs + outputs.first, p.rows);
        multiply(&p);
    }
}

/* Part 0 goes to dw, and the others to copies behind the threads' scratch. */
static float *gradient_part(const direct_plan *plan, int64_t part)
{
    const convolution *conv = &plan->conv;
    return part ? conv->scratch + conv->threads * plan->thread_floats +
                      (part - 1) * conv_weights(conv)
                : conv->w;
}

static void gradient_tasks(const void *context, gn_range tasks, int thread)
{
    const direct_plan *plan = context;
    const convolution *conv = &plan->conv;
    float *line = conv->scratch + thread * plan->thread_floats, *sums = line + plan->patch_row;
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        int64_t rest = task / plan->input_blocks, part = rest / plan->output_blocks;
        gn_range inputs = gn_piece(conv->inputs, plan->inputs, task % plan->input_blocks);
        gn_range outputs = gn_piece(conv->outputs, plan->outputs, rest % plan->output_blocks);
        sum_gradient(plan, gn_share(conv_pixels(conv), plan->parts, part), outputs, inputs, sums);
        int64_t count = gn_length(inputs), floats = count * conv->taps;
        bool add = conv->accumulate && part == 0;
        for (int64_t o = outputs.first; o < outputs.end; o++) {
            float *to = gradient_part(plan, part) + (o * conv->inputs + inputs.first) * conv->taps;
            const float *from = sums + (o - outputs.first) * plan->patch_row;
            if (conv->taps > 1) {
                transpose(line, conv->taps, from, count, conv->taps, count, 1);
                from = line;
            }
            for (int64_t i = 0; i < floats; i += LANES)
                store_part(to + i, load(from + i) * conv->gain + (add ? load(to + i) : splat(0)),
                           floats - i);
        }
    }
}

static void add_parts(const void *context, gn_range weights, int thread)
{
    (void)thread;
    const direct_plan *plan = context;
    for (int64_t part = 1; part < plan->parts; part++)
        add_run(plan->conv.w + weights.first, gradient_part(plan, part) + weights.first,
                gn_length(weights));
}

/* The fewest parts of the pixels, from `least` up, that keep every thread about equally busy. */
static int64_t parts_for(int64_t blocks, int64_t least, int64_t most, int threads)
{
    int64_t parts = least;
    while (parts < most && gn_round_up(parts * blocks, threads) * 15 > parts * blocks * 16)
        parts++;
    return GN_MAX(1, GN_MIN(parts, most));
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
    plan.output_row = padded_row(plan.outputs);

    int64_t weights = plan.outputs * plan.patch_row;
    if (conv->op == GN_OP_CONV) {
        int64_t least = plan.input_blocks > 1 ? gn_ceil_div(pixels, 512) : 1;
        plan.parts = parts_for(plan.output_blocks, least, pixels / BLOCK_ROWS, conv->threads);
        plan.thread_floats = BLOCK_ROWS * plan.patch_row + plan.inputs * taps * plan.output_row;
    } else if (conv->op == GN_OP_CONV_DX) {
        int64_t reach =
            is_pointwise(conv) ? BLOCK_ROWS : 2 * (conv->kernel_rows + 1) * conv->columns;
        int64_t least = plan.input_blocks > 1 ? gn_ceil_div(pixels, 1024) : 1;
        plan.parts = parts_for(plan.input_blocks, least, pixels / reach, conv->threads);
        plan.thread_floats = BLOCK_ROWS * plan.patch_row + weights;
    } else {
        plan.parts =
            parts_for(plan.input_blocks * plan.output_blocks, 1, pixels / PIXELS, conv->threads);
        plan.thread_floats = plan.patch_row + weights + PIXELS * (plan.patch_row + plan.output_row);
    }
    return plan;
}

static void run_direct(const convolution *conv)
{
    direct_plan plan = plan_direct(conv);
    int64_t tasks = plan.parts * plan.output_blocks, weights = conv_weights(conv);
    if (conv->op == GN_OP_CONV) {
        gn_parallel(conv->job, tasks, conv_work(conv), forward_tasks, &plan);
    } else if (conv->op == GN_OP_CONV_DX) {
        run_backward(&plan);
    } else {
        gn_parallel(conv->job, tasks * plan.input_blocks, conv_work(conv), gradient_tasks, &plan);
        gn_parallel(conv->job, weights, (plan.parts - 1) * weights, add_parts, &plan);
    }
}

static int64_t direct_scratch(const convolution *conv)
{
    direct_plan plan = plan_direct(conv);
    int64_t copies = conv->op == GN_OP_CONV_DW ? plan.parts - 1 : 0;
    return conv->threads * plan.thread_floats + copies * conv_weights(conv);
}

const conv_method direct_method = {run_direct, direct_scratch};
