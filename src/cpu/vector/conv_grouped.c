/* 3 by 3 convolutions in narrow groups, by Winograd's method; see transforms.h.
 *
 * A thread takes a block of neighbouring groups, so that it reads whole cache lines of each pixel,
 * and keeps their transformed weights while it goes through its part of the tiles. dx is the
 * convolution of y with each group's kernels turned round, which spares it clearing and adding. */
#include "cpu/vector/transforms.h"

enum {
    POINTS = 36,
    WIDEST = 48, /* wider groups repay a dense method's blocking */
    BLOCK = 32,  /* channels in a block, roughly */
    CHUNK = 6,   /* tiles at a time */
};

typedef struct {
    convolution conv; /* turned round for dx */
    bool turned;
    tiling tiling;
    int64_t inputs, outputs; /* in a group */
    int64_t tiles, chunk, groups, blocks, parts;

    /* A thread's scratch. `data` is set by the thread, and w has a block's groups in turn. */
    matrices x, w, y;
    int64_t w_floats, thread_floats;
    float *scratch, *kernels, *spare;
} grouped_plan;

/* Where the next chunk's tiles start in x and in y. They are fetched during this one's products,
 * as the transforms have too little arithmetic to hide the memory's latency. */
typedef struct {
    int64_t count, x[2 * CHUNK], y[2 * CHUNK];
} corners;

static corners corners_of(const grouped_plan *plan, gn_range tiles)
{
    const convolution *conv = &plan->conv;
    const tiling *t = &plan->tiling;
    corners c = {.count = gn_length(tiles)};
    for (int64_t i = 0; i < c.count; i++) {
        int64_t line = (tiles.first + i) / t->tile_columns, sample = line / t->tile_rows;
        int64_t top = line % t->tile_rows * 4, left = (tiles.first + i) % t->tile_columns * 4;
        c.x[i] = ((sample * conv->height + top - conv->pad_top) * conv->width + left -
                  conv->pad_left + 2) *
                 conv->inputs;
        c.y[i] = ((sample * conv->rows + top) * conv->columns + left) * conv->outputs;
    }
    return c;
}

/* One row of every sixth tile, but for the columns that it shares with its left neighbour. */
INLINE void fetch(const convolution *conv, const corners *next, const float *x, const float *y,
                  int point)
{
    int row = point % 6;
    for (int64_t i = point / 6; i < next->count; i += 6) {
        UNROLL
        for (int c = 0; c < 4; c++) {
            __builtin_prefetch(x + next->x[i] + (row * conv->width + c) * conv->inputs, 0, 2);
            if (row < 4)
                __builtin_prefetch(y + next->y[i] + (row * conv->columns + c) * conv->outputs, 0,
                                   2);
        }
    }
}

/* Group `index` of the block is the convolution's `group`. */
static void multiply_group(const grouped_plan *plan, int64_t group, int64_t index, int64_t tiles,
                           bool add, const corners *next)
{
    const convolution *conv = &plan->conv;
    float *x = plan->x.data + index * plan->inputs, *y = plan->y.data + index * plan->outputs;
    float *w = plan->w.data + index * plan->w_floats;
    for (int point = 0; point < POINTS; point++) {
        product p = {.b_row = plan->w.row, .add = add};
        if (plan->conv.op == GN_OP_CONV_DW) {
            p.rows = plan->outputs, p.columns = plan->inputs, p.depth = tiles;
            p.a = y, p.a_row = 1, p.a_step = plan->y.row;
            p.b = x, p.b_row = plan->x.row, p.c = w, p.c_row = plan->w.row;
        } else {
            p.rows = tiles, p.columns = plan->outputs, p.depth = plan->inputs;
            p.a = x, p.a_row = plan->x.row, p.a_step = 1;
            p.b = w, p.c = y, p.c_row = plan->y.row;
        }
        fetch(conv, next, conv->x + group * plan->inputs, conv->y + group * plan->outputs, point);
        multiply(&p);
        x += plan->x.point, w += plan->w.point, y += plan->y.point;
    }
}

/* Moves the kernels of `group`, which is at `index` in the block, to the points or from them. */
static void move_kernels(const grouped_plan *plan, int64_t group, int64_t index, int64_t part)
{
    convolution one = conv_one_group(&plan->conv);
    tiling t = plan->tiling;
    t.conv = &one;
    gn_range outputs = {0, one.outputs}, inputs = {0, one.inputs};
    matrices w = plan->w;
    w.data += index * plan->w_floats;
    int64_t first = group * conv_weights(&one);
    if (one.op == GN_OP_CONV_DW) {
        w_from_points(&t, outputs, inputs, w, plan->spare, gradient_part(&plan->conv, part) + first,
                      one.accumulate && part == 0);
        return;
    }
    one.w += first;
    if (plan->turned) {
        convolution stored = conv_turned(&one);
        conv_turn_weights(plan->kernels, &stored, false);
        one.w = plan->kernels;
    }
    w_to_points(&t, outputs, inputs, w, plan->spare);
}

