/* Random graphs under random passes, slices and arena limits: the plan changes no result, and
 * never puts two live tensors in one place. Takes the flags of test_ops. Under mpirun it draws
 * bands too. */
#include "base/random.h"
#include "op_rows.h"
#include "unit.h"

enum { GRAPHS = 400, BANDED_GRAPHS = 100, PLANS = 3, MOST_LAYERS = 14 };

/* Float32 rounding, through a dozen layers and two derivatives. */
static const double TOLERANCE = 2e-4;

static gn_device *device;

typedef struct {
    test_graph s;
    uint64_t draws;
    GN_LIST(gn_val) layers;
    int64_t height; /* of pictures in bands, or 0 */
} grower;

static int64_t between(grower *g, int64_t low, int64_t high)
{
    return low + gn_random_below(g->s.seed, g->draws++, high - low + 1);
}

/* Any earlier layer, in the shape of x: a skip connection, or a crop or pad of one. */
static gn_val earlier(grower *g, gn_val x)
{
    gn_val other = g->layers.at[between(g, 0, g->layers.count - 1)];
    return gn_window(other, gn_nhwc(0, 0, 0, 0), gn_shape_of(x));
}

static gn_val convolved(grower *g, gn_val x)
{
    int64_t side = 2 * between(g, 0, 1) + 1, in = gn_dim(x, GN_C), out = between(g, 1, 9);
    gn_conv_spec spec = {.pad = (int)side / 2, .gain = 1.5 / sqrt((double)(in * side * side))};
    spec.stride = (int)between(g, 1, 2);
    if (gn_dim(x, GN_H) < 4)
        return gn_conv_transposed(x, test_graph_weights(&g->s, gn_nhwc(in, out, side, side)), spec);
    gn_val w = test_graph_weights(&g->s, gn_nhwc(out, in, side, side)), y = gn_conv(x, w, spec);
    return between(g, 0, 3) ? y : gn_sub(y, gn_conv(earlier(g, x), w, spec));
}

static gn_val moved(grower *g, gn_val x)
{
    gn_shape offset = {{0}}, shape = gn_shape_of(x);
    for (int axis = GN_H; axis <= GN_C; axis++) {
        offset.d[axis] = between(g, -1, shape.d[axis] > 1);
        shape.d[axis] += between(g, shape.d[axis] > 2 ? -1 : 1, 1);
    }
    return gn_window(x, offset, shape);
}

static gn_val random_layer(grower *g, gn_val x)
{
    gn_shape shape = gn_shape_of(x), channels = gn_nhwc(1, 1, 1, shape.d[GN_C]);
    gn_val taps = gn_table(x.graph, gn_nhwc(1, 1, 3, 1), (const float[]){0.2F, 0.7F, 0.3F});
    gn_val style = gn_cos(gn_mean(x, GN_PIXELS));
    // clang-format off
    switch (between(g, 0, 15)) {
    case 0:  return gn_sin(gn_add(x, test_graph_weights(&g->s, channels)));
    case 1:  return gn_sin(gn_mul(x, gn_lrelu(x, 0.2))); /* squared, to soften the kink */
    case 2:  return gn_add(x, earlier(g, x));
    case 3:  return gn_mul(x, gn_cos(earlier(g, x)));
    case 4:  return gn_mul(x, style);
    case 5:  return gn_mul(x, gn_cos(gn_mean(x, (int)between(g, 1, 7) * GN_ROWS)));
    case 6:  return gn_add(x, gn_mean(gn_sin(x), GN_SAMPLES)); /* couples the samples */
    case 7:  return moved(g, x);
    case 8:  return shape.d[GN_C] < 9 ? gn_concat(x, earlier(g, x), GN_C) : x;
    case 9:  return gn_fir(x, taps, (gn_fir_spec){.pad0 = 1, .pad1 = 1});
    case 10: return gn_transpose(x, GN_N, GN_W, GN_H, GN_C);
    case 11: return gn_reshape(x, gn_nhwc(shape.d[0], shape.d[3], shape.d[1], shape.d[2]));
    case 12: return gn_mul(x, test_graph_samples(&g->s, gn_with_axis(shape, GN_C, 1)));
    default: return convolved(g, x);
    }
    // clang-format on
}

static gn_val drawn_noise(grower *g, gn_shape shape)
{
    gn_val places =
        test_graph_drawn(&g->s, (gn_type){gn_nhwc(shape.d[GN_N], 1, 1, 1), GN_U8}, 0, 9);
    gn_val clock = test_graph_given(&g->s, (gn_type){gn_nhwc(1, 1, 1, 4), GN_U32},
                                    (const double[]){5, 6, 7, 0}, 4);
    return gn_random(gn_cast(places, GN_F32), clock, shape, (gn_random_attrs){.stream = 1});
}

