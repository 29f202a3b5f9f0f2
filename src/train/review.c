#include "train/review.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "cluster/watchdog.h"
#include "metrics/pixel_scores.h"

enum { VARIETY_PICTURES = 8, MOST_TRAINING_ITEMS = 10000 };

/* A run has collapsed if its samples keep less than this share of the real pictures' variety, or if
 * a distance has grown to this multiple of its best. */
static const double LEAST_VARIETY = 0.1, WORST_SETBACK = 2;

bool gn_review_begin(gn_review *review, gn_setup *setup, const json_t *earlier, gn_error *err)
{
    const char *path = gn_option_text(setup->options, "val-data");
    review->best = json_deep_copy(earlier);
    if (path && !(review->held_out = gn_dataset_open(setup->comm, path, err)))
        return false;
    const gn_recipe *recipe = setup->recipe;
    if (!path && recipe->uses.classify && setup->judge.names) {
        if (recipe->data.items > MOST_TRAINING_ITEMS && !gn_option_given(setup->options, "metrics"))
            setup->judge.names = NULL;
        gn_info("Without --val-data, %s.", setup->judge.names
                                               ? "accuracy is measured on the training pictures"
                                               : "the only accuracy is train_top1, in stats.jsonl");
    }
    return gn_judge_aim(&setup->judge, path ? review->held_out : setup->data, setup->data, err);
}

void gn_review_end(gn_review *review)
{
    json_decref(review->best);
    gn_dataset_close(review->held_out);
    *review = (gn_review){0};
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

static void watch_variety(const gn_subject *subject, json_t *line, gn_error *err)
{
    if (!subject->made.read || subject->made.count == 1)
        return;
    double variety = spread_of(&subject->made, err) / spread_of(&subject->real, err);
    if (gn_failed(err) || !isfinite(variety))
        return;
    json_object_set_new(line, "variety", json_real(variety));
    if (variety < LEAST_VARIETY)
        gn_warn("the samples are nearly all alike, with %.0f%% of the real pictures' variety. Past "
                "its first steps, that is a collapse: start from best.h5 with --resume, and lower "
                "the learning rate or regularise the discriminator more.",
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

static bool is_best(gn_review *review, const char *name, double score, int64_t images)
{
    const char *earlier = "";
    double best = 0;
    json_int_t then = 0;
    json_unpack(review->best, "{ss sF sI}", "metric", &earlier, "score", &best, "images", &then);
    bool higher = gn_higher_is_better(name);
    if (strcmp(earlier, name) != 0 || (higher ? score > best : score < best)) {
        json_decref(review->best);
        review->best =
            json_pack("{ss sf sI}", "metric", name, "score", score, "images", (json_int_t)images);
        return true;
    }
    if (higher ? score < best / WORST_SETBACK : best > 0 && score > best * WORST_SETBACK)
        gn_warn("%s has gone from %.4g at %g kimg to %.4g: the run may have collapsed. best.h5 "
                "holds the better network.",
                name, best, (double)then / 1000, score);
    return false;
}

bool gn_review_snapshot(gn_review *review, gn_setup *setup, json_t *line)
{
    gn_error err = {0};
    gn_watchdog_phase("metrics");
    json_t *scores = json_object();
    bool best = false;
    if (gn_judge_score(&setup->judge, scores, &err) && json_object_size(scores) > 0) {
        print_scores(scores);
        json_object_update(line, scores);
        void *first = json_object_iter(scores);
        best = json_is_real(json_object_iter_value(first)) &&
               is_best(review, json_object_iter_key(first),
                       json_real_value(json_object_iter_value(first)), setup->trainer->at.images);
    }
    json_decref(scores);
    if (!gn_failed(&err) && setup->comm->rank == 0)
        watch_variety(&setup->judge.subject, line, &err);
    if (!gn_comm_agree(setup->comm, &err) && err.status == GN_EXIT_STOPPED)
        gn_info("Scoring was cut short, to save in time. `ganglion eval` scores a checkpoint.");
    else if (gn_failed(&err))
        gn_warn("this snapshot could not be scored: %s", err.message);
    return best;
}
