#include <string.h>

#include "compile/stages.h"

typedef struct {
    const gn_timeline *plain;
    double *costs;
    gn_timeline best; /* the smallest so far; empty while that is `plain` */
    int64_t best_bytes;
} fitting;

/* The arena that recomputing towards `aim` gives, or 0 if that is too much work. */
static int64_t attempt(fitting *fit, int64_t aim)
{
    gn_timeline trial;
    if (!gn_recompute(fit->plain, fit->costs, aim, &trial))
        return 0;
    int64_t bytes = gn_allocate_tensors(&trial);
    if (bytes < fit->best_bytes) {
        gn_timeline_free(&fit->best);
        fit->best = trial;
        fit->best_bytes = bytes;
    } else {
        gn_timeline_free(&trial);
    }
    return bytes;
}

/* Recomputation aims at a number of live bytes, but the arena also has gaps, so it may take several
 * aims to fit a limit. They come from one fixed ladder, floor 1.04^index, and not from the limit.
 * Otherwise the smallest budget that `plan` names might not fit when it is given as the limit. */
static int64_t rung(int64_t floor, int index)
{
    return (int64_t)((double)floor * pow(1.04, index));
}

/* Placement leaves gaps, so the aim is lowered until the arena fits. */
static void approach(fitting *fit, int64_t limit, int64_t floor)
{
    int index = (int)(log((double)limit / (double)floor) / log(1.04));
    for (int tries = 0; tries < 8 && index >= 0 && limit >= floor; tries++, index--)
        if (attempt(fit, rung(floor, index)) <= limit)
            return; /* it fits, or lower rungs would be even more work */
}

/* The lowest rungs that are not too much work give the smallest arenas. */
static void minimise(fitting *fit, int64_t limit, int64_t floor)
{
    for (int index = 0, found = 0;
         found < 4 && rung(floor, index) < fit->best_bytes && fit->best_bytes > limit; index++)
        found += attempt(fit, rung(floor, index)) > 0;
}

static int64_t fit_arena(gn_timeline *timeline, const gn_program *program, const gn_target *target,
                         gn_compile_options options)
{
    int64_t limit = options.arena_limit, plain_bytes = gn_allocate_tensors(timeline);
    if (limit <= 0 || plain_bytes <= limit)
        return plain_bytes;

    fitting fit = {timeline, GN_NEW(double, program->kernels.count), .best_bytes = plain_bytes};
    for (int i = 0; i < program->kernels.count; i++)
        fit.costs[i] = gn_kernel_cost(&program->kernels.at[i], target);
    int64_t floor = gn_arena_floor(timeline);
    approach(&fit, limit, floor);
    if (fit.best_bytes > limit && !options.hasty)
        minimise(&fit, limit, floor);
    if (fit.best.tasks.count > 0) {
        gn_timeline_free(timeline);
        *timeline = fit.best;
    }
    free(fit.costs);
    return fit.best_bytes;
}

/* Bundles take a little more memory, so they are the first thing to go. */
static int64_t arrange(gn_timeline *timeline, const gn_program *program, const gn_target *target,
                       gn_compile_options options, int ranks)
{
    gn_timeline bundled;
    gn_bundle_options how = {GN_MAX(options.passes, 1), ranks};
    if (gn_bundle(timeline, program, target, how, &bundled)) {
        int64_t bytes = gn_allocate_tensors(&bundled);
        bool fits = options.arena_limit <= 0 || bytes <= options.arena_limit;
        gn_timeline_free(fits ? timeline : &bundled);
        if (fits) {
            *timeline = bundled;
            return bytes;
        }
    }
    return fit_arena(timeline, program, target, options);
}

static gn_address address_of(const gn_timeline *timeline, int tensor, int pass)
{
    if (tensor < 0)
        return (gn_address){GN_NOWHERE};
    const gn_tensor *t = &timeline->tensors.at[tensor];
    return (gn_address){t->address.space, t->address.offset + pass * t->pass_stride};
}

