/* accuracy.h: a classifier's scores on labelled pictures, each seen once: its central crop,
 * unflipped, with running statistics and no dropout. */
#ifndef GN_EVAL_ACCURACY_H
#define GN_EVAL_ACCURACY_H

#include "data/sampler.h"
#include "engine/engine.h"
#include "recipes/recipe.h"

#define GN_ACCURACY_METRICS "top1,top5,loss"

/* Start from {recipe}. It must not move once added. */
typedef struct {
    const gn_recipe *recipe;
    gn_engine *engine;
    gn_batch_split split;
    int routine;
} gn_accuracy;

/* Refuses a list with any name that is not among GN_ACCURACY_METRICS. */
bool gn_accuracy_check_names(const char *names, gn_error *err);

/* Of the first in such a list. */
bool gn_accuracy_higher_is_better(const char *names);

/* The pictures of `data` as they are scored, or NULL if its labels do not suit the recipe. The
 * caller frees the result. */
gn_sampler *gn_accuracy_sampler(const gn_recipe *recipe, const gn_dataset *data, gn_error *err);

/* Adds the routine to `engine`, whose ranks then share `batch` pictures at a time. */
void gn_accuracy_add(gn_accuracy *accuracy, gn_engine *engine, int64_t batch);

/* Puts each of `names` into the object `scores`; accuracies are shares of 1. A guest engine must
 * have been entered. Collective, and fails on all ranks alike. */
bool gn_accuracy_score(const gn_accuracy *accuracy, gn_comm *comm, const gn_sampler *sampler,
                       const char *names, int threads, json_t *scores, gn_error *err);

#endif
