/* feeder.h: brings each pass its data. */
#ifndef GN_TRAIN_FEEDER_H
#define GN_TRAIN_FEEDER_H

#include "data/loader.h"
#include "train/setup.h"

typedef struct {
    const gn_sampler *sampler;
    gn_loader *loader;
    double waited; /* seconds, for the caller to reset */

    /* A damaged sample. The step goes on with the one before, as the other ranks expect it to, and
     * the caller must then end the run without saving. */
    gn_error error;
} gn_feeder;

/* Starts reading ahead, from where the trainer stands. */
void gn_feeder_start(gn_feeder *feeder, const gn_setup *setup);
void gn_feeder_stop(gn_feeder *feeder); /* accepts {0} */

gn_supply gn_feeder_supply(gn_feeder *feeder);

#endif
