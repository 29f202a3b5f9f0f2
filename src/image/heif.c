/* heif.c: reading the main picture of a HEIC or AVIF file with libheif, which turns it upright. */
#include "base/memory.h"
#include "image/codec.h"

#ifdef GN_HAVE_LIBHEIF
#include <libheif/heif.h>
#include <pthread.h>

static void load_plugins(void)
{
#if LIBHEIF_HAVE_VERSION(1, 13, 0)
    heif_init(NULL);
#endif
}

static bool succeeded(gn_decoding *job, struct heif_error status)
{
    return status.code == heif_error_Ok || gn_fail(job->err, "libheif says: %s", status.message);
}

static void read_pixels(const struct heif_image_handle *handle, gn_decoding *job)
{
    gn_image *image = &job->image;
    bool alpha = gn_image_has_alpha(image);
    bool little = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    enum heif_chroma chroma =
        image->depth == 8 ? (alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB)
        : little
            ? (alpha ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RRGGBB_LE)
            : (alpha ? heif_chroma_interleaved_RRGGBBAA_BE : heif_chroma_interleaved_RRGGBB_BE);
    struct heif_image *decoded = NULL;
    if (!succeeded(job, heif_decode_image(handle, &decoded, heif_colorspace_RGB, chroma, NULL)))
        return;
    int stride = 0;
    const uint8_t *rows = heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
    if (!rows || heif_image_get_width(decoded, heif_channel_interleaved) != image->width ||
        heif_image_get_height(decoded, heif_channel_interleaved) != image->height ||
        (size_t)stride < gn_row_bytes(image))
        gn_fail(job->err, "its pixels do not match its header");
    for (int y = 0; rows && gn_decoding_ok(job) && y < image->height; y++)
        memcpy(gn_image_at(image, 0, y), rows + (ptrdiff_t)y * stride, gn_row_bytes(image));
    heif_image_release(decoded);
}

/* A file has a profile, or names its primaries by their number in ITU-T H.273. */
static void correct_colours(const struct heif_image_handle *handle, gn_decoding *job)
{
    size_t size = heif_image_handle_get_raw_color_profile_size(handle);
    void *profile = gn_alloc(size, 1);
    struct heif_color_profile_nclx *named = NULL;
    if (size > 0 && heif_image_handle_get_raw_color_profile(handle, profile).code == heif_error_Ok)
        gn_decoding_to_srgb(job, profile, size);
    else if (heif_image_handle_get_nclx_color_profile(handle, &named).code == heif_error_Ok &&
             named->color_primaries >= heif_color_primaries_ITU_R_BT_2020_2_and_2100_0 &&
             named->color_primary_white_y > 0)
        gn_decoding_primaries_to_srgb(
            job, (float[]){named->color_primary_red_x, named->color_primary_red_y,
                           named->color_primary_green_x, named->color_primary_green_y,
                           named->color_primary_blue_x, named->color_primary_blue_y,
                           named->color_primary_white_x, named->color_primary_white_y});
    if (named)
        heif_nclx_color_profile_free(named);
    free(profile);
}

static void read_picture(const struct heif_image_handle *handle, gn_decoding *job)
{
    int bits = heif_image_handle_get_luma_bits_per_pixel(handle);
    gn_image header = {.width = heif_image_handle_get_width(handle),
                       .height = heif_image_handle_get_height(handle),
                       .channels = heif_image_handle_has_alpha_channel(handle) ? 4 : 3,
                       .depth = bits > 8 ? 16 : 8,
                       .meaning.bits = bits > 8 && bits < 16 ? bits : 0};
    if (gn_decoding_begin_as(job, &header)) {
        read_pixels(handle, job);
        if (header.channels == 4 && bits <= 8 && heif_image_handle_is_premultiplied_alpha(handle))
            gn_image_unpremultiply(&job->image);
    }
    correct_colours(handle, job);
}

bool gn_decode_heif(gn_decoding *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_plugins);
    struct heif_context *file = heif_context_alloc();
    struct heif_image_handle *handle = NULL;
    if (succeeded(job,
                  heif_context_read_from_memory_without_copy(file, job->bytes, job->size, NULL)) &&
        succeeded(job, heif_context_get_primary_image_handle(file, &handle))) {
        read_picture(handle, job);
        heif_image_handle_release(handle);
    }
    heif_context_free(file);
    return gn_decoding_ok(job);
}

#else

bool gn_decode_heif(gn_decoding *job)
{
    return gn_decoding_lacks(job, "it", "libheif");
}

#endif
