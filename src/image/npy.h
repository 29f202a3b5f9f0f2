/* npy.h: NumPy's .npy format: any array of numbers, and the pictures in one.
 * Messages give only the reason: put the file's name before it. */
#ifndef GN_IMAGE_NPY_H
#define GN_IMAGE_NPY_H

#include "base/dims.h"
#include "image/numbers.h"

#define GN_NPY_MAGIC "\x93NUMPY"

typedef struct {
    gn_number_type type;
    gn_dims shape;
    int64_t step[GN_STORED_MAX_RANK]; /* between neighbours along each axis, in elements */
    int64_t start, end;               /* of the elements, in bytes. More may follow */
} gn_npy;

/* Reads the header from the first `size` bytes of a file of `file_size`. After a failure the
 * shape is still given if it was read, and else has the rank -1. */
bool gn_npy_parse(const void *bytes, size_t size, int64_t file_size, gn_npy *array, gn_error *err);

/* Element `index`, counted in C's order, of the whole file at `bytes`. */
double gn_npy_at(const gn_npy *array, const void *bytes, int64_t index);

/* Pictures. An order of axes is a text such as "NHWC": count, height, width, channels. */

/* Whether an array of that shape can be pictures, as a list of labels cannot. */
bool gn_shape_has_pictures(gn_dims shape);

/* The order that a shape implies, or NULL if it is ambiguous. `whole_set`: it is all the data. */
const char *gn_axes_of(gn_dims shape, bool whole_set);

typedef struct {
    gn_number_type type;
    int64_t count;
    gn_image header;
    int64_t picture_step, row_step, column_step, channel_step; /* in elements */
    int64_t span; /* the bytes from a picture's first element to the end of its last */
} gn_npy_pictures;

/* `axes` may be NULL, and counts only if it has one letter for each axis. */
bool gn_npy_find_pictures(const gn_npy *array, const char *axes, bool whole_set,
                          gn_npy_pictures *pictures, gn_error *err);

/* Fills `pixels` with the picture whose first element is at `first`. */
void gn_npy_gather(const gn_npy_pictures *pictures, const void *first, void *pixels);

#endif
