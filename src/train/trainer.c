#include "train/trainer.h"

#include <string.h>

#include "cluster/watchdog.h"

static void build_pass(gn_scope *scope, const void *update)
{
    const gn_update *u = update;
    u->phase->build(scope, u->recipe);
}

static void build_nothing(gn_scope *scope, const void *user)
{
    (void)scope;
    (void)user;
}

/* How often, per step, over one cycle of the schedule. */
static double frequency_of(const gn_recipe *recipe, const gn_phase *phase)
{
    int cycle = GN_MAX(recipe->cycle, 1), due = 0;
    for (int step = 0; step < cycle; step++)
        due += gn_phase_due(phase, recipe->settled + step);
    return (double)due / cycle;
}

/* Whether one pass of `phase` is all that ever adds to its networks' gradients. */
static bool trains_alone(const gn_recipe *recipe, const gn_phase *phase)
{
    for (const gn_phase *other = recipe->phases; other->name; other++)
        for (int i = 0; other != phase && i < GN_MAX_TRAINED && other->trains[i]; i++)
            for (int k = 0; k < GN_MAX_TRAINED && phase->trains[k]; k++)
                if (strcmp(other->trains[i], phase->trains[k]) == 0)
                    return false;
    return phase->passes <= 1;
}

static void add_pass(gn_trainer *trainer, gn_bound_phase *bound)
{
    const gn_recipe *recipe = trainer->recipe;
    const gn_phase *phase = bound->update.phase;
    bound->split =
        phase->samples > 0 ? gn_engine_split(trainer->engine, phase->samples, 0) : trainer->split;
    gn_routine routine = {phase->name, build_pass, &bound->update, bound->split, phase->draws};
    memcpy(routine.trains, phase->trains, sizeof routine.trains);
    routine.may_factor = recipe->factors && trains_alone(recipe, phase);
    routine.frequency = frequency_of(recipe, phase) * GN_MAX(phase->passes, 1);
    /* A single pass sends each bucket as soon as it is complete, beside the rest of the work. */
    routine.amend = phase->passes > 1 ? NULL : gn_finish_only_pass;
    bound->pass = gn_engine_add(trainer->engine, routine);
    bound->clear = bound->scatter = bound->apply = -1;
}

static int add_part(gn_trainer *trainer, gn_bound_phase *bound, const char *part,
                    gn_routine routine)
{
    gn_text name = gn_textf("%s %s", bound->update.phase->name, part);
    routine.name = name.s;
    routine.user = &bound->update;
    routine.frequency = frequency_of(trainer->recipe, bound->update.phase);
    return gn_engine_add(trainer->engine, routine);
}

static void add_update(gn_trainer *trainer, gn_bound_phase *bound)
{
    const gn_phase *phase = bound->update.phase;
    for (int i = 0; i < GN_MAX_TRAINED && phase->trains[i]; i++) {
        const gn_bound_optimizer *optimizer = trainer->optimizers;
        while (strcmp(optimizer->rule->network, phase->trains[i]) != 0)
            optimizer++;
        bound->update.optimizers[i] = optimizer;
    }
    bound->clear = add_part(trainer, bound, "clear", (gn_routine){.build = gn_build_clearing});
    if (phase->passes > 1)
        bound->scatter =
            add_part(trainer, bound, "scatter",
                     (gn_routine){.build = build_nothing, .amend = gn_scatter_gradients});
    bound->apply = add_part(trainer, bound, "update",
                            (gn_routine){.build = gn_build_update, .amend = gn_gather_weights});
}

static void add_updates(gn_trainer *trainer, int rank, int ranks)
{
    const gn_recipe *recipe = trainer->recipe;
    gn_state *state = gn_engine_state(trainer->engine);
    for (int i = 0; recipe->optimizers[i].network; i++)
        trainer->optimizers[i] =
            gn_bind_optimizer(recipe, &recipe->optimizers[i], state, rank, ranks);

    int64_t gradient_bytes = 0; /* the phases take turns in one buffer */
    for (const gn_phase *phase = recipe->phases; phase->name; phase++)
        gradient_bytes = GN_MAX(gradient_bytes, gn_gradient_bytes(state, phase));
    gn_state_region(state, "gradient", gradient_bytes);

    for (int i = 0; i < trainer->phase_count; i++)
        if (recipe->phases[i].trains[0])
            add_update(trainer, &trainer->phases[i]);
    trainer->average = -1;
    if (recipe->average.network)
        trainer->average = gn_engine_add(
            trainer->engine, (gn_routine){"average", gn_build_average, recipe, .frequency = 1});
}

gn_trainer *gn_trainer_new(const gn_recipe *recipe, gn_device *device, int rank, int ranks,
                           int bands, const gn_hooks *hooks, gn_error *err)
{
    if (!gn_check_bands(bands, ranks, recipe->feed.height, err))
        return NULL;
    gn_trainer *trainer = GN_NEW(gn_trainer, 1);
    trainer->recipe = recipe;
    trainer->engine = gn_engine_new(device, rank, ranks, hooks);
    gn_engine_use_bands(trainer->engine, gn_bands_of(bands, recipe->feed.height));
    trainer->split = gn_engine_split(trainer->engine, recipe->batch, recipe->group);
    for (const gn_phase *phase = recipe->phases; phase->name; phase++) {
        gn_bound_phase *bound = &trainer->phases[trainer->phase_count++];
        bound->update = (gn_update){recipe,       phase,          gn_engine_state(trainer->engine),
                                    .rank = rank, .ranks = ranks, .uncleared = &bound->uncleared};
        add_pass(trainer, bound);
    }
    if (!gn_engine_lay_out(trainer->engine, recipe->average.network, recipe->average.name, err)) {
        gn_trainer_free(trainer);
        return NULL;
    }
    add_updates(trainer, rank, ranks);
    return trainer;
}

void gn_trainer_free(gn_trainer *trainer)
{
    if (!trainer)
        return;
    for (int i = 0; i < trainer->phase_count; i++)
        free(trainer->phases[i].uncleared.at);
    gn_engine_free(trainer->engine);
    free(trainer);
}

static void run(gn_trainer *trainer, int routine)
{
    if (routine >= 0)
        gn_engine_run(trainer->engine, routine);
}

void gn_trainer_backward(gn_trainer *trainer, const gn_bound_phase *phase, int passes,
                         gn_supply supply)
{
    run(trainer, phase->clear);
    for (int pass = 0; pass < passes; pass++) {
        gn_engine_set_progress(trainer->engine, trainer->seed, trainer->at, pass);
        supply.fill(supply.user, trainer, phase, pass);
        gn_watchdog_phase(phase->update.phase->name);
        run(trainer, phase->pass);
    }
    run(trainer, phase->scatter);
}

void gn_trainer_step(gn_trainer *trainer, gn_supply supply)
{
    const gn_recipe *recipe = trainer->recipe;
    for (int i = 0; i < trainer->phase_count; i++) {
        if (!gn_phase_due(&recipe->phases[i], trainer->at.step))
            continue;
        gn_trainer_backward(trainer, &trainer->phases[i], GN_MAX(recipe->phases[i].passes, 1),
                            supply);
        run(trainer, trainer->phases[i].apply);
    }
    if (trainer->average >= 0 && recipe->average.keep(recipe, trainer->at) < 1)
        run(trainer, trainer->average);
    trainer->at.step++;
    trainer->at.images += gn_images_per_step(recipe);
}
