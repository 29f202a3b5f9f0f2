#include "nn/scope.h"

#include <stddef.h>
#include <string.h>

#include "graph/node.h"
#include "nn/factors.h"
#include "nn/scope_internal.h"

gn_scope *gn_scope_new(gn_scope_spec spec)
{
    gn_scope *scope = GN_NEW(gn_scope, 1);
    scope->spec = spec;
    scope->graph = gn_graph_new(spec.ranks);
    scope->after = gn_graph_new(spec.ranks);
    scope->granule = 1;
    return scope;
}

bool gn_scope_finish(gn_scope *scope, gn_error *err)
{
    if (scope->loss.graph)
        gn_report_mean(scope, gn_textf("loss_%s", scope->spec.name).s, scope->loss);
    /* Looking at a host's networks must not move their running statistics. */
    if (gn_state_of(scope)->host)
        scope->assignments.count = 0;
    GN_EACH (assignment, scope->assignments)
        gn_store(gn_state_variable(gn_state_of(scope), assignment->name.s)->offset,
                 assignment->value);
    if (!gn_graph_check(scope->graph, err) || !gn_graph_check(scope->after, err))
        return false;
    if (scope->spec.may_factor && scope->spec.split.bands.count < 2 && scope->terms == 1 &&
        !gn_state_of(scope)->laid_out)
        gn_choose_factored(scope);
    return true;
}

void gn_scope_free(gn_scope *scope)
{
    if (!scope)
        return;
    gn_graph_free(scope->graph);
    gn_graph_free(scope->after);
    free(scope->assignments.at);
    free(scope);
}

gn_graph *gn_graph_of(const gn_scope *scope)
{
    return scope->graph;
}

gn_graph *gn_graph_after(const gn_scope *scope)
{
    return scope->after;
}

gn_dtype gn_half_type(const gn_scope *scope)
{
    return scope->spec.half;
}

int64_t gn_padded_width(const gn_scope *scope, int64_t channels)
{
    return gn_round_up(channels, GN_MAX(scope->spec.channel_multiple, 1));
}

static gn_location port_location(gn_scope *scope, const char *port, gn_type type)
{
    gn_batch_split split = scope->spec.split;
    gn_state *state = gn_state_of(scope);
    gn_row_axis rows = {0};
    if (type.shape.d[GN_W] > 1 && gn_band_pitch(split.bands, type.shape.d[GN_H]) > 0)
        rows = (gn_row_axis){GN_H, (int32_t)type.shape.d[GN_H]};
    type.shape.d[GN_N] = split.slots;
    int64_t bytes =
        gn_type_bytes((gn_type){gn_band_shape(split.bands, type.shape, rows), type.dtype});
    int64_t offset = gn_state_region(state, port, bytes);
    if (rows.height > 0)
        state->regions.at[gn_state_find_region(state, port) - state->regions.at].banded = type;
    return (gn_location){.offset = offset,
                         .pass_stride = gn_pass_stride(scope, bytes / split.slots),
                         .banded = rows};
}

gn_val gn_input(gn_scope *scope, const char *port, gn_type type)
{
    type.shape.d[GN_N] = gn_slots(scope);
    return gn_load_samples(scope->graph, type, port_location(scope, port, type));
}

void gn_output(gn_scope *scope, const char *port, gn_val rows)
{
    rows = gn_broadcast(rows, gn_with_axis(gn_shape_of(rows), GN_N, gn_slots(scope)));
    gn_store_samples(port_location(scope, port, (gn_type){gn_shape_of(rows), gn_dtype_of(rows)}),
                     rows);
}

int gn_scope_mark(const gn_scope *scope)
{
    return scope->graph->nodes.count;
}

static void share_convolutions(gn_scope *scope, int mark, bool takes)
{
    gn_graph *graph = scope->graph;
    for (int id = mark, end = graph->nodes.count, count = 0; id < end; id++) {
        gn_node node = graph->nodes.at[id];
        if (node.op != GN_OP_CONV && node.op != GN_OP_CONV_DX)
            continue;
        gn_text port = gn_textf("handed/%d", count++);
        if (takes)
            GN_PUSH(graph->substitutes,
                    (gn_substitute){id, gn_input(scope, port.s, gn_node_type(&node)).id});
        else
            gn_output(scope, port.s, (gn_val){graph, id});
    }
}

