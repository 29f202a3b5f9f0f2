/* setup.h: from flags to a planned trainer. `train`, `plan` and `bench` all go this way, so what
 * one of them says of memory holds for the others. */
#ifndef GN_TRAIN_SETUP_H
#define GN_TRAIN_SETUP_H

#include "data/sampler.h"
#include "eval/evaluator.h"
#include "eval/sheets.h"
#include "train/spec.h"
#include "train/trainer.h"

/* Start from {comm, options}; both are borrowed. gn_setup_close undoes whichever steps were taken.
 */
typedef struct {
    gn_comm *comm;
    gn_options *options;

    gn_dataset *data;     /* the caller opens it, if there is any */
    gn_dataset *held_out; /* likewise: --val-data, or what lay beside the data */
    gn_sampler *sampler;
    gn_recipe *recipe;
    gn_run_spec spec;

    gn_device *device; /* the caller opens or describes it, after the recipe */
    int ranks, bands;
    bool scores_in_tiles; /* as a whole picture does not fit a rank */
    gn_trainer *trainer;
    gn_sheets *sheets;
    gn_evaluator evaluator;
    double needed_flops; /* of a rank's mean step, were memory no limit */
} gn_setup;

/* Makes the recipe and the spec, and with data its sampler. Fails alike on every rank. */
bool gn_setup_recipe(gn_setup *setup, gn_error *err);

/* Builds and plans every routine. `earlier` is NULL, or gn_setup_choices from a checkpoint. */
bool gn_setup_plan(gn_setup *setup, int rank, int ranks, const json_t *earlier, gn_error *err);
json_t *gn_setup_choices(const gn_setup *setup); /* the caller owns it */

/* Collective. */
void gn_setup_close(gn_setup *setup);

#endif
