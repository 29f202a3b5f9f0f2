/* The CPU's kernels at sizes that reach their blocks, chunks and splits among threads, with each
 * instruction set that this machine has. test_ops covers the ops' geometries at small sizes. */
#include "base/random.h"
#include "graphs.h"
#include "unit.h"

/* Relative to a result's largest element. Winograd's method rounds ten times as much as a sum. */
static const double tolerance = 2e-5;

static gn_comm alone = {.size = 1, .local_size = 1, .nodes = 1};

static gn_device *open_cpu(const char *isa, int threads, gn_error *err)
{
    setenv("GANGLION_CPU_ISA", isa, 1);
    return gn_device_open(&alone, (gn_device_spec){.kind = GN_DEVICE_CPU, .threads = threads}, err);
}

static const struct {
    const char *isa;
    int threads;
} settings[] = {{"avx512", 1}, {"avx512", 4}, {"avx2", 2}, {"baseline", 3}};

static gn_device *devices[GN_COUNT(settings)];

/* Stores y and its gradients by all variables, and frees the test_graph. */
static void check(test_graph *s, gn_val y)
{
    test_graph_store(s, y);
    gn_val loss = gn_mul(y, test_graph_drawn(s, (gn_type){gn_shape_of(y), GN_F32}, -1, 1));
    gn_backward(loss);
    test_graph_store(s, gn_grad(loss, s->variables.at[0]));
    double *expected = NULL;
    test_graph_evaluate(s, &expected);
    for (size_t i = 0; i < GN_COUNT(devices); i++) {
        gn_program *program = gn_compile(s->graph, &devices[i]->target, (gn_compile_options){0});
        test_graph_expect_state(s, devices[i], program, expected, tolerance);
        gn_program_free(program);
    }
    free(expected);
    test_graph_free(s);
}

typedef struct {
    const char *name;
    gn_shape x;
    int outputs, size;
    gn_conv_spec spec;
} conv_case;

static void check_conv(conv_case c)
{
    test_graph s = test_graph_new(c.name, 1, GN_F32, 1);
    gn_val x = test_graph_samples(&s, c.x);
    gn_val w = test_graph_weights(
        &s, gn_nhwc(c.outputs, c.x.d[GN_C] / GN_MAX(c.spec.groups, 1), c.size, c.size));
    c.spec.gain = 0.125;
    check(&s, gn_conv(x, w, c.spec));
}

GN_TEST(winograds_method_matches_the_reference)
{
    const conv_case cases[] = {
        {"weights kept over many chunks", {{1, 71, 77, 33}}, 35, 3, {.pad = 1}},
        {"many blocks of few tiles", {{1, 9, 14, 150}}, 139, 3, {0}},
        {"weights transformed for each chunk", {{3, 5, 120, 200}}, 135, 3, {0}},
        {"4 by 4", {{2, 14, 11, 70}}, 81, 4, {.pad = 2, .more = -1}},
        {"3 by 3 at stride 2", {{2, 33, 49, 70}}, 90, 3, {.stride = 2}},
        {"3 by 3 at stride 2, padded", {{1, 31, 24, 83}}, 130, 3, {.stride = 2, .pad = 1}},
        {"4 by 4 at stride 2", {{3, 16, 30, 37}}, 70, 4, {.stride = 2, .pad = 1}},
    };
    for (size_t i = 0; i < GN_COUNT(cases); i++)
        check_conv(cases[i]);
}

GN_TEST(the_direct_method_matches_the_reference)
{
    const conv_case cases[] = {
        {"thin inputs", {{1, 61, 23, 3}}, 70, 7, {0}},
        {"thin outputs", {{1, 61, 23, 70}}, 3, 7, {.pad = 1}},
        {"thin and strided", {{3, 50, 38, 6}}, 33, 4, {.stride = 2, .pad = 1}},
        {"more weights than pixels", {{3, 2, 2, 150}}, 290, 4, {.stride = 2, .pad = 1}},
        {"5 by 5", {{2, 26, 21, 35}}, 20, 5, {.pad = 2}},
        {"dense", {{7, 1, 1, 700}}, 600, 1, {0}},
        {"pointwise", {{2, 23, 29, 310}}, 37, 1, {0}},
        {"pointwise to rgb", {{3, 37, 41, 40}}, 3, 1, {0}},
        {"pointwise from rgb", {{3, 37, 41, 3}}, 40, 1, {0}},
    };
    for (size_t i = 0; i < GN_COUNT(cases); i++)
        check_conv(cases[i]);
}

GN_TEST(grouped_convolutions_match_the_reference)
{
    const conv_case cases[] = {
        {"groups of 16", {{2, 22, 29, 80}}, 80, 3, {.pad = 1, .groups = 5}},
        {"one block in many parts", {{3, 37, 41, 15}}, 21, 3, {.groups = 3}},
        {"two outputs a channel", {{1, 9, 6, 35}}, 70, 3, {.pad = 3, .groups = 35}},
        {"wide groups", {{2, 9, 11, 134}}, 102, 3, {.pad = 1, .groups = 2}},
        {"5 by 5 in groups", {{2, 31, 21, 18}}, 10, 5, {.stride = 2, .pad = 2, .groups = 2}},
        {"depthwise", {{2, 33, 29, 83}}, 83, 3, {.pad = 1, .groups = 83}},
        {"depthwise, strided", {{2, 17, 12, 37}}, 37, 4, {.stride = 3, .pad = 5, .groups = 37}},
        {"depthwise, cropping", {{1, 15, 14, 5}}, 5, 1, {.stride = 2, .pad = -1, .groups = 5}},
    };
    for (size_t i = 0; i < GN_COUNT(cases); i++)
        check_conv(cases[i]);
}

