/* avif.c: reading the first picture of an AVIF file with libavif. libheif reads them too, but
 * repeats the chroma samples where browsers interpolate, so it is the second choice. */
#include "image/codec.h"

#ifdef GN_HAVE_LIBAVIF
#include <avif/avif.h>

#include "base/memory.h"

/* A picture is turned by quarters to the left, and then mirrored. */
static int orientation_of(const avifImage *file)
{
    static const int exif[3][4] = {{1, 8, 3, 6}, {4, 5, 2, 7}, {2, 7, 4, 5}};
    uint8_t left_to_right = *(const uint8_t *)&file->imir; /* its name varies with the version */
    int mirror = file->transformFlags & AVIF_TRANSFORM_IMIR ? 1 + (left_to_right != 0) : 0;
    return exif[mirror][file->transformFlags & AVIF_TRANSFORM_IROT ? file->irot.angle % 4 : 0];
}

static bool succeeded(gn_decoding *job, avifResult result)
{
    return result == AVIF_RESULT_OK ||
           gn_fail(job->err, "libavif says: %s", avifResultToString(result));
}

static void read_pixels(avifDecoder *decoder, gn_decoding *job)
{
    gn_image *image = &job->image;
    const avifImage *file = decoder->image;
    uint32_t bits = file->depth;
    if (!succeeded(job, avifDecoderNextImage(decoder)))
        return;
    avifRGBImage rgb;
    avifRGBImageSetDefaults(&rgb, file);
    rgb.format = image->channels == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.chromaUpsampling = AVIF_CHROMA_UPSAMPLING_BILINEAR;
    rgb.pixels = image->pixels;
    rgb.rowBytes = (uint32_t)gn_row_bytes(image);
    if (rgb.width != (uint32_t)image->width || rgb.height != (uint32_t)image->height ||
        rgb.depth != bits)
        gn_fail(job->err, "its pixels do not match its header");
    else
        succeeded(job, avifImageYUVToRGB(file, &rgb));
}

static void read_picture(avifDecoder *decoder, gn_decoding *job)
{
    const avifImage *file = decoder->image;
    bool grey = file->yuvFormat == AVIF_PIXEL_FORMAT_YUV400;
    avifColorPrimaries primaries = file->colorPrimaries;
    job->orientation = orientation_of(file);
    if (gn_decoding_begin(job, file->width, file->height, decoder->alphaPresent ? 4 : 3,
                          file->depth > 8 ? 16 : 8))
        read_pixels(decoder, job);
    gn_image *image = &job->image;
    image->meaning.bits = file->depth > 8 && file->depth < 16 ? (int)file->depth : 0;
    if (grey && image->pixels)
        gn_image_convert(image, image->channels - 2, image->depth);
    else if (grey)
        image->channels -= 2;
    float xy[8];
    avifColorPrimariesGetValues(primaries, xy);
    if (file->icc.size > 0)
        gn_decoding_to_srgb(job, file->icc.data, file->icc.size);
    else if (primaries >= AVIF_COLOR_PRIMARIES_BT2020)
        gn_decoding_primaries_to_srgb(job, xy);
}

bool gn_decode_avif(gn_decoding *job)
{
    avifDecoder *decoder = avifDecoderCreate();
    GN_ASSERT(decoder);
    decoder->strictFlags =
        AVIF_STRICT_DISABLED; /* older writers omit boxes that are now required */
    if (succeeded(job, avifDecoderSetIOMemory(decoder, job->bytes, job->size)) &&
        succeeded(job, avifDecoderParse(decoder)))
        read_picture(decoder, job);
    avifDecoderDestroy(decoder);
    return gn_decoding_ok(job);
}

#else

bool gn_decode_avif(gn_decoding *job)
{
#ifdef GN_HAVE_LIBHEIF
    return gn_decode_heif(job);
#else
    return gn_decoding_lacks(job, "it", "libavif or libheif");
#endif
}

#endif
