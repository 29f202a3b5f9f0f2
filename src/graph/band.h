/* band.h: the ops with which ranks share a picture by rows. Only the compiler makes them, after
 * all derivatives have been taken; compile/bands.h says how rows are divided.
 *
 * Consecutive ranks hold the bands of a picture, from top to bottom. All run the same kernels, so
 * a rank's number among them is a tensor: `band`, one float32. */
#ifndef GN_GRAPH_BAND_H
#define GN_GRAPH_BAND_H

#include <stdbool.h>

#include "base/philox.h"

/* Along `axis`, a tensor runs through the `height` rows of a picture, each equally long. */
typedef struct {
    int32_t axis, height;
} gn_row_axis;

/* GN_OP_JOIN_BANDS gives the x of all bands, one below the other: [N, bands H, W, C].
 * GN_OP_HALO gives the `above` rows that come before x in its picture, then some that come after
 * it. Where there is no neighbour, those rows hold anything. */
typedef struct {
    int32_t bands;
    int32_t pitch, above; /* of a halo */
} gn_exchange_attrs;

/* GN_OP_BAND: y[r] is row band pitch + first + r of a picture, and `fill` outside that picture.
 * x is the picture's band, which starts at row band pitch, or all of it. With a margin, the picture
 * is first put through GN_OP_REFLECT, or with a negative one through GN_OP_FOLD. Without one, and
 * from a whole x, any type is copied. */
typedef struct {
    int32_t pitch, first;
    int32_t height; /* of x's picture */
    int32_t whole;  /* x is all of it */
    int32_t above;  /* rows of the halo that come before x */
    int32_t margin;
    int32_t owners; /* unless 0, the bands: all but the last get `fill` from row `pitch` of y on */
    float fill;
} gn_band_attrs;

/* The rows that add up to row r of y, counted from x's first. Gives their number. */
GN_ANYWHERE int gn_band_sources(gn_band_attrs a, int band, int r, int rows[3])
{
    int row = band * a.pitch + a.first + r, start = a.whole ? 0 : band * a.pitch;
    if (row < 0 || row >= a.height + 2 * a.margin || (band < a.owners - 1 && r >= a.pitch))
        return 0;
    if (a.margin >= 0) {
        row -= a.margin;
        rows[0] = (row < 0 ? -row : row < a.height ? row : 2 * (a.height - 1) - row) - start;
        return 1;
    }
    /* No index depends on the data, so that a GPU keeps `rows` in registers. */
    int margin = -a.margin, last = a.height - 2 * margin - 1;
    bool above = row > 0 && row <= margin, below = row < last && row >= last - margin;
    int own = margin + row - start, mirrored_below = margin + 2 * last - row - start;
    rows[0] = above ? margin - row - start : own;
    rows[1] = above ? own : mirrored_below;
    rows[2] = mirrored_below;
    return 1 + above + below;
}

#endif
