/* samples.h: loaded samples, on their way into an engine. */
#ifndef GN_EVAL_SAMPLES_H
#define GN_EVAL_SAMPLES_H

#include "data/sampler.h"
#include "engine/engine.h"

/* Writes a rank's samples into the ports that recipes read them from. */
void gn_put_samples(gn_engine *engine, const gn_samples *samples);

#endif
