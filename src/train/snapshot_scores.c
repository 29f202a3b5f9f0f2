#include "train/snapshot_scores.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "cluster/watchdog.h"
#include "eval/data_match.h"
#include "eval/pixel_scores.h"

enum { VARIETY_PICTURES = 8, MOST_TRAINING_ITEMS = 10000 };

/* A run has collapsed if its samples keep less than this share of the real pictures' variety, or if
 * a distance has grown to this multiple of its best. */
static const double LEAST_VARIETY = 0.1, WORST_SETBACK = 2;

static gn_text basis_of(const gn_evaluator *evaluator, const gn_dataset *data)
{
    return gn_textf("%016llx%s", (unsigned long long)gn_dataset_about(data)->identity,
                    evaluator->names ? gn_evaluator_ranking(evaluator).weights.s : "");
}

static bool is_unchanged(const gn_options *options, const json_t *earlier, const char *flag)
{
    const char *was = json_string_value(json_object_get(json_object_get(earlier, "options"), flag));
    return was ? gn_option_is(options, flag, was) : !gn_option_present(options, flag);
}

/* A checkpoint of 0.1.0 names no basis, so there the flags must tell. */
static void recall_best(gn_snapshot_scores *scoring, const gn_options *options,
                        const json_t *earlier)
{
    scoring->best = json_deep_copy(json_object_get(earlier, "best"));
    if (!json_object_get(scoring->best, "basis") && is_unchanged(options, earlier, "val-data") &&
        is_unchanged(options, earlier, "metric-weights"))
        json_object_set_new(scoring->best, "basis", json_string(scoring->basis.s));
}

/* Held-out data that nobody asked for must not keep a run from starting. */
static bool aim_at_held_out(gn_setup *setup, gn_error *err)
{
    gn_error unasked = {0}, *trouble = setup->spec.val_data ? err : &unasked;
    if (gn_match_network(setup->held_out, setup->recipe, trouble) &&
        gn_evaluator_aim(&setup->evaluator, setup->held_out, trouble))
        return true;
    if (gn_failed(err))
        return false;
    gn_warn("scores are taken on the training data, as the held-out data does not suit: %s",
            unasked.message);
    gn_generated_set_close(&setup->evaluator.generated);
    gn_dataset_close(setup->held_out);
    setup->held_out = NULL;
    return true;
}

bool gn_snapshot_scores_begin(gn_snapshot_scores *scoring, gn_setup *setup, const json_t *earlier,
                              gn_error *err)
{
    const gn_recipe *recipe = setup->recipe;
    if (setup->held_out && !aim_at_held_out(setup, err))
        return false;
    if (!setup->held_out && recipe->uses.classify && setup->evaluator.names) {
        if (recipe->data.items > MOST_TRAINING_ITEMS && !setup->spec.metrics_chosen)
            setup->evaluator.names = NULL;
        gn_info("Without --val-data, %s.", setup->evaluator.names
                                               ? "accuracy is measured on the training pictures"
                                               : "the only accuracy is train_top1, in stats.jsonl");
    }
    const gn_dataset *scored = setup->held_out ? setup->held_out : setup->data;
    scoring->basis = basis_of(&setup->evaluator, scored);
    recall_best(scoring, setup->options, earlier);
    return setup->held_out || gn_evaluator_aim(&setup->evaluator, scored, err);
}

int64_t gn_snapshot_scores_best_images(const gn_snapshot_scores *scoring)
{
    return scoring->best ? json_integer_value(json_object_get(scoring->best, "images")) : -1;
}

void gn_snapshot_scores_end(gn_snapshot_scores *scoring)
{
    json_decref(scoring->scores);
    json_decref(scoring->best);
    *scoring = (gn_snapshot_scores){0};
}

/* The mean difference between a few pictures and their neighbours; 0 if there is but one. */
static double spread_of(const gn_pictures *pictures, gn_error *err)
{
    int count =
        (int)(pictures->count ? GN_MIN(pictures->count, VARIETY_PICTURES) : VARIETY_PICTURES);
    uint8_t *pixels = gn_pictures_read(pictures, count, 0, count, err);
    double sum = 0;
    for (int i = 0; pixels && i < count; i++) {
        gn_image one = gn_picture_at(pictures, pixels, i),
                 next = gn_picture_at(pictures, pixels, (i + 1) % count);
        sum += gn_score_pair(&one, &next).l1;
    }
    free(pixels);
    return sum / count;
}

