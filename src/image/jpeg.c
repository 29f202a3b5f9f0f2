/* jpeg.c: reading JPEG with libjpeg-turbo. */
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "image/codec.h"

enum { EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    gn_decoding *job;
    bool ran_out;
} reader;

static void on_error(j_common_ptr jpeg)
{
    reader *in = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (in->ran_out)
        gn_decoding_cut_short(in->job);
    gn_fail(in->job->err, "%s", message);
    longjmp(in->escape, 1);
}

/* Where data is missing or corrupt, the library only warns, and fills in grey. */
static void on_message(j_common_ptr jpeg, int level)
{
    reader *in = jpeg->client_data;
    int code = jpeg->err->msg_code;
    if (level >= 0)
        return;
    in->ran_out |= code == JWRN_JPEG_EOF;
    /* A plain scan that lacks only the end marker is whole: else it hits that marker early. */
    bool unsure = in->jpeg.progressive_mode || in->jpeg.arith_code ||
                  in->jpeg.comps_in_scan < in->jpeg.num_components;
    if ((in->ran_out && unsure) || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC)
        on_error(jpeg);
}

/* Adobe's programs store what the ink leaves, and others the ink itself. */
static void ink_to_rgb(const uint8_t *cmyk, int count, bool adobe, uint8_t *rgb)
{
    uint32_t invert = adobe ? 0 : UINT8_MAX;
    for (int x = 0; x < count; x++, cmyk += 4, rgb += 3)
        for (int c = 0; c < 3; c++)
            rgb[c] = (uint8_t)gn_level_product(cmyk[c] ^ invert, cmyk[3] ^ invert, 8);
}

static void read_picture(struct jpeg_decompress_struct *jpeg, gn_decoding *job)
{
    jpeg_mem_src(jpeg, job->bytes, job->size);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr m = jpeg->marker_list; m && !job->orientation; m = m->next)
        job->orientation = gn_exif_orientation(m->data, m->data_length);

    bool ink = jpeg->out_color_space == JCS_CMYK;
    int channels = jpeg->num_components == 1 ? 1 : 3;
    if (!ink)
        jpeg->out_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    if (!gn_decoding_begin(job, jpeg->image_width, jpeg->image_height, channels, 8))
        return;

    jpeg_start_decompress(jpeg);
    JSAMPARRAY cmyk =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
    for (int y = 0; y < job->image.height; y++) {
        JSAMPROW row = gn_image_at(&job->image, 0, y);
        jpeg_read_scanlines(jpeg, ink ? cmyk : &row, 1);
        if (ink)
            ink_to_rgb(cmyk[0], job->image.width, jpeg->saw_Adobe_marker, row);
    }
}

/* Apart from its caller, so that the jump spoils none of that one's variables. */
static __attribute__((noinline)) void read_guarded(reader *in)
{
    if (setjmp(in->escape) == 0) {
        jpeg_create_decompress(&in->jpeg);
        read_picture(&in->jpeg, in->job);
    }
}

bool gn_decode_jpeg(gn_decoding *job)
{
    reader in = {.job = job};
    in.jpeg.client_data = &in;
    in.jpeg.err = jpeg_std_error(&in.errors);
    in.errors.error_exit = on_error;
    in.errors.emit_message = on_message;
    read_guarded(&in);
    jpeg_destroy_decompress(&in.jpeg);
    return gn_decoding_ok(job);
}
