/* image.h: pictures in memory: decoding, PNG, conversion and resizing. Safe from any thread.
 *
 * A function that returns or fills a gn_image allocates its pixels; release them with
 * gn_image_free. A gn_image may also be put around pixels that something else owns. */
#ifndef GN_IMAGE_IMAGE_H
#define GN_IMAGE_IMAGE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define GN_IMAGE_MAX_SIDE 16384
#define GN_IMAGE_MAX_CHANNELS 4096

/* In memory a value is uint8, uint16 or float. Any other whole number is held as a float, which is
 * exact up to 2^24, and this says what it was. */
typedef enum { GN_NOT_INTEGER, GN_INT8, GN_INT16, GN_INT32, GN_UINT32 } gn_integer;

/* What a file says of its values. All zeros for an ordinary picture. */
typedef struct {
    gn_integer integer; /* of depth 32 */
    int bits;           /* of depth 16: 9 to 15 if it has fewer; white is then 2^bits - 1 */
    bool bands;         /* no channel is alpha. That always holds of floats, and past 4 channels */
    bool has_no_data;   /* `no_data` marks a missing value, as NaN always does */
    float no_data;
} gn_meaning;

typedef struct {
    int width, height;
    int channels; /* 1 grey, 2 grey and alpha, 3 RGB, 4 RGBA; or any number of bands */
    int depth;    /* 8: uint8_t; 16: uint16_t; 32: float */
    void *pixels; /* [height, width, channels], without gaps, in the file's own units */
    gn_meaning meaning;
} gn_image;

/* The values that stand for black and for white. values.h has more. */
typedef struct {
    double black, white;
} gn_range;

typedef struct {
    int left, top, width, height;
} gn_box;

static inline size_t gn_pixel_bytes(const gn_image *image)
{
    return (size_t)image->channels * (size_t)(image->depth / 8);
}

static inline size_t gn_row_bytes(const gn_image *image)
{
    return (size_t)image->width * gn_pixel_bytes(image);
}

static inline size_t gn_image_bytes(const gn_image *image)
{
    return (size_t)image->height * gn_row_bytes(image);
}

static inline size_t gn_image_values(const gn_image *image)
{
    return (size_t)image->height * (size_t)image->width * (size_t)image->channels;
}

static inline float gn_value_at(const void *pixels, int depth, size_t index)
{
    return depth == 8    ? (float)((const uint8_t *)pixels)[index]
           : depth == 16 ? (float)((const uint16_t *)pixels)[index]
                         : ((const float *)pixels)[index];
}

static inline bool gn_image_has_bands(const gn_image *image)
{
    return image->meaning.bands || image->depth == 32 || image->channels > 4;
}

static inline bool gn_image_has_alpha(const gn_image *image)
{
    return image->channels % 2 == 0 && !gn_image_has_bands(image);
}

static inline void *gn_image_at(const gn_image *image, int x, int y)
{
    return (char *)image->pixels + (size_t)y * gn_row_bytes(image) +
           (size_t)x * gn_pixel_bytes(image);
}

static inline gn_box gn_image_box(const gn_image *image)
{
    return (gn_box){0, 0, image->width, image->height};
}

gn_image gn_image_new(int width, int height, int channels, int depth); /* black */
void gn_image_free(gn_image *image);                                   /* accepts {0} */

/* Files. PNG, JPEG, WebP, TIFF, BMP, GIF, PPM, HEIC, AVIF, JPEG 2000 and .npy are told by their
 * content. The result is the first picture, upright, and in sRGB if it has a colour profile. */

#define GN_IMAGE_SNIFF_BYTES 32

/* Whether a file that starts so is a picture, be it of a kind that we refuse by name (EXR). */
bool gn_image_sniff(const void *bytes, size_t size);

/* Whether the extension promises a picture. */
bool gn_image_named(const char *name);

/* The messages of these two give only the reason: put the file's name before it. The probe reads
 * only the header, and leaves image->pixels NULL. */
