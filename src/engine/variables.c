#include "engine/variables.h"

#include "engine/internal.h"

/* The elements that the rank holds, counted from `begin`: in one strip, unless they are a band. */
static gn_strips strips_of(const gn_variable *v)
{
    int64_t all = v->end - v->begin;
    return v->strips.length > 0 ? v->strips
                                : (gn_strips){.count = 1, .length = all, .filled = all, .own = all};
}

static int64_t held_bytes(const gn_variable *v)
{
    return strips_of(v).count * strips_of(v).length * (int64_t)sizeof(float);
}

/* Where to put the variable's held elements on their way to the device. */
static float *open_for_writing(gn_engine *engine, const gn_variable *v)
{
    float *view = gn_engine_view(engine, v->offset);
    return view ? view : gn_alloc((size_t)held_bytes(v), 1);
}

static void close_written(gn_engine *engine, const gn_variable *v, float *values)
{
    if (gn_engine_view(engine, v->offset))
        return;
    gn_engine_write(engine, v->offset, values, held_bytes(v));
    free(values);
}

void gn_variables_initialize(gn_engine *engine, uint64_t seed)
{
    const gn_state *state = gn_engine_state(engine);
    GN_EACH (v, state->variables) {
        if (v->role != GN_WEIGHT && v->role != GN_BUFFER)
            continue; /* the rest start at zero, as the block does */
        float *values = open_for_writing(engine, v);
        gn_state_initial_values(state, v, seed, values);
        close_written(engine, v, values);
    }
}

void gn_variable_set(gn_engine *engine, const gn_variable *variable, const float *values)
{
    const int64_t unit = sizeof(float);
    gn_strips strips = strips_of(variable);
    for (int64_t i = 0; i < strips.count && strips.filled > 0; i++)
        gn_engine_write(engine, variable->offset + i * strips.length * unit,
                        values + variable->begin + strips.first + i * strips.stride,
                        strips.filled * unit);
}

void gn_variable_get(gn_engine *engine, const gn_variable *variable, float *values)
{
    gn_engine_read(engine, variable->offset, values, held_bytes(variable));
}

float gn_variable_scalar(gn_engine *engine, const char *name)
{
    float value = 0;
    gn_engine_read(engine, gn_state_variable(gn_engine_state(engine), name)->offset, &value,
                   sizeof value);
    return value;
}

bool gn_variable_restore(gn_engine *engine, const gn_variable *variable,
                         const gn_checkpoint *checkpoint, gn_error *err)
{
    const gn_checkpoint_tensor *stored = gn_checkpoint_find(checkpoint, variable->name.s);
    gn_strips strips = strips_of(variable);
    float *values = open_for_writing(engine, variable);
    bool read = true;
    for (int64_t i = 0; i < strips.count && read; i++) {
        int64_t first = variable->begin + strips.first + i * strips.stride;
        read = gn_checkpoint_read(checkpoint, stored, first, first + strips.filled,
                                  values + i * strips.length, err);
    }
    close_written(engine, variable, values);
    return read;
}

bool gn_variables_restore(gn_engine *engine, const gn_checkpoint *checkpoint, gn_error *err)
{
    const char *path = gn_checkpoint_path(checkpoint);
    GN_EACH (v, gn_engine_state(engine)->variables) {
        const gn_checkpoint_tensor *stored = gn_checkpoint_find(checkpoint, v->name.s);
        if (!stored)
            return gn_fail(err, "%s has no tensor %s, which this needs.", path, v->name.s);
        if (!gn_dims_equal(stored->shape, v->dims))
            return gn_fail(err, "%s in %s has the shape %s, where its options call for %s.",
                           v->name.s, path, gn_dims_text(stored->shape).s, gn_dims_text(v->dims).s);
        if (!gn_variable_restore(engine, v, checkpoint, err))
            return false;
    }
    return true;
}

/* All ranks hold a weight or a buffer, so they share its writing: small ones take turns. */
static gn_checkpoint_part share_of(const gn_variable *v, int index, const gn_comm *comm)
{
    enum { WORTH_SPLITTING = 1 << 16 };
    gn_checkpoint_part part = {v->name.s, v->dims, v->begin, v->end};
    if (v->strips.count > 0) {
        part.begin += v->strips.first;
        part.end = part.begin + v->strips.own;
        part.repeats = v->strips.count - 1;
        part.stride = v->strips.stride;
        part.spacing = v->strips.length;
    }
    if (v->role != GN_WEIGHT && v->role != GN_BUFFER)
        return part;
    if (v->end < WORTH_SPLITTING) {
        part.end = index % comm->size == comm->rank ? v->end : 0;
    } else {
        part.begin = v->end * comm->rank / comm->size;
        part.end = v->end * (comm->rank + 1) / comm->size;
    }
    return part;
}

static int64_t floats_spanned(const gn_checkpoint_part *part)
{
    return part->repeats * part->spacing + part->end - part->begin;
}

static bool all_finite(const float *values, int64_t count)
{
    float poison = 0;
#pragma omp parallel for simd reduction(+ : poison) if (parallel : count > 1 << 18)
    for (int64_t i = 0; i < count; i++)
        poison += values[i] * 0;
    return poison == 0;
}

bool gn_shares_take(gn_engine *engine, gn_comm *comm, gn_shares *shares, gn_error *err)
{
    const gn_state *state = gn_engine_state(engine);
    *shares =
        (gn_shares){GN_NEW(gn_checkpoint_part, state->variables.count), state->variables.count};
    int64_t floats = 0;
    for (int i = 0; i < shares->count; i++) {
        shares->parts[i] = share_of(&state->variables.at[i], i, comm);
        floats += floats_spanned(&shares->parts[i]);
    }
    if (!gn_engine_view(engine, 0))
        shares->staging = gn_realloc(NULL, (size_t)floats, sizeof(float));

    float *next = shares->staging;
    for (int i = 0; i < shares->count; i++) {
        const gn_variable *v = &state->variables.at[i];
        gn_checkpoint_part *part = &shares->parts[i];
        int64_t count = floats_spanned(part), skipped = part->begin - v->begin;
        int64_t offset = v->offset + (v->strips.length ? 0 : skipped) * (int64_t)sizeof(float);
        part->values = next ? next : gn_engine_view(engine, offset);
        if (next) {
            gn_engine_read(engine, offset, next, count * (int64_t)sizeof(float));
            next += count;
        }
        for (int64_t k = 0; k <= part->repeats; k++)
            if (!all_finite(part->values + k * part->spacing, part->end - part->begin))
                gn_fail(err, "%s is no longer finite", v->name.s);
    }
    return gn_comm_agree(comm, err);
}

void gn_shares_free(gn_shares *shares)
{
    free(shares->parts);
    free(shares->staging);
    *shares = (gn_shares){0};
}
