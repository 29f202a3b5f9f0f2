#include "train/optimizer.h"

#include "nn/factors.h"

enum {
    LANE = 16,
    CALM_UPDATES = 2000,
    PIECE_FLOATS = 2 << 20,       /* of a factored gradient: used while it is still in the cache */
    LONG_PIECE_FLOATS = 32 << 20, /* where launches are dear */
    MOST_PIECES = 64,             /* or the update's graph would grow with the width of a layer */
};

static const int64_t FLOAT_BYTES = sizeof(float);

gn_bound_optimizer gn_bind_optimizer(const gn_recipe *recipe, const gn_optimizer *rule,
                                     gn_state *state, int rank, int ranks)
{
    gn_bound_optimizer bound = {recipe, rule, -1, -1};
    bool adam = rule->rule != GN_SGD;
    if (!adam || rule->beta1 > 0)
        bound.first_moments =
            gn_state_add_moments(state, rule->network, adam ? "adam_m" : "velocity", rank, ranks);
    if (adam)
        bound.second_moments = gn_state_add_moments(state, rule->network, "adam_v", rank, ranks);
    return bound;
}

int64_t gn_gradient_bytes(const gn_state *state, const gn_phase *phase)
{
    int64_t floats = 0;
    for (int i = 0; i < GN_MAX_TRAINED && phase->trains[i]; i++)
        floats += gn_state_network(state, phase->trains[i])->gradient_floats;
    return floats * FLOAT_BYTES;
}

double gn_gradient_factor(const gn_recipe *recipe, const gn_phase *phase)
{
    double samples = (double)(phase->samples > 0 ? phase->samples : recipe->batch);
    return 1 / (samples * GN_MAX(phase->passes, 1));
}

gn_text gn_skips_name(const gn_phase *phase)
{
    return gn_textf("skips/%s", phase->name);
}

/* Runs of floats are rows of one cache line, which suits the backends' sums. */
static gn_type run_of(int64_t floats)
{
    return (gn_type){gn_nhwc(1, 1, floats / LANE, LANE), GN_F32};
}

static gn_extent gradient_extent(const gn_update *u)
{
    int64_t offset = gn_state_find_region(u->state, "gradient")->offset;
    return (gn_extent){offset, offset + gn_gradient_bytes(u->state, u->phase)};
}

static void clear(gn_scope *scope, gn_extent extent)
{
    int64_t floats = (extent.end - extent.begin) / FLOAT_BYTES;
    gn_shape shape = floats % LANE == 0 ? run_of(floats).shape : gn_nhwc(1, 1, 1, floats);
    if (floats > 0)
        gn_store(extent.begin, gn_broadcast(gn_constant(scope->graph, 0), shape));
}

void gn_build_clearing(gn_scope *scope, const void *update)
{
    const gn_update *u = update;
    if (!u->uncleared->at)
        clear(scope, gradient_extent(u));
    GN_EACH (extent, *u->uncleared)
        clear(scope, *extent);
}

static gn_rates rates_at(const void *bound, gn_progress_point at)
{
    const gn_bound_optimizer *b = bound;
    return b->rule->schedule ? b->rule->schedule(b->recipe, at) : b->rule->rates;
}

static double rate_at(const void *bound, gn_progress_point at)
{
    return rates_at(bound, at).rate;
}

static double momentum_at(const void *bound, gn_progress_point at)
{
    return rates_at(bound, at).momentum;
}

static double decay_at(const void *bound, gn_progress_point at)
{
    return rates_at(bound, at).decay;
}

static double beta2_at(const void *bound, gn_progress_point at)
{
    return rates_at(bound, at).beta2;
}

/* This rank's part of one bucket of one network, or some rows of that if it is factored. */
typedef struct {
    gn_type type;
    int64_t weights, gradient, moments; /* the last is relative to a kind of moment */
    int factored;
    int64_t first_row, rows;
} shard;

typedef GN_LIST(shard) shard_list;

static const gn_network_layout *network_of(const gn_update *u, int trained)
{
    return gn_state_network(u->state, u->phase->trains[trained]);
}

static int64_t gradient_of(const gn_update *u, int trained)
{
    return gn_gradient_offset(u->state, u->phase->trains, u->phase->trains[trained]);
}

/* On one rank, the stored buckets follow each other and can be one shard. */
static void add_shard(shard_list *shards, shard next, int64_t most_floats)
{
    shard *last = shards->count > 0 ? &shards->at[shards->count - 1] : NULL;
    int64_t bytes = last ? gn_type_bytes(last->type) : 0;
    int64_t floats = (bytes + gn_type_bytes(next.type)) / FLOAT_BYTES;
    if (last && last->factored < 0 && next.factored < 0 && floats <= most_floats &&
        last->weights + bytes == next.weights && last->moments + bytes == next.moments)
        last->type = run_of(floats);
    else
        GN_PUSH(*shards, next);
}

