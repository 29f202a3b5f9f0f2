/* 3 by 3 and 4 by 4 convolutions, at stride 1 or 2, with up to four times fewer multiplications.
 * transforms.h has the mathematics; this file keeps the work in the cache.
 *
 * A thread takes a part of the tiles and a group of the "outer" blocks of channels: outputs for the
 * convolution, inputs for its derivatives. For a chunk of tiles it transforms all the "inner"
 * channels once, and then goes through its outer blocks. */
#include "cpu/vector/transforms.h"

enum {
    BLOCK = 64,               /* channels in a block; for x, those of all phases */
    KEPT_WEIGHTS = 32 * 1024, /* most floats at each point for the weights to stay transformed */
    SHORT_CHUNK = 24,         /* tiles, where they do */
    LONG_CHUNK = 72,          /* tiles that repay transforming them again */
    CHUNK_FLOATS = 48 * 1024, /* most floats at each point for the inner channels */
};

typedef struct {
    tiling tiling;
    int64_t tiles, chunk;
    int64_t inputs, outputs; /* in a block */
    int64_t inner_blocks, outer_blocks, groups;
    conv_split split;
    bool keep; /* all of a thread's weights stay transformed from chunk to chunk */

    /* A thread's scratch: the blocks of each operand, and a spare. `data` is set by the thread. */
    matrices x, w, y;
    int64_t x_blocks, w_blocks, y_blocks, thread_floats;
    float *scratch, *spare;
} winograd_plan;

static int64_t block_floats(const winograd_plan *plan, matrices m)
{
    return plan->tiling.points * plan->tiling.points * m.point;
}

static matrices block_of(const winograd_plan *plan, matrices m, int64_t block)
{
    m.data += block * block_floats(plan, m);
    return m;
}

/* A thread's progress through its part of the tiles. */
typedef struct {
    gn_range tiles, outer;
    int64_t part;
    bool first, last;
} chunk;

/* The channels of a pair of blocks, and where their operands are. */
typedef struct {
    gn_range inputs, outputs;
    matrices x, w, y;
} block_pair;

static block_pair pair_at(const winograd_plan *plan, const chunk *c, int64_t outer, int64_t inner)
{
    const convolution *conv = plan->tiling.conv;
    bool forward = conv->op == GN_OP_CONV;
    int64_t kept = plan->keep ? (outer - c->outer.first) * plan->inner_blocks + inner : 0;
    return (block_pair){gn_piece(conv->inputs, plan->inputs, forward ? inner : outer),
                        gn_piece(conv->outputs, plan->outputs, forward ? outer : inner),
                        block_of(plan, plan->x, forward ? inner : 0), block_of(plan, plan->w, kept),
                        block_of(plan, plan->y, forward ? 0 : inner)};
}

static product product_at(const tiling *t, const block_pair *b, int64_t tiles, int point)
{
    gn_range phases = phases_at(t, point);
    int64_t skipped = phases.first * gn_length(b->inputs), outputs = gn_length(b->outputs);
    int64_t inputs = gn_length(phases) * gn_length(b->inputs);
    float *x = b->x.data + point * b->x.point + skipped, *y = b->y.data + point * b->y.point;
    float *w = b->w.data + point * b->w.point;
    if (t->conv->op == GN_OP_CONV)
        return (product){tiles,    outputs, inputs,  x, b->x.row, 1, w + skipped * b->w.row,
                         b->w.row, y,       b->y.row};
    if (t->conv->op == GN_OP_CONV_DX)
        return (product){tiles, inputs,      outputs,  y, b->y.row,
                         1,     w + skipped, b->w.row, x, b->x.row};
    return (product){outputs, inputs, tiles, y, 1, b->y.row, x, b->x.row, w + skipped, b->w.row};
}

/* Meanwhile fetches the kernels of `next`, unless that is NULL. */
static void multiply_points(const tiling *t, const block_pair *b, int64_t tiles, bool add,
                            const block_pair *next)
{
    const int points = t->points * t->points;
    product full = product_at(t, b, tiles, 0);
    int64_t steps = blocks_in(full.rows, full.columns);
    lookahead kernels = {0};
    if (next)
        kernels = kernels_ahead(t->conv, next->outputs, next->inputs, steps * points);
    matrices inner = t->conv->op == GN_OP_CONV ? b->x : b->y;
    for (int point = 0; point < points; point++) {
        lookahead following =
            lookahead_of(inner.data + (point + 1) * inner.point, 1, tiles * inner.row, 0, steps);
        if (!next && LANES < 16) /* wider blocks are too few to spread the kept weights over */
            kernels = lookahead_of(b->w.data + (point + 1) * b->w.point, 1, b->w.point, 0, steps);
        product p = product_at(t, b, tiles, point);
        p.add = add, p.ahead[0] = &following, p.ahead[1] = &kernels;
        /* dx's transform reads the phases that vanish here. dw's makes no tap from them. */
        if (t->conv->op == GN_OP_CONV_DX && !add && p.columns < full.columns)
            fill_run(b->x.data + point * b->x.point, 0, tiles * b->x.row);
        multiply(&p);
    }
}

