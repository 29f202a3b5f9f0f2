/* codec.h: what the decoders share. Private to image/. */
#ifndef GN_IMAGE_CODEC_H
#define GN_IMAGE_CODEC_H

#include <string.h>

#include "base/text.h"
#include "image/image.h"

typedef struct {
    const uint8_t *bytes;
    size_t size;
    bool header_only;
    gn_error *err;
    bool as_0_1_0; /* see gn_image_decode_as_0_1_0 */

    gn_image image;  /* as stored; the caller frees it, even after a failure */
    int orientation; /* EXIF's 1 to 8; any other value is upright */
    bool ink;        /* the first four channels are CMYK, until gn_decoding_to_srgb */
} gn_decoding;

bool gn_decode_png(gn_decoding *job);
bool gn_decode_jpeg(gn_decoding *job);
bool gn_decode_webp(gn_decoding *job);
bool gn_decode_tiff(gn_decoding *job);
bool gn_decode_gif(gn_decoding *job);
bool gn_decode_bmp(gn_decoding *job);
bool gn_decode_pnm(gn_decoding *job);
bool gn_decode_avif(gn_decoding *job);
bool gn_decode_heif(gn_decoding *job);
bool gn_decode_jpeg2000(gn_decoding *job);
bool gn_decode_npy(gn_decoding *job);
bool gn_decode_slice(gn_decoding *job);

/* Whether such a picture is within the limits. */
bool gn_image_check_size(int64_t width, int64_t height, int64_t channels, int depth, gn_error *err);

/* Checks the header's claims and makes job->image. True if the decoder is to go on to the pixels;
 * else it returns gn_decoding_ok(job). */
bool gn_decoding_begin(gn_decoding *job, int64_t width, int64_t height, int channels, int depth);
bool gn_decoding_begin_as(gn_decoding *job, const gn_image *header); /* with its meaning */

/* Gives the picture upright if it was `decoded`, and else frees it. Returns `decoded`. */
bool gn_decoding_end(gn_decoding *job, bool decoded, gn_image *image);

/* Turns job->image to sRGB, by an ICC profile, which may be NULL. Also for a header alone. */
void gn_decoding_to_srgb(gn_decoding *job, const void *profile, size_t size);

/* The same by the chromaticities of red, green, blue and white, with sRGB's curve. */
void gn_decoding_primaries_to_srgb(gn_decoding *job, const float xy[8]);

/* Records that `what` needs an optional library. Returns false. */
bool gn_decoding_lacks(gn_decoding *job, const char *what, const char *library);

static inline bool gn_decoding_ok(const gn_decoding *job)
{
    return !gn_failed(job->err);
}

/* Records that the file ends too soon. Returns false. */
bool gn_decoding_cut_short(gn_decoding *job);

/* The orientation in an EXIF block, with or without its "Exif" prefix; 0 if it has none. */
int gn_exif_orientation(const uint8_t *exif, size_t size);

/* Turns a picture stored with an EXIF orientation upright. Its pixels may be NULL. */
void gn_image_orient(gn_image *image, int orientation);

/* Unused entries are opaque black. */
typedef struct {
    uint8_t rgb[256][3];
    uint8_t clarity[256]; /* 255 - alpha */
} gn_palette;

/* The fewest channels that hold every entry. */
int gn_palette_channels(const gn_palette *palette);
void gn_palette_expand(const gn_palette *palette, const uint8_t *indices, int count, int channels,
                       uint8_t *out);

/* Element `index` of 8- or 16-bit pixels. */
static inline uint32_t gn_level(const void *pixels, int depth, size_t index)
{
    return depth == 8 ? ((const uint8_t *)pixels)[index] : ((const uint16_t *)pixels)[index];
}

static inline void gn_set_level(void *pixels, int depth, size_t index, uint32_t level)
{
    if (depth == 8)
        ((uint8_t *)pixels)[index] = (uint8_t)level;
    else
        ((uint16_t *)pixels)[index] = (uint16_t)level;
}

static inline uint32_t gn_white(int depth)
{
    return depth == 8 ? UINT8_MAX : UINT16_MAX;
}

/* a b / white, rounded. */
static inline uint32_t gn_level_product(uint32_t a, uint32_t b, int depth)
{
    return depth == 8 ? (a * b + UINT8_MAX / 2) / UINT8_MAX : (a * b + UINT16_MAX / 2) / UINT16_MAX;
}

/* Gathers `count` pixels of `size` bytes that lie `step` apart. */
void gn_gather_pixels(char *to, const char *from, ptrdiff_t step, int count, size_t size);

/* An unsigned number of up to four bytes. */
static inline uint32_t gn_unpack(const uint8_t *bytes, int count, bool big_endian)
{
    uint32_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[big_endian ? i : count - 1 - i];
    return value;
}

/* Multiplies the colours by the last channel, or divides them by it. */
void gn_image_premultiply(gn_image *image);
void gn_image_unpremultiply(gn_image *image);

#endif