static shard_list shards_of(const gn_scope *scope, const gn_update *u, int trained)
{
    int64_t most = scope->spec.dear_launches ? LONG_PIECE_FLOATS : PIECE_FLOATS;
    shard_list shards = {0};
    const gn_network_layout *network = network_of(u, trained);
    GN_EACH (bucket, network->buckets) {
        int64_t own = bucket->count / u->ranks, rows = 1;
        if (bucket->factored >= 0)
            rows = gn_rows_per_rank(&u->state->variables.at[bucket->factored], u->ranks);
        int64_t row = own / rows;
        int64_t piece = gn_round_up(gn_ceil_div(GN_MAX(most, own / MOST_PIECES), row), LANE);
        for (int64_t first = 0; first < rows; first += piece) {
            int64_t count = GN_MIN(piece, rows - first);
            int64_t start = (bucket->first + u->rank * own + first * row) * FLOAT_BYTES;
            add_shard(&shards,
                      (shard){run_of(count * row), network->offset + start,
                              gradient_of(u, trained) + start,
                              (bucket->first / u->ranks + first * row) * FLOAT_BYTES,
                              bucket->factored, u->rank * rows + first, count},
                      most);
        }
    }
    return shards;
}

/* What every part of one update shares. */
typedef struct {
    gn_scope *scope;
    gn_val factor;
    gn_val sound; /* whether to update at all; GN_NONE where gradients are cleaned instead */
} context;

static void replace(const context *c, int64_t offset, gn_val old, gn_val next)
{
    gn_store(offset, c->sound.graph ? gn_select(c->sound, next, old) : next);
}

static gn_val counter(const context *c, const char *name, int64_t *offset)
{
    gn_val value = gn_buffer(gn_net_of(c->scope, ""), name, GN_NO_DIMS, GN_FILLED(0));
    *offset = gn_state_variable(&c->scope->spec.registry->state, name)->offset;
    return value;
}

static gn_val raw_gradient(const context *c, const shard *s)
{
    gn_val g = s->factored < 0 ? gn_load(c->scope->graph, s->type, s->gradient)
                               : gn_factored_rows(c->scope, s->factored, s->first_row, s->rows);
    return gn_mul(gn_reshape(g, s->type.shape), c->factor);
}

static gn_val gradient(const context *c, const shard *s)
{
    return c->sound.graph ? raw_gradient(c, s) : gn_clean(raw_gradient(c, s), 1e5);
}

static gn_val scheduled(const context *c, const gn_bound_optimizer *b, const char *name,
                        gn_schedule_fn *fn)
{
    return gn_scheduled(c->scope, gn_textf("%s/%s", name, b->rule->network).s, fn, b);
}

/* moment = beta moment + (1 - beta) x */
static gn_val decayed(const context *c, gn_type type, int64_t offset, double beta, gn_val x)
{
    gn_val old = gn_load(c->scope->graph, type, offset), kept = gn_mul_const(old, beta);
    gn_val next = gn_add(kept, gn_mul_const(x, 1 - beta));
    replace(c, offset, old, next);
    return next;
}

/* The same with a beta that changes. */
static gn_val decayed_by(const context *c, gn_type type, int64_t offset, gn_val beta, gn_val x)
{
    gn_val old = gn_load(c->scope->graph, type, offset), kept = gn_mul(old, beta);
    gn_val next = gn_add(kept, gn_mul(x, gn_affine(beta, -1, 1)));
    replace(c, offset, old, next);
    return next;
}

static gn_val unbiasing(gn_val steps, double beta)
{
    return gn_affine(gn_exp(gn_mul_const(steps, log(beta))), -1, 1);
}

/* The number of this update, from 1. */
static gn_val counted_step(const context *c, const gn_bound_optimizer *b)
{
    int64_t steps_at = 0;
    gn_val before = counter(c, gn_textf("adam_steps/%s", b->rule->network).s, &steps_at);
    replace(c, steps_at, before, gn_add_const(before, 1));
    return gn_add_const(before, 1);
}

