#include "nn/state.h"

#include <string.h>

#include "base/random.h"

enum {
    LINE_FLOATS = 16, /* tensors and shards start on a cache line */

    /* Buckets are large enough for a link's bandwidth, and many enough that most of them travel
     * during the backward pass. */
    BUCKETS = 6,
    LEAST_BUCKET = 1 << 17,
    LARGEST_BUCKET = 4 << 20,
};

void gn_state_free(gn_state *state)
{
    GN_EACH (network, state->networks)
        free(network->buckets.at);
    free(state->networks.at);
    free(state->variables.at);
    free(state->regions.at);
    *state = (gn_state){0};
}

const gn_variable *gn_state_variable(const gn_state *state, const char *name)
{
    for (; state; state = state->host)
        GN_EACH (variable, state->variables)
            if (strcmp(variable->name.s, name) == 0)
                return variable;
    return NULL;
}

const gn_network_layout *gn_state_network(const gn_state *state, const char *name)
{
    GN_EACH (network, state->networks)
        if (strcmp(network->name.s, name) == 0)
            return network;
    return NULL;
}

const gn_region *gn_state_find_region(const gn_state *state, const char *name)
{
    GN_EACH (region, state->regions)
        if (strcmp(region->name.s, name) == 0)
            return region;
    return NULL;
}

static int64_t reserve(gn_state *state, int64_t bytes)
{
    int64_t offset = state->end;
    state->end += gn_round_up(bytes, LINE_FLOATS * sizeof(float));
    return offset;
}

int64_t gn_state_region(gn_state *state, const char *name, int64_t bytes)
{
    const gn_region *known = gn_state_find_region(state, name);
    if (known) {
        GN_ASSERT(bytes <= known->bytes);
        return known->offset;
    }
    int64_t offset = reserve(state, bytes);
    GN_PUSH(state->regions, (gn_region){gn_textf("%s", name), offset, bytes});
    return offset;
}

int64_t gn_region_end(const gn_region *region)
{
    return region->offset + gn_round_up(region->bytes, LINE_FLOATS * sizeof(float));
}

static int network_of(gn_state *state, const gn_variable *variable)
{
    const char *dot = strchr(variable->name.s, '.');
    if (!dot || variable->role == GN_PER_SAMPLE)
        return -1;
    gn_text name = gn_textf("%.*s", (int)(dot - variable->name.s), variable->name.s);
    if (!gn_state_network(state, name.s))
        GN_PUSH(state->networks, (gn_network_layout){name, .original = -1});
    return (int)(gn_state_network(state, name.s) - state->networks.at);
}

const gn_variable *gn_state_declare(gn_state *state, gn_variable variable, int64_t held)
{
    const gn_variable *known = gn_state_variable(state, variable.name.s);
    if (known)
        return known;
    variable.network = network_of(state, &variable);
    GN_ASSERT(variable.network < 0 || !state->laid_out);
    /* Until the layout, a network's tensors need only addresses that differ. */
    variable.offset = variable.network < 0 ? reserve(state, held) : -1 - state->variables.count;
    GN_PUSH(state->variables, variable);
    return &state->variables.at[state->variables.count - 1];
}

int64_t gn_rows_per_rank(const gn_variable *factored, int ranks)
{
    return gn_round_up(gn_ceil_div(factored->dims.dim[0], ranks), LINE_FLOATS);
}

static void add_bucket(gn_network_layout *network, int64_t floats, int factored)
{
    GN_PUSH(network->buckets, (gn_bucket){network->weight_floats, floats, factored});
    network->weight_floats += floats;
}

static void close_bucket(gn_network_layout *network, int64_t *floats, int ranks)
{
    if (*floats > 0)
        add_bucket(network, gn_round_up(*floats, (int64_t)ranks * LINE_FLOATS), -1);
    *floats = 0;
}

