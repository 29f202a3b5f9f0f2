#include "runtime/trials.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "runtime/machine.h"

/* State is a stock of random floats, from which all inputs come, and then the results. */
enum { STOCK = 1 << 16, RESULTS = 3 };

typedef struct {
    gn_graph *graph;
    gn_dtype storage;
    gn_val variables[RESULTS - 1];
    int count;
    int64_t ends[RESULTS + 1]; /* of the stock and of each result, in floats */
} sheet;

typedef struct trial trial;
struct trial {
    const char *name;
    gn_val (*build)(sheet *s, gn_val x, const trial *t);
    gn_shape x, other;
    int a, b; /* the builder's own */
};

static gn_val from_stock(const sheet *s, gn_shape shape, int64_t first)
{
    GN_ASSERT(first + gn_elements(shape) <= STOCK);
    return gn_load(s->graph, (gn_type){shape, GN_F32}, first * (int64_t)sizeof(float));
}

static gn_val variable(sheet *s, gn_shape shape)
{
    int number = s->count++;
    return s->variables[number] = from_stock(s, shape, 64 * (int64_t)number);
}

static gn_val taps(const sheet *s, int rows, int count)
{
    return gn_mul_const(from_stock(s, gn_nhwc(1, rows, count, 1), 1024), 2.0 / count);
}

static gn_val pointwise(sheet *s, gn_val x, const trial *t)
{
    gn_val scaled = gn_mul(x, variable(s, t->other));
    gn_val smooth = gn_add(gn_tanh(scaled), gn_mul(gn_sigmoid(x), gn_sin(x)));
    gn_val positive = gn_add_const(gn_softplus(gn_erf(x)), 1);
    return gn_add(gn_div(smooth, gn_sqrt(positive)),
                  gn_mul(gn_log(positive), gn_lrelu(scaled, 0.2)));
}

static gn_val sums(sheet *s, gn_val x, const trial *t)
{
    gn_val centred = gn_sub(gn_add(x, variable(s, t->other)), gn_mean(x, GN_PIXELS));
    return gn_softmax(gn_slice(centred, GN_W, -1, gn_dim(x, GN_W)), GN_CHANNELS);
}

static gn_val convolution(sheet *s, gn_val x, const trial *t)
{
    gn_conv_spec spec = {.stride = t->a, .pad = t->b, .gain = 0.125};
    return gn_conv(x, variable(s, t->other), spec);
}

static gn_val product(sheet *s, gn_val x, const trial *t)
{
    gn_val turned = gn_cast(gn_channels_first(x), GN_F32);
    return gn_matmul(turned, variable(s, t->other), (gn_matmul_attrs){.transpose_b = 1});
}

static gn_val attention(sheet *s, gn_val x, const trial *t)
{
    gn_val keys = gn_cast(variable(s, t->x), s->storage);
    return gn_neighbour_sum(gn_neighbour_scores(x, keys, t->a), keys);
}

static gn_val fir(sheet *s, gn_val x, const trial *t)
{
    return gn_fir(x, taps(s, 1, t->a), (gn_fir_spec){.up = t->b, .pad0 = 2, .pad1 = 1});
}

static gn_val filtered(sheet *s, gn_val x, const trial *t)
{
    return gn_filtered_act(x, taps(s, 1, 6 * t->a), (gn_fir_spec){.up = t->a, .pad0 = 9, .pad1 = 8},
                           (gn_activation){0.2, 1.5, 2}, taps(s, t->b, 12),
                           (gn_fir_spec){.down = 2});
}

static gn_val pool(sheet *s, gn_val x, const trial *t)
{
    (void)s;
    return gn_max_pool(gn_reflect(x, t->a), (gn_pool_attrs){3, 2, 1});
}

static gn_val augment(sheet *s, gn_val x, const trial *t)
{
    static const float matrices[] = {0.9F, 0.3F, -4, -0.2F, 1.1F, 2, -1, 0, 20.5F, 0, 0.8F, -3};
    static const float moves[] = {1, -2, 1, -3, 9, -1};
    gn_val moved = gn_shift(x, gn_table(s->graph, gn_nhwc(2, 1, 1, 3), moves), true,
                            gn_dim(x, GN_H), gn_dim(x, GN_W));
    return gn_warp(gn_cast(moved, GN_F32), gn_table(s->graph, gn_nhwc(2, 1, 1, 6), matrices),
                   taps(s, 1, 12), t->other.d[GN_H], t->other.d[GN_W]);
}

