/* walk.h: how the threads of a launch share an [N,H,W,C] space.
 *
 * A block is `across` threads over the channels by `down` over the pixels of one sample. A thread
 * takes `width` neighbouring channels at once. Where several blocks meet in one sum, each leaves
 * its part in scratch. The parts are added in a fixed order: by the block that is done last if
 * they are few, and else by a second launch. */
#ifndef GN_CUDA_PLAN_WALK_H
#define GN_CUDA_PLAN_WALK_H

#include "compile/kernel.h"

enum {
    GN_WALK_THREADS = 128,
    GN_WARP = 32,
    GN_BUSY_BLOCKS = 2048, /* enough to fill any card */
    GN_SCRATCH_ALIGNMENT = 256,
    GN_TICKETS = 512, /* counters for the groups of blocks in one job that add their own parts */
};

/* The jobs of a bundle are the arguments of its launch. These are their sizes, at most. */
enum {
    GN_BUNDLE_BYTES = 3952,
    GN_MAP_HEAD_BYTES = 96,
    GN_MAP_SOURCE_BYTES = 72,
    GN_MAP_SINK_BYTES = 32,
    GN_PRODUCT_JOB_BYTES = 184,
    GN_MOST_PERMUTES = 16,
};

typedef struct {
    int32_t samples, pixels, channels;
    int32_t width, across, down;
    int32_t turns, tiles;  /* a block takes `turns` strides over the channels, `tiles` blocks all */
    int32_t steps, chunks; /* likewise over the pixels */
} gn_walk;

/* With sums over the pixels a thread keeps to its channels. With sums over the channels a pixel
 * keeps to one warp. */
gn_walk gn_walk_over(gn_shape space, int width, bool sums_pixels, bool sums_channels);

/* The walk of a map over `space`, which is its own or one with merged axes. */
gn_walk gn_map_walk(const gn_kernel *kernel, gn_shape space, int width);

/* Scratch for the parts of one reduced output; 0 if one block holds each sum. */
int64_t gn_walk_part_bytes(const gn_walk *walk, gn_reduction over);

/* Whether the map's parts take that second launch. */
bool gn_map_needs_finish(const gn_kernel *kernel, const gn_walk *walk);

/* Enough for any width, since that depends on addresses. */
int64_t gn_map_scratch_bytes(const gn_kernel *kernel);

#endif
