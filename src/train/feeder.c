#include "train/feeder.h"

#include "base/random.h"
#include "cluster/watchdog.h"
#include "eval/samples.h"

void gn_feeder_start(gn_feeder *feeder, const gn_setup *setup)
{
    const gn_trainer *trainer = setup->trainer;
    int threads = setup->spec.workers;
    gn_loader_spec spec = {trainer->split.samples, trainer->split.first, (int)trainer->split.slots,
                           trainer->at.images / setup->recipe->batch,
                           threads > 0 ? threads : GN_MAX(setup->device->target.threads, 1)};
    *feeder = (gn_feeder){setup->sampler, gn_loader_new(setup->sampler, &spec)};
}

void gn_feeder_stop(gn_feeder *feeder)
{
    gn_loader_free(feeder->loader);
    feeder->loader = NULL;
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
    if (!phase->update.phase->takes_data || gn_failed(&feeder->error))
        return;
    gn_samples samples;
    gn_watchdog_phase("loading data");
    if (gn_loader_next(feeder->loader, &samples, &feeder->waited, &feeder->error))
        gn_put_samples(trainer->engine, &samples);
}

gn_supply gn_feeder_supply(gn_feeder *feeder)
{
    return (gn_supply){feeder, fill};
}
