/* health.h: gathers a run's readings, and tells from them when training has diverged. */
#ifndef GN_TRAIN_HEALTH_H
#define GN_TRAIN_HEALTH_H

#include "train/setup.h"

/* Start from {.step = the trainer's}. */
typedef struct {
    int64_t step;                       /* of the last look */
    int64_t bad_steps[GN_MAX_PHASES];   /* in a row, with a loss that was not finite */
    gn_reading readings[GN_MAX_METERS]; /* since the caller last set `count` to 0 */
    int count;
} gn_health;

/* Call after every step. Fails once a loss or a gradient has stayed not finite. At a `milestone`
 * (a tick's end or a checkpoint) it always looks, and has less patience: a broken network must not
 * push sound checkpoints out, or be called finished. Collective; fails on all ranks alike. */
bool gn_health_check(gn_health *health, const gn_setup *setup, bool milestone, gn_error *err);

/* The names of the readings that had values that were not finite, or "". */
gn_text gn_failed_losses(const gn_health *health);

#endif
