/* The map interpreter. It finds a tile of each input, runs the steps over it and reduces what they
 * give while that is in the first cache, so a map passes over memory once. A task is a run of
 * tiles, and leaves one partial result for each reduction. */
#include "cpu/vector/ops.h"
#include "cpu/vector/tile.h"

enum { TILE = 1024, BUFFER = TILE + STRIP + LINE, TILES_PER_TASK = 32 };

typedef struct {
    const gn_kernel *kernel;
    const gn_job *job;
    int64_t size[GN_RANK], grid[GN_RANK]; /* of a tile, and in tiles */
    int cut;                              /* tiles are whole along all later axes */

    /* Tasks do not cross groups, which are the samples if anything is reduced over pixels. */
    int64_t groups, group_tiles, group_tasks, task_tiles;

    /* Places in scratch: a thread's buffers and running sums, and all tasks' partial results. */
    int64_t thread_floats, sum[GN_MAX_OUTPUTS], partial[GN_MAX_OUTPUTS], floats;

    /* A steady value is the same in neighbouring tiles, and is kept until its inputs move on. */
    bool steady[GN_MAX_STEPS];
    int renew;                  /* the last axis along which a steady value varies, or -1 */
    bool repeats[GN_MAX_STEPS]; /* every strip of the tile is the same */
    int last_use[GN_MAX_STEPS];
} map_plan;

static bool reduces(const gn_kernel *kernel, gn_reduction over)
{
    for (int i = 0; i < kernel->outputs; i++)
        if (kernel->map.out[i].reduce.over == over)
            return true;
    return false;
}

static void choose_tiles(map_plan *plan, int threads)
{
    const int64_t *space = plan->kernel->map.space.d;
    bool by_sample = reduces(plan->kernel, GN_OVER_PIXELS);
    int64_t inner = 1, tiles = 1;
    int cut = GN_C;
    for (; cut > (by_sample ? GN_H : GN_N) && inner * space[cut] <= TILE; cut--)
        inner *= space[cut];
    int64_t unit = STRIP; /* whole strips, where a tile has room for that */
    while (unit > 1 && (inner * unit / 2 % STRIP == 0 || inner * unit > TILE))
        unit /= 2;
    int64_t along = GN_MIN(space[cut], gn_even_size(space[cut], TILE / inner / unit * unit, unit));
    for (int axis = 0; axis < GN_RANK; axis++) {
        plan->size[axis] = axis < cut ? 1 : axis > cut ? space[axis] : along;
        tiles *= plan->grid[axis] = gn_ceil_div(space[axis], plan->size[axis]);
    }
    plan->cut = cut;
    plan->groups = by_sample ? space[GN_N] : 1;
    plan->group_tiles = tiles / plan->groups;
    int64_t least = by_sample ? plan->grid[GN_C] : 1;
    int64_t most = GN_MIN(TILES_PER_TASK * least, gn_ceil_div(tiles, threads));
    plan->task_tiles = gn_even_size(plan->group_tiles, most, least);
    plan->group_tasks = gn_ceil_div(plan->group_tiles, plan->task_tiles);
}

static void lay_out(map_plan *plan, const gn_kernel *kernel, int threads)
{
    plan->kernel = kernel;
    choose_tiles(plan, threads);
    int64_t channels = kernel->map.space.d[GN_C], at = (kernel->map.steps + 1) * BUFFER;
    for (int i = 0; i < kernel->outputs; i++) {
        plan->sum[i] = at;
        if (kernel->map.out[i].reduce.over == GN_OVER_PIXELS)
            at += padded_row(GN_MAX(TILE, channels));
    }
    plan->thread_floats = at;
    at *= threads;
    for (int i = 0; i < kernel->outputs; i++) {
        gn_reduction over = kernel->map.out[i].reduce.over;
        plan->partial[i] = at;
        if (over == GN_OVER_PIXELS)
            at += plan->groups * plan->group_tasks * channels;
        else if (over == GN_OVER_CHANNELS && plan->grid[GN_C] > 1)
            at += plan->groups * plan->group_tiles;
    }
    plan->floats = at;
}

