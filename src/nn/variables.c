/* Weights, buffers and running statistics. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "nn/scope_internal.h"

static gn_text full_name(gn_net net, const char *name)
{
    return gn_textf("%s%s%s", net.path.s, net.path.s[0] ? "." : "", name);
}

gn_net gn_net_of(gn_scope *scope, const char *name)
{
    return (gn_net){scope, gn_textf("%s", name)};
}

gn_net gn_part(gn_net net, const char *format, ...)
{
    gn_text name;
    va_list args;
    va_start(args, format);
    vsnprintf(name.s, sizeof name.s, format, args);
    va_end(args);
    return (gn_net){net.scope, full_name(net, name.s)};
}

gn_shape gn_graph_shape(gn_dims dims)
{
    static const int first_axis[] = {0, GN_C, 0, 1, 0};
    GN_ASSERT(dims.rank <= GN_RANK);
    gn_shape shape = GN_SCALAR;
    for (int i = 0; i < dims.rank; i++)
        shape.d[first_axis[dims.rank] + i] = dims.dim[i];
    return shape;
}

int64_t gn_gradient_offset(const gn_state *state, const char *const trains[GN_MAX_TRAINED],
                           const char *network)
{
    int64_t offset = 0;
    for (int i = 0; i < GN_MAX_TRAINED && trains[i]; i++) {
        if (strcmp(trains[i], network) == 0)
            return gn_state_find_region(state, "gradient")->offset + offset;
        offset += gn_state_network(state, trains[i])->gradient_floats * (int64_t)sizeof(float);
    }
    return -1;
}

bool gn_scope_trains(const gn_scope *scope, const gn_variable *weight)
{
    const char *const *trains = scope->spec.trains;
    for (int i = 0; i < GN_MAX_TRAINED && trains[i] && weight->network >= 0; i++)
        if (strcmp(trains[i], gn_state_of(scope)->networks.at[weight->network].name.s) == 0)
            return true;
    return false;
}

static gn_val variable(gn_net net, const char *name, gn_dims dims, gn_init init, gn_role role)
{
    gn_scope *scope = net.scope;
    gn_state *state = gn_state_of(scope);
    gn_variable wanted = {full_name(net, name), dims, role, init, .end = gn_dims_count(dims)};
    if (wanted.end <= 0)
        return gn_graph_refuse(scope->graph,
                               "these sizes give %s the impossible shape %s. Check --resolution "
                               "and the widths.",
                               wanted.name.s, gn_dims_text(dims).s);
    const gn_variable *v = gn_state_declare(state, wanted, wanted.end * (int64_t)sizeof(float));
    if (!gn_dims_equal(v->dims, dims))
        return gn_graph_refuse(scope->graph, "%s is used both as %s and as %s", v->name.s,
                               gn_dims_text(v->dims).s, gn_dims_text(dims).s);

    int64_t gradient = -1;
    if (v->role == GN_WEIGHT && state->laid_out && !v->factored && gn_scope_trains(scope, v)) {
        const gn_network_layout *network = &state->networks.at[v->network];
        gradient = gn_gradient_offset(state, scope->spec.trains, network->name.s) + v->offset -
                   network->offset;
    }
    return gn_load_trainable(scope->graph, gn_graph_shape(dims), v->offset, gradient);
}

gn_val gn_weight(gn_net net, const char *name, gn_dims dims, gn_init init)
{
    return variable(net, name, dims, init, GN_WEIGHT);
}

gn_val gn_buffer(gn_net net, const char *name, gn_dims dims, gn_init init)
{
    return variable(net, name, dims, init, GN_BUFFER);
}

static gn_location sample_buffer_location(gn_scope *scope, const char *name, gn_shape shape,
                                          int64_t height)
{
    gn_batch_split split = scope->spec.split;
    int64_t row = gn_elements(shape) / shape.d[GN_N];
    gn_variable wanted = {gn_textf("%s", name),
                          GN_DIMS(split.samples, shape.d[GN_H], shape.d[GN_W], shape.d[GN_C]),
                          GN_PER_SAMPLE, .begin = row * GN_MIN(split.first, split.samples),
                          .end = row * GN_MIN(split.first + split.slots, split.samples)};
    gn_row_axis rows = {0};
    if (split.bands.count > 1) {
        GN_ASSERT(gn_band_pitch(split.bands, height) > 0);
        rows = (gn_row_axis){GN_C, (int32_t)height};
        wanted.strips = gn_band_strips(split.bands, gn_with_axis(shape, GN_N, 1), rows, split.band);
        wanted.strips.count *= (wanted.end - wanted.begin) / row;
    }
    int64_t held = gn_elements(gn_band_shape(split.bands, shape, rows)) / shape.d[GN_N] *
                   (int64_t)sizeof(float);
    const gn_variable *v = gn_state_declare(gn_state_of(scope), wanted, held * split.slots);
    return (gn_location){
        .offset = v->offset, .pass_stride = gn_pass_stride(scope, held), .banded = rows};
}

gn_val gn_sample_buffer(gn_scope *scope, const char *name, gn_shape shape, int64_t height)
{
    shape.d[GN_N] = gn_slots(scope);
    return gn_load_samples(scope->graph, (gn_type){shape, GN_F32},
                           sample_buffer_location(scope, name, shape, height));
}

void gn_set_sample_buffer(gn_scope *scope, const char *name, gn_val rows, int64_t height)
{
    gn_store_samples(sample_buffer_location(scope, name, gn_shape_of(rows), height),
                     gn_cast(rows, GN_F32));
}

static gn_assignment *find_assignment(const gn_scope *scope, const char *name)
{
    GN_EACH (assignment, scope->assignments)
        if (strcmp(assignment->name.s, name) == 0)
            return assignment;
    return NULL;
}

gn_val gn_current(gn_net net, const char *name)
{
    gn_text full = full_name(net, name);
    const gn_assignment *pending = find_assignment(net.scope, full.s);
    const gn_variable *v = gn_state_variable(gn_state_of(net.scope), full.s);
    if (!v)
        return gn_graph_refuse(net.scope->after, "%s is not declared", full.s);
    return pending
               ? pending->value
               : gn_load(net.scope->after, (gn_type){gn_graph_shape(v->dims), GN_F32}, v->offset);
}

void gn_assign(gn_net net, const char *name, gn_val value)
{
    gn_scope *scope = net.scope;
    gn_val old = gn_current(net, name);
    if (!gn_state_variable(gn_state_of(scope), full_name(net, name).s))
        return;
    gn_assignment next = {full_name(net, name), gn_select(gn_is_finite(value), value, old)};
    gn_assignment *pending = find_assignment(scope, next.name.s);
    if (pending)
        *pending = next;
    else
        GN_PUSH(scope->assignments, next);
}

void gn_track(gn_net net, const char *name, gn_val value, double rate)
{
    gn_val old = gn_current(net, name);
    gn_assign(net, name, gn_add(old, gn_mul_const(gn_sub(value, old), rate)));
}