static void append_pass(gn_program *program, const gn_timeline *timeline, const gn_target *target,
                        int pass)
{
    GN_EACH (task, timeline->tasks) {
        gn_call call = {task->kernel, .scratch = address_of(timeline, task->scratch, pass)};
        call.joins = task->joins;
        for (int i = 0; i < GN_MAX_INPUTS; i++)
            call.in[i] = address_of(timeline, task->in[i], pass);
        for (int i = 0; i < GN_MAX_OUTPUTS; i++)
            call.out[i] = address_of(timeline, task->out[i], pass);
        GN_PUSH(program->calls, call);

        const gn_kernel *kernel = &program->kernels.at[task->kernel];
        program->flops += gn_kernel_flops(kernel);
        program->repeated_flops += task->repeated ? gn_kernel_flops(kernel) : 0;
        program->repeated_calls += task->repeated;
        program->traffic += gn_kernel_traffic(kernel);
        program->cost += gn_kernel_cost(kernel, target) - task->joins * target->launch_seconds;
        program->scratch_bytes = GN_MAX(program->scratch_bytes, kernel->scratch_bytes);
    }
}

gn_program *gn_compile(const gn_graph *graph, const gn_target *target, gn_compile_options options)
{
    GN_ASSERT(!gn_failed(&graph->error));
    gn_graph *simple = gn_simplify(graph);
    if (options.bands.count > 1) {
        gn_graph *banded = gn_split_rows(simple, options.bands, options.band_offset);
        gn_graph_free(simple);
        simple = banded;
    }
    if (options.slice > 0) {
        gn_graph *sliced = gn_slice_samples(simple, options.slice);
        gn_graph_free(simple);
        simple = sliced;
    }
    if (target->gpu) {
        gn_graph *absorbed = gn_absorb(simple);
        gn_graph_free(simple);
        simple = absorbed;
    }
    if (target->imitates) {
        gn_graph *rounding = gn_imitate(simple, target->tf32);
        gn_graph_free(simple);
        simple = rounding;
    }
    gn_program *program = GN_NEW(gn_program, 1);
    gn_groups groups = gn_fuse(simple, target->inlining_elements);
    gn_timeline timeline = gn_lower(simple, groups, target, program);
    free(groups.at);
    gn_graph_free(simple);

    gn_hoist_halos(&timeline, program);
    program->arena_bytes = arrange(&timeline, program, target, options, graph->ranks);
    for (int pass = 0; pass < GN_MAX(options.passes, 1); pass++)
        append_pass(program, &timeline, target, pass);
    gn_timeline_free(&timeline);
    gn_overlap_halos(program);
    return program;
}

void gn_program_free(gn_program *program)
{
    if (!program)
        return;
    free(program->kernels.at);
    free(program->calls.at);
    free(program->tables);
    free(program);
}

static bool touches(gn_address address, gn_type type, int64_t begin, int64_t end)
{
    return address.space == GN_IN_STATE && address.offset < end &&
           begin < address.offset + gn_type_bytes(type);
}

static bool call_touches(const gn_program *program, const gn_call *call, int64_t begin, int64_t end)
{
    const gn_kernel *kernel = &program->kernels.at[call->kernel];
    bool found = false;
    for (int i = 0; i < kernel->inputs; i++)
        found |= touches(call->in[i], kernel->in[i], begin, end);
    for (int i = 0; i < kernel->outputs; i++)
        found |= touches(call->out[i], kernel->out[i], begin, end);
    return found;
}

void gn_program_exchange(gn_program *program, gn_op op, int64_t offset, int64_t count, int rank,
                         int ranks)
{
    if (ranks == 1 || count == 0)
        return;
    gn_type whole = {gn_nhwc(1, 1, 1, count), GN_F32}, part = whole;
    gn_address all = {GN_IN_STATE, offset}, own = all;
    if (op != GN_OP_ALL_REDUCE) {
        GN_ASSERT(count % ranks == 0);
        part.shape.d[GN_C] = count / ranks;
        own.offset += rank * gn_type_bytes(part);
    }
    bool gathers = op == GN_OP_ALL_GATHER;
    GN_PUSH(program->kernels, (gn_kernel){op, 1, 1, .in = {gathers ? part : whole},
                                          .out = {gathers ? whole : part}, .background = true});
    gn_call call = {program->kernels.count - 1, .in = {gathers ? own : all},
                    .out = {gathers ? all : own}};

    int at = program->calls.count;
    while (at > 0 && !call_touches(program, &program->calls.at[at - 1], offset,
                                   offset + gn_type_bytes(whole)))
        at--;
    while (at < program->calls.count && program->calls.at[at].joins)
        at++;
    GN_PUSH(program->calls, call);
    memmove(&program->calls.at[at + 1], &program->calls.at[at],
            (size_t)(program->calls.count - 1 - at) * sizeof call);
    program->calls.at[at] = call;
}
