#include "train/tick.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/variables.h"
#include "train/plan.h"

static const double STARVING = 0.1;

static double comm_seconds(const gn_device *device)
{
    return device->backend->comm_seconds(device->state);
}

void gn_tick_begin(gn_tick *tick, const gn_setup *setup, gn_feeder *feeder)
{
    *tick = (gn_tick){setup->trainer->at.images, gn_now(), comm_seconds(setup->device),
                      .warned_of_data = tick->warned_of_data};
    feeder->waited = 0;
}

gn_text gn_failed_losses(const gn_reading *readings, int count)
{
    gn_text names = {{0}};
    for (int i = 0; i < count; i++)
        if (readings[i].not_finite > 0)
            names = gn_textf("%s%s%s", names.s, names.s[0] ? ", " : "", readings[i].name);
    return names;
}

static void set_number(json_t *line, const char *key, double value)
{
    json_object_set_new(line, key, gn_json_number(value));
}

static void add_readings(json_t *line, const gn_setup *setup)
{
    gn_engine *engine = setup->trainer->engine;
    gn_reading readings[GN_MAX_METERS];
    int count = gn_engine_take_readings(engine, readings);
    for (int i = 0; i < count; i++)
        set_number(line, readings[i].name, readings[i].mean);
    const gn_recipe *recipe = setup->recipe;
    for (size_t i = 0; i < GN_COUNT(recipe->gauges) && recipe->gauges[i]; i++)
        set_number(line, recipe->gauges[i], gn_variable_scalar(engine, recipe->gauges[i]));

    gn_text failed = gn_failed_losses(readings, count);
    if (failed.s[0])
        gn_warn("%s had values that were not finite in this tick. If that lasts, lower the "
                "learning rate, or use --precision=fp32.",
                failed.s);
}

json_t *gn_tick_end(gn_tick *tick, const gn_setup *setup, const gn_feeder *feeder, int64_t number,
                    double run_seconds)
{
    int64_t images = setup->trainer->at.images;
    gn_machine_wait(gn_engine_machine(setup->trainer->engine));
    double seconds = gn_now() - tick->began;
    double worst[] = {feeder->waited / seconds,
                      (comm_seconds(setup->device) - tick->comm_seconds + tick->polling) / seconds};
    gn_comm_reduce_reals(setup->comm, worst, 2, GN_COMM_MAX);

    json_t *line = json_pack(
        "{sI sI sI sf sf sf sf so}", "tick", (json_int_t)number, "images", (json_int_t)images,
        "step", (json_int_t)setup->trainer->at.step, "seconds", run_seconds, "sec_per_kimg",
        1000 * seconds / (double)(images - tick->images), "data_wait", worst[0], "comm_wait",
        fmin(worst[1], 1), "rank_bytes", gn_rank_bytes_json(setup));
    gn_tick_note_memory(line, setup->comm);
    add_readings(line, setup);
    if (worst[0] > STARVING && seconds > 0.5 && !tick->warned_of_data) {
        gn_warn("training waited for data %.0f%% of the time. %s", 100 * worst[0],
                gn_loader_advice(feeder->loader));
        tick->warned_of_data = true;
    }
    return line;
}

void gn_tick_note_memory(json_t *line, gn_comm *comm)
{
    int64_t own = gn_peak_rss(), *all = GN_NEW(int64_t, comm->size);
    gn_comm_gather(comm, &own, sizeof own, all);
    json_t *peaks = json_array();
    for (int rank = 0; rank < comm->size; rank++)
        json_array_append_new(peaks, json_integer(all[rank]));
    json_object_set_new(line, "rank_peak_rss", peaks);
    free(all);
}

static double number_at(const json_t *line, const char *key)
{
    const json_t *value = json_object_get(line, key);
    return json_is_null(value) ? NAN : json_number_value(value);
}

void gn_tick_print(const json_t *line, const gn_recipe *recipe, int64_t length)
{
    gn_text figures = {{0}};
    for (const gn_phase *phase = recipe->phases; phase->name; phase++) {
        gn_text key = gn_textf("loss_%s", phase->name);
        if (json_object_get(line, key.s))
            figures = gn_textf("%s  %s %.4g", figures.s, key.s, number_at(line, key.s));
    }
    for (size_t i = 0; i < GN_COUNT(recipe->gauges) && recipe->gauges[i]; i++)
        figures = gn_textf("%s  %s %.3f", figures.s, recipe->gauges[i],
                           number_at(line, recipe->gauges[i]));
    double images = number_at(line, "images"), speed = number_at(line, "sec_per_kimg");
    gn_info("tick %-4.0f kimg %-8.6g time %-7s left %-7s sec/kimg %-6.4g data wait %.0f%%  comm "
            "wait %.0f%%%s",
            number_at(line, "tick"), images / 1000, gn_duration_text(number_at(line, "seconds")).s,
            gn_duration_text(speed * ((double)length - images) / 1000).s, speed,
            100 * number_at(line, "data_wait"), 100 * number_at(line, "comm_wait"), figures.s);
}