static void classify_input(map_plan *plan, int step)
{
    const gn_map *map = &plan->kernel->map;
    int input = map->step[step].arg[0];
    const int64_t *shape = plan->kernel->in[input].shape.d;
    plan->steady[step] =
        !map->in[input].windowed && shape[plan->cut] == 1 && map->space.d[plan->cut] > 1;
    plan->repeats[step] = plan->steady[step] && (shape[GN_C] == 1 || STRIP % shape[GN_C] == 0);
    for (int axis = plan->cut; axis < GN_C; axis++)
        plan->repeats[step] &= shape[axis] == 1;
    /* An output's value is read strip by strip, and its last strip may end short. */
    for (int i = 0; i < plan->kernel->outputs; i++)
        plan->repeats[step] &= map->out[i].value != step;
    for (int axis = 0; plan->steady[step] && axis < plan->cut; axis++)
        if (shape[axis] > 1)
            plan->renew = GN_MAX(plan->renew, axis);
}

static void trace_values(map_plan *plan)
{
    const gn_map *map = &plan->kernel->map;
    plan->renew = -1;
    for (int s = 0; s < map->steps; s++) {
        gn_fn fn = map->step[s].function.fn;
        plan->steady[s] = plan->repeats[s] = true;
        if (fn == GN_FN_INPUT)
            classify_input(plan, s);
        for (int i = 0; i < gn_fn_arity(fn); i++) {
            plan->last_use[map->step[s].arg[i]] = s;
            plan->steady[s] &= plan->steady[map->step[s].arg[i]];
            plan->repeats[s] &= plan->repeats[map->step[s].arg[i]];
        }
    }
    for (int i = 0; i < plan->kernel->outputs; i++)
        plan->last_use[map->out[i].value] = GN_MAX_STEPS;
}

/* Whether the step that makes an output's value may write it to memory at once. */
static bool writes_directly(const map_plan *plan, int output)
{
    const gn_kernel *kernel = plan->kernel;
    int value = kernel->map.out[output].value;
    if (kernel->map.out[output].reduce.over != GN_KEEP_ALL || kernel->accumulate[output] ||
        kernel->out[output].dtype != GN_F32 || plan->steady[value] || !plan->job->out[output] ||
        kernel->map.step[value].function.fn == GN_FN_INPUT)
        return false;
    for (int s = 0; s < kernel->map.steps; s++) {
        const gn_map_step *step = &kernel->map.step[s];
        if (step->function.fn == GN_FN_INPUT && plan->last_use[s] > value &&
            plan->job->in[step->arg[0]] == plan->job->out[output])
            return false;
    }
    return true;
}

/* The steady values, or the others. */
typedef struct {
    int inputs;
    int input[GN_MAX_STEPS]; /* the values that are inputs */
    tile_code code;
} map_stage;

/* A thread's position, and its values there. */
typedef struct {
    tile_box box;
    int64_t tile, first, count; /* `first` counts elements of the space */
    float *scratch;
    tile_operand value[GN_MAX_STEPS];
    bool direct[GN_MAX_OUTPUTS];
    map_stage steady, moving;
} map_cursor;

static void add_step(const map_plan *plan, map_cursor *cursor, int s, int previous)
{
    const gn_map_step *step = &plan->kernel->map.step[s];
    tile_code *code = plan->steady[s] ? &cursor->steady.code : &cursor->moving.code;
    gn_fn fn = step->function.fn;
    int arity = gn_fn_arity(fn), x = arity ? step->arg[0] : s, y = arity > 1 ? step->arg[1] : s;
    int z = arity > 2 ? step->arg[2] : s;
    if ((fn == GN_FN_ADD || fn == GN_FN_MUL) && y == previous)
        y = x, x = previous;
    tile_operand *value = cursor->value;
    if (x == previous && y != x && z != x && plan->last_use[x] == s)
        code->step[code->steps - 1].to = NULL;
    code->step[code->steps] =
        (tile_step){step->function, x == previous || !arity ? NULL : &value[x], &value[y],
                    &value[z], &value[s]};
    for (int i = 0; i < plan->kernel->outputs; i++)
        code->step[code->steps].exact |= cursor->direct[i] && plan->kernel->map.out[i].value == s;
    code->steps++;
}

