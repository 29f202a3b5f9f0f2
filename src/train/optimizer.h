/* optimizer.h: the updates of a phase, as graphs. Gradients are reduce-scattered bucket by bucket,
 * each rank updates its part, and the parts are gathered; so replicas cannot drift. */
#ifndef GN_TRAIN_OPTIMIZER_H
#define GN_TRAIN_OPTIMIZER_H

#include "compile/program.h"
#include "recipes/recipe.h"

/* An optimiser with its moments in a state. */
typedef struct {
    const gn_recipe *recipe;
    const gn_optimizer *rule;
    int64_t first_moments, second_moments; /* offsets, or -1 */
} gn_bound_optimizer;

typedef struct {
    const gn_recipe *recipe;
    const gn_phase *phase;
    const gn_state *state;
    const gn_bound_optimizer *optimizers[GN_MAX_TRAINED];
    int rank, ranks;
    gn_extents
        *uncleared; /* once an only pass is planned: the gradient that it does not overwrite */
} gn_update;

gn_bound_optimizer gn_bind_optimizer(const gn_recipe *recipe, const gn_optimizer *rule,
                                     gn_state *state, int rank, int ranks);

int64_t gn_gradient_bytes(const gn_state *state, const gn_phase *phase);

/* What the summed gradients of a phase are multiplied by, apart from the loss scale. */
double gn_gradient_factor(const gn_recipe *recipe, const gn_phase *phase);

/* The buffer that counts the phase's skipped updates in a row, where the recipe skips. */
gn_text gn_skips_name(const gn_phase *phase);

/* Builders and exchanges for engine/engine.h. `update` is a gn_update. */
void gn_build_clearing(gn_scope *scope, const void *update);
void gn_build_update(gn_scope *scope, const void *update);
void gn_scatter_gradients(gn_program *program, const void *update);
void gn_finish_only_pass(gn_program *program, const void *update); /* that, and spares clearing */
void gn_gather_weights(gn_program *program, const void *update);

void gn_build_average(gn_scope *scope, const void *recipe);

#endif