void gn_hand_on(gn_scope *scope, int mark)
{
    share_convolutions(scope, mark, false);
}

void gn_take_over(gn_scope *scope, int mark)
{
    share_convolutions(scope, mark, true);
}

bool gn_joins_passes(const gn_scope *scope, int64_t few)
{
    return scope->spec.dear_launches && gn_slots(scope) <= few &&
           scope->spec.split.bands.count <= 1;
}

gn_val gn_setting(gn_scope *scope, const char *name, gn_shape shape)
{
    gn_type type = {shape, GN_F32};
    return gn_load(scope->graph, type,
                   gn_state_region(gn_state_of(scope), name, gn_type_bytes(type)));
}

gn_val gn_clock(gn_scope *scope)
{
    return gn_load(scope->graph, (gn_type){gn_nhwc(1, 1, 1, 4), GN_U32},
                   gn_state_region(gn_state_of(scope), "step_inputs", sizeof(gn_step_inputs)));
}

gn_val gn_scheduled(gn_scope *scope, const char *name, gn_schedule_fn *fn, const void *user)
{
    gn_registry *registry = scope->spec.registry;
    int index = 0;
    while (index < registry->schedules.count &&
           strcmp(registry->schedules.at[index].name.s, name) != 0)
        index++;
    if (index == registry->schedules.count)
        GN_PUSH(registry->schedules, (gn_schedule_entry){gn_textf("%s", name), fn, user});
    GN_ASSERT(index < GN_MAX_SCHEDULES);
    return gn_load(
        scope->graph, (gn_type){GN_SCALAR, GN_F32},
        gn_state_region(&registry->state, "step_inputs", sizeof(gn_step_inputs)) +
            (int64_t)(offsetof(gn_step_inputs, schedules) + (size_t)index * sizeof(float)));
}

void gn_add_gradient(gn_scope *scope, gn_val term, gn_val scale)
{
    gn_backward_with_factors(scope, gn_masked(scope, gn_mul(gn_cast(term, GN_F32), scale)));
    scope->terms++;
}

void gn_minimize(gn_scope *scope, gn_val term, gn_val scale)
{
    term = gn_cast(term, GN_F32);
    gn_add_gradient(scope, term, scale);
    scope->loss = scope->loss.graph ? gn_add(scope->loss, term) : term;
}

void gn_report_mean(gn_scope *scope, const char *name, gn_val per_sample)
{
    gn_registry *registry = scope->spec.registry;
    int index = 0;
    while (index < registry->meters.count && strcmp(registry->meters.at[index].s, name) != 0)
        index++;
    if (index == registry->meters.count)
        GN_PUSH(registry->meters, gn_textf("%s", name));
    GN_ASSERT(index < GN_MAX_METERS);

    const gn_shape row = gn_nhwc(1, 1, 1, 4);
    gn_graph *graph = scope->graph;
    gn_val value = gn_broadcast(gn_cast(per_sample, GN_F32), gn_nhwc(gn_slots(scope), 1, 1, 4));
    gn_val counted = gn_add(gn_mul(value, gn_table(graph, row, (float[]){1, 0, 0, 0})),
                            gn_table(graph, row, (float[]){0, 1, 0, 0}));
    gn_val meter =
        gn_select(gn_is_finite(value), counted, gn_table(graph, row, (float[]){0, 0, 1, 0}));
    int64_t meters = gn_state_region(&registry->state, "meters", GN_MAX_METERS * sizeof(gn_meter));
    gn_accumulate(meters + index * (int64_t)sizeof(gn_meter),
                  gn_sum(gn_masked(scope, meter), GN_SAMPLES));
}

void gn_show(gn_scope *scope, const char *name, gn_val per_sample, int axes)
{
    const gn_hooks *hooks = scope->spec.hooks;
    if (hooks)
        hooks->observe(hooks->user, scope, name, per_sample, axes);
}

gn_val gn_named(gn_scope *scope, const char *name, gn_val per_sample)
{
    const gn_hooks *hooks = scope->spec.hooks;
    return hooks ? hooks->replace(hooks->user, scope, name, per_sample, true) : per_sample;
}

gn_val gn_named_shared(gn_scope *scope, const char *name, gn_val x)
{
    const gn_hooks *hooks = scope->spec.hooks;
    return hooks ? hooks->replace(hooks->user, scope, name, x, false) : x;
}
