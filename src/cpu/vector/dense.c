/* Dense layers, and convolutions with so few pixels that reading the weights is all their cost.
 * The weights stream through the products once, as they lie in memory, and the patches take their
 * order, (input, tap). */
#include "cpu/vector/conv.h"

enum { DEPTH = 512, OUTPUTS = 12, COLUMNS = 256 };

typedef struct {
    const convolution *conv;
    int64_t pixels, depth, patch_row, pixel_row;
    float *patches; /* [pixel][depth] */
    float *by_tap;  /* the same in the order (tap, input); later, turned to [depth][pixel] */
    float *sums;    /* y, turned to [output][pixel] */
} dense_plan;

static dense_plan plan_dense(const convolution *conv)
{
    dense_plan plan = {conv, conv_pixels(conv), conv->inputs * conv->taps};
    plan.patch_row = padded_row(plan.depth + LANES);
    plan.pixel_row = gn_round_up(plan.pixels, LANES);
    return plan;
}

static void scale_run(float *to, const float *from, int64_t count, float gain)
{
    for (int64_t i = 0; i < count; i += LANES)
        store(to + i, load(from + i) * gain);
}

/* Turns each pixel's [rows][columns] over, and applies the gain. */
static void reorder_patches(const dense_plan *plan, float *to, const float *from, int64_t rows,
                            int64_t columns)
{
    for (int64_t at = 0; at < plan->pixels * plan->patch_row; at += plan->patch_row)
        if (plan->conv->taps == 1)
            scale_run(to + at, from + at, plan->depth, plan->conv->gain);
        else
            transpose(to + at, rows, from + at, columns, rows, columns, plan->conv->gain);
}

static void forward_rows(const void *context, gn_range outputs, int thread)
{
    (void)thread;
    const dense_plan *plan = context;
    for (int64_t o = outputs.first; o < outputs.end; o += BLOCK_ROWS)
        for (int64_t k = 0; k < plan->depth; k += DEPTH)
            multiply(&(product){GN_MIN(BLOCK_ROWS, outputs.end - o), plan->pixel_row,
                                GN_MIN(DEPTH, plan->depth - k), plan->conv->w + o * plan->depth + k,
                                plan->depth, 1, plan->by_tap + k * plan->pixel_row, plan->pixel_row,
                                plan->sums + o * plan->pixel_row, plan->pixel_row, k > 0});
}

static void backward_columns(const void *context, gn_range pieces, int thread)
{
    (void)thread;
    const dense_plan *plan = context;
    const convolution *conv = plan->conv;
    for (int64_t o = 0; o < conv->outputs; o += OUTPUTS)
        for (int64_t piece = pieces.first; piece < pieces.end; piece++) {
            gn_range k = gn_piece(plan->depth, COLUMNS, piece);
            const float *w = conv->w + o * plan->depth + k.first;
            const float *next = piece + 1 < pieces.end ? w + COLUMNS
                                                       : conv->w + (o + OUTPUTS) * plan->depth +
                                                             pieces.first * COLUMNS;
            lookahead ahead =
                lookahead_of(next, OUTPUTS, COLUMNS, plan->depth, blocks_in(plan->pixels, COLUMNS));
            multiply(&(product){plan->pixels,
                                gn_length(k),
                                GN_MIN(OUTPUTS, conv->outputs - o),
                                conv->y + o,
                                conv->outputs,
                                1,
                                w,
                                plan->depth,
                                plan->patches + k.first,
                                plan->patch_row,
                                o > 0,
                                {&ahead}});
        }
}

static void gradient_rows(const void *context, gn_range outputs, int thread)
{
    (void)thread;
    const dense_plan *plan = context;
    const convolution *conv = plan->conv;
    multiply(&(product){gn_length(outputs), plan->depth, plan->pixels, conv->y + outputs.first, 1,
                        conv->outputs, plan->patches, plan->patch_row,
                        conv->w + outputs.first * plan->depth, plan->depth, conv->accumulate});
}

static void run_dense(const convolution *conv)
{
    dense_plan plan = plan_dense(conv);
    plan.patches = conv->scratch;
    plan.by_tap = plan.patches + plan.pixels * plan.patch_row;
    plan.sums = plan.by_tap + plan.pixel_row * plan.patch_row;
    gn_range pixels = {0, plan.pixels}, inputs = {0, conv->inputs};
    int64_t work = conv_work(conv);
    if (conv->op == GN_OP_CONV_DX) {
        gn_parallel(conv->job, gn_ceil_div(plan.depth, COLUMNS), work, backward_columns, &plan);
        reorder_patches(&plan, plan.by_tap, plan.patches, conv->inputs, conv->taps);
        fill_run(conv->x, 0, conv->samples * conv->height * conv->width * conv->inputs);
        scatter_patches(conv, pixels, inputs, plan.by_tap, plan.patch_row);
        return;
    }
    gather_patches(conv, pixels, inputs, plan.by_tap, plan.patch_row);
    reorder_patches(&plan, plan.patches, plan.by_tap, conv->taps, conv->inputs);
    if (conv->op == GN_OP_CONV_DW) {
        gn_parallel(conv->job, conv->outputs, work, gradient_rows, &plan);
        return;
    }
    transpose(plan.by_tap, plan.pixel_row, plan.patches, plan.patch_row, plan.pixels, plan.depth,
              1);
    gn_parallel(conv->job, conv->outputs, work, forward_rows, &plan);
    transpose(conv->y, conv->outputs, plan.sums, plan.pixel_row, conv->outputs, plan.pixels, 1);
}

static int64_t dense_scratch(const convolution *conv)
{
    dense_plan plan = plan_dense(conv);
    return (plan.pixels + plan.pixel_row) * plan.patch_row + conv->outputs * plan.pixel_row;
}

const conv_method dense_method = {run_dense, dense_scratch};