static void start_cursor(const map_plan *plan, map_cursor *cursor, int thread)
{
    const gn_map *map = &plan->kernel->map;
    cursor->scratch = plan->job->scratch + thread * plan->thread_floats;
    cursor->steady.inputs = cursor->steady.code.steps = cursor->moving.inputs =
        cursor->moving.code.steps = 0;
    for (int i = 0; i < plan->kernel->outputs; i++)
        cursor->direct[i] = writes_directly(plan, i);
    int previous[2] = {-1, -1};
    for (int s = 0; s < map->steps; s++) {
        bool input = map->step[s].function.fn == GN_FN_INPUT, steady = plan->steady[s];
        bool whole = plan->last_use[s] == GN_MAX_STEPS || (steady ? !plan->repeats[s] : input);
        cursor->value[s] = (tile_operand){cursor->scratch + s * BUFFER, whole ? -1 : 0};
        map_stage *stage = steady ? &cursor->steady : &cursor->moving;
        if (input) {
            stage->input[stage->inputs++] = s;
        } else {
            add_step(plan, cursor, s, previous[steady]);
            previous[steady] = s;
        }
    }
}

static void run_stage(const map_plan *plan, map_cursor *cursor, const map_stage *stage)
{
    const gn_kernel *kernel = plan->kernel;
    const int64_t *size = cursor->box.size;
    cursor->count = size[GN_N] * size[GN_H] * size[GN_W] * size[GN_C];
    for (int i = 0; i < stage->inputs; i++) {
        int s = stage->input[i], input = kernel->map.step[s].arg[0];
        float *buffer = cursor->scratch + s * BUFFER;
        float *floats = tile_gather(buffer, &cursor->box, plan->job->in[input], &kernel->in[input],
                                    &kernel->map.in[input]);
        /* An input that is also an output's value must outlast the other outputs' stores. */
        if (floats != buffer && plan->last_use[s] == GN_MAX_STEPS && kernel->outputs > 1) {
            copy_run(buffer, floats, cursor->count);
            floats = buffer;
        }
        cursor->value[s].floats = floats;
    }
    for (int i = 0; i < kernel->outputs; i++)
        if (cursor->direct[i])
            cursor->value[kernel->map.out[i].value].floats =
                (float *)plan->job->out[i] + cursor->first;
    tile_run(&stage->code, cursor->count);
}

static void write_outputs(const map_plan *plan, const map_cursor *cursor)
{
    const gn_kernel *kernel = plan->kernel;
    int64_t count = cursor->count, channels = cursor->box.size[GN_C];
    for (int i = 0; i < kernel->outputs; i++) {
        gn_reduce_attrs reduce = kernel->map.out[i].reduce;
        const float *value = cursor->value[kernel->map.out[i].value].floats;
        void *output = plan->job->out[i];
        if (!output)
            continue;
        if (reduce.over == GN_KEEP_ALL) {
            bool stored = kernel->out[i].dtype == GN_F32 && !kernel->accumulate[i] &&
                          value == (float *)output + cursor->first;
            if (!stored)
                tile_store(output, kernel->out[i].dtype, kernel->accumulate[i], cursor->first,
                           value, count);
        } else if (reduce.over == GN_OVER_PIXELS) {
            tile_combine(reduce.maximum, cursor->scratch + plan->sum[i] + cursor->box.at[GN_C],
                         value, count);
        } else if (plan->grid[GN_C] > 1) {
            tile_fold_columns(reduce.maximum, plan->job->scratch + plan->partial[i] + cursor->tile,
                              value, 1, count);
        } else {
            float *spare = cursor->scratch + kernel->map.steps * BUFFER;
            tile_fold_columns(reduce.maximum, spare, value, count / channels, channels);
            tile_store(output, GN_F32, kernel->accumulate[i], cursor->first / channels, spare,
                       count / channels);
        }
    }
}