static void watch_variety(const gn_generated_set *generated, json_t *line, gn_error *err)
{
    if (!generated->made.read || generated->made.count == 1)
        return;
    double variety = spread_of(&generated->made, err) / spread_of(&generated->real, err);
    if (gn_failed(err) || !isfinite(variety))
        return;
    json_object_set_new(line, "variety", json_real(variety));
    if (variety < LEAST_VARIETY)
        gn_warn("the samples are nearly all alike, with %.0f%% of the real pictures' variety. Past "
                "its first steps, that is a collapse: in a new --outdir, go back with "
                "--from=best.h5 or --resume=network-*.h5, and lower the learning rate or "
                "regularise the discriminator more.",
                100 * variety);
}

static void print_scores(json_t *scores)
{
    char *text = gn_strdup(json_object_get(scores, "nonstandard") ? "scores (nonstandard weights):"
                                                                  : "scores:");
    const char *name;
    json_t *score;
    json_object_foreach (scores, name, score) {
        if (json_is_array(score))
            continue;
        char *longer = gn_format("%s  %s %.5g", text, name,
                                 json_is_real(score) ? json_real_value(score) : NAN);
        free(text);
        text = longer;
    }
    gn_info("%s", text);
    free(text);
}

static bool is_best(gn_snapshot_scores *scoring, const gn_setup *setup, gn_folder *folder,
                    const char *name, double score)
{
    const char *earlier = "", *basis = "";
    double best = 0;
    json_int_t then = 0;
    json_unpack(scoring->best, "{ss sF sI s?s}", "metric", &earlier, "score", &best, "images",
                &then, "basis", &basis);
    bool comparable = strcmp(earlier, name) == 0 && strcmp(basis, scoring->basis.s) == 0;
    bool higher = gn_evaluator_ranking(&setup->evaluator).higher_is_better;
    if (!comparable && scoring->best)
        gn_folder_retire_best(folder, then);
    if (!comparable || (higher ? score > best : score < best)) {
        json_decref(scoring->best);
        scoring->best = json_pack("{ss sf sI ss}", "metric", name, "score", score, "images",
                                  (json_int_t)setup->trainer->at.images, "basis", scoring->basis.s);
        return true;
    }
    if (higher ? score < best / WORST_SETBACK : best > 0 && score > best * WORST_SETBACK)
        gn_warn("%s has gone from %.4g at %g kimg to %.4g: the run may have collapsed. best.h5 "
                "holds the better network.",
                name, best, (double)then / 1000, score);
    return false;
}

gn_save_kind gn_snapshot_scores_take(gn_snapshot_scores *scoring, gn_setup *setup,
                                     gn_folder *folder, json_t *line)
{
    gn_error err = {0};
    gn_watchdog_phase("metrics");
    json_decref(scoring->scores);
    json_t *scores = scoring->scores = json_object();
    bool best = false;
    if (gn_evaluator_score(&setup->evaluator, scores, &err) && json_object_size(scores) > 0) {
        print_scores(scores);
        json_object_update(line, scores);
        void *first = json_object_iter(scores);
        best = json_is_real(json_object_iter_value(first)) &&
               is_best(scoring, setup, folder, json_object_iter_key(first),
                       json_real_value(json_object_iter_value(first)));
    }
    if (!gn_failed(&err) && setup->comm->rank == 0)
        watch_variety(&setup->evaluator.generated, line, &err);
    if (!gn_comm_agree(setup->comm, &err) && err.status == GN_EXIT_STOPPED)
        gn_info("Scoring was cut short, to save in time. `ganglion eval` scores a checkpoint.");
    else if (gn_failed(&err))
        gn_warn("this snapshot could not be scored: %s", err.message);
    return best ? GN_BEST_SNAPSHOT : GN_SNAPSHOT;
}