static gn_val resampled(grower *g, gn_val x, int up, int down)
{
    int side = (int)between(g, 2, 4), pad = (int)between(g, 0, side);
    gn_conv_spec spec = {.stride = up * down, .pad = GN_MIN(pad, side - 1) / 2, .gain = 0.5 / side};
    if (between(g, 0, 1)) {
        gn_val w = test_graph_weights(&g->s, gn_nhwc(gn_dim(x, GN_C), gn_dim(x, GN_C), side, side));
        return up > 1 ? gn_conv_transposed(x, w, spec) : gn_conv(x, w, spec);
    }
    gn_val taps = gn_table(x.graph, gn_nhwc(1, 1, side, 1), (const float[]){.2F, .5F, .3F, .1F});
    return gn_fir(x, taps, (gn_fir_spec){.up = up, .down = down, .pad0 = pad - 1, .pad1 = 3});
}

/* The ops with row rules of their own, and the collectives. */
static gn_val picture_layer(grower *g, gn_val x)
{
    int64_t side = GN_MIN(gn_dim(x, GN_H), gn_dim(x, GN_W));
    int size = (int)between(g, 2, 3);
    gn_pool_attrs pool = {size, (int)between(g, 1, 2), (int)between(g, 0, 1)};
    gn_val mean = gn_mean(x, GN_PIXELS), spread = gn_mean(gn_square(gn_sub(x, mean)), GN_PIXELS);
    if (side < 4 || gn_dim(x, GN_H) * gn_dim(x, GN_W) > 400)
        return side < 4 ? resampled(g, x, 2, 1) : resampled(g, x, 1, 2);
    // clang-format off
    switch (between(g, 0, 8)) {
    case 0:  return gn_reflect(x, (int)between(g, 1, 3));
    case 1:  return gn_max_pool(gn_add(x, drawn_noise(g, gn_shape_of(x))), pool); /* without ties */
    case 2:  return resampled(g, gn_mul(gn_sub(x, mean), gn_rsqrt(gn_add_const(spread, 0.1))), 1, 1);
    case 3:  return gn_softmax(x, GN_PIXELS);
    case 4:  return gn_sub(x, gn_all_reduce(gn_mean(mean, GN_SAMPLES)));
    case 5:  return gn_add(x, gn_mean(gn_sin(gn_all_gather(mean)), GN_SAMPLES));
    case 6:  return resampled(g, x, 2, 1);
    default: return resampled(g, x, 1, (int)between(g, 1, 2));
    }
    // clang-format on
}

/* A forward pass, some of it stored, then perhaps a gradient penalty, then the backward pass. */
static void grow(grower *g, int64_t samples)
{
    gn_shape shape = gn_nhwc(samples, 0, 0, 0);
    for (int axis = GN_H; axis <= GN_C; axis++)
        shape.d[axis] = between(g, 1, 8);
    if (g->height > 0)
        shape = gn_nhwc(samples, g->height, shape.d[GN_W] + 3, shape.d[GN_C]);
    gn_val input = test_graph_samples(&g->s, shape), x = input;
    if (g->height > 0) /* state is whole here, so bands begin with a convolution */
        x = resampled(g, x, 1, 1);
    for (int64_t left = between(g, 3, MOST_LAYERS); left > 0; left--) {
        GN_PUSH(g->layers, x);
        x = g->height > 0 && between(g, 0, 1) ? picture_layer(g, x) : random_layer(g, x);
        if (between(g, 0, 7) == 0)
            test_graph_store(&g->s, x);
    }
    gn_val loss = op_loss(&g->s, x);
    if (between(g, 0, 2) == 0)
        loss = gn_add(loss, op_loss(&g->s, gn_grad(loss, input)));
    test_graph_accumulate(&g->s, loss);
    gn_backward(loss);
}

/* Which bytes of the arena hold a result. The checks below catch a clash within one call, and a
 * read of workspace; a live tensor that a later result overwrites shows in the outputs. */
typedef struct {
    const gn_program *program;
    bool *written;
} arena;

static bool overlap(gn_address a, int64_t a_bytes, gn_address b, int64_t b_bytes)
{
    return a.space == GN_IN_ARENA && b.space == GN_IN_ARENA && a.offset < b.offset + b_bytes &&
           b.offset < a.offset + a_bytes;
}

static void mark(arena *a, gn_address at, int64_t bytes, bool written)
{
    if (at.space != GN_IN_ARENA)
        return;
    assert_true(at.offset >= 0 && at.offset + bytes <= a->program->arena_bytes);
    for (int64_t i = 0; i < bytes; i++)
        a->written[at.offset + i] = written;
}

static void expect_written(const arena *a, gn_address at, int64_t bytes)
{
    for (int64_t i = 0; at.space == GN_IN_ARENA && i < bytes; i++)
        if (!a->written[at.offset + i])
            fail_msg("a call reads byte %lld of the arena, which holds nothing",
                     (long long)(at.offset + i));
}

