/* jpeg2000.c: reading JPEG 2000, as a .jp2 file or a bare code stream, with OpenJPEG. */
#include "base/memory.h"
#include "image/codec.h"

#ifdef GN_HAVE_LIBOPENJP2
#include <math.h>
#include <openjpeg.h>

#include "image/numbers.h"

typedef struct {
    gn_decoding *job;
    size_t at;
    gn_text complaint; /* the first */
} reader;

static OPJ_SIZE_T read_bytes(void *out, OPJ_SIZE_T wanted, void *context)
{
    reader *in = context;
    if (in->at >= in->job->size)
        return (OPJ_SIZE_T)-1;
    size_t count = GN_MIN(wanted, in->job->size - in->at);
    memcpy(out, in->job->bytes + in->at, count);
    in->at += count;
    return count;
}

static OPJ_OFF_T skip(OPJ_OFF_T count, void *context)
{
    ((reader *)context)->at += (size_t)count;
    return count;
}

static OPJ_BOOL seek(OPJ_OFF_T offset, void *context)
{
    reader *in = context;
    in->at = (size_t)offset;
    return in->at <= in->job->size;
}

static void on_error(const char *message, void *context)
{
    reader *in = context;
    if (!*in->complaint.s)
        in->complaint = gn_textf("%.*s", (int)strcspn(message, "\n"), message);
}

static bool fail(const reader *in)
{
    return gn_fail(in->job->err, "%s",
                   *in->complaint.s ? in->complaint.s : "the file is damaged or cut short");
}

static bool describe(const opj_image_t *file, gn_image *header, gn_error *err)
{
    uint32_t bits = 0;
    bool is_signed = false;
    for (uint32_t c = 0; c < file->numcomps; c++) {
        bits = GN_MAX(bits, file->comps[c].prec);
        is_signed |= file->comps[c].sgnd != 0;
    }
    gn_number_type type = {is_signed ? 'i' : 'u', bits <= 8 ? 1 : bits <= 16 ? 2 : 4};
    int depth = gn_number_depth(type), count = (int)file->numcomps;
    if (count < 1 || !gn_image_check_size(file->comps[0].w, file->comps[0].h, count, depth, err))
        return gn_fail(err, "it has no pixels");
    *header =
        (gn_image){.width = (int)file->comps[0].w,
                   .height = (int)file->comps[0].h,
                   .channels = count,
                   .depth = depth,
                   .meaning = {.integer = gn_number_integer(type),
                               .bits = depth == 16 && bits < 16 ? (int)bits : 0,
                               .bands = count != 1 && count != 3 && !file->comps[count - 1].alpha}};
    return true;
}

/* A component with fewer samples repeats them. Those of under 8 bits span a byte. */
static bool copy_component(const opj_image_comp_t *from, int c, gn_image *image)
{
    if (!from->data || from->w == 0 || from->h == 0 || from->prec == 0)
        return false;
    uint32_t across = (uint32_t)gn_ceil_div(image->width, from->w);
    uint32_t down = (uint32_t)gn_ceil_div(image->height, from->h);
    uint32_t top = image->depth == 8 ? (1U << from->prec) - 1 : UINT8_MAX;
    size_t out = (size_t)c;
    for (uint32_t y = 0; y < (uint32_t)image->height; y++) {
        const int32_t *row = from->data + (size_t)(y / down) * from->w;
        for (uint32_t x = 0; x < (uint32_t)image->width; x++, out += (size_t)image->channels) {
            int32_t value = row[across == 1 ? x : x / across];
            if (image->depth == 32)
                ((float *)image->pixels)[out] = (float)value;
            else
                gn_set_level(image->pixels, image->depth, out,
                             top == UINT8_MAX ? (uint32_t)value
                                              : (uint32_t)value * UINT8_MAX / top);
        }
    }
    return true;
}

