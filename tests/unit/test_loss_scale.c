/* fp16's adaptive loss scale, on one weight whose gradient is what the test feeds it. The update is
 * float32 in any precision, so a CPU that claims fp16 runs what a GPU would. */
#include <math.h>

#include "base/log.h"
#include "engine/variables.h"
#include "nn/net.h"
#include "runtime/device_flags.h"
#include "train/trainer.h"
#include "unit.h"

static const double RATE = 1e-3, BETA1 = 0.5, BETA2 = 0.9;

static void build(gn_scope *scope, const gn_recipe *recipe)
{
    gn_val w = gn_weight(gn_net_of(scope, "N"), "w", GN_NO_DIMS, GN_FILLED(0));
    gn_add_loss(scope, recipe, gn_mul(gn_input(scope, "slope", (gn_type){GN_SCALAR, GN_F32}), w));
}

static void fill(void *slope, gn_trainer *trainer, const gn_bound_phase *phase, int pass)
{
    (void)phase;
    (void)pass;
    gn_engine_put(trainer->engine, "slope", slope);
}

/* Adam, which knows of no scale, beside the scale's own rule. */
typedef struct {
    double w, m, v, scale;
    int steps, calm, skips;
} plain;

static void plain_step(plain *p, double g)
{
    if (!isfinite((float)(g * p->scale))) {
        p->scale = fmax(p->scale / 2, 0x1p-4);
        p->calm = 0;
        p->skips++;
        return;
    }
    p->skips = 0;
    p->steps++;
    p->m = BETA1 * p->m + (1 - BETA1) * g;
    p->v = BETA2 * p->v + (1 - BETA2) * g * g;
    p->w -=
        RATE * p->m / (1 - pow(BETA1, p->steps)) / (sqrt(p->v / (1 - pow(BETA2, p->steps))) + 1e-8);
    if (++p->calm == 2000) {
        p->scale *= 2;
        p->calm = 0;
    }
}

/* Three overflows and a NaN, a calm that doubles the scale, and then enough to reach its least. */
static float slope_at(int step)
{
    if (step == 9 || step >= 2020)
        return NAN;
    return step >= 3 && step < 6 ? 1e36F : sinf(0.7F * (float)step) + 0.25F;
}

static void expect_plain(gn_engine *engine, const plain *p)
{
    assert_true(gn_variable_scalar(engine, GN_LOSS_SCALE) == p->scale);
    assert_true(gn_variable_scalar(engine, "skips/main") == (float)p->skips);
    assert_true(gn_variable_scalar(engine, "adam_steps/N") == (float)p->steps);
    /* A few roundings of values near 1; the weight keeps one from each step. */
    assert_true(fabs(gn_variable_scalar(engine, "adam_m/N.w") - p->m) < 1e-6);
    assert_true(fabs(gn_variable_scalar(engine, "adam_v/N.w") - p->v) < 1e-6);
    assert_true(fabs(gn_variable_scalar(engine, "N.w") - p->w) < 1e-5);
}

GN_TEST(overflows_halve_the_scale_a_calm_doubles_it_and_adam_never_sees_it)
{
    gn_error err = {0};
    gn_comm comm = GN_COMM_ALONE;
    gn_options *options = gn_options_new();
    gn_options_add(options, gn_device_options);
    gn_options_parse(options, 2, (char *[]){"--device=cpu", "--threads=1"}, &err);
    gn_log_set_speaker(false);
    gn_device *device = gn_device_open(&comm, gn_device_spec_from(options, GN_MIXED_F16), &err);
    GN_ASSERT(device);
    device->target.precision = GN_MIXED_F16;
    gn_recipe recipe = {
        .batch = 1,
        .phases = {{.name = "main", .build = build, .trains = {"N"}}},
        .optimizers = {{.network = "N", .beta1 = BETA1, .beta2 = BETA2, .rates = {RATE}}}};
    gn_trainer *trainer = gn_trainer_new(&recipe, device, 0, 1, 1, NULL, &err);
    if (trainer && gn_engine_plan(trainer->engine, 0, NULL, &err))
        gn_engine_start(trainer->engine, &err);
    expect_success(&err);
    GN_ASSERT(trainer);
    gn_variables_initialize(trainer->engine, 0);

    plain p = {.scale = 4096};
    for (int step = 0; step < 2040; step++) {
        float slope = slope_at(step);
        gn_trainer_step(trainer, (gn_supply){&slope, fill});
        plain_step(&p, slope);
        expect_plain(trainer->engine, &p);
        assert_true(step != 2019 || p.scale == 512);
    }
    assert_true(p.scale == 0x1p-4);
    gn_trainer_free(trainer);
    gn_device_close(device);
    gn_options_free(options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overflows_halve_the_scale_a_calm_doubles_it_and_adam_never_sees_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
