/* orientation.c: which way up a camera was held. */
#include <string.h>

#include "base/memory.h"
#include "image/codec.h"

enum { ORIENTATION_TAG = 274, ENTRY_BYTES = 12, TYPE_LONG = 4 };
enum { CACHED_ROWS = 256 }; /* that a transposition reads at a time */

/* EXIF is a TIFF file: byte order, 42, the first directory's offset; there a count and entries. */
int gn_exif_orientation(const uint8_t *exif, size_t size)
{
    if (size >= 6 && memcmp(exif, "Exif\0", 6) == 0) {
        exif += 6;
        size -= 6;
    }
    if (size < 8 || (memcmp(exif, "II", 2) != 0 && memcmp(exif, "MM", 2) != 0))
        return 0;
    bool big = exif[0] == 'M';
    size_t at = gn_unpack(exif + 4, 4, big);
    if (at > size - 2)
        return 0;
    uint32_t count = gn_unpack(exif + at, 2, big);
    for (at += 2; count > 0 && at + ENTRY_BYTES <= size; count--, at += ENTRY_BYTES) {
        if (gn_unpack(exif + at, 2, big) != ORIENTATION_TAG)
            continue;
        int bytes = gn_unpack(exif + at + 2, 2, big) == TYPE_LONG ? 4 : 2;
        uint32_t value = gn_unpack(exif + at + 8, bytes, big);
        return value <= 8 ? (int)value : 0;
    }
    return 0;
}

void gn_image_orient(gn_image *image, int orientation)
{
    if (orientation < 2 || orientation > 8)
        return;
    gn_image stored = *image;
    bool transposed = orientation >= 5;
    if (transposed) {
        image->width = stored.height;
        image->height = stored.width;
    }
    if (!stored.pixels)
        return;

    /* Where the upright picture's top left is stored, and the steps to its right and down. */
    bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const char *corner = gn_image_at(&stored, from_right ? stored.width - 1 : 0,
                                     from_bottom ? stored.height - 1 : 0);
    size_t pixel = gn_pixel_bytes(&stored);
    ptrdiff_t across = (from_right ? -1 : 1) * (ptrdiff_t)pixel;
    ptrdiff_t along = (from_bottom ? -1 : 1) * (ptrdiff_t)gn_row_bytes(&stored);
    ptrdiff_t right = transposed ? along : across, down = transposed ? across : along;

    *image = gn_image_new(image->width, image->height, stored.channels, stored.depth);
    image->meaning = stored.meaning;
    int strip = transposed ? CACHED_ROWS : image->width;
    for (int x = 0; x < image->width; x += strip)
        for (int y = 0; y < image->height; y++)
            gn_gather_pixels(gn_image_at(image, x, y), corner + y * down + x * right, right,
                             GN_MIN(strip, image->width - x), pixel);
    gn_image_free(&stored);
}