GN_TEST(convolutions_of_random_geometry_match_the_reference)
{
    uint64_t key = gn_random_key(1, "geometry"), draws = 0;
#define DRAW(low, high) ((int)(low + gn_random_below(key, draws++, high - low + 1)))
    for (int i = 0; i < 40; i++) {
        conv_case c = {"random", .outputs = DRAW(1, 70)};
        c.size = DRAW(1, 5);
        c.spec.stride = DRAW(1, 3);
        c.spec.pad = DRAW(0, c.size);
        for (int axis = GN_N; axis < GN_RANK; axis++)
            c.x.d[axis] = axis == GN_N ? DRAW(1, 3) : axis == GN_C ? DRAW(1, 70) : DRAW(5, 18);
        check_conv(c);
    }
}

GN_TEST(maps_broadcast_and_reduce_across_tiles_and_tasks)
{
    const gn_shape spaces[] = {{{2, 150, 131, 1}}, {{3, 47, 101, 3}}, {{2, 33, 70, 9}},
                               {{2, 19, 23, 181}}, {{2, 9, 11, 700}}, {{1, 1, 1, 100003}},
                               {{700, 1, 2, 33}}};
    for (size_t i = 0; i < GN_COUNT(spaces); i++) {
        const int64_t *d = spaces[i].d;
        test_graph s = test_graph_new("map", 1, GN_F32, 1);
        gn_val x = test_graph_samples(&s, spaces[i]);
        gn_val style = test_graph_samples(&s, gn_nhwc(d[GN_N], 1, 1, d[GN_C]));
        gn_val noise = test_graph_samples(&s, gn_with_axis(spaces[i], GN_C, 1));
        gn_val bias = test_graph_weights(&s, gn_nhwc(1, 1, 1, d[GN_C]));
        gn_val y = gn_tanh(gn_add(gn_mul(x, gn_exp(style)), gn_add(noise, bias)));
        y = gn_add(y, gn_window(x, gn_nhwc(0, -1, 0, d[GN_C] / 2), spaces[i]));
        test_graph_store(&s, gn_sum(gn_square(y), GN_PIXELS));
        test_graph_store(&s, gn_sum(gn_square(y), GN_CHANNELS));
        test_graph_store(&s, gn_largest(y, GN_PIXELS));
        test_graph_store(&s, gn_largest(y, GN_CHANNELS));
        check(&s, y);
    }
}

static gn_val taps_of(test_graph *s, int rows, int columns)
{
    return test_graph_drawn(s, (gn_type){gn_nhwc(1, rows, columns, 1), GN_F32}, -0.3, 0.4);
}

GN_TEST(filtered_activations_join_their_strips)
{
    const struct {
        int up, taps, pad, second_rows;
    } cases[] = {{2, 12, 9, 1}, {4, 24, -3, 1}, {2, 12, 11, 12}, {4, 24, 5, 12}, {3, 7, 2, 1}};
    for (size_t i = 0; i < GN_COUNT(cases); i++) {
        test_graph s = test_graph_new("filtered", 1, GN_F32, 1);
        gn_val x = test_graph_samples(&s, gn_nhwc(1, 12, 150 / cases[i].up, 19));
        gn_fir_spec up = {.up = cases[i].up, .pad0 = cases[i].pad, .pad1 = cases[i].pad - 1};
        gn_val first = taps_of(&s, 1, cases[i].taps),
               second = taps_of(&s, cases[i].second_rows, 12);
        check(&s, gn_filtered_act(x, first, up, (gn_activation){0.2, 1.5, 0.5}, second,
                                  (gn_fir_spec){.down = 2}));
    }
}

GN_TEST(threads_share_filters_and_pixel_moves)
{
    for (int channels = 3; channels < 200; channels += 130) {
        test_graph s = test_graph_new("pixels", 1, GN_F32, 1);
        gn_val x =
            test_graph_samples(&s, channels < 10 ? gn_nhwc(2, 70, 66, 3) : gn_nhwc(2, 11, 14, 133));
        gn_val y = gn_reflect(gn_max_pool(x, (gn_pool_attrs){2, 2, 0}), 2);
        y = gn_fir(y, taps_of(&s, 1, 4), (gn_fir_spec){.up = 2, .pad0 = 2, .pad1 = 1});
        check(&s, gn_channels_first(y));
    }
}

GN_TEST(an_unknown_instruction_set_is_refused)
{
    gn_error err = {0};
    assert_null(open_cpu("sse9", 1, &err));
    expect_failure(&err, "GANGLION_CPU_ISA=sse9");
}

int main(void)
{
    gn_error err = {0};
    for (size_t i = 0; i < GN_COUNT(devices); i++)
        if (!(devices[i] = open_cpu(settings[i].isa, settings[i].threads, &err)))
            gn_die("%s", err.message);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(winograds_method_matches_the_reference),
        cmocka_unit_test(the_direct_method_matches_the_reference),
        cmocka_unit_test(grouped_convolutions_match_the_reference),
        cmocka_unit_test(convolutions_of_random_geometry_match_the_reference),
        cmocka_unit_test(maps_broadcast_and_reduce_across_tiles_and_tasks),
        cmocka_unit_test(filtered_activations_join_their_strips),
        cmocka_unit_test(threads_share_filters_and_pixel_moves),
        cmocka_unit_test(an_unknown_instruction_set_is_refused),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t i = 0; i < GN_COUNT(devices); i++)
        gn_device_close(devices[i]);
    return failed != 0;
}
