/* equivariance.h: whether a generator that is told to move or turn its picture draws the same
 * picture, moved or turned: EQ-T, EQ-T_frac and EQ-R of Karras et al. 2021. */
#ifndef GN_EVAL_EQUIVARIANCE_H
#define GN_EVAL_EQUIVARIANCE_H

#include "engine/engine.h"
#include "eval/metric.h"
#include "recipes/recipe.h"

typedef struct {
    const gn_recipe *recipe;
    gn_engine *guest;
    int routine;
} gn_equivariance;

/* Whether the metric suits the recipe, which is NULL where there are only pictures. */
bool gn_equivariance_check(const gn_metric *metric, const gn_recipe *recipe, gn_error *err);

/* Adds a guest to `host`, which is laid out and not yet planned. */
gn_equivariance gn_equivariance_add(const gn_recipe *recipe, gn_engine *host);

/* In dB. Collective. The generator's own pose is as it was afterwards. */
double gn_equivariance_score(const gn_equivariance *test, gn_comm *comm, const gn_metric *metric,
                             gn_error *err);

#endif
