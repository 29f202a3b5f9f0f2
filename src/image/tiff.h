/* tiff.h: the pictures in a TIFF. Each is a page, or several that are its channels. The reduced
 * pages of a pyramid, previews and masks are none. Messages give only the reason. */
#ifndef GN_IMAGE_TIFF_H
#define GN_IMAGE_TIFF_H

#include "image/image.h"

enum { GN_TIFF_MAX_PAGES = 1000000 };

/* A file, in memory or open. */
typedef struct {
    int64_t size;
    const void *bytes;
    int fd; /* used where `bytes` is NULL */
} gn_tiff_input;

typedef struct gn_tiff gn_tiff;

bool gn_is_tiff(const void *head, size_t size);

/* Reads every page's tags, and no pixels. The input must outlive the result. */
gn_tiff *gn_tiff_open(gn_tiff_input input, gn_error *err);
void gn_tiff_close(gn_tiff *file); /* accepts NULL */

int gn_tiff_count(const gn_tiff *file);

/* As gn_image_probe and gn_image_decode. One thread at a time. */
bool gn_tiff_read(gn_tiff *file, int picture, bool header_only, gn_image *image, gn_error *err);

#endif
