/* webp_writer.h: compact pictures for a browser, still or animated. They take 8-bit pictures of
 * 1, 3 or 4 channels. */
#ifndef GN_IMAGE_WEBP_WRITER_H
#define GN_IMAGE_WEBP_WRITER_H

#include "image/image.h"

#define GN_WEBP_MAX_SIDE 16383

typedef struct gn_animation gn_animation;

/* It plays in a loop; with a single frame it is a still. A `quality` of 100 is lossless. */
gn_animation *gn_animation_new(int width, int height, double frames_per_second, int quality);
void gn_animation_add(gn_animation *animation, const gn_image *frame);

/* Frees the animation and returns the file's bytes, which the caller frees; NULL on failure. */
void *gn_animation_finish(gn_animation *animation, size_t *size, gn_error *err);

#endif
