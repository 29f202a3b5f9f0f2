/* writer.h: results as files, with their channels, type and units. Safe from any thread. */
#ifndef GN_IMAGE_WRITER_H
#define GN_IMAGE_WRITER_H

#include "image/values.h"

typedef enum { GN_AS_PNG, GN_AS_TIFF, GN_AS_NPY } gn_image_format;

const char *gn_format_extension(gn_image_format format); /* ".png" */

/* A black picture of such values. */
gn_image gn_image_of_values(int width, int height, int channels, const gn_values *values);

bool gn_png_holds(int channels, const gn_values *values);

/* For a picture that is to be a PNG all the same: bands go side by side in grey, and the range of
 * floats and signed numbers becomes 0 to 65535. */
void gn_image_squeeze_into_png(gn_image *image, const gn_values *values);
int gn_png_strips(int channels, const gn_values *values); /* how many times wider that makes it */

/* Atomically. `software` is from base/software.h. A PNG must hold the picture. */
bool gn_image_save(const gn_image *image, gn_image_format format, const char *software,
                   const char *path, gn_error *err);

/* A gn_image holds signed and 32-bit whole numbers as floats. These two convert `count` values to
 * their own type, rounding, and back. `in` and `out` may be the same. */
size_t gn_native_bytes(const gn_values *values); /* of one value */
void gn_values_to_native(const gn_values *values, const void *in, size_t count, void *out);
void gn_values_from_native(const gn_values *values, const void *in, size_t count, void *out);

/* For writer.c. The caller frees the bytes, which are NULL on failure. */
void *gn_encode_tiff(const gn_image *image, const char *software, size_t *size);

static inline gn_values gn_type_of_image(const gn_image *image)
{
    return (gn_values){.depth = image->depth, .integer = image->meaning.integer};
}

#endif
