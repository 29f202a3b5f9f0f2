/* sampler.h: a run's data as an endless stream of positions. What sits at a position (which item,
 * crop and flip) is a function of the seed and the position, so any rank can make any sample.
 * Nothing here is collective, and all is safe from any thread if the data set is direct. */
#ifndef GN_DATA_SAMPLER_H
#define GN_DATA_SAMPLER_H

#include "data/feed.h"
#include "store/dataset.h"

typedef struct gn_sampler gn_sampler;

/* Consecutive samples. */
typedef struct {
    void *images[2]; /* of each side, [N,H,W,C] in the data set's element type */
    float *labels;   /* [N,K]; NULL unless the feed wants labels */
} gn_samples;

/* NULL, with the same message on every rank, if the data cannot give what `feed` asks.
 * The feed is copied; `data` is borrowed and must outlive the result. */
gn_sampler *gn_sampler_new(const gn_dataset *data, const gn_feed *feed, uint64_t seed,
                           gn_error *err);
void gn_sampler_free(gn_sampler *sampler); /* accepts NULL */

const gn_dataset *gn_sampler_data(const gn_sampler *sampler);

/* Positions in an epoch: the items in use (of the larger domain), doubled by GN_FLIP_DOUBLE.
 * With GN_ORDER_SERIAL, position i < items is item i. */
int64_t gn_sampler_epoch(const gn_sampler *sampler);

/* The size and type of one side of a sample, with NULL pixels. */
gn_image gn_sampler_shape(const gn_sampler *sampler, int side);

/* What the values of one side stand for. */
const gn_values *gn_sampler_values(const gn_sampler *sampler, int side);

/* The item that a side shows at `position`. */
int64_t gn_sampler_item(const gn_sampler *sampler, int side, int64_t position);

/* Room for `count` samples. */
gn_samples gn_samples_new(const gn_sampler *sampler, int64_t count);
void gn_samples_free(gn_samples *samples);

/* Makes the sample at `position` in place `slot` of `out`. Fails on a damaged item. */
bool gn_sampler_make(const gn_sampler *sampler, int64_t position, const gn_samples *out,
                     int64_t slot, gn_error *err);

/* Makes positions [first, first + count) in the first places of `out`, on the calling thread. */
bool gn_sampler_read(const gn_sampler *sampler, int64_t first, int64_t count, const gn_samples *out,
                     gn_error *err);

/* The size that `feed` resizes a picture to, before its crop. For a recipe whose sample size
 * follows the data's. */
void gn_feed_resized(const gn_feed *feed, int *width, int *height);

#endif
