#include "eval/accuracy.h"

#include <string.h>

#include "base/log.h"
#include "cluster/watchdog.h"
#include "data/loader.h"
#include "eval/samples.h"
#include "nn/layers.h"

enum { TOP1, TOP5, LOSS, SCORES };

static const char *const score_names[SCORES] = {"top1", "top5", "loss"};

/* The score that the list begins with, or -1. Moves the list past it. */
static int take_name(const char **list)
{
    size_t length = strcspn(*list, ",");
    int score = SCORES - 1;
    while (score >= 0 && (strlen(score_names[score]) != length ||
                          strncmp(*list, score_names[score], length) != 0))
        score--;
    *list += length + ((*list)[length] == ',');
    return score;
}

bool gn_accuracy_higher_is_better(const char *names)
{
    return take_name(&names) != LOSS;
}

bool gn_accuracy_check_names(const char *names, gn_error *err)
{
    for (const char *rest = names; *rest;)
        if (take_name(&rest) < 0)
            return gn_fail_usage(err, "--metrics=%s does not suit a classifier, which has %s.",
                                 names, GN_ACCURACY_METRICS);
    return true;
}

static bool check_classes(const gn_recipe *recipe, const gn_dataset *data, gn_error *err)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    if (info->label_vectors || info->label_width != recipe->classes)
        return gn_fail(err,
                       "the network tells %d classes apart, and %s has %d. Pack it with "
                       "--labels=folders, from the same class folders as the training data.",
                       recipe->classes, gn_dataset_path(data),
                       info->label_vectors ? 0 : info->label_width);
    const gn_values *has = &info->domain[0].values, *wants = gn_recipe_values(recipe, 0);
    if (has->depth != wants->depth || !gn_range_equal(has->range, wants->range))
        return gn_fail(err,
                       "%s has another depth or range than the training data. Pack both alike.",
                       gn_dataset_path(data));
    return true;
}

gn_sampler *gn_accuracy_sampler(const gn_recipe *recipe, const gn_dataset *data, gn_error *err)
{
    gn_feed feed = recipe->feed;
    feed.order = GN_ORDER_SERIAL;
    feed.flip = GN_FLIP_NEVER;
    feed.crop = GN_CROP_CENTER;
    return check_classes(recipe, data, err) ? gn_sampler_new(data, &feed, 0, err) : NULL;
}

/* A tie, or a logit that is not a number, counts against the right class. */
static void build(gn_scope *scope, const void *user)
{
    const gn_recipe *recipe = user;
    gn_val logits = recipe->uses.classify(scope, recipe, gn_real(scope, recipe, "real", 0));
    gn_val label = gn_real_label(scope, recipe, "label");
    gn_val own = gn_sum(gn_mul(logits, label), GN_CHANNELS);
    gn_val beaten = gn_sum(gn_less(logits, own), GN_CHANNELS);
    const float fewer[] = {(float)recipe->classes - 2, (float)recipe->classes - 6};
    gn_val hits = gn_less(gn_table(scope->graph, gn_nhwc(1, 1, 1, 2), fewer), beaten);
    gn_output(scope, "scores", gn_concat(hits, gn_cross_entropy(logits, label), GN_C));
}

void gn_accuracy_add(gn_accuracy *accuracy, gn_engine *engine, int64_t batch)
{
    accuracy->engine = engine;
    accuracy->split = gn_engine_split(engine, batch, 0);
    accuracy->routine =
        gn_engine_add(engine, (gn_routine){"accuracy", build, accuracy->recipe, accuracy->split});
}

/* Adds up the scores of this rank's pictures. */
static void add_own(const gn_accuracy *accuracy, const gn_sampler *sampler, int threads,
                    double sums[SCORES], gn_error *err)
{
    gn_batch_split split = accuracy->split;
    int64_t count = gn_sampler_epoch(sampler);
    gn_loader_spec spec = {split.samples, split.first, (int)split.slots, .threads = threads};
    gn_loader *loader = gn_loader_new(sampler, &spec);
    float *rows = GN_NEW(float, SCORES *split.slots);
    gn_samples samples;
    for (int64_t done = 0; done < count && gn_loader_next(loader, &samples, NULL, err);
         done += split.samples) {
        gn_put_samples(accuracy->engine, &samples);
        gn_engine_run(accuracy->engine, accuracy->routine);
        gn_engine_get(accuracy->engine, "scores", rows);
        int64_t real = GN_MIN(GN_MIN(split.samples, count - done) - split.first, split.slots);
        for (int64_t i = 0; i < SCORES * real; i++)
            sums[i % SCORES] += rows[i];
        gn_progress((double)done / (double)count, "scoring %s pictures", gn_count_text(count).s);
    }
    gn_progress_end();
    free(rows);
    gn_loader_free(loader);
}

bool gn_accuracy_score(const gn_accuracy *accuracy, gn_comm *comm, const gn_sampler *sampler,
                       const char *names, int threads, json_t *scores, gn_error *err)
{
    double sums[SCORES] = {0};
    gn_watchdog_phase("validation");
    add_own(accuracy, sampler, threads, sums, err);
    if (!gn_comm_agree(comm, err))
        return false;
    gn_comm_reduce_reals(comm, sums, SCORES, GN_COMM_SUM);
    while (*names) {
        int score = take_name(&names);
        GN_ASSERT(score >= 0);
        double mean = sums[score] / (double)gn_sampler_epoch(sampler);
        json_object_set_new(scores, score_names[score], gn_json_number(mean));
    }
    return true;
}
