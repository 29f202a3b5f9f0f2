/* feeder.h: brings each pass its data. */
#ifndef GN_TRAIN_FEEDER_H
#define GN_TRAIN_FEEDER_H

#include "data/loader.h"
#include "train/setup.h"

typedef struct {
    const gn_sampler *sampler;
    gn_loader *loader;
    double waited; /* seconds, for the caller to reset */

    /* The draws of the coming step. The last is the loader's own, and the others are copies. */
    GN_LIST(gn_samples) copies;
    gn_samples last;
    int fetched, used;
} gn_feeder;

/* Starts reading ahead, from where the trainer stands. */
void gn_feeder_start(gn_feeder *feeder, const gn_setup *setup);
void gn_feeder_stop(gn_feeder *feeder); /* accepts {0} */

/* Takes all the data of the trainer's next step, so that a damaged sample is known while the state
 * is still whole. Fails on this rank alone. */
bool gn_feeder_fetch(gn_feeder *feeder, const gn_trainer *trainer, gn_error *err);

/* For one step after each gn_feeder_fetch. */
gn_supply gn_feeder_supply(gn_feeder *feeder);

#endif
