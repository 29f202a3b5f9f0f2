/* evaluator.h: the scores that --metrics asks of a model, in training and in `eval` alike.
 * Every call is collective, and fails on all ranks alike. */
#ifndef GN_EVAL_EVALUATOR_H
#define GN_EVAL_EVALUATOR_H

#include "eval/accuracy.h"
#include "eval/generated_set.h"
#include "eval/metrics.h"

typedef struct {
    gn_comm *comm;
    gn_device *device;
    const char *names; /* NULL for --metrics=none */

    gn_generated_set generated; /* a model that makes pictures */
    gn_metrics *metrics;

    gn_accuracy accuracy; /* or a classifier */
    gn_sampler *labelled;
} gn_evaluator;

/* Checks --metrics, whose default it works out, and loads the weights that they need. It adds the
 * model's routines to `engine`, for `slots` samples a rank, even for no metric: so the choice of
 * metrics does not change the plan. The evaluator must not move afterwards; close it after a
 * failure too. */
bool gn_evaluator_open(gn_evaluator *evaluator, gn_comm *comm, gn_options *options,
                       const gn_recipe *recipe, gn_device *device, gn_engine *engine, int slots,
                       gn_error *err);
void gn_evaluator_close(gn_evaluator *evaluator); /* accepts {0} */

/* Names the real data, which must outlive the evaluator, and checks that the metrics suit it. */
bool gn_evaluator_aim(gn_evaluator *evaluator, const gn_dataset *data, gn_error *err);

/* Adds to `scores` as gn_metrics_score does, in the order of --metrics. */
bool gn_evaluator_score(gn_evaluator *evaluator, json_t *scores, gn_error *err);

/* That of the first score, where there is one. Not collective. */
gn_ranking gn_evaluator_ranking(const gn_evaluator *evaluator);

#endif