static void adam(const context *c, const gn_update *u, int trained)
{
    const gn_bound_optimizer *b = u->optimizers[trained];
    double beta1 = b->rule->beta1, beta2 = b->rule->beta2;
    gn_val steps = counted_step(c, b), rate = scheduled(c, b, "rate", rate_at);
    if (beta1 > 0)
        rate = gn_div(rate, unbiasing(steps, beta1));
    gn_val moving = beta2 == GN_SCHEDULED ? scheduled(c, b, "beta2", beta2_at) : GN_NONE;
    gn_val correction =
        gn_rsqrt(moving.graph ? gn_affine(gn_exp(gn_mul(steps, gn_log(moving))), -1, 1)
                              : unbiasing(steps, beta2));

    shard_list shards = shards_of(c->scope, u, trained);
    GN_EACH (s, shards) {
        gn_val g = gradient(c, s), weights = gn_load(c->scope->graph, s->type, s->weights);
        int64_t v_at = b->second_moments + s->moments;
        gn_val v = moving.graph ? decayed_by(c, s->type, v_at, moving, gn_square(g))
                                : decayed(c, s->type, v_at, beta2, gn_square(g));
        gn_val m = beta1 > 0 ? decayed(c, s->type, b->first_moments + s->moments, beta1, g) : g;
        gn_val size = gn_add_const(gn_mul(gn_sqrt(v), correction), 1e-8);
        replace(c, s->weights, weights, gn_sub(weights, gn_div(gn_mul(m, rate), size)));
    }
    free(shards.at);
}

/* The second moment is that of g - m. Until it rests on rho >= 5 updates it is not used, and then
 * the rate makes up for its variance (Liu et al. 2020, RAdam). */
static void adabelief(const context *c, const gn_update *u, int trained)
{
    const gn_bound_optimizer *b = u->optimizers[trained];
    gn_graph *graph = c->scope->graph;
    double beta1 = b->rule->beta1, beta2 = b->rule->beta2, most = 2 / (1 - beta2) - 1;
    gn_val steps = counted_step(c, b), filled = unbiasing(steps, beta2);
    gn_val rate = gn_div(scheduled(c, b, "rate", rate_at), unbiasing(steps, beta1));
    gn_val rho = gn_affine(gn_div(gn_mul(steps, gn_affine(filled, -1, 1)), filled), -2, most);
    gn_val early = gn_less(rho, gn_constant(graph, 5));
    gn_val trust = gn_div(gn_mul(gn_add_const(rho, -4), gn_add_const(rho, -2)), rho);
    trust = gn_sqrt(gn_mul_const(gn_mul(trust, filled), most / ((most - 4) * (most - 2))));

    shard_list shards = shards_of(c->scope, u, trained);
    GN_EACH (s, shards) {
        gn_val g = gradient(c, s), weights = gn_load(graph, s->type, s->weights);
        gn_val m = decayed(c, s->type, b->first_moments + s->moments, beta1, g);
        gn_val surprise = gn_add_const(gn_square(gn_sub(g, m)), 1e-16 / (1 - beta2));
        gn_val v = decayed(c, s->type, b->second_moments + s->moments, beta2, surprise);
        gn_val step =
            gn_select(early, m, gn_div(gn_mul(m, trust), gn_add_const(gn_sqrt(v), 1e-16)));
        replace(c, s->weights, weights, gn_sub(weights, gn_mul(step, rate)));
    }
    free(shards.at);
}

static void sgd(const context *c, const gn_update *u, int trained)
{
    const gn_bound_optimizer *b = u->optimizers[trained];
    shard_list shards = shards_of(c->scope, u, trained);
    GN_EACH (s, shards) {
        gn_val weights = gn_load(c->scope->graph, s->type, s->weights);
        gn_val old = gn_load(c->scope->graph, s->type, b->first_moments + s->moments);
        gn_val v = gradient(c, s);
        v = gn_add(v, gn_mul(old, scheduled(c, b, "momentum", momentum_at)));
        v = gn_add(v, gn_mul(weights, scheduled(c, b, "decay", decay_at)));
        replace(c, b->first_moments + s->moments, old, v);
        replace(c, s->weights, weights,
                gn_sub(weights, gn_mul(v, scheduled(c, b, "rate", rate_at))));
    }
    free(shards.at);
}

/* 1 if every rank's gradients are finite, and so are the squares that Adam keeps. */
static gn_val soundness(const context *c, const gn_update *u)
{
    gn_graph *graph = c->scope->graph;
    gn_val energy = gn_constant(graph, 0);
    for (int i = 0; i < GN_MAX_TRAINED && u->optimizers[i]; i++) {
        shard_list shards = shards_of(c->scope, u, i);
        GN_EACH (s, shards) {
            if (s->factored < 0)
                energy = gn_add(energy, gn_sum(gn_square(raw_gradient(c, s)), GN_PIXELS));
            else if (s == shards.at || s[-1].factored != s->factored)
                energy = gn_add(energy, gn_factored_energy(c->scope, s->factored, c->factor));
        }
        free(shards.at);
    }
    return gn_is_finite(gn_all_reduce(gn_sum(energy, GN_CHANNELS)));
}