/* sYCC has the full-range matrix of ITU-R BT.601. */
static void ycc_to_rgb(gn_image *image)
{
    int depth = image->depth;
    float white = (float)(image->meaning.bits ? (1U << image->meaning.bits) - 1 : gn_white(depth));
    for (size_t i = 0; i < gn_image_values(image); i += (size_t)image->channels) {
        float y = gn_value_at(image->pixels, depth, i);
        float cb = gn_value_at(image->pixels, depth, i + 1) - (white + 1) / 2;
        float cr = gn_value_at(image->pixels, depth, i + 2) - (white + 1) / 2;
        float rgb[] = {y + 1.402F * cr, y - 0.344136F * cb - 0.714136F * cr, y + 1.772F * cb};
        for (size_t c = 0; c < 3; c++)
            gn_set_level(image->pixels, depth, i + c,
                         (uint32_t)(fminf(fmaxf(rgb[c], 0), white) + 0.5F));
    }
}

/* The library tells of a palette, alpha or inks only once it has decoded the pixels. */
static bool header_suffices(const gn_decoding *job, const gn_image *header)
{
    const uint8_t *stream = memmem(job->bytes, job->size, "jp2c", 4);
    size_t boxes = stream && job->bytes[0] == 0 ? (size_t)(stream - job->bytes) : 0;
    return !memmem(job->bytes, boxes, "pclr", 4) && !memmem(job->bytes, boxes, "cdef", 4) &&
           (boxes == 0 || header->channels != 4);
}

static bool read_picture(opj_codec_t *codec, opj_stream_t *stream, opj_image_t *file, reader *in)
{
    gn_decoding *job = in->job;
    gn_image header = {0};
    if (!describe(file, &header, job->err))
        return false;
    if ((!job->header_only || !header_suffices(job, &header)) &&
        !(opj_decode(codec, stream, file) && opj_end_decompress(codec, stream) &&
          describe(file, &header, job->err)))
        return fail(in);
    job->ink = file->color_space == OPJ_CLRSPC_CMYK && header.channels == 4 && header.depth < 32 &&
               !header.meaning.bits;
    if (gn_decoding_begin_as(job, &header)) {
        for (int c = 0; c < header.channels; c++)
            if (!copy_component(&file->comps[c], c, &job->image))
                return fail(in);
        if (file->color_space == OPJ_CLRSPC_SYCC && header.channels >= 3 && header.depth < 32)
            ycc_to_rgb(&job->image);
    }
    gn_decoding_to_srgb(job, file->icc_profile_buf, file->icc_profile_len);
    return gn_decoding_ok(job);
}

bool gn_decode_jpeg2000(gn_decoding *job)
{
    enum { BUFFER_BYTES = 1 << 16 };
    reader in = {job};
    opj_stream_t *stream = opj_stream_create(BUFFER_BYTES, OPJ_TRUE);
    opj_codec_t *codec = opj_create_decompress(job->bytes[0] ? OPJ_CODEC_J2K : OPJ_CODEC_JP2);
    GN_ASSERT(stream && codec);
    opj_stream_set_user_data(stream, &in, NULL);
    opj_stream_set_user_data_length(stream, job->size);
    opj_stream_set_read_function(stream, read_bytes);
    opj_stream_set_skip_function(stream, skip);
    opj_stream_set_seek_function(stream, seek);
    opj_set_error_handler(codec, on_error, &in);
    opj_dparameters_t parameters;
    opj_set_default_decoder_parameters(&parameters);
    opj_image_t *file = NULL;
    bool read = opj_setup_decoder(codec, &parameters) && opj_read_header(stream, codec, &file)
                    ? read_picture(codec, stream, file, &in)
                    : fail(&in);
    opj_image_destroy(file);
    opj_destroy_codec(codec);
    opj_stream_destroy(stream);
    return read;
}

#else

bool gn_decode_jpeg2000(gn_decoding *job)
{
    return gn_decoding_lacks(job, "it", "OpenJPEG");
}

#endif
