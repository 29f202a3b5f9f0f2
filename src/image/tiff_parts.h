/* tiff_parts.h: what the readers of a TIFF's file, its pages and their order share. */
#ifndef GN_IMAGE_TIFF_PARTS_H
#define GN_IMAGE_TIFF_PARTS_H

#include <tiffio.h>

#include "base/memory.h"
#include "image/codec.h"
#include "image/tiff.h"

/* Which pages make which picture. */
typedef struct {
    GN_LIST(int) pages;  /* of one picture after another */
    GN_LIST(int) starts; /* of each picture in `pages`, and the end of the last */
    bool pages_are_rows; /* of [height, width, channels], and not its channels */
    bool contiguous;     /* only the first page has tags, and the others' pixels follow its own */
    bool from_imagej;    /* a palette only tints the display */
    bool offset_int16;   /* stored as unsigned, plus 32768 */
} gn_tiff_order;

/* From the first page's description, for `pages` pages of `samples` channels each. */
bool gn_tiff_find_order(const char *description, int pages, int samples, gn_tiff_order *order,
                        gn_error *err);

typedef struct {
    TIFF *tiff;
    const gn_tiff_order *order;
    int64_t *shift; /* while pixels are read, this is set to `pixel_shift` */
    int64_t pixel_shift;
} gn_tiff_page;

/* Decodes the current page. */
bool gn_tiff_decode_page(const gn_tiff_page *at, gn_decoding *job);

/* Fails with the library's last complaint. */
bool gn_tiff_fail(gn_error *err);

#endif
