#include "cuda/plan/walk.h"

#include "base/memory.h"

enum { USUAL_STEPS = 4, MOST_STEPS = 1024, MOST_TURNS = 32 };
enum { MOST_OWN_PARTS = 128 }; /* that one thread adds in less time than a launch takes */

static int64_t warp_share(int64_t vectors)
{
    int64_t across = 1;
    while (across < vectors && across < GN_WARP)
        across *= 2;
    return across;
}

gn_walk gn_walk_over(gn_shape space, int width, bool sums_pixels, bool sums_channels)
{
    int64_t samples = space.d[GN_N], pixels = space.d[GN_H] * space.d[GN_W];
    int64_t vectors = gn_ceil_div(space.d[GN_C], width);
    int64_t widest = sums_pixels && pixels >= GN_WALK_THREADS / GN_WARP ? GN_WARP : GN_WALK_THREADS;
    int64_t across =
        sums_channels ? warp_share(vectors) : gn_ceil_div(vectors, gn_ceil_div(vectors, widest));
    int64_t down = GN_MIN(GN_WALK_THREADS / across, pixels);
    int64_t strides = gn_ceil_div(vectors, across), rounds = gn_ceil_div(pixels, down);

    /* Work that a block can take on while there remain enough blocks. */
    int64_t spare = GN_MAX(samples * strides * rounds / GN_BUSY_BLOCKS, 1);
    int64_t turns = 1, steps;
    if (sums_pixels) {
        steps = GN_MIN(GN_MAX(spare, 4 * USUAL_STEPS), MOST_STEPS);
    } else {
        turns = GN_MIN(strides, sums_channels ? MOST_TURNS : GN_MIN(spare, USUAL_STEPS));
        steps = GN_MAX(GN_MIN(spare, USUAL_STEPS) / turns, 1);
    }
    steps = GN_MIN(steps, rounds);
    return (gn_walk){.samples = (int32_t)samples,
                     .pixels = (int32_t)pixels,
                     .channels = (int32_t)space.d[GN_C],
                     .width = width,
                     .across = (int32_t)across,
                     .down = (int32_t)down,
                     .turns = (int32_t)turns,
                     .tiles = (int32_t)gn_ceil_div(strides, turns),
                     .steps = (int32_t)steps,
                     .chunks = (int32_t)gn_ceil_div(rounds, steps)};
}

gn_walk gn_map_walk(const gn_kernel *kernel, gn_shape space, int width)
{
    bool sums[GN_OVER_CHANNELS + 1] = {false};
    for (int o = 0; o < kernel->outputs; o++)
        sums[kernel->map.out[o].reduce.over] = true;
    return gn_walk_over(space, width, sums[GN_OVER_PIXELS], sums[GN_OVER_CHANNELS]);
}

int64_t gn_walk_part_bytes(const gn_walk *walk, gn_reduction over)
{
    int64_t floats = 0;
    if (over == GN_OVER_PIXELS && walk->chunks > 1)
        floats = (int64_t)walk->chunks * walk->channels;
    if (over == GN_OVER_CHANNELS && walk->tiles > 1)
        floats = (int64_t)walk->tiles * walk->pixels;
    return gn_round_up(4 * floats * walk->samples, GN_SCRATCH_ALIGNMENT);
}

bool gn_map_needs_finish(const gn_kernel *kernel, const gn_walk *walk)
{
    int64_t parts = 0;
    for (int o = 0; o < kernel->outputs; o++) {
        gn_reduction over = kernel->map.out[o].reduce.over;
        if (gn_walk_part_bytes(walk, over) == 0)
            continue;
        if (over == GN_OVER_CHANNELS || (int64_t)walk->samples * walk->tiles > GN_TICKETS)
            return true;
        parts += gn_ceil_div(walk->chunks, walk->down);
    }
    return parts > MOST_OWN_PARTS;
}

int64_t gn_map_scratch_bytes(const gn_kernel *kernel)
{
    static const int widths[] = {1, 4, 8};
    int64_t most = 0;
    for (size_t i = 0; i < GN_COUNT(widths); i++) {
        gn_walk walk = gn_map_walk(kernel, kernel->map.space, widths[i]);
        int64_t bytes = 0;
        for (int o = 0; o < kernel->outputs; o++)
            bytes += gn_walk_part_bytes(&walk, kernel->map.out[o].reduce.over);
        most = GN_MAX(most, bytes);
    }
    return most;
}