bool gn_image_probe(const void *bytes, size_t size, gn_image *image, gn_error *err);
bool gn_image_decode(const void *bytes, size_t size, gn_image *image, gn_error *err);

/* For data sets of format version 1, whose pictures must stay what they were: without colour
 * profiles, and of a TIFF only the first page's colours and alpha. */
bool gn_image_decode_as_0_1_0(const void *bytes, size_t size, gn_image *image, gn_error *err);

bool gn_image_load(const char *path, gn_image *image, gn_error *err);

/* Of 1 to 4 channels and 8 or 16 bits. The caller frees the bytes. */
void *gn_image_encode_png(const gn_image *image, size_t *size);
bool gn_image_save_png(const gn_image *image, const char *path, gn_error *err); /* atomically */

/* The same for a command's result. `software` is from base/software.h. */
bool gn_image_save_png_by(const gn_image *image, const char *software, const char *path,
                          gn_error *err);

/* Pixels. */

/* Replaces the pixels. Alpha that is dropped is laid over white, and grey is Pillow's
 * (19595 R + 38470 G + 7471 B + 32768) >> 16. Of bands the first are kept, but one is repeated and
 * three make grey. Between 8 and 16 bits white stays white. To and from floats values stay as they
 * are, except that floats reach 8 bits by the picture's own range. */
void gn_image_convert(gn_image *image, int channels, int depth);

/* Puts `fill` in place of NaN, of values beyond 1e30, of the file's own no-data value, and of
 * `no_data` unless that is NULL. Returns how often. A `fill` of NaN may turn the picture to floats.
 */
int64_t gn_image_fill_missing(gn_image *image, const float *no_data, float fill);

void gn_image_clear(gn_image *image, float value);
gn_image gn_image_crop(const gn_image *image, gn_box box);
void gn_image_flip(gn_image *image); /* left to right */

/* Copies `box` of `from` to (left, top) of `to`, which has the same channels and depth. */
void gn_image_paste(gn_image *to, int left, int top, const gn_image *from, gn_box box);

/* `count` pictures of the size and type of `first`, whose pixels follow each other in memory, in
 * rows of `columns`. Unused cells are black. */
gn_image gn_image_sheet(const gn_image *first, int count, int columns);

/* Resizing. At 8 bits every value equals Pillow 12's. All channels are treated alike. */

typedef enum { GN_BILINEAR, GN_BICUBIC, GN_LANCZOS, GN_NEAREST } gn_filter;

gn_image gn_image_resize(const gn_image *image, int width, int height, gn_filter filter);

/* Crop `source`, resize it to width x height, crop `window`: at the cost of the window alone. */
typedef struct {
    gn_box source;
    int width, height;
    gn_box window;
    gn_filter filter;
} gn_resampling;

/* `out` receives the window's pixels. */
void gn_image_resample(const gn_image *image, const gn_resampling *how, void *out);

/* What `pack` does to a picture. */

typedef enum { GN_FIT_CENTER_CROP, GN_FIT_PAD, GN_FIT_STRETCH } gn_fit_transform;
typedef enum { GN_WHOLE, GN_LEFT_HALF, GN_RIGHT_HALF } gn_fit_part;

typedef struct {
    gn_fit_part part;
    int width, height; /* 0 keeps the size */
    gn_fit_transform transform;
    int channels, depth;

    /* Zeros for ordinary pictures. */
    gn_range from;    /* the values that become 0 and 255, where deeper ones are cut to 8 bits */
    bool label_map;   /* resize without blending */
    bool has_no_data; /* `no_data` marks a missing value, beside NaN and a file's own mark */
    float no_data;
    float fill; /* black in the files' units, for missing values and padding */
} gn_fit;

gn_box gn_fit_part_box(gn_fit_part part, int width, int height);

/* Gives `image` the channels and values of `fit`, in place, and leaves its size. */
void gn_image_conform(gn_image *image, const gn_fit *fit);

/* Conforms `image`, and returns the fitted part. */
gn_image gn_image_fit(gn_image *image, const gn_fit *fit);

#endif
