#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "cli/command.h"
#include "cli/profile.h"
#include "cli/training.h"
#include "cluster/launch.h"
#include "engine/variables.h"
#include "eval/samples.h"
#include "runtime/tuner.h"
#include "train/flags.h"
#include "train/parent.h"
#include "train/plan.h"
#include "train/tick.h"

static const gn_option flags[] = {
    {"iterations", GN_INT, "16", "steps to time, rounded up to whole cycles of lazy regularisation",
     1, .transient = true},
    {"profile", GN_SWITCH, NULL, "then time each kernel, and list them by op and phase",
     .transient = true},
    {"json", GN_SWITCH, NULL, "print one JSON object", .transient = true},
    {0},
};

static float *random_labels(int64_t count, int classes)
{
    float *labels = GN_NEW(float, count *classes);
    for (int64_t i = 0; i < count && classes > 0; i++)
        labels[i * classes + gn_random_below(1, (uint64_t)i, classes)] = 1;
    return labels;
}

static gn_samples random_samples(const gn_trainer *trainer)
{
    const gn_recipe *recipe = trainer->recipe;
    gn_samples samples = {.labels = random_labels(trainer->split.slots, recipe->classes)};
    for (int side = 0; side < gn_feed_sides(&recipe->feed); side++) {
        gn_type type = gn_picture_type(recipe, side);
        int64_t bytes = gn_type_bytes(type) * trainer->split.slots;
        uint8_t *pixels = samples.images[side] = gn_alloc((size_t)bytes, 1);
        for (int64_t i = 0; i < bytes && type.dtype != GN_F32; i++)
            pixels[i] = (uint8_t)gn_random_bits((uint64_t)side, (uint64_t)i);
    }
    return samples;
}

/* The same batch each time, but uploaded as in training. */
static void fill(void *user, gn_trainer *trainer, const gn_bound_phase *phase, int pass)
{
    (void)pass;
    const gn_samples *samples = user;
    gn_engine_put(trainer->engine, gn_drawn_label_port(phase->update.phase->name).s,
                  samples->labels);
    if (phase->update.phase->takes_data)
        gn_put_samples(trainer->engine, samples);
}

/* Seconds for so many steps, on the slowest rank. */
static double time_steps(const gn_setup *setup, gn_samples *samples, int64_t steps)
{
    gn_machine *machine = gn_engine_machine(setup->trainer->engine);
    gn_machine_wait(machine);
    gn_comm_barrier(setup->comm);
    double seconds = -gn_now();
    for (int64_t i = 0; i < steps; i++)
        gn_trainer_step(setup->trainer, (gn_supply){samples, fill});
    gn_machine_wait(machine);
    seconds += gn_now();
    gn_comm_reduce_reals(setup->comm, &seconds, 1, GN_COMM_MAX);
    return seconds;
}

static json_int_t gpu_bytes(const gn_device *device)
{
    return device->backend->used_bytes ? device->backend->used_bytes(device->state) : 0;
}

/* The time of a step that computes NaN proves nothing. Collective. */
static void check_losses(gn_engine *engine, gn_error *err)
{
    gn_reading readings[GN_MAX_METERS];
    int count = gn_engine_take_readings(engine, readings);
    for (int i = 0; i < count && !gn_failed(err); i++)
        if (readings[i].not_finite > 0)
            gn_fail(err,
                    "%s was not finite in these steps, so they are not those of a sound run. Check "
                    "the rates and weights, and the device with `ganglion doctor`.",
                    readings[i].name);
}

static void measure(const gn_setup *setup, gn_roofline roofline)
{
    gn_trainer *trainer = setup->trainer;
    gn_samples samples = random_samples(trainer);
    int cycle = GN_MAX(setup->recipe->cycle, 1);
    int64_t steps = gn_round_up(gn_option_int(setup->options, "iterations"), cycle);
    gn_variables_initialize(trainer->engine, trainer->seed);
    trainer->at.step = setup->recipe->settled;
    time_steps(setup, &samples, 1); /* every phase is due in the first step */
    json_int_t warm_bytes = gpu_bytes(setup->device);
    double seconds = time_steps(setup, &samples, steps);
    double images = (double)(steps * gn_images_per_step(setup->recipe));

    json_t *result = gn_plan_json(setup);
    double gflops =
        json_number_value(json_object_get(result, "gflop_per_image")) * images / seconds;
    json_object_update_new(
        result, json_pack("{sf sf sI sf si}", "sec_per_kimg", 1000 * seconds / images,
                          "sec_per_step", seconds / (double)steps, "iterations", (json_int_t)steps,
                          "gflop_per_second", gflops, "threads", setup->device->target.threads));
    if (setup->device->target.gpu) /* before and after the timed steps */
        json_object_set_new(result, "gpu_bytes_in_use",
                            json_pack("[II]", warm_bytes, gpu_bytes(setup->device)));
    gn_tick_note_memory(result, setup->comm);
    gn_info("%.4g sec/kimg: %lld steps in %.3g s, %.4g GFLOP/s as counted", 1000 * seconds / images,
            (long long)steps, seconds, gflops);

    if (gn_option_on(setup->options, "profile")) {
        gn_machine_start_profile(gn_engine_machine(trainer->engine));
        time_steps(setup, &samples, cycle);
        json_t *profile =
            gn_profile_json(gn_engine_machine(trainer->engine), setup->comm, roofline, cycle);
        gn_profile_print(profile);
        json_object_set_new(result, "profile", profile);
        if (setup->device->tuner)
            json_object_set_new(result, "tuning", gn_tuner_report(setup->device->tuner));
    }
    if (gn_option_on(setup->options, "json"))
        gn_print_json(setup->comm, result);
    else
        json_decref(result);
    gn_samples_free(&samples);
}

static bool bench(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_setup setup = {comm, options};
    gn_parent_preview(options, err);
    if (gn_comm_agree(comm, err) &&
        gn_launch_check(comm, (int)gn_option_int(options, "gpus"), err) &&
        gn_open_training_data(&setup, NULL, false, err) && gn_setup_recipe(&setup, err))
        setup.device = gn_device_open(comm, setup.spec.device, err);
    bool planned = setup.device && gn_setup_plan(&setup, comm->rank, comm->size, NULL, err);
    gn_roofline roofline = {0};
    if (gn_comm_agree(comm, err) && gn_option_on(options, "profile"))
        gn_measure_roofline(setup.device, &roofline, err);
    if (planned && !gn_failed(err) && gn_engine_start(setup.trainer->engine, err)) {
        gn_plan_print(&setup);
        measure(&setup, roofline);
        check_losses(setup.trainer->engine, err);
    }
    gn_setup_close(&setup);
    return !gn_failed(err);
}

const gn_command gn_bench_command = {
    .name = "bench",
    .summary = "time the real training step on random images",
    .example = "ganglion bench --cfg=stylegan2 --resolution=64 --cbase=4096 --cmax=128 --batch=16",
    .options = flags,
    .declare = gn_declare_training,
    .run = bench,
};
