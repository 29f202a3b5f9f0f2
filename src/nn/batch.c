/* Everything that depends on where a sample stands in the batch. */
#include "base/random.h"
#include "nn/scope_internal.h"

int64_t gn_slots(const gn_scope *scope)
{
    return scope->spec.micro_batch;
}

int64_t gn_batch_size(const gn_scope *scope)
{
    return scope->spec.split.samples;
}

static gn_text port_of(const char *kind, gn_batch_split split)
{
    return gn_textf("%s/%lld/%lld/%d", kind, (long long)split.samples, (long long)split.slots,
                    split.bands.count);
}

gn_text gn_places_name(gn_batch_split split)
{
    return port_of("places", split);
}

gn_text gn_mask_name(gn_batch_split split)
{
    return port_of("mask", split);
}

gn_text gn_sum_name(const char *scope_name, int index)
{
    return gn_textf("%s/sum%d", scope_name, index);
}

static gn_val places(gn_scope *scope)
{
    return gn_input(scope, gn_places_name(scope->spec.split).s, (gn_type){GN_SCALAR, GN_F32});
}

gn_val gn_masked(gn_scope *scope, gn_val x)
{
    gn_val real = gn_input(scope, gn_mask_name(scope->spec.split).s, (gn_type){GN_SCALAR, GN_F32});
    return gn_select(real, x, gn_constant(scope->graph, 0));
}

static gn_val gathered(gn_scope *scope, gn_val x)
{
    scope->granule = scope->spec.split.slots;
    return gn_slice(gn_all_gather(x), GN_N, 0, gn_batch_size(scope));
}

gn_val gn_whole_batch(gn_scope *scope, gn_val x)
{
    scope->whole_batch = true;
    return gathered(scope, x);
}

static bool groups_are_local(const gn_scope *scope, int size)
{
    return scope->spec.split.slots % size == 0;
}

gn_val gn_groups_of(gn_scope *scope, gn_val x, int size)
{
    if (groups_are_local(scope, size))
        scope->granule = GN_MAX(scope->granule, size);
    else
        x = gathered(scope, x);
    int64_t samples = gn_dim(x, GN_N);
    return gn_reshape(x, gn_nhwc(samples / size, size, 1, gn_elements(gn_shape_of(x)) / samples));
}

gn_val gn_to_members(gn_scope *scope, gn_val per_group, int size)
{
    int64_t groups = gn_dim(per_group, GN_N);
    if (groups_are_local(scope, size))
        return gn_reshape(gn_broadcast(per_group, gn_nhwc(groups, size, 1, 1)),
                          gn_nhwc(groups * size, 1, 1, 1));
    gn_val own = gn_floor(gn_affine(places(scope), 1.0 / size, 0.5 / size));
    gn_val chosen =
        gn_select(gn_equal(own, gn_iota(scope->graph, GN_C, groups)),
                  gn_reshape(per_group, gn_nhwc(1, 1, 1, groups)), gn_constant(scope->graph, 0));
    return gn_sum(chosen, GN_CHANNELS);
}

static gn_val draw(gn_scope *scope, const char *name, gn_val at, gn_shape shape, bool normal)
{
    uint64_t stream = gn_random_key(gn_random_key(0, scope->spec.draws), name);
    return gn_random(at, gn_clock(scope), shape, (gn_random_attrs){(uint32_t)stream, normal});
}

gn_val gn_normal(gn_scope *scope, const char *name, int64_t h, int64_t w, int64_t c)
{
    return gn_named(scope, name,
                    draw(scope, name, places(scope), gn_nhwc(gn_slots(scope), h, w, c), true));
}

gn_val gn_uniform(gn_scope *scope, const char *name, int64_t h, int64_t w, int64_t c)
{
    return gn_named(scope, name,
                    draw(scope, name, places(scope), gn_nhwc(gn_slots(scope), h, w, c), false));
}

gn_val gn_pass_uniform(gn_scope *scope, const char *name, int64_t c)
{
    return draw(scope, name, gn_constant(scope->graph, 0), gn_nhwc(1, 1, 1, c), false);
}

gn_val gn_fixed_normal(gn_scope *scope, const char *name, int64_t h, int64_t w, int64_t c)
{
    /* Zero has the same bits as a float and as a word of the clock. */
    gn_val stopped = gn_table(scope->graph, gn_nhwc(1, 1, 1, 4), (float[4]){0});
    return gn_random(gn_constant(scope->graph, 0), stopped, gn_nhwc(1, h, w, c),
                     (gn_random_attrs){(uint32_t)gn_random_key(0, name), true});
}

gn_val gn_batch_mean_after(gn_scope *scope, gn_val per_sample)
{
    gn_val sum = gn_sum(gn_masked(scope, per_sample), GN_SAMPLES);
    gn_type type = {gn_shape_of(sum), GN_F32};
    gn_text name = gn_sum_name(scope->spec.name, scope->sums++);
    int64_t offset = gn_state_region(gn_state_of(scope), name.s, gn_type_bytes(type));
    gn_accumulate(offset, sum);
    gn_val total = gn_load(scope->after, type, offset);
    gn_store(offset, gn_broadcast(gn_constant(scope->after, 0), type.shape));
    return gn_mul_const(total, 1 / (double)gn_batch_size(scope));
}

gn_val gn_after(gn_scope *scope, gn_val x)
{
    gn_type type = {gn_shape_of(x), GN_F32};
    gn_text name = gn_textf("%s/carried%d", scope->spec.name, scope->carried++);
    int64_t offset = gn_state_region(gn_state_of(scope), name.s, gn_type_bytes(type));
    gn_store(offset, gn_cast(x, GN_F32));
    return gn_load(scope->after, type, offset);
}
