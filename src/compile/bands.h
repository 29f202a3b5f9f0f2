/* bands.h: how the rows of pictures are divided among the ranks that share them.
 *
 * Band b of a layer starts at row b pitch, and the pitch halves with the layer's height, so that a
 * strided op finds its rows in the same place on every rank. All bands hold equally many rows.
 * Where the last must hold more than the pitch, the others overlap their neighbours; where it needs
 * fewer, its rows beyond the picture hold anything. */
#ifndef GN_COMPILE_BANDS_H
#define GN_COMPILE_BANDS_H

#include "graph/op.h"

/* A count below 2 means no bands. */
typedef struct {
    int count;
    int64_t height, pitch; /* of the pictures */
} gn_bands;

gn_bands gn_bands_of(int count, int64_t height);

/* For a layer of `height`. The pitch is 0 if it has too few rows, and every rank holds all. */
int64_t gn_band_pitch(gn_bands bands, int64_t height);
int64_t gn_band_rows(gn_bands bands, int64_t height);

/* How many of a band's rows, from its first, are in the picture and in no later band. */
int64_t gn_band_own_rows(gn_bands bands, int64_t height, int band);

/* What a rank holds of a tensor. Accepts zeros for `rows`. */
gn_shape gn_band_shape(gn_bands bands, gn_shape shape, gn_row_axis rows);

/* Where a band lies in the whole tensor: `count` strips, in elements. The first `filled` of each
 * strip are in the picture, and the first `own` in no other band. */
typedef struct {
    int64_t count, length; /* in the band, where they follow each other */
    int64_t first, stride; /* in the whole */
    int64_t filled, own;
} gn_strips;

gn_strips gn_band_strips(gn_bands bands, gn_shape shape, gn_row_axis rows, int band);

#endif
