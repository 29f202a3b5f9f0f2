/* trainer.h: a recipe as routines of an engine, and its training step.
 *
 * Make it, add any guests to its engine, then plan and start that engine. Running is collective. */
#ifndef GN_TRAIN_TRAINER_H
#define GN_TRAIN_TRAINER_H

#include "engine/engine.h"
#include "train/optimizer.h"

/* A phase's routines; -1 for those that it lacks. */
typedef struct {
    gn_update update;
    gn_extents uncleared;
    gn_batch_split split;
    int clear, pass, scatter, apply;
} gn_bound_phase;

typedef struct {
    const gn_recipe *recipe;
    gn_engine *engine;
    gn_batch_split split; /* of a batch of data */
    uint64_t seed;
    gn_progress_point at;

    gn_bound_phase phases[GN_MAX_PHASES];
    gn_bound_optimizer optimizers[GN_MAX_OPTIMIZERS];
    int phase_count, average;
} gn_trainer;

/* Fills the ports that a pass reads. It is told every pass, whether or not that takes data. */
typedef struct {
    void *user;
    void (*fill)(void *user, gn_trainer *trainer, const gn_bound_phase *phase, int pass);
} gn_supply;

/* `recipe`, `device` and `hooks` (or NULL) must outlive the result. NULL on failure. */
gn_trainer *gn_trainer_new(const gn_recipe *recipe, gn_device *device, int rank, int ranks,
                           int bands, const gn_hooks *hooks, gn_error *err);
void gn_trainer_free(gn_trainer *trainer); /* accepts NULL */

/* Queues one step, and moves `at` on. */
void gn_trainer_step(gn_trainer *trainer, gn_supply supply);

/* The first part of a phase: `passes` passes, which leave each rank its part of the gradient. */
void gn_trainer_backward(gn_trainer *trainer, const gn_bound_phase *phase, int passes,
                         gn_supply supply);

#endif