static void lay_out_network(gn_state *state, int index, int ranks)
{
    gn_network_layout *network = &state->networks.at[index];
    network->offset = state->end;
    GN_EACH (v, state->variables)
        network->parameters += v->network == index && v->role == GN_WEIGHT ? v->end : 0;
    int64_t open = 0,
            full = GN_MIN(GN_MAX(network->parameters / BUCKETS, LEAST_BUCKET), LARGEST_BUCKET);
    GN_EACH (v, state->variables) {
        if (v->network != index || v->role != GN_WEIGHT || v->factored)
            continue;
        v->offset = network->offset + (network->weight_floats + open) * (int64_t)sizeof(float);
        open += gn_round_up(v->end, LINE_FLOATS);
        if (open >= full)
            close_bucket(network, &open, ranks);
    }
    close_bucket(network, &open, ranks);
    network->gradient_floats = network->weight_floats;
    GN_EACH (v, state->variables) {
        if (v->network != index || !v->factored)
            continue;
        v->offset = network->offset + network->weight_floats * (int64_t)sizeof(float);
        add_bucket(network, ranks * gn_rows_per_rank(v, ranks) * (v->end / v->dims.dim[0]),
                   (int)(v - state->variables.at));
    }
    reserve(state, network->weight_floats * (int64_t)sizeof(float));
    GN_EACH (v, state->variables) {
        if (v->network == index && v->role == GN_BUFFER) {
            v->offset = reserve(state, v->end * (int64_t)sizeof(float));
            network->buffer_floats += gn_round_up(v->end, LINE_FLOATS);
        }
    }
}

static void add_average(gn_state *state, const char *averaged, const char *average)
{
    const gn_network_layout *found = gn_state_network(state, averaged);
    GN_ASSERT(found && !gn_state_network(state, average));
    gn_network_layout original = *found, copy = {gn_textf("%s", average),
                                                 .original = (int)(found - state->networks.at),
                                                 .weight_floats = original.weight_floats,
                                                 .buffer_floats = original.buffer_floats};
    copy.offset =
        reserve(state, (copy.weight_floats + copy.buffer_floats) * (int64_t)sizeof(float));
    for (int i = 0, count = state->variables.count; i < count; i++) {
        gn_variable v = state->variables.at[i];
        if (v.network != copy.original)
            continue;
        v.name = gn_textf("%s%s", average, v.name.s + strlen(averaged));
        v.network = state->networks.count;
        v.offset += copy.offset - original.offset;
        GN_PUSH(state->variables, v);
    }
    GN_PUSH(state->networks, copy);
}

void gn_state_lay_out(gn_state *state, int ranks, const char *averaged, const char *average)
{
    for (int index = 0; index < state->networks.count; index++)
        lay_out_network(state, index, ranks);
    if (averaged)
        add_average(state, averaged, average);
    state->laid_out = true;
}

int64_t gn_state_add_moments(gn_state *state, const char *network, const char *kind, int rank,
                             int ranks)
{
    const int64_t unit = sizeof(float);
    const gn_network_layout *layout = gn_state_network(state, network);
    int64_t base = reserve(state, layout->weight_floats / ranks * unit);
    for (int i = 0, count = state->variables.count; i < count; i++) {
        gn_variable v = state->variables.at[i];
        if (v.role != GN_WEIGHT || &state->networks.at[v.network] != layout)
            continue;
        int64_t first = (v.offset - layout->offset) / unit, elements = v.end;
        const gn_bucket *bucket = layout->buckets.at;
        while (first >= bucket->first + bucket->count)
            bucket++;
        int64_t part = bucket->count / ranks, own = bucket->first + rank * part;
        gn_variable moment = {gn_textf("%s/%s", kind, v.name.s), v.dims, GN_MOMENT, .network = -1};
        moment.begin = GN_MIN(GN_MAX(own - first, 0), elements);
        moment.end = GN_MIN(GN_MAX(own + part - first, 0), elements);
        moment.offset =
            base + (bucket->first / ranks + GN_MIN(GN_MAX(first - own, 0), part)) * unit;
        GN_PUSH(state->variables, moment);
    }
    return base;
}

void gn_state_initial_values(const gn_state *state, const gn_variable *variable, uint64_t seed,
                             float *values)
{
    gn_text name = variable->name;
    int original = variable->network < 0 ? -1 : state->networks.at[variable->network].original;
    if (original >= 0)
        name = gn_textf("%s%s", state->networks.at[original].name.s, strchr(variable->name.s, '.'));

    const gn_init *init = &variable->init;
    if (init->twin)
        name = gn_textf("%.*s.%s", (int)(strrchr(name.s, '.') - name.s), name.s, init->twin);
    uint64_t key = gn_random_key(seed, name.s);
    int64_t count = gn_dims_count(variable->dims);
    if (init->fill)
        init->fill(values, variable->dims, key, init);
    else if (init->kind == GN_INIT_NORMAL)
        gn_fill_normal(values, count, key, (float)init->a, (float)init->b);
    else if (init->kind == GN_INIT_UNIFORM)
        gn_fill_uniform(values, count, key, (float)init->a, (float)init->b);
    else
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)init->a;
}
