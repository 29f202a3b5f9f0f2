#include "train/feeder.h"

#include <string.h>

#include "base/random.h"
#include "cluster/watchdog.h"
#include "eval/samples.h"

void gn_feeder_start(gn_feeder *feeder, const gn_setup *setup)
{
    const gn_trainer *trainer = setup->trainer;
    int threads = setup->spec.workers;
    int64_t loaded =
        trainer->at.images * gn_batches_per_step(setup->recipe) / gn_images_per_step(setup->recipe);
    gn_loader_spec spec = {trainer->split.samples, trainer->split.first, (int)trainer->split.slots,
                           loaded,
                           threads > 0 ? threads : GN_MAX(setup->device->target.threads, 1)};
    *feeder = (gn_feeder){setup->sampler, gn_loader_new(setup->sampler, &spec)};
}

void gn_feeder_stop(gn_feeder *feeder)
{
    gn_loader_free(feeder->loader);
    GN_EACH (copy, feeder->copies)
        gn_samples_free(copy);
    free(feeder->copies.at);
    *feeder = (gn_feeder){0};
}

static void copy_last(gn_feeder *feeder, int index, int64_t slots)
{
    if (index == feeder->copies.count)
        GN_PUSH(feeder->copies, gn_samples_new(feeder->sampler, slots));
    const gn_samples *from = &feeder->last, *to = &feeder->copies.at[index];
    for (int side = 0; side < 2 && from->images[side]; side++) {
        gn_image shape = gn_sampler_shape(feeder->sampler, side);
        memcpy(to->images[side], from->images[side], (size_t)slots * gn_image_bytes(&shape));
    }
    int width = gn_dataset_about(gn_sampler_data(feeder->sampler))->label_width;
    if (from->labels)
        memcpy(to->labels, from->labels, (size_t)(slots * width) * sizeof(float));
}

bool gn_feeder_fetch(gn_feeder *feeder, const gn_trainer *trainer, gn_error *err)
{
    gn_watchdog_phase("loading data");
    feeder->fetched = (int)gn_batches_per_step(trainer->recipe);
    feeder->used = 0;
    for (int i = 0; i < feeder->fetched; i++) {
        if (i > 0)
            copy_last(feeder, i - 1, trainer->split.slots);
        if (!gn_loader_next(feeder->loader, &feeder->last, &feeder->waited, err))
            return false;
    }
    return true;
}

/* Generated images take the labels of items drawn at random. */
static void put_drawn_labels(const gn_feeder *feeder, gn_trainer *trainer,
                             const gn_bound_phase *phase, int pass)
{
    gn_text port = gn_drawn_label_port(phase->update.phase->name);
    if (!gn_engine_has(trainer->engine, port.s))
        return;
    const gn_dataset *data = gn_sampler_data(feeder->sampler);
    gn_batch_split split = phase->split;
    int classes = trainer->recipe->classes;
    uint64_t key = gn_random_key(trainer->seed, gn_textf("%s/%d", port.s, pass).s);
    float *labels = GN_NEW(float, split.slots *classes);
    for (int64_t slot = 0; slot < split.slots; slot++) {
        int64_t place = GN_MIN(split.first + slot, split.samples - 1);
        int64_t item = gn_random_below(key, (uint64_t)(trainer->at.step * split.samples + place),
                                       gn_dataset_about(data)->domain[0].count);
        gn_dataset_label(data, item, labels + slot * classes);
    }
    gn_engine_put(trainer->engine, port.s, labels);
    free(labels);
}

static void fill(void *user, gn_trainer *trainer, const gn_bound_phase *phase, int pass)
{
    gn_feeder *feeder = user;
    put_drawn_labels(feeder, trainer, phase, pass);
    if (!phase->update.phase->takes_data)
        return;
    int index = feeder->used++;
    GN_ASSERT(index < feeder->fetched);
    gn_put_samples(trainer->engine,
                   feeder->used < feeder->fetched ? &feeder->copies.at[index] : &feeder->last);
}

gn_supply gn_feeder_supply(gn_feeder *feeder)
{
    return (gn_supply){feeder, fill};
}
