#include "train/health.h"

#include <string.h>

#include "engine/variables.h"

enum {
    PATIENCE = 20,          /* steps in a row; fp16's loss scale needs 16 to reach its least */
    MILESTONE_PATIENCE = 2, /* one step may be a bad batch */
    GPU_LOOK_EVERY = 10,    /* steps, since a look makes the host wait for the device */
};

static void gather(gn_health *health, gn_reading fresh)
{
    gn_reading *sum = health->readings, *end = sum + health->count;
    while (sum < end && strcmp(sum->name, fresh.name) != 0)
        sum++;
    if (sum == end) {
        health->readings[health->count++] = fresh;
        return;
    }
    if (fresh.finite > 0) {
        double share = (double)fresh.finite / (double)(sum->finite + fresh.finite);
        sum->mean = sum->finite > 0 ? sum->mean + share * (fresh.mean - sum->mean) : fresh.mean;
    }
    sum->finite += fresh.finite;
    sum->not_finite += fresh.not_finite;
}

/* A phase's steps since the last look were bad if most of their samples' losses were. */
static void count_bad_steps(gn_health *health, const gn_trainer *trainer, gn_reading fresh)
{
    for (int i = 0; i < trainer->phase_count; i++) {
        const gn_phase *phase = &trainer->recipe->phases[i];
        if (strcmp(fresh.name, gn_textf("loss_%s", phase->name).s) != 0)
            continue;
        for (int64_t step = health->step; step < trainer->at.step; step++)
            health->bad_steps[i] += gn_phase_due(phase, step);
        if (fresh.not_finite < fresh.finite)
            health->bad_steps[i] = 0;
    }
}

static int64_t skipped_updates(const gn_trainer *trainer, const gn_phase *phase)
{
    gn_text counter = gn_skips_name(phase);
    if (!gn_state_variable(gn_engine_state(trainer->engine), counter.s))
        return 0;
    return (int64_t)gn_variable_scalar(trainer->engine, counter.s);
}

static bool diverged(const gn_setup *setup, gn_text generated, int64_t times, gn_error *err)
{
    const gn_target *target = &setup->device->target;
    return gn_fail(err,
                   "training has diverged at %g kimg: %s not finite %lld time%s in a row. This "
                   "state is not saved, and earlier checkpoints are kept. Lower the learning "
                   "rate%s.",
                   (double)setup->trainer->at.images / 1000, generated.s, (long long)times,
                   times == 1 ? "" : "s",
                   target->precision == GN_MIXED_F16 ? ", or use --precision=fp32" : "");
}

bool gn_health_check(gn_health *health, const gn_setup *setup, bool milestone, gn_error *err)
{
    const gn_trainer *trainer = setup->trainer;
    if (!milestone && setup->device->target.gpu && trainer->at.step % GPU_LOOK_EVERY != 0)
        return true;
    gn_reading fresh[GN_MAX_METERS];
    int count = gn_engine_take_readings(trainer->engine, fresh);
    for (int i = 0; i < count; i++) {
        gather(health, fresh[i]);
        count_bad_steps(health, trainer, fresh[i]);
    }
    health->step = trainer->at.step;

    for (int i = 0; i < trainer->phase_count; i++) {
        const gn_phase *phase = &trainer->recipe->phases[i];
        /* A lazy regulariser may overflow now and then in a network that is sound. */
        int64_t patience =
            milestone && !phase->due ? GN_MIN(MILESTONE_PATIENCE, trainer->at.step) : PATIENCE;
        if (health->bad_steps[i] >= patience)
            return diverged(setup, gn_textf("loss_%s was", phase->name), health->bad_steps[i], err);
        int64_t skips = skipped_updates(trainer, phase);
        if (skips >= PATIENCE)
            return diverged(setup, gn_textf("the gradients of loss_%s were", phase->name), skips,
                            err);
    }
    return true;
}

gn_text gn_failed_losses(const gn_health *health)
{
    gn_text names = {{0}};
    for (const gn_reading *r = health->readings; r < health->readings + health->count; r++)
        if (r->not_finite > 0)
            names = gn_textf("%s%s%s", names.s, names.s[0] ? ", " : "", r->name);
    return names;
}
