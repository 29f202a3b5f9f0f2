/* band_choice.h: how many ranks share each picture, from an estimate of a step's time. */
#ifndef GN_TRAIN_BAND_CHOICE_H
#define GN_TRAIN_BAND_CHOICE_H

#include "train/setup.h"

/* Of a rank's mean step: those over all ranks, and those among bands, by the bytes they bring. */
typedef struct {
    double count, bytes, band_count, band_bytes;
} gn_exchanges;

/* Both follow the plan. The seconds come of round figures, to compare plans by. */
gn_exchanges gn_step_exchanges(const gn_engine *engine);
double gn_estimated_seconds(const gn_engine *engine, const gn_target *target);

/* 1, unless bands are clearly faster, or a sample fits no other way. It makes trial plans for the
 * setup's recipe, device and ranks, and gives the same on every rank. If the setup has a
 * plan already, only more bands than that has are tried. */
int gn_choose_bands(const gn_setup *setup);

#endif
