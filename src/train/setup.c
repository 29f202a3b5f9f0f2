#include "train/setup.h"

#include "base/log.h"
#include "data/moments.h"
#include "runtime/tuner.h"
#include "train/band_choice.h"

/* Pictures that the metrics make at a time. Their ports must fit even the smallest arena. */
enum { MOST_EVALUATED = 16 };

enum { MOST_MEASURED = 10000 };

static bool measure(const gn_recipe *recipe, double *mean, double *deviation, gn_error *err)
{
    const gn_setup *setup = recipe->data.source;
    gn_sampler *sampler = gn_sampler_new(setup->data, &recipe->feed, 0, err);
    bool measured = sampler && gn_sampler_moments(sampler, setup->comm,
                                                  GN_MIN(recipe->data.items, MOST_MEASURED), mean,
                                                  deviation, err);
    gn_sampler_free(sampler);
    return measured;
}

static gn_data_facts facts_of(gn_setup *setup)
{
    const gn_dataset *data = setup->data;
    const gn_dataset_info *info = gn_dataset_about(data);
    const gn_domain_info *a = &info->domain[0], *b = &info->domain[info->domains - 1];
    bool alike = a->width == b->width && a->height == b->height;
    return (gn_data_facts){.items = GN_MAX(a->count, b->count),
                           .width = alike ? a->width : 0,
                           .height = alike ? a->height : 0,
                           .channels = {a->channels, b->channels},
                           .classes = info->label_width,
                           .known = true,
                           .side_by_side = info->side_by_side,
                           .values = {a->values, b->values},
                           .class_names = gn_dataset_class_names(data),
                           .path = gn_dataset_path(data),
                           .measure = measure,
                           .source = setup};
}

bool gn_setup_recipe(gn_setup *setup, gn_error *err)
{
    gn_data_facts facts = setup->data ? facts_of(setup) : (gn_data_facts){0};
    facts.pretrained = gn_option_present(setup->options, "resume");
    setup->recipe = gn_recipe_new(setup->options, &facts, err);
    json_decref(facts.class_names);
    if (!setup->recipe || !gn_run_spec_from(setup->options, setup->recipe, &setup->spec, err))
        return false;
    if (!setup->data)
        return true;
    int64_t end = setup->recipe->learns_until;
    if (end > 0 && setup->spec.length > end)
        gn_warn("the learning rate is 0 from %.3f kimg on, where the last epoch ends. Raise "
                "--n-epochs to train for all of --kimg.",
                (double)end / 1000);
    setup->sampler = gn_sampler_new(setup->data, &setup->recipe->feed, setup->spec.seed, err);
    return setup->sampler != NULL;
}

/* What a plan's choices were made for. With anything else, the planner chooses anew. */
static json_t *circumstances(const gn_setup *setup)
{
    const gn_target *target = &setup->device->target;
    return json_pack("[siiII]", target->name, (int)target->precision, setup->ranks,
                     (json_int_t)setup->spec.device.memory_bytes,
                     (json_int_t)setup->spec.batch_gpu);
}

static bool add_evaluator(gn_setup *setup, gn_error *err)
{
    gn_engine *engine = setup->trainer->engine, *guest = gn_engine_guest(engine);
    if (setup->scores_in_tiles) /* each rank scores pictures of its own */
        gn_engine_use_tiles(guest, gn_engine_bands(engine));
    int slots = gn_slots_for_pictures(setup->recipe, &setup->device->target,
                                      GN_MIN(setup->trainer->split.slots, MOST_EVALUATED));
    if (!gn_evaluator_open(&setup->evaluator, setup->comm, setup->options, setup->recipe,
                           setup->device, guest, slots, err))
        return false;
    gn_metrics *metrics = setup->evaluator.metrics;
    return !metrics ||
           gn_metrics_add(metrics, setup->recipe, engine, &setup->device->target, false, err);
}

static double flops_without_repeats(const gn_engine *engine)
{
    double flops = 0;
    gn_routine_plan plan;
    for (int i = 0; gn_engine_routine(engine, i, &plan) && plan.after; i++) {
        flops += plan.frequency * (plan.program->flops - plan.program->repeated_flops);
        flops += plan.frequency * plan.after->flops;
    }
    return flops;
}

/* Handing results on is worth its memory if every phase still runs whole, and recomputes little.
 * Either way, the trial tells the least work that a step needs. */
