#include "graphs.h"

#include <string.h>

#include "base/random.h"
#include "unit.h"

test_graph test_graph_new(const char *name, int ranks, gn_dtype storage, int passes)
{
    GN_ASSERT(ranks <= TEST_GRAPH_MAX_RANKS);
    return (test_graph){name, gn_graph_new(ranks), storage, passes, gn_random_key(0, name)};
}

void test_graph_free(test_graph *s)
{
    for (int rank = 0; rank < TEST_GRAPH_MAX_RANKS; rank++)
        free(s->states[rank]);
    gn_graph_free(s->graph);
    free(s->slots.at);
    free(s->variables.at);
}

double *test_graph_cell(double *state, test_graph_slot slot, int64_t i)
{
    return &state[slot.offset + i * gn_dtype_bytes(slot.type.dtype)];
}

/* A gap follows each slot, to catch writes past its end. */
static test_graph_slot add_slot(test_graph *s, gn_type type, int passes, bool output)
{
    type.shape.d[GN_N] *= passes;
    test_graph_slot slot = {type, s->bytes, output};
    int64_t room = gn_round_up(gn_type_bytes(type) + 1, GN_ALIGNMENT);
    s->bytes += room;
    for (int rank = 0; rank < s->graph->ranks; rank++) {
        s->states[rank] = gn_realloc(s->states[rank], (size_t)s->bytes, sizeof(double));
        memset(s->states[rank] + slot.offset, 0, (size_t)room * sizeof(double));
    }
    GN_PUSH(s->slots, slot);
    return slot;
}

gn_compile_options test_graph_in_bands(test_graph *s, gn_bands bands)
{
    s->bands = bands.count;
    s->band_offset = add_slot(s, (gn_type){GN_SCALAR, GN_F32}, 1, false).offset;
    return (gn_compile_options){.passes = s->passes, .bands = bands, .band_offset = s->band_offset};
}

static gn_location location_of(const test_graph *s, test_graph_slot slot)
{
    return (gn_location){slot.offset, gn_type_bytes(slot.type) / s->passes};
}

/* In a 16-bit run even weights keep 8 bits only, as convolutions round them to that type. */
static double exact(const test_graph *s, gn_dtype dtype, double x)
{
    if (dtype >= GN_U8)
        return floor(x);
    int exponent = 0, bits = s->storage == GN_F32 ? 24 : 8;
    double fraction = frexp(x, &exponent);
    return bits == 8 && fabs(x) < 0x1p-14 ? 0
                                          : ldexp(trunc(ldexp(fraction, bits)), exponent - bits);
}

static test_graph_slot fill(test_graph *s, test_graph_slot slot, double low, double high)
{
    for (int rank = 0; rank < s->graph->ranks; rank++) {
        uint64_t key = gn_random_bits(s->seed, (uint64_t)(slot.offset + rank));
        for (int64_t i = 0; i < gn_elements(slot.type.shape); i++)
            *test_graph_cell(s->states[rank], slot, i) =
                exact(s, slot.type.dtype, low + (high - low) * gn_random_uniform(key, (uint64_t)i));
    }
    return slot;
}

gn_val test_graph_drawn(test_graph *s, gn_type type, double low, double high)
{
    test_graph_slot slot = fill(s, add_slot(s, type, s->passes, false), low, high);
    return gn_load_samples(s->graph, type, location_of(s, slot));
}

gn_val test_graph_samples(test_graph *s, gn_shape shape)
{
    gn_val x = test_graph_drawn(s, (gn_type){shape, s->storage}, -1, 1);
    GN_PUSH(s->variables, x);
    return x;
}

gn_val test_graph_weights(test_graph *s, gn_shape shape)
{
    gn_type type = {shape, GN_F32};
    test_graph_slot values = fill(s, add_slot(s, type, 1, false), -1, 1);
    test_graph_slot gradient = fill(s, add_slot(s, type, 1, true), -1, 1);
    s->slots.at[s->slots.count - 1].summed = true;
    gn_val w = gn_load_trainable(s->graph, shape, values.offset, gradient.offset);
    GN_PUSH(s->variables, w);
    return w;
}

gn_val test_graph_given(test_graph *s, gn_type type, const double *values, int count)
{
    test_graph_slot slot = add_slot(s, type, 1, false);
    for (int rank = 0; rank < s->graph->ranks; rank++)
        for (int64_t i = 0; i < gn_elements(type.shape); i++)
            *test_graph_cell(s->states[rank], slot, i) = (float)values[i % count];
    return gn_load(s->graph, type, slot.offset);
}

test_graph_slot test_graph_store(test_graph *s, gn_val x)
{
    test_graph_slot slot = add_slot(s, (gn_type){gn_shape_of(x), gn_dtype_of(x)}, s->passes, true);
    gn_store_samples(location_of(s, fill(s, slot, 0, 100)), x);
    return slot;
}

test_graph_slot test_graph_accumulate(test_graph *s, gn_val x)
{
    test_graph_slot slot = fill(s, add_slot(s, (gn_type){gn_shape_of(x), GN_F32}, 1, true), -1, 1);
    s->slots.at[s->slots.count - 1].summed = true;
    gn_accumulate(slot.offset, x);
    return slot;
}

void test_graph_evaluate(const test_graph *s, double **states)
{
    gn_error err = {0};
    gn_graph_check(s->graph, &err);
    expect_success(&err);
    for (int rank = 0; rank < s->graph->ranks; rank++)
        states[rank] = gn_clone(s->states[rank], (size_t)s->bytes * sizeof(double));
    for (int pass = 0; pass < s->passes; pass++)
        reference_run(s->graph, states, pass);
}
