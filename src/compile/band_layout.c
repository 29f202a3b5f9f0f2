#include "base/memory.h"
#include "compile/bands.h"

enum {
    FEWEST_ROWS = 4, /* in a band, below which halos would outweigh it */
    SPARE = 16,      /* a pitch may grow by one part in this to halve more often */
};

gn_bands gn_bands_of(int count, int64_t height)
{
    if (count < 2)
        return (gn_bands){0};
    int64_t least = gn_ceil_div(height, count), unit = least > 4 ? 4 : least > 2 ? 2 : 1;
    while (2 * unit * FEWEST_ROWS <= least &&
           SPARE * (gn_round_up(least, 2 * unit) - least) <= least)
        unit *= 2;
    return (gn_bands){.count = count, .height = height, .pitch = gn_round_up(least, unit)};
}

int64_t gn_band_pitch(gn_bands bands, int64_t height)
{
    if (bands.count < 2 || height < 2)
        return 0;
    int halvings = (int)lround(log2((double)bands.height / (double)height));
    double pitch = ldexp((double)bands.pitch, -halvings);
    bool thick = pitch >= FEWEST_ROWS || halvings <= 2;
    return thick && pitch == floor(pitch) ? (int64_t)pitch : 0;
}

int64_t gn_band_rows(gn_bands bands, int64_t height)
{
    int64_t pitch = gn_band_pitch(bands, height);
    return GN_MAX(pitch, height - (bands.count - 1) * pitch);
}

int64_t gn_band_own_rows(gn_bands bands, int64_t height, int band)
{
    int64_t pitch = gn_band_pitch(bands, height), left = GN_MAX(height - band * pitch, 0);
    return band >= bands.count - 1 ? left : GN_MIN(left, pitch);
}

gn_shape gn_band_shape(gn_bands bands, gn_shape shape, gn_row_axis rows)
{
    if (rows.height > 0)
        shape.d[rows.axis] = shape.d[rows.axis] / rows.height * gn_band_rows(bands, rows.height);
    return shape;
}

gn_strips gn_band_strips(gn_bands bands, gn_shape shape, gn_row_axis rows, int band)
{
    int64_t count = 1;
    for (int axis = 0; axis < rows.axis; axis++)
        count *= shape.d[axis];
    int64_t stride = gn_elements(shape) / count, row = stride / rows.height;
    int64_t first = GN_MIN(band * gn_band_pitch(bands, rows.height) * row, stride);
    int64_t length = gn_band_rows(bands, rows.height) * row;
    return (gn_strips){.count = count,
                       .length = length,
                       .first = first,
                       .stride = stride,
                       .filled = GN_MIN(length, stride - first),
                       .own = gn_band_own_rows(bands, rows.height, band) * row};
}