static void run_pair(const winograd_plan *plan, const chunk *c, int64_t outer, int64_t inner)
{
    const tiling *t = &plan->tiling;
    block_pair b = pair_at(plan, c, outer, inner);
    int64_t tiles = gn_length(c->tiles);
    bool again = plan->keep && !c->first;
    if (t->conv->op == GN_OP_CONV_DW) {
        bool finish = c->last || !plan->keep;
        multiply_points(t, &b, tiles, again, finish ? &b : NULL);
        if (finish)
            w_from_points(t, b.outputs, b.inputs, b.w, plan->spare, gradient_part(t->conv, c->part),
                          (t->conv->accumulate && c->part == 0) || (!plan->keep && !c->first));
        return;
    }
    if (!again)
        w_to_points(t, b.outputs, b.inputs, b.w, plan->spare);
    bool wraps = inner + 1 == plan->inner_blocks;
    block_pair next = pair_at(plan, c, outer + wraps, wraps ? 0 : inner + 1);
    multiply_points(t, &b, tiles, inner > 0, again ? NULL : &next);
}

static void run_chunk(const winograd_plan *plan, const chunk *c)
{
    const tiling *t = &plan->tiling;
    gn_op op = t->conv->op;
    for (int64_t inner = 0; inner < plan->inner_blocks; inner++) {
        block_pair b = pair_at(plan, c, c->outer.first, inner);
        if (op == GN_OP_CONV)
            x_to_points(t, c->tiles, b.inputs, b.x);
        else
            y_to_points(t, c->tiles, b.outputs, b.y);
    }
    for (int64_t outer = c->outer.first; outer < c->outer.end; outer++) {
        block_pair b = pair_at(plan, c, outer, 0);
        if (op == GN_OP_CONV_DW)
            x_to_points(t, c->tiles, b.inputs, b.x);
        for (int64_t inner = 0; inner < plan->inner_blocks; inner++)
            run_pair(plan, c, outer, inner);
        if (op == GN_OP_CONV)
            y_from_points(t, c->tiles, b.outputs, b.y);
        else if (op == GN_OP_CONV_DX)
            x_from_points(t, c->tiles, b.inputs, b.x);
    }
}

static void run_tasks(const void *context, gn_range tasks, int thread)
{
    winograd_plan plan = *(const winograd_plan *)context;
    plan.x.data = plan.scratch + thread * plan.thread_floats;
    plan.w.data = block_of(&plan, plan.x, plan.x_blocks).data;
    plan.y.data = block_of(&plan, plan.w, plan.w_blocks).data;
    plan.spare = block_of(&plan, plan.y, plan.y_blocks).data;
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        chunk c = {.outer = gn_share(plan.outer_blocks, plan.groups, task % plan.groups),
                   .part = task / plan.groups,
                   .first = true};
        gn_range tiles = part_of(plan.split, plan.tiles, c.part);
        for (c.tiles.end = tiles.first; !c.last; c.first = false) {
            c.tiles = (gn_range){c.tiles.end, GN_MIN(tiles.end, c.tiles.end + plan.chunk)};
            c.last = c.tiles.end == tiles.end;
            run_chunk(&plan, &c);
        }
    }
}

static tiling tiling_of(const convolution *conv)
{
    tiling t = {.conv = conv, .points = conv->stride == 1 ? 6 : 5};
    t.taps = (int)gn_ceil_div(conv->kernel_rows, conv->stride);
    t.tile = t.points + 1 - t.taps;
    t.phases = (int)(conv->stride * conv->stride);
    t.tile_rows = gn_ceil_div(conv->rows, t.tile);
    t.tile_columns = gn_ceil_div(conv->columns, t.tile);
    return t;
}

/* Rough costs, in multiply-adds for each point: of transforming a kernel, and a channel's tile. */
enum { KERNEL_COST = 5, TILE_COST = 12 };

/* Shares the work among the threads so that the least is done twice. */
static void share_work(winograd_plan *plan, int64_t outer_channels)
{
    const convolution *conv = plan->tiling.conv;
    int64_t reach = conv->op == GN_OP_CONV_DX ? 2 * (plan->tiling.tile_columns + 2) : 1;
    int64_t best = INT64_MAX;
    plan->groups = 1, plan->split = split_in(conv, 1);
    for (int64_t groups = 1; groups <= GN_MIN(plan->outer_blocks, conv->threads); groups++) {
        int64_t parts = GN_MAX(1, GN_MIN(conv->threads / groups, plan->tiles / reach));
        conv_split split = split_in(conv, parts);
        int64_t tiles = gn_ceil_div(plan->tiles, parts);
        int64_t channels = gn_ceil_div(plan->outer_blocks, groups) * outer_channels;
        int64_t passes = split.halves * gn_ceil_div(tiles, split.halves * LONG_CHUNK) +
                         (conv->op == GN_OP_CONV_DW && parts > 1);
        int64_t cost = channels * (tiles + passes * KERNEL_COST) + tiles * TILE_COST;
        if (cost < best)
            best = cost, plan->groups = groups, plan->split = split;
    }
}