static void run_block(const grouped_plan *plan, gn_range groups, int64_t part)
{
    const tiling *t = &plan->tiling;
    bool weights = plan->conv.op == GN_OP_CONV_DW;
    gn_range inputs = {groups.first * plan->inputs, groups.end * plan->inputs};
    gn_range outputs = {groups.first * plan->outputs, groups.end * plan->outputs};
    gn_range own = gn_share(plan->tiles, plan->parts, part);
    for (int64_t i = 0; !weights && i < gn_length(groups); i++)
        move_kernels(plan, groups.first + i, i, part);
    for (int64_t first = own.first; first < own.end; first += plan->chunk) {
        gn_range tiles = {first, GN_MIN(own.end, first + plan->chunk)};
        x_to_points(t, tiles, inputs, plan->x);
        if (weights)
            y_to_points(t, tiles, outputs, plan->y);
        corners next =
            corners_of(plan, (gn_range){tiles.end, GN_MIN(own.end, tiles.end + plan->chunk)});
        for (int64_t i = 0; i < gn_length(groups); i++)
            multiply_group(plan, groups.first + i, i, gn_length(tiles),
                           weights && first > own.first, &next);
        if (!weights)
            y_from_points(t, tiles, outputs, plan->y);
    }
    for (int64_t i = 0; weights && i < gn_length(groups); i++)
        move_kernels(plan, groups.first + i, i, part);
}

static void run_tasks(const void *context, gn_range tasks, int thread)
{
    grouped_plan plan = *(const grouped_plan *)context;
    plan.tiling.conv = &plan.conv;
    plan.x.data = plan.scratch + thread * plan.thread_floats;
    plan.y.data = plan.x.data + POINTS * plan.x.point;
    plan.w.data = plan.y.data + POINTS * plan.y.point;
    plan.kernels = plan.w.data + plan.groups * plan.w_floats;
    plan.spare = plan.kernels + padded_row(plan.inputs * plan.outputs * plan.conv.taps);
    for (int64_t task = tasks.first; task < tasks.end; task++)
        run_block(&plan, gn_piece(plan.conv.groups, plan.groups, task % plan.blocks),
                  task / plan.blocks);
}

static matrices sized(int64_t rows, int64_t columns)
{
    int64_t row = gn_round_up(columns, LANES);
    return (matrices){.row = row, .point = padded_row(rows * row)};
}

static grouped_plan plan_grouped(const convolution *given)
{
    grouped_plan plan = {.turned = given->op == GN_OP_CONV_DX};
    plan.conv = plan.turned ? conv_turned(given) : *given;
    const convolution *conv = &plan.conv;
    bool weights = conv->op == GN_OP_CONV_DW;
    plan.tiling = (tiling){.points = 6, .taps = 3, .tile = 4, .phases = 1};
    plan.tiling.tile_rows = gn_ceil_div(conv->rows, 4);
    plan.tiling.tile_columns = gn_ceil_div(conv->columns, 4);
    plan.tiles = conv->samples * plan.tiling.tile_rows * plan.tiling.tile_columns;
    plan.inputs = conv->inputs / conv->groups;
    plan.outputs = conv->outputs / conv->groups;
    plan.groups = GN_MAX(1, BLOCK / GN_MAX(plan.inputs, plan.outputs));
    plan.blocks = gn_ceil_div(conv->groups, plan.groups);
    plan.chunk = GN_MIN(plan.tiles, weights ? 2 * CHUNK : CHUNK);
    plan.parts = conv_even_parts(plan.blocks, 1, plan.tiles / plan.chunk, conv->threads);

    plan.x = sized(plan.chunk, plan.groups * plan.inputs);
    plan.y = sized(plan.chunk, plan.groups * plan.outputs);
    plan.w = weights ? sized(plan.outputs, plan.inputs) : sized(plan.inputs, plan.outputs);
    plan.w_floats = POINTS * plan.w.point;
    plan.thread_floats = POINTS * (plan.x.point + plan.y.point) + plan.groups * plan.w_floats +
                         padded_row(plan.inputs * plan.outputs * conv->taps) +
                         padded_row(LANES * (plan.inputs + LANES) * conv->taps);
    return plan;
}

bool grouped_suits(const convolution *conv)
{
    return conv->kernel_rows == 3 && conv->kernel_columns == 3 && conv->stride == 1 &&
           GN_MAX(conv->inputs, conv->outputs) <= WIDEST * conv->groups;
}

static void run_grouped(const convolution *conv)
{
    grouped_plan plan = plan_grouped(conv);
    plan.scratch = conv->scratch + gradient_copy_floats(conv, plan.parts);
    gn_parallel(conv->job, plan.parts * plan.blocks, conv_work(conv), run_tasks, &plan);
    if (conv->op == GN_OP_CONV_DW)
        conv_add_parts(conv, plan.parts);
}

static int64_t grouped_scratch(const convolution *conv)
{
    grouped_plan plan = plan_grouped(conv);
    return gradient_copy_floats(conv, plan.parts) + conv->threads * plan.thread_floats;
}

const conv_method grouped_method = {run_grouped, grouped_scratch};
