#include "train/tick.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/variables.h"
#include "train/plan.h"

enum { LINE_WIDTH = 100 };

/* Shares of the time that are spent waiting. */
static const double NOTABLE = 0.05, STARVING = 0.1;

static double comm_seconds(const gn_device *device)
{
    return device->backend->comm_seconds(device->state);
}

void gn_tick_begin(gn_tick *tick, const gn_setup *setup, gn_feeder *feeder)
{
    *tick = (gn_tick){setup->trainer->at.images, gn_now(), comm_seconds(setup->device),
                      .warned_of_data = tick->warned_of_data, .health = tick->health};
    tick->health.step = setup->trainer->at.step;
    tick->health.count = 0;
    feeder->waited = 0;
}

static void set_number(json_t *line, const char *key, double value)
{
    json_object_set_new(line, key, gn_json_number(value));
}

static void add_readings(json_t *line, const gn_setup *setup, const gn_health *health)
{
    gn_engine *engine = setup->trainer->engine;
    for (int i = 0; i < health->count; i++)
        set_number(line, health->readings[i].name, health->readings[i].mean);
    const gn_recipe *recipe = setup->recipe;
    for (size_t i = 0; i < GN_COUNT(recipe->gauges) && recipe->gauges[i]; i++)
        set_number(line, recipe->gauges[i], gn_variable_scalar(engine, recipe->gauges[i]));

    gn_text failed = gn_failed_losses(health);
    if (failed.s[0])
        gn_warn("%s had values that were not finite in this tick. If that lasts, the run ends.",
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
    add_readings(line, setup, &tick->health);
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

/* Adds a figure to the row, which is printed first if it is full. */
static void add_figure(gn_text *row, gn_text figure)
{
    if (strlen(row->s) + 2 + strlen(figure.s) > LINE_WIDTH) {
        gn_info("%s", row->s);
        *row = gn_textf("%8s", "");
    }
    *row = gn_textf("%s  %s", row->s, figure.s);
}

/* Terms that bear their original's names, such as G_GAN, stand in for the phases' totals. */
static void add_losses(gn_text *row, const json_t *line)
{
    static const char prefix[] = "loss_";
    const size_t skip = sizeof prefix - 1;
    const char *key = NULL;
    json_t *value = NULL;
    bool has_terms = false;
    json_object_foreach ((json_t *)line, key, value)
        has_terms |= gn_starts_with(key, prefix) && isupper((unsigned char)key[skip]);
    json_object_foreach ((json_t *)line, key, value)
        if (gn_starts_with(key, prefix) && !(has_terms && gn_ends_with(key, "_main")))
            add_figure(row, gn_textf("%s %.4g", key + skip, number_at(line, key)));
}

void gn_tick_print(const json_t *line, const gn_recipe *recipe, int64_t length)
{
    double images = number_at(line, "images"), speed = number_at(line, "sec_per_kimg");
    gn_text row = gn_textf("tick %-4.0f kimg %-8.6g time %-7s left %-7s sec/kimg %-6.4g",
                           number_at(line, "tick"), images / 1000,
                           gn_duration_text(number_at(line, "seconds")).s,
                           gn_duration_text(speed * ((double)length - images) / 1000).s, speed);
    add_losses(&row, line);
    for (size_t i = 0; i < GN_COUNT(recipe->gauges) && recipe->gauges[i]; i++)
        add_figure(&row,
                   gn_textf("%s %.3f", recipe->gauges[i], number_at(line, recipe->gauges[i])));
    if (number_at(line, "data_wait") >= NOTABLE)
        add_figure(&row, gn_textf("data wait %.0f%%", 100 * number_at(line, "data_wait")));
    if (number_at(line, "comm_wait") >= NOTABLE)
        add_figure(&row, gn_textf("comm wait %.0f%%", 100 * number_at(line, "comm_wait")));
    gn_info("%s", row.s);
}
