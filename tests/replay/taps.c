/* Cases are NCHW and hold the whole batch; graphs are NHWC and hold a rank's slots. */
#include <string.h>

#include "replay.h"

static gn_text region_of(const tap *t)
{
    return gn_textf("%s:%s%s", t->phase.s, t->is_result ? ">" : "", t->name.s);
}

static gn_host_tensor *find_given(const replay *r, const char *phase, const char *name,
                                  int iteration)
{
    if (!r->stepping)
        return gn_tensors_find(&r->given, gn_textf("%s/%s", phase, name).s);
    /* Steps of several passes name each by its update: c for the contrastive one, else d or g. */
    int update = gn_starts_with(phase, "d_contrast") ? 'c' : phase[0];
    const gn_text names[] = {
        gn_textf("steps/%d/%s/%s", iteration, phase, name),
        gn_textf("steps/%d/%c/%d/%s", iteration, update, r->pass, name),
        gn_textf("steps/%d/%c/%s", iteration, update, name),
        gn_textf("steps/%d/%s", iteration, name),
        gn_textf("steps/%s", name),
    };
    gn_host_tensor *given = NULL;
    for (size_t i = 0; i < GN_COUNT(names) && !given; i++)
        given = gn_tensors_find(&r->given, names[i].s);
    return given;
}

static gn_text remember(replay *r, const gn_scope *scope, tap t)
{
    t.phase = gn_textf("%s", scope->spec.name);
    t.split = scope->spec.split;
    if (t.per_sample)
        t.shape.d[GN_N] = t.split.samples;
    gn_text region = region_of(&t);
    GN_EACH (known, r->taps)
        if (strcmp(region_of(known).s, region.s) == 0)
            return region;
    GN_PUSH(r->taps, t);
    return region;
}

static gn_val replace(void *user, gn_scope *scope, const char *name, gn_val x, bool per_sample)
{
    replay *r = user;
    if (!find_given(r, scope->spec.name, name, 0) && !find_given(r, scope->spec.name, name, 1))
        return x;
    gn_shape shape = gn_shape_of(x);
    gn_text region =
        remember(r, scope, (tap){.name = gn_textf("%s", name), shape, .per_sample = per_sample});
    return per_sample ? gn_input(scope, region.s, (gn_type){shape, GN_F32})
                      : gn_setting(scope, region.s, shape);
}

static void observe(void *user, gn_scope *scope, const char *name, gn_val x, int axes)
{
    replay *r = user;
    if (r->stepping)
        return;
    tap t = {.name = gn_textf("%s", name), gn_shape_of(x), .per_sample = true, true, axes};
    gn_output(scope, remember(r, scope, t).s, gn_cast(x, GN_F32));
}

void replay_set_hooks(replay *r)
{
    r->hooks = (gn_hooks){r, replace, observe};
}

/* Where element `i` of an NHWC sample stands in an NCHW one. */
static int64_t planar(gn_shape shape, int64_t i)
{
    return i % shape.d[GN_C] * shape.d[GN_H] * shape.d[GN_W] + i / shape.d[GN_C];
}

void replay_feed(replay *r, gn_engine *engine, const char *phase)
{
    GN_EACH (t, r->taps) {
        gn_host_tensor *given = find_given(r, phase, t->name.s, r->iteration);
        if (t->is_result || strcmp(t->phase.s, phase) != 0 || !given)
            continue;
        if (gn_dims_count(given->shape) != gn_elements(t->shape)) {
            gn_fail(r->err, "%s has the shape %s, but the flags call for %lld values.", given->name,
                    gn_dims_text(given->shape).s, (long long)gn_elements(t->shape));
            continue;
        }
        const float *all = gn_host_tensor_floats(given);
        if (!t->per_sample) {
            gn_engine_put(engine, region_of(t).s, all);
            continue;
        }
        int64_t row = gn_elements(t->shape) / t->split.samples;
        float *rows = GN_NEW(float, row * t->split.slots);
        for (int64_t slot = 0; slot < t->split.slots; slot++) {
            int64_t sample = GN_MIN(t->split.first + slot, t->split.samples - 1);
            for (int64_t i = 0; i < row; i++)
                rows[slot * row + i] = all[sample * row + planar(t->shape, i)];
        }
        gn_engine_put(engine, region_of(t).s, rows);
        free(rows);
    }
}

void replay_collect(replay *r, gn_engine *engine, const char *phase)
{
    GN_EACH (t, r->taps) {
        if (!t->is_result || strcmp(t->phase.s, phase) != 0)
            continue;
        const int64_t *d = t->shape.d;
        int64_t row = gn_elements(t->shape) / d[GN_N], held = row * t->split.slots;
        float *mine = GN_NEW(float, held), *all = GN_NEW(float, held * r->comm->size);
        gn_engine_get(engine, region_of(t).s, mine);
        gn_comm_gather(r->comm, mine, (size_t)held * sizeof(float), all);
        for (int64_t rank = 0, bands = t->split.bands.count; bands && rank < r->comm->size;
             rank += bands)
            memmove(all + rank / bands * held, all + rank * held, (size_t)held * sizeof(float));

        gn_dims dims = t->axes == 4   ? GN_DIMS(d[GN_N], d[GN_C], d[GN_H], d[GN_W])
                       : t->axes == 2 ? GN_DIMS(d[GN_N], row)
                                      : GN_DIMS(d[GN_N]);
        float *out = gn_tensors_add(&r->results, gn_textf("%s/%s", phase, t->name.s).s,
                                    GN_STORED_F32, dims, NULL);
        for (int64_t i = 0; i < gn_dims_count(dims); i++)
            out[i / row * row + planar(t->shape, i % row)] = all[i];
        free(mine);
        free(all);
    }
}
