#include "image/content.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

enum { MOST_CLASSES = 64, LEAST_PIXELS_A_CLASS = 4 };

typedef struct {
    const void *value;
    int64_t pixels, inner; /* those that equal their neighbours to the right and below */
} tally;

static gn_texture judge(const tally *tallies, int count)
{
    const tally *ground = tallies;
    int64_t pixels = 0, inner = 0;
    int patched = 0;
    for (const tally *t = tallies; t < tallies + count; t++) {
        ground = t->pixels > ground->pixels ? t : ground;
        pixels += t->pixels;
        inner += t->inner;
        patched += t->inner > 0;
    }
    if (count == 1)
        return GN_BLANK;
    if (pixels < (int64_t)LEAST_PIXELS_A_CLASS * count)
        return GN_CONTINUOUS;
    /* The blended values along an edge form no regions. */
    return 2 * (inner - ground->inner) >= pixels - ground->pixels && 4 * patched >= 3 * count
               ? GN_PATCHES
               : GN_FEW_VALUES;
}

gn_texture gn_image_texture(const gn_image *image, gn_box box)
{
    tally tallies[MOST_CLASSES];
    size_t size = gn_pixel_bytes(image), row = gn_row_bytes(image);
    int count = 0;
    for (int y = 0, k = 0; y < box.height; y++) {
        const char *pixel = gn_image_at(image, box.left, box.top + y);
        for (int x = 0; x < box.width; x++, pixel += size) {
            if (count == 0 || memcmp(tallies[k].value, pixel, size) != 0)
                for (k = 0; k < count && memcmp(tallies[k].value, pixel, size) != 0;)
                    k++;
            if (k == MOST_CLASSES)
                return GN_CONTINUOUS;
            if (k == count)
                tallies[count++] = (tally){pixel};
            tallies[k].pixels++;
            tallies[k].inner += (x + 1 == box.width || memcmp(pixel, pixel + size, size) == 0) &&
                                (y + 1 == box.height || memcmp(pixel, pixel + row, size) == 0);
        }
    }
    return count > 0 ? judge(tallies, count) : GN_BLANK;
}

static double column_difference(const gn_image *image, int one, int other)
{
    double sum = 0;
    for (int y = 0; y < image->height; y++) {
        for (size_t c = 0; c < (size_t)image->channels; c++) {
            double difference =
                fabs((double)gn_value_at(gn_image_at(image, one, y), image->depth, c) -
                     gn_value_at(gn_image_at(image, other, y), image->depth, c));
            sum += isfinite(difference) ? difference : 0;
        }
    }
    return sum / image->height / image->channels;
}

gn_seam gn_image_seam(const gn_image *image)
{
    int middle = image->width / 2;
    if (middle < 2)
        return (gn_seam){0};
    return (gn_seam){.middle = column_difference(image, middle - 1, middle),
                     .beside = (column_difference(image, middle - 2, middle - 1) +
                                column_difference(image, middle, middle + 1)) /
                               2,
                     .edges = column_difference(image, 0, image->width - 1)};
}