static gn_val noise(sheet *s, gn_val x, const trial *t)
{
    gn_val clock = gn_load(s->graph, (gn_type){gn_nhwc(1, 1, 1, 4), GN_U32}, 0);
    gn_val places = gn_iota(s->graph, GN_N, gn_dim(x, GN_N));
    return gn_mul(x, gn_random(places, clock, t->x, (gn_random_attrs){7, 1}));
}

// clang-format off
static const trial trials[] = {
    {"pointwise functions",  pointwise,   {{2, 9, 11, 24}},  {{2, 1, 1, 24}}},
    {"sums and windows",     sums,        {{2, 19, 23, 16}}, {{1, 1, 1, 16}}},
    {"3x3 convolution",      convolution, {{2, 9, 11, 32}},  {{16, 32, 3, 3}}, 1, 1},
    {"strided convolution",  convolution, {{2, 9, 11, 13}},  {{21, 13, 3, 3}}, 2, 0},
    {"1x1 convolution",      convolution, {{2, 9, 11, 32}},  {{16, 32, 1, 1}}, 1, 0},
    {"from RGB",             convolution, {{2, 19, 23, 3}},  {{32, 3, 1, 1}},  1, 0},
    {"to RGB",               convolution, {{2, 19, 23, 32}}, {{3, 32, 1, 1}},  1, 0},
    {"dense layer",          convolution, {{5, 1, 1, 200}},  {{72, 200, 1, 1}}, 1, 0},
    {"matrix product",       product,     {{2, 9, 11, 3}},   {{2, 3, 7, 11}}},
    {"large matrix product", product,     {{2, 33, 64, 8}},  {{2, 8, 40, 64}}},
    {"attention",            attention,   {{2, 5, 7, 48}},   .a = 3},
    {"short filter",         fir,         {{2, 9, 11, 16}},  .a = 4, .b = 2},
    {"long filter",          fir,         {{2, 19, 23, 3}},  .a = 12, .b = 1},
    {"filtered lrelu",       filtered,    {{1, 9, 11, 24}},  .a = 4, .b = 1},
    {"radial filtered lrelu", filtered,   {{1, 9, 11, 8}},   .a = 2, .b = 12},
    {"reflection and pool",  pool,        {{2, 9, 11, 8}},   .a = 3},
    {"shift and warp",       augment,     {{2, 9, 11, 3}},   {{2, 19, 23, 3}}},
    {"random numbers",       noise,       {{2, 9, 11, 3}}},
};
// clang-format on

/* Stores the trial's value and its gradients, and compiles them. */
static gn_program *compile(sheet *s, const trial *t, const gn_target *target)
{
    s->graph = gn_graph_new(1);
    gn_val results[RESULTS];
    results[0] = gn_cast(t->build(s, gn_cast(variable(s, t->x), s->storage), t), GN_F32);
    gn_val weighted = gn_mul(results[0], from_stock(s, gn_shape_of(results[0]), 256));
    gn_grads(gn_sum(weighted, GN_EVERY_AXIS), s->count, s->variables, results + 1);
    s->ends[0] = STOCK;
    for (int i = 0; i <= s->count; i++) {
        gn_store(s->ends[i] * (int64_t)sizeof(float), results[i]);
        s->ends[i + 1] = s->ends[i] + gn_round_up(gn_elements(gn_shape_of(results[i])), 64);
    }
    GN_ASSERT(gn_graph_check(s->graph, &(gn_error){0}));
    gn_program *program = gn_compile(s->graph, target, (gn_compile_options){0});
    gn_graph_free(s->graph);
    return program;
}

static gn_machine *start(gn_device *device, const char *name, const gn_program *program,
                         int64_t state_bytes, gn_error *err)
{
    gn_footprint footprint = {.state_bytes = state_bytes};
    gn_footprint_add(&footprint, program);
    gn_machine *machine = gn_machine_new(device, footprint, err);
    if (machine && gn_machine_load(machine, name, program, err) >= 0)
        return machine;
    gn_machine_free(machine);
    return NULL;
}

/* The state after the trial, or NULL. On a GPU the second run is that of the CUDA Graph. */
static float *outcome(gn_device *device, sheet *s, const trial *t, const float *stock,
                      gn_error *err)
{
    gn_program *program = compile(s, t, &device->target);
    int64_t count = s->ends[s->count + 1], bytes = count * (int64_t)sizeof(float);
    gn_machine *machine = start(device, t->name, program, bytes, err);
    float *states = machine ? GN_NEW(float, 2 * count) : NULL;
    for (int run = 0; machine && run < 2; run++) {
        float *state = memcpy(states + run * count, stock, STOCK * sizeof(float));
        gn_machine_write(machine, 0, state, bytes);
        gn_machine_run(machine, 0);
        gn_machine_read(machine, 0, state, bytes);
    }
    if (machine && memcmp((char *)states, (char *)(states + count), (size_t)bytes) != 0)
        gn_error_set(err, GN_EXIT_FAILED,
                     "a second run gave other bits. Try --cuda-graphs=0; if that fails too, "
                     "suspect the card.");
    gn_machine_free(machine);
    gn_program_free(program);
    return states;
}

