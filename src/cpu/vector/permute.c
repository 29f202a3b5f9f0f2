/* Permutations of axes: copies of runs where the last axis stays last, else transposes of squares
 * whose rows are consecutive in x and whose columns are consecutive in y. */
#include "cpu/vector/ops.h"

enum { MOST_GROUPED = 64, BAND = 256 };

typedef struct {
    int64_t length, x_step, y_step;
} permuted_axis;

/* Axes that are consecutive in one tensor, with their elements' places in the other. Short axes
 * are grouped to fill vectors, and then have a table. */
typedef struct {
    int64_t length, step, place[MOST_GROUPED];
} axis_group;

typedef struct {
    const gn_job *job;
    permuted_axis outer[GN_PERMUTE_RANK];
    int rank;
    int64_t run, bands;
    axis_group along_x, along_y;
} permute_plan;

/* In y's order, without axes of length 1, and with those merged that stay neighbours. */
static void list_axes(permute_plan *plan, const gn_permute_attrs *attrs)
{
    for (int i = 0; i < GN_PERMUTE_RANK; i++) {
        permuted_axis axis = {attrs->dims[attrs->order[i]], 1, 1};
        for (int j = attrs->order[i] + 1; j < GN_PERMUTE_RANK; j++)
            axis.x_step *= attrs->dims[j];
        for (int j = i + 1; j < GN_PERMUTE_RANK; j++)
            axis.y_step *= attrs->dims[attrs->order[j]];
        if (axis.length == 1)
            continue;
        if (plan->rank && plan->outer[plan->rank - 1].x_step == axis.x_step * axis.length)
            axis.length *= plan->outer[--plan->rank].length;
        plan->outer[plan->rank++] = axis;
    }
}

/* Moves the axis that continues the group out of the outer ones, if there is room. */
static bool extend(permute_plan *plan, axis_group *group, bool in_x)
{
    for (int i = 0; i < plan->rank; i++) {
        permuted_axis axis = plan->outer[i];
        int64_t length = group->length * axis.length;
        if ((in_x ? axis.x_step : axis.y_step) != group->length ||
            (group->length > 1 && length > MOST_GROUPED))
            continue;
        group->step = in_x ? axis.y_step : axis.x_step;
        for (int64_t j = group->length; j < GN_MIN(length, MOST_GROUPED); j++)
            group->place[j] = group->place[j - group->length] + group->step;
        group->length = length;
        memmove(&plan->outer[i], &plan->outer[i + 1], (size_t)(--plan->rank - i) * sizeof axis);
        return true;
    }
    return false;
}

INLINE int64_t place_in(const axis_group *group, int64_t i)
{
    return i < MOST_GROUPED ? group->place[i] : i * group->step;
}

static void transpose_band(const permute_plan *plan, float *y, const float *x, gn_range band)
{
    const axis_group *rows = &plan->along_y, *columns = &plan->along_x;
    for (int64_t j = 0; j < columns->length; j += LANES)
        for (int64_t i = band.first; i < band.end; i += LANES) {
            vec block[LANES];
            UNROLL
            for (int k = 0; k < LANES; k++)
                block[k] = i + k < band.end ? load(x + place_in(rows, i + k) + j) : splat(0);
            transpose_square(block);
            UNROLL
            for (int k = 0; k < LANES; k++)
                if (j + k < columns->length)
                    store_part(y + place_in(columns, j + k) + i, block[k], band.end - i);
        }
}

static void permute_tasks(const void *context, gn_range tasks, int thread)
{
    (void)thread;
    const permute_plan *plan = context;
    int64_t index[GN_PERMUTE_RANK] = {0}, band = tasks.first % plan->bands;
    const float *x = plan->job->in[0];
    float *y = plan->job->out[0];
    for (int64_t i = plan->rank - 1, rest = tasks.first / plan->bands; i >= 0; i--) {
        index[i] = rest % plan->outer[i].length;
        rest /= plan->outer[i].length;
        x += index[i] * plan->outer[i].x_step;
        y += index[i] * plan->outer[i].y_step;
    }
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        if (plan->run)
            copy_run(y, x, plan->run);
        else
            transpose_band(plan, y, x, gn_piece(plan->along_y.length, BAND, band));
        if (++band < plan->bands)
            continue;
        band = 0;
        for (int i = plan->rank - 1; i >= 0; i--) {
            permuted_axis axis = plan->outer[i];
            int64_t move = ++index[i] < axis.length ? 1 : 1 - axis.length;
            x += move * axis.x_step;
            y += move * axis.y_step;
            if (move == 1)
                break;
            index[i] = 0;
        }
    }
}

static void run_permute(const gn_job *job)
{
    GN_ASSERT(gn_dtype_bytes(job->kernel->in[0].dtype) == sizeof(float));
    permute_plan plan = {.job = job, .bands = 1, .along_x.length = 1, .along_y.length = 1};
    list_axes(&plan, &job->kernel->attrs.permute);
    if (plan.rank == 0 || plan.outer[plan.rank - 1].x_step == 1) {
        plan.run = plan.rank ? plan.outer[--plan.rank].length : 1;
    } else {
        while (extend(&plan, &plan.along_x, true) + extend(&plan, &plan.along_y, false) > 0)
            continue;
        plan.bands = gn_ceil_div(plan.along_y.length, BAND);
    }
    int64_t tasks = plan.bands;
    for (int i = 0; i < plan.rank; i++)
        tasks *= plan.outer[i].length;
    gn_parallel(job, tasks, gn_elements(job->kernel->out[0].shape), permute_tasks, &plan);
}

const gn_cpu_op PER_ISA(gn_cpu_permute) = {run_permute, NULL};