static bool try_handing_on(gn_setup *setup, int rank)
{
    gn_recipe recipe = *setup->recipe;
    recipe.hands_on = true;
    gn_error err = {0};
    gn_trainer *trial =
        gn_trainer_new(&recipe, setup->device, rank, setup->ranks, setup->bands, NULL, &err);
    bool room = trial && gn_engine_plan(trial->engine, setup->spec.batch_gpu, NULL, &err);
    gn_routine_plan plan;
    for (int i = 0; room && gn_engine_routine(trial->engine, i, &plan); i++)
        room = plan.slice == plan.split.slots &&
               plan.program->repeated_flops <= 0.05 * plan.program->flops;
    if (trial)
        setup->needed_flops = flops_without_repeats(trial->engine);
    gn_trainer_free(trial);
    return room;
}

static bool plan_in_bands(gn_setup *setup, int rank, const json_t *earlier, gn_error *err)
{
    setup->recipe->hands_on = setup->recipe->can_hand_on && try_handing_on(setup, rank) &&
                              !json_is_false(json_object_get(earlier, "hands_on"));

    setup->trainer =
        gn_trainer_new(setup->recipe, setup->device, rank, setup->ranks, setup->bands, NULL, err);
    if (!setup->trainer)
        return false;
    setup->trainer->seed = setup->spec.seed;
    /* A GPU needs many samples to be busy, and --memory or --batch-gpu is the user's own choice. */
    if (!setup->device->target.gpu && !setup->recipe->hands_on && !setup->spec.batch_gpu &&
        !setup->spec.device.memory_bytes)
        gn_engine_spare_memory(setup->trainer->engine);
    setup->sheets =
        gn_sheets_new(setup->recipe, setup->trainer->engine, setup->trainer->split.slots);
    bool planned =
        add_evaluator(setup, err) && gn_engine_plan(setup->trainer->engine, setup->spec.batch_gpu,
                                                    json_object_get(earlier, "cuts"), err);
    if (!setup->recipe->can_hand_on)
        setup->needed_flops = flops_without_repeats(setup->trainer->engine);
    return planned;
}

static void drop_plan(gn_setup *setup)
{
    gn_evaluator_close(&setup->evaluator);
    gn_trainer_free(setup->trainer);
    gn_sheets_free(setup->sheets);
}

/* The next thing to try for a plan that does not fit. False if there is none. */
static bool make_room(gn_setup *setup)
{
    int bands = setup->bands;
    setup->scores_in_tiles = bands > 1 && !setup->scores_in_tiles;
    if (!setup->scores_in_tiles && !setup->spec.bands)
        setup->bands = gn_choose_bands(setup);
    return setup->scores_in_tiles || setup->bands != bands;
}

bool gn_setup_plan(gn_setup *setup, int rank, int ranks, const json_t *earlier, gn_error *err)
{
    setup->ranks = ranks;
    gn_tuner_continue(setup->device->tuner, json_object_get(earlier, "kernels"));
    json_t *now = circumstances(setup);
    int before = 0;
    if (json_equal(now, json_object_get(earlier, "for")))
        before = (int)GN_MAX(json_integer_value(json_object_get(earlier, "bands")), 1);
    json_decref(now);

    /* Trying bands takes a plan for each count, so it waits for a reason. */
    setup->bands = setup->spec.bands ? setup->spec.bands : before;
    if (setup->bands == 0)
        setup->bands = setup->recipe->batch < ranks ? gn_choose_bands(setup) : 1;
    bool planned = plan_in_bands(setup, rank, setup->bands == before ? earlier : NULL, err);
    while (setup->trainer && gn_engine_is_cramped(setup->trainer->engine) && make_room(setup)) {
        drop_plan(setup);
        *err = (gn_error){0};
        planned = plan_in_bands(setup, rank, setup->bands == before ? earlier : NULL, err);
    }
    return planned;
}

json_t *gn_setup_choices(const gn_setup *setup)
{
    return json_pack("{so si so sb so*}", "for", circumstances(setup), "bands", setup->bands,
                     "cuts", gn_engine_choices(setup->trainer->engine), "hands_on",
                     setup->recipe->hands_on, "kernels", gn_tuner_choices(setup->device->tuner));
}

void gn_setup_close(gn_setup *setup)
{
    drop_plan(setup);
    gn_device_close(setup->device);
    gn_sampler_free(setup->sampler);
    gn_recipe_free(setup->recipe);
    gn_dataset_close(setup->held_out);
    gn_dataset_close(setup->data);
    *setup = (gn_setup){0};
}