static matrices sized(int64_t rows, int64_t row)
{
    return (matrices){NULL, row, padded_row(rows * row)};
}

static winograd_plan plan_winograd(const convolution *conv)
{
    winograd_plan plan = {.tiling = tiling_of(conv)};
    const tiling *t = &plan.tiling;
    bool forward = conv->op == GN_OP_CONV;
    plan.tiles = conv->samples * t->tile_rows * t->tile_columns;
    plan.inputs = gn_even_size(conv->inputs, BLOCK / t->phases, LANES);
    plan.outputs = gn_even_size(conv->outputs, BLOCK, LANES);
    int64_t x_row = t->phases * plan.inputs, y_row = plan.outputs;
    int64_t input_blocks = gn_ceil_div(conv->inputs, plan.inputs);
    int64_t output_blocks = gn_ceil_div(conv->outputs, plan.outputs);
    plan.inner_blocks = forward ? input_blocks : output_blocks;
    plan.outer_blocks = forward ? output_blocks : input_blocks;
    share_work(&plan, forward ? y_row : x_row);

    int64_t tiles = gn_ceil_div(plan.tiles, plan.split.parts * plan.split.halves);
    int64_t blocks = plan.inner_blocks * gn_ceil_div(plan.outer_blocks, plan.groups);
    int64_t most = CHUNK_FLOATS / (plan.inner_blocks * (forward ? x_row : y_row));
    most = GN_MAX(SHORT_CHUNK, GN_MIN(LONG_CHUNK, most));
    plan.keep = blocks * x_row * y_row <= KEPT_WEIGHTS && tiles > most;
    plan.chunk = GN_MIN(tiles, gn_even_size(tiles, plan.keep ? SHORT_CHUNK : most, BLOCK_ROWS));

    plan.x = sized(plan.chunk, x_row);
    plan.w = forward ? sized(x_row, y_row) : sized(y_row, x_row);
    plan.y = sized(plan.chunk, conv->op == GN_OP_CONV_DW ? padded_row(y_row) : y_row);
    plan.x_blocks = forward ? input_blocks : 1;
    plan.w_blocks = plan.keep ? blocks : 1;
    plan.y_blocks = forward ? 1 : output_blocks;
    plan.thread_floats =
        plan.x_blocks * block_floats(&plan, plan.x) + plan.w_blocks * block_floats(&plan, plan.w) +
        plan.y_blocks * block_floats(&plan, plan.y) + padded_row(LANES * plan.inputs * conv->taps);
    return plan;
}

bool winograd_pays(const convolution *conv)
{
    int64_t size = conv->kernel_rows;
    if (conv->kernel_columns != size || size < 3 || size > 4 || conv->stride > 2 ||
        conv->inputs < 32 || conv->outputs < 32)
        return false;
    tiling t = tiling_of(conv);
    double tiles = (double)(conv->samples * t.tile_rows * t.tile_columns), products = 0;
    for (int point = 0; point < t.points * t.points; point++)
        products += (double)gn_length(phases_at(&t, point));
    double transforms = TILE_COST * (t.phases / (double)conv->outputs + 1 / (double)conv->inputs);
    double cost =
        tiles * products + t.points * t.points * (t.phases * KERNEL_COST + tiles * transforms);
    return cost * 1.1 < (double)(conv->taps * (conv_pixels(conv) + KERNEL_COST));
}

static void run_winograd(const convolution *conv)
{
    winograd_plan plan = plan_winograd(conv);
    int64_t parts = plan.split.parts;
    plan.scratch = conv->scratch + gradient_copy_floats(conv, parts);
    if (conv->op == GN_OP_CONV_DX)
        conv_scatter(conv, &plan.split, parts * plan.groups, run_tasks, &plan);
    else
        gn_parallel(conv->job, parts * plan.groups, conv_work(conv), run_tasks, &plan);
    if (conv->op == GN_OP_CONV_DW)
        conv_add_parts(conv, parts);
}

static int64_t winograd_scratch(const convolution *conv)
{
    winograd_plan plan = plan_winograd(conv);
    return gradient_copy_floats(conv, plan.split.parts) +
           plan.split.parts * plan.groups * plan.thread_floats;
}

const conv_method winograd_method = {run_winograd, winograd_scratch};