/* Counts skips. In fp16 a skip halves the loss scale, and a long calm doubles it. */
static void note_soundness(const context *c, const gn_update *u, gn_val scale)
{
    gn_val zero = gn_constant(c->scope->graph, 0);
    int64_t skips_at = 0, calm_at = 0;
    gn_val skips = counter(c, gn_skips_name(u->phase).s, &skips_at);
    gn_val calm = gn_add_const(counter(c, "calm_updates", &calm_at), 1);
    gn_store(skips_at, gn_select(c->sound, zero, gn_add_const(skips, 1)));
    if (gn_half_type(c->scope) != GN_F16)
        return;
    gn_val waiting = gn_less(calm, gn_constant(c->scope->graph, CALM_UPDATES));
    gn_val next =
        gn_select(c->sound, gn_mul(scale, gn_affine(waiting, -1, 2)), gn_mul_const(scale, 0.5));
    gn_store(calm_at, gn_mul(gn_mul(calm, waiting), c->sound));
    gn_store(gn_state_variable(u->state, GN_LOSS_SCALE)->offset, gn_clamp(next, 0x1p-4, 0x1p24));
}

void gn_build_update(gn_scope *scope, const void *update)
{
    static void (*const rules[])(const context *, const gn_update *, int) = {
        [GN_ADAM] = adam, [GN_SGD] = sgd, [GN_ADABELIEF] = adabelief};
    const gn_update *u = update;
    gn_val scale = gn_loss_scale(scope, u->recipe);
    context c = {scope,
                 gn_div(gn_constant(scope->graph, gn_gradient_factor(u->recipe, u->phase)), scale)};
    if (u->recipe->loss_scale == 0) {
        c.sound = soundness(&c, u);
        note_soundness(&c, u, scale);
    }
    for (int i = 0; i < GN_MAX_TRAINED && u->optimizers[i]; i++)
        rules[u->optimizers[i]->rule->rule](&c, u, i);
}

static void exchange_buckets(gn_program *program, const gn_update *u, gn_op op)
{
    for (int i = 0; i < GN_MAX_TRAINED && u->optimizers[i]; i++) {
        int64_t base = op == GN_OP_ALL_GATHER ? network_of(u, i)->offset : gradient_of(u, i);
        GN_EACH (bucket, network_of(u, i)->buckets)
            if (op == GN_OP_ALL_GATHER || bucket->factored < 0)
                gn_program_exchange(program, op, base + bucket->first * FLOAT_BYTES, bucket->count,
                                    u->rank, u->ranks);
    }
}

void gn_scatter_gradients(gn_program *program, const void *update)
{
    exchange_buckets(program, update, GN_OP_REDUCE_SCATTER);
}

void gn_finish_only_pass(gn_program *program, const void *update)
{
    const gn_update *u = update;
    free(u->uncleared->at);
    *u->uncleared = gn_program_spare_clearing(program, gradient_extent(u));
    gn_scatter_gradients(program, update);
}

void gn_gather_weights(gn_program *program, const void *update)
{
    exchange_buckets(program, update, GN_OP_ALL_GATHER);
}

static double keep_at(const void *recipe, gn_progress_point at)
{
    return ((const gn_recipe *)recipe)->average.keep(recipe, at);
}

void gn_build_average(gn_scope *scope, const void *recipe)
{
    const gn_average *average = &((const gn_recipe *)recipe)->average;
    const gn_state *state = &scope->spec.registry->state;
    const gn_network_layout *from = gn_state_network(state, average->network);
    int64_t to = gn_state_network(state, average->name)->offset;
    int64_t copied = average->with_buffers ? 0 : from->buffer_floats;
    int64_t averaged = from->weight_floats + from->buffer_floats - copied;

    gn_graph *graph = scope->graph;
    gn_val latest = gn_load(graph, run_of(averaged), from->offset);
    gn_val old = gn_load(graph, run_of(averaged), to);
    gn_store(to, gn_lerp(latest, old, gn_scheduled(scope, "keep", keep_at, recipe)));
    if (copied > 0)
        gn_store(to + averaged * FLOAT_BYTES,
                 gn_load(graph, run_of(copied), from->offset + averaged * FLOAT_BYTES));
}