static void expect_apart(const gn_kernel *kernel, const gn_call *call)
{
    for (int o = 0; o < kernel->outputs; o++) {
        int64_t bytes = gn_type_bytes(kernel->out[o]);
        assert_false(overlap(call->out[o], bytes, call->scratch, kernel->scratch_bytes));
        for (int other = 0; other < o; other++)
            assert_false(
                overlap(call->out[o], bytes, call->out[other], gn_type_bytes(kernel->out[other])));
        for (int i = 0; i < kernel->inputs; i++) {
            int64_t in_bytes = gn_type_bytes(kernel->in[i]);
            bool in_place = kernel->op == GN_OP_MAP && !kernel->map.in[i].windowed &&
                            kernel->map.out[o].reduce.over == GN_KEEP_ALL &&
                            call->in[i].offset == call->out[o].offset && in_bytes == bytes;
            assert_true(in_place || !overlap(call->out[o], bytes, call->in[i], in_bytes));
            assert_false(overlap(call->in[i], in_bytes, call->scratch, kernel->scratch_bytes));
        }
    }
}

static void expect_sound_places(const gn_program *program)
{
    arena a = {program, GN_NEW(bool, program->arena_bytes + 1)};
    GN_EACH (call, program->calls) {
        const gn_kernel *kernel = &program->kernels.at[call->kernel];
        expect_apart(kernel, call);
        for (int i = 0; i < kernel->inputs; i++)
            expect_written(&a, call->in[i], gn_type_bytes(kernel->in[i]));
        mark(&a, call->scratch, kernel->scratch_bytes, false);
        for (int o = 0; o < kernel->outputs; o++) {
            if (kernel->accumulate[o])
                expect_written(&a, call->out[o], gn_type_bytes(kernel->out[o]));
            mark(&a, call->out[o], gn_type_bytes(kernel->out[o]), true);
        }
    }
    free(a.written);
}

GN_TEST(no_plan_changes_a_result_or_overlaps_live_tensors)
{
    int smaller = 0, recomputed = 0;
    for (int number = 0; number < GRAPHS; number++) {
        gn_text name = gn_textf("graph %d", number);
        grower g = {test_graph_new(name.s, 1, GN_F32, 1 + number % 3)};
        int64_t samples = between(&g, 1, 6), unlimited = 0;
        grow(&g, samples);
        gn_compile_options options = {.passes = g.s.passes};
        for (int plan = 0; plan < PLANS; plan++) {
            name = gn_textf("graph %d, slice %lld, limit %lld", number, (long long)options.slice,
                            (long long)options.arena_limit);
            g.s.name = name.s;
            gn_program *program = gn_compile(g.s.graph, &device->target, options);
            expect_sound_places(program);
            test_graph_expect_on_device(&g.s, device, program, TOLERANCE);
            unlimited = plan == 0 ? program->arena_bytes : unlimited;
            smaller += program->arena_bytes < unlimited;
            recomputed += program->repeated_flops > 0;
            gn_program_free(program);
            options.slice = between(&g, 0, samples);
            options.arena_limit = unlimited * between(&g, 0, 9) / 10;
        }
        free(g.layers.at);
        test_graph_free(&g.s);
    }
    print_message("%d plans were smaller than their graph's first; %d recomputed\n", smaller,
                  recomputed);
    assert_true(smaller > GRAPHS / 4 && recomputed > GRAPHS / 10);
}

static int calls_of(const gn_program *program, gn_op op)
{
    int count = 0;
    GN_EACH (call, program->calls)
        count += program->kernels.at[call->kernel].op == op;
    return count;
}

GN_TEST(no_bands_change_a_result)
{
    int ranks = device->comm->size, with_halos = 0;
    for (int number = 0; number < BANDED_GRAPHS; number++) {
        int bands = number % 2 && ranks % 2 == 0 ? 2 : ranks;
        gn_text name = gn_textf("graph %d in %d bands", number, bands);
        grower g = {test_graph_new(name.s, ranks / bands, GN_F32, 1 + (number % 5 == 0))};
        g.height = between(&g, 0, 1) ? 8L * bands : between(&g, 4, 33);
        int64_t samples = between(&g, 1, 3);
        grow(&g, samples);
        gn_compile_options options = test_graph_in_bands(&g.s, gn_bands_of(bands, g.height));
        options.slice = between(&g, 0, samples);
        options.arena_limit = between(&g, 0, 1) * between(&g, 1, 1 << 16);
        gn_program *program = gn_compile(g.s.graph, &device->target, options);
        expect_sound_places(program);
        test_graph_expect_on_device(&g.s, device, program, TOLERANCE);
        with_halos += calls_of(program, GN_OP_HALO) > 0;
        gn_program_free(program);
        free(g.layers.at);
        test_graph_free(&g.s);
    }
    print_message("%d graphs exchanged halos\n", with_halos);
    assert_true(with_halos > BANDED_GRAPHS / 2);
}

int main(int argc, char **argv)
{
    device = test_graph_open_device(argc, argv);
    const struct CMUnitTest tests[] =
        {
            cmocka_unit_test(no_plan_changes_a_result_or_overlaps_live_tensors),
        },
                            on_ranks[] = {cmocka_unit_test(no_bands_change_a_result)};
    int failed = device->comm->size > 1 ? cmocka_run_group_tests(on_ranks, NULL, NULL)
                                        : cmocka_run_group_tests(tests, NULL, NULL);
    test_graph_close_device(device);
    return failed;
}
