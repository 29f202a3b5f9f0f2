/* slice.h: one picture out of a file of many, as a small file of its own that gn_image_decode
 * reads. Encoded data sets store these; docs/formats.md has the layout. */
#ifndef GN_IMAGE_SLICE_H
#define GN_IMAGE_SLICE_H

#include "image/image.h"

#define GN_SLICE_MAGIC "\x89gnslice"
enum { GN_SLICE_HEADER_BYTES = 48 };

static inline int64_t gn_slice_bytes(const gn_image *header)
{
    return GN_SLICE_HEADER_BYTES + (int64_t)gn_image_bytes(header);
}

/* Writes the header at `slice`, and returns where the pixels go. */
void *gn_slice_begin(const gn_image *header, void *slice);

#endif
