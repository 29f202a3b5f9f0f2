/* jpeg.c: reading JPEG with libjpeg-turbo. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include <jerror.h>

#include "image/codec.h"

enum { EXIF_MARKER = JPEG_APP0 + 1, PROFILE_MARKER = JPEG_APP0 + 2 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    gn_decoding *job;
    bool ran_out;
    JOCTET *profile;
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

static void read_picture(struct jpeg_decompress_struct *jpeg, reader *in)
{
    gn_decoding *job = in->job;
    jpeg_mem_src(jpeg, job->bytes, job->size);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_save_markers(jpeg, PROFILE_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr m = jpeg->marker_list; m && !job->orientation; m = m->next)
        if (m->marker == EXIF_MARKER)
            job->orientation = gn_exif_orientation(m->data, m->data_length);

    unsigned profile_size = 0;
    jpeg_read_icc_profile(jpeg, &in->profile, &profile_size);

    job->ink = jpeg->out_color_space == JCS_CMYK;
    int channels = job->ink ? 4 : jpeg->num_components == 1 ? 1 : 3;
    if (!job->ink)
        jpeg->out_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    if (gn_decoding_begin(job, jpeg->image_width, jpeg->image_height, channels, 8)) {
        jpeg_start_decompress(jpeg);
        for (int y = 0; y < job->image.height; y++) {
            JSAMPROW row = gn_image_at(&job->image, 0, y);
            jpeg_read_scanlines(jpeg, &row, 1);
            /* Adobe's programs store what the ink leaves, and others the ink itself. */
            for (int i = 0; job->ink && jpeg->saw_Adobe_marker && i < 4 * job->image.width; i++)
                row[i] ^= UINT8_MAX;
        }
    }
    gn_decoding_to_srgb(job, in->profile, profile_size);
}

/* Apart from its caller, so that the jump spoils none of that one's variables. */
static __attribute__((noinline)) void read_guarded(reader *in)
{
    if (setjmp(in->escape) == 0) {
        jpeg_create_decompress(&in->jpeg);
        read_picture(&in->jpeg, in);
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
    free(in.profile);
    return gn_decoding_ok(job);
}
