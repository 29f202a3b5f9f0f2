/* judge.h: the scores that --metrics asks of a model, in training and in `eval` alike.
 * Every call is collective, and fails on all ranks alike. */
#ifndef GN_TRAIN_JUDGE_H
#define GN_TRAIN_JUDGE_H

#include "metrics/metrics.h"
#include "train/accuracy.h"
#include "train/subject.h"

typedef struct {
    gn_comm *comm;
    gn_device *device;
    const char *names; /* NULL for --metrics=none */

    gn_subject subject; /* a model that makes pictures */
    gn_metrics *metrics;

    gn_accuracy accuracy; /* or a classifier */
    gn_sampler *labelled;
} gn_judge;

/* Checks --metrics, whose default it works out, and loads the weights that they need. It adds the
 * model's routines to `engine`, for `slots` samples a rank, even for no metric: so the choice of
 * metrics does not change the plan. The judge must not move afterwards; close it after a failure
 * too. */
bool gn_judge_open(gn_judge *judge, gn_comm *comm, gn_options *options, const gn_recipe *recipe,
                   gn_device *device, gn_engine *engine, int slots, gn_error *err);
void gn_judge_close(gn_judge *judge); /* accepts {0} */

/* Names the real data, which must outlive the judge, and checks that the metrics suit it. */
bool gn_judge_aim(gn_judge *judge, const gn_dataset *data, gn_error *err);

/* Adds to `scores` as gn_metrics_score does, in the order of --metrics. */
bool gn_judge_score(gn_judge *judge, json_t *scores, gn_error *err);

/* That of the first score, where there is one. Not collective. */
gn_ranking gn_judge_ranking(const gn_judge *judge);

#endif
