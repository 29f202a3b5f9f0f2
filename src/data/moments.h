/* moments.h: the figures that a classifier normalises its pictures by. */
#ifndef GN_DATA_MOMENTS_H
#define GN_DATA_MOMENTS_H

#include "data/sampler.h"

/* For each channel of side 0, with black as 0 and white as 1: the average over the first `count`
 * samples of a sample's mean, and of its own standard deviation.
 *
 * Collective: the ranks share the reading. Every rank gets the same figures, or the same error. */
bool gn_sampler_moments(const gn_sampler *sampler, gn_comm *comm, int64_t count, double *mean,
                        double *deviation, gn_error *err);

#endif
