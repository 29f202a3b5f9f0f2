/* content.h: what a picture's pixels tell of its kind. */
#ifndef GN_IMAGE_CONTENT_H
#define GN_IMAGE_CONTENT_H

#include "image/image.h"

/* In rising order of what they rule out. */
typedef enum {
    GN_BLANK,      /* one value */
    GN_PATCHES,    /* few values, in regions with sharp borders: a label map */
    GN_FEW_VALUES, /* but scattered or in thin lines: counts, or a test_graph */
    GN_CONTINUOUS,
} gn_texture;

gn_texture gn_image_texture(const gn_image *image, gn_box box);

/* The mean differences between two columns. If the halves of a picture are two pictures, `middle`
 * is like `edges`; if they are one, it is like `beside`. */
typedef struct {
    double middle; /* across the middle */
    double beside; /* of the neighbours just left and right of it */
    double edges;  /* of the first and the last */
} gn_seam;

gn_seam gn_image_seam(const gn_image *image);

#endif
