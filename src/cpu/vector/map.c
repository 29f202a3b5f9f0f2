/* The map interpreter. Each step runs over a tile that stays in the first cache, so a map passes
 * over memory once. A task is a run of tiles, and leaves one partial result for each reduction. */
#include "cpu/vector/ops.h"
#include "cpu/vector/tile.h"

enum { TILE = 512, BUFFER = TILE + LINE, TILES_PER_TASK = 64 };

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
    int renew;                   /* the last axis along which a steady value varies, or -1 */
    bool in_place[GN_MAX_STEPS]; /* an input that is read where it lies */
    int buffer[GN_MAX_STEPS];
    int direct[GN_MAX_STEPS]; /* the output that the step writes straight to, or -1 */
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
    int64_t unit = LANES; /* whole vectors, where a tile has room for that */
    while (unit > 1 && (inner * unit / 2 % LANES == 0 || inner * unit > TILE))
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
    gn_type type = plan->kernel->in[input];
    if (map->in[input].windowed)
        return;
    plan->in_place[step] = type.dtype == GN_F32;
    for (int axis = plan->cut; axis < GN_RANK; axis++)
        plan->in_place[step] &= type.shape.d[axis] == map->space.d[axis];
    plan->steady[step] = type.shape.d[plan->cut] == 1 && map->space.d[plan->cut] > 1;
    for (int axis = 0; plan->steady[step] && axis < plan->cut; axis++)
        if (type.shape.d[axis] > 1)
            plan->renew = GN_MAX(plan->renew, axis);
}

/* Finds what is steady, and the step at which each value is last read. */
static void trace_values(map_plan *plan, int last_use[GN_MAX_STEPS])
{
    const gn_map *map = &plan->kernel->map;
    plan->renew = -1;
    for (int s = 0; s < map->steps; s++) {
        gn_fn fn = map->step[s].function.fn;
        last_use[s] = s;
        plan->in_place[s] = false;
        plan->steady[s] = fn != GN_FN_INPUT;
        if (fn == GN_FN_INPUT)
            classify_input(plan, s);
        for (int i = 0; i < gn_fn_arity(fn); i++) {
            last_use[map->step[s].arg[i]] = s;
            plan->steady[s] &= plan->steady[map->step[s].arg[i]];
        }
    }
    for (int i = 0; i < plan->kernel->outputs; i++)
        last_use[map->out[i].value] = GN_MAX_STEPS;
}

static bool may_write_directly(const map_plan *plan, int output, const int *last_use)
{
    const gn_kernel *kernel = plan->kernel;
    int value = kernel->map.out[output].value;
    if (kernel->map.out[output].reduce.over != GN_KEEP_ALL || kernel->accumulate[output] ||
        kernel->out[output].dtype != GN_F32 || plan->steady[value] || !plan->job->out[output] ||
        kernel->map.step[value].function.fn == GN_FN_INPUT)
        return false;
    for (int s = 0; s < kernel->map.steps; s++) {
        const gn_map_step *step = &kernel->map.step[s];
        if (step->function.fn == GN_FN_INPUT && last_use[s] > value &&
            plan->job->in[step->arg[0]] == plan->job->out[output])
            return false;
    }
    return true;
}

static void assign_buffers(map_plan *plan)
{
    const gn_map *map = &plan->kernel->map;
    int last_use[GN_MAX_STEPS], busy_until[GN_MAX_STEPS], used = 0;
    trace_values(plan, last_use);
    for (int i = 0; i < plan->kernel->outputs; i++) /* another output may overwrite that input */
        plan->in_place[map->out[i].value] &= plan->kernel->outputs == 1;
    for (int s = 0; s < map->steps; s++) {
        int buffer = plan->steady[s] ? used : 0;
        while (buffer < used && busy_until[buffer] > s)
            buffer++;
        used += buffer == used;
        busy_until[buffer] = plan->steady[s] ? GN_MAX_STEPS : plan->in_place[s] ? s : last_use[s];
        plan->buffer[s] = buffer;
        plan->direct[s] = -1;
    }
    for (int i = 0; i < plan->kernel->outputs; i++)
        if (may_write_directly(plan, i, last_use))
            plan->direct[map->out[i].value] = i;
}

/* A thread's position, and its values there. */
typedef struct {
    tile_box box;
    int64_t tile, first, count; /* `first` counts elements of the space */
    float *scratch;
    const float *value[GN_MAX_STEPS];
} map_cursor;

static int64_t element_at(const int64_t *at, const int64_t *shape)
{
    int64_t index = 0;
    for (int axis = 0; axis < GN_RANK; axis++)
        index = index * shape[axis] + (shape[axis] > 1 ? at[axis] : 0);
    return index;
}

static void run_steps(const map_plan *plan, map_cursor *cursor, bool steady)
{
    const gn_kernel *kernel = plan->kernel;
    const float **value = cursor->value;
    const int64_t *size = cursor->box.size;
    int64_t count = size[GN_N] * size[GN_H] * size[GN_W] * size[GN_C];
    for (int s = 0; s < kernel->map.steps; s++) {
        if (plan->steady[s] != steady)
            continue;
        const gn_map_step *step = &kernel->map.step[s];
        const uint8_t *arg = step->arg;
        float *to = cursor->scratch + plan->buffer[s] * BUFFER;
        if (plan->in_place[s]) {
            to = (float *)plan->job->in[arg[0]] +
                 element_at(cursor->box.at, kernel->in[arg[0]].shape.d);
        } else if (step->function.fn == GN_FN_INPUT) {
            tile_gather(to, &cursor->box, plan->job->in[arg[0]], &kernel->in[arg[0]],
                        &kernel->map.in[arg[0]]);
        } else {
            if (plan->direct[s] >= 0 && count % LANES == 0)
                to = (float *)plan->job->out[plan->direct[s]] + cursor->first;
            tile_apply(&step->function, to, value[arg[0] % GN_MAX_STEPS],
                       value[arg[1] % GN_MAX_STEPS], value[arg[2] % GN_MAX_STEPS], count);
        }
        value[s] = to;
    }
    cursor->count = count;
}

static void write_outputs(const map_plan *plan, const map_cursor *cursor)
{
    const gn_kernel *kernel = plan->kernel;
    int64_t count = cursor->count, channels = cursor->box.size[GN_C];
    for (int i = 0; i < kernel->outputs; i++) {
        gn_reduce_attrs reduce = kernel->map.out[i].reduce;
        const float *value = cursor->value[kernel->map.out[i].value];
        void *output = plan->job->out[i];
        if (!output)
            continue;
        if (reduce.over == GN_KEEP_ALL) {
            if (kernel->accumulate[i] || value != (float *)output + cursor->first)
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
    cursor->first = element_at(at, space);
    int cut = plan->cut, moved = -1;
    for (cursor->tile = tiles.first; cursor->tile < tiles.end; cursor->tile++) {
        if (moved <= plan->renew) {
            memcpy(cursor->box.size, plan->size, sizeof plan->size);
            run_steps(plan, cursor, true);
        }
        cursor->box.size[cut] = GN_MIN(plan->size[cut], space[cut] - at[cut]);
        run_steps(plan, cursor, false);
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
    map_cursor cursor = {.scratch = plan->job->scratch + thread * plan->thread_floats};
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
    assign_buffers(&plan);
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