static double difference(const sheet *s, const float *found, const float *expected)
{
    double worst = 0;
    for (int r = 0; r <= s->count; r++) {
        double error = 0, norm = 1e-30;
        for (int64_t i = s->ends[r]; i < s->ends[r + 1]; i++) {
            error += pow((double)found[i] - expected[i], 2);
            norm += pow(expected[i], 2);
        }
        worst = isnan(error) ? INFINITY : fmax(worst, sqrt(error / norm));
    }
    return worst;
}

bool gn_try_ops(gn_device *device, gn_device *cpu, gn_dtype storage, double tolerance,
                double *worst, gn_error *err)
{
    float *stock = GN_NEW(float, STOCK);
    gn_fill_uniform(stock, STOCK, gn_random_key(0, "trials"), -1, 1);
    for (int i = 0; storage != GN_F32 && i < STOCK; i++)
        stock[i] = rintf(128 * stock[i]) / 128; /* exact in 16 bits, so signs and ties agree */

    *worst = 0;
    for (size_t i = 0; i < GN_COUNT(trials) && !gn_failed(err); i++) {
        sheet tried = {.storage = storage}, plain = {.storage = GN_F32};
        float *found = outcome(device, &tried, &trials[i], stock, err);
        float *expected = outcome(cpu, &plain, &trials[i], stock, err);
        double gap = found && expected ? difference(&tried, found, expected) : 0;
        if (gap > tolerance)
            gn_error_set(err, GN_EXIT_FAILED,
                         "%s differs from the CPU by %.1e, where rounding explains %.0e. Try "
                         "another card or cuDNN, and report this output.",
                         device->description, gap, tolerance);
        if (!gn_comm_agree(device->comm, err))
            gn_error_prefix(err, "%s", trials[i].name);
        *worst = fmax(*worst, gap);
        free(found);
        free(expected);
    }
    gn_comm_reduce_reals(device->comm, worst, 1, GN_COMM_MAX);
    free(stock);
    return !gn_failed(err);
}

static void check_sum(gn_machine *machine, const gn_comm *comm, int64_t count, gn_error *err)
{
    float *values = GN_NEW(float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i % 251 + comm->rank);
    gn_machine_write(machine, 0, values, count * (int64_t)sizeof(float));
    gn_machine_run(machine, 0);
    gn_machine_read(machine, 0, values, count * (int64_t)sizeof(float));
    int64_t ranks = comm->size, ranks_sum = ranks * (ranks - 1) / 2;
    for (int64_t i = 0; i < count && !gn_failed(err); i++)
        if (values[i] != (float)(i % 251 * ranks + ranks_sum))
            gn_error_set(err, GN_EXIT_FAILED,
                         "rank %d received a wrong sum. On GPUs try NCCL_P2P_DISABLE=1; if that "
                         "cures it, PCIe's ACS or the IOMMU is in the way.",
                         comm->rank);
    free(values);
}

bool gn_try_all_reduce(gn_device *device, int64_t bytes, double *seconds, gn_error *err)
{
    enum { TIMED_RUNS = 3 };
    gn_type whole = {gn_nhwc(1, 1, 1, bytes / (int64_t)sizeof(float)), GN_F32};
    gn_kernel kernel = {GN_OP_ALL_REDUCE, 1, 1, .in = {whole}, .out = {whole}, .background = true};
    gn_call call = {.in = {{GN_IN_STATE}}, .out = {{GN_IN_STATE}}};
    gn_program program = {.kernels = {&kernel, 1}, .calls = {&call, 1}};
    gn_machine *machine = start(device, "all-reduce", &program, bytes, err);
    if (!machine)
        return false;
    check_sum(machine, device->comm, gn_elements(whole.shape), err);
    gn_comm_agree(device->comm, err);

    double begun = gn_now();
    for (int run = 0; run < TIMED_RUNS; run++)
        gn_machine_run(machine, 0);
    gn_machine_wait(machine);
    *seconds = (gn_now() - begun) / TIMED_RUNS;
    gn_comm_reduce_reals(device->comm, seconds, 1, GN_COMM_MAX);
    gn_machine_free(machine);
    return !gn_failed(err);
}