static void run_tiles(const map_plan *plan, map_cursor *cursor, gn_range tiles)
{
    const int64_t *space = plan->kernel->map.space.d;
    int64_t *at = cursor->box.at, rest = tiles.first;
    for (int axis = GN_C; axis >= 0; rest /= plan->grid[axis--])
        at[axis] = rest % plan->grid[axis] * plan->size[axis];
    cursor->first =
        ((at[GN_N] * space[GN_H] + at[GN_H]) * space[GN_W] + at[GN_W]) * space[GN_C] + at[GN_C];
    int cut = plan->cut, moved = -1;
    for (cursor->tile = tiles.first; cursor->tile < tiles.end; cursor->tile++) {
        if (moved <= plan->renew) {
            memcpy(cursor->box.size, plan->size, sizeof plan->size);
            run_stage(plan, cursor, &cursor->steady);
        }
        cursor->box.size[cut] = GN_MIN(plan->size[cut], space[cut] - at[cut]);
        run_stage(plan, cursor, &cursor->moving);
        write_outputs(plan, cursor);
        cursor->first += cursor->count;
        for (moved = cut; (at[moved] += plan->size[moved]) >= space[moved] && moved > 0; moved--)
            at[moved] = 0;
    }
}

static void run_tasks(const void *context, gn_range tasks, int thread)
{
    const map_plan *plan = context;
    const gn_kernel *kernel = plan->kernel;
    const gn_map_output *out = kernel->map.out;
    map_cursor cursor;
    start_cursor(plan, &cursor, thread);
    int64_t channels = kernel->map.space.d[GN_C], pixels = plan->size[GN_H] * plan->size[GN_W];
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        for (int i = 0; i < kernel->outputs; i++)
            if (out[i].reduce.over == GN_OVER_PIXELS)
                fill_run(cursor.scratch + plan->sum[i], out[i].reduce.maximum ? -INFINITY : 0,
                         pixels * channels);
        gn_range tiles = gn_piece(plan->group_tiles, plan->task_tiles, task % plan->group_tasks);
        int64_t base = task / plan->group_tasks * plan->group_tiles;
        run_tiles(plan, &cursor, (gn_range){base + tiles.first, base + tiles.end});
        for (int i = 0; i < kernel->outputs; i++)
            if (out[i].reduce.over == GN_OVER_PIXELS) {
                float *sum = cursor.scratch + plan->sum[i];
                tile_fold_rows(out[i].reduce.maximum, sum, pixels, channels);
                copy_run(plan->job->scratch + plan->partial[i] + task * channels, sum, channels);
            }
    }
}

static void finish_reduction(const map_plan *plan, int output)
{
    gn_reduce_attrs reduce = plan->kernel->map.out[output].reduce;
    bool pixels = reduce.over == GN_OVER_PIXELS;
    int64_t rows = pixels ? plan->group_tasks : plan->grid[GN_C];
    int64_t columns = pixels ? plan->kernel->map.space.d[GN_C] : 1;
    float *partial = plan->job->scratch + plan->partial[output];
    for (int64_t at = 0; at < gn_elements(plan->kernel->out[output].shape); at += columns) {
        tile_fold_rows(reduce.maximum, partial + at * rows, rows, columns);
        tile_store(plan->job->out[output], GN_F32, plan->kernel->accumulate[output], at,
                   partial + at * rows, columns);
    }
}

static void run_map(const gn_job *job)
{
    const gn_kernel *kernel = job->kernel;
    map_plan plan = {.job = job};
    lay_out(&plan, kernel, job->threads);
    trace_values(&plan);
    gn_parallel(job, plan.groups * plan.group_tasks,
                gn_elements(kernel->map.space) * (kernel->map.steps + 3) / 4, run_tasks, &plan);
    for (int i = 0; i < kernel->outputs; i++) {
        gn_reduction over = kernel->map.out[i].reduce.over;
        if (job->out[i] && over != GN_KEEP_ALL && (over == GN_OVER_PIXELS || plan.grid[GN_C] > 1))
            finish_reduction(&plan, i);
    }
}

static int64_t map_scratch(const gn_kernel *kernel, int threads)
{
    map_plan plan;
    lay_out(&plan, kernel, threads);
    return plan.floats;
}

const gn_cpu_op PER_ISA(gn_cpu_map) = {run_map, map_scratch};
