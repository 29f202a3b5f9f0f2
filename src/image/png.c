/* png.c: reading and writing PNG with libpng. Gamma is left alone. */
#include <png.h>
#include <stdio.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/software.h"
#include "image/codec.h"

#define LITTLE_ENDIAN_HOST (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)

typedef struct {
    gn_decoding *job;
    size_t at;
    uint8_t *indices; /* of a picture with a palette */
} reader;

static void on_read_error(png_structp png, png_const_charp message)
{
    reader *in = png_get_error_ptr(png);
    gn_fail(in->job->err, "%s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep out, size_t count)
{
    reader *in = png_get_io_ptr(png);
    if (count > in->job->size - in->at) {
        gn_decoding_cut_short(in->job);
        png_longjmp(png, 1);
    }
    memcpy(out, in->job->bytes + in->at, count);
    in->at += count;
}

static gn_palette read_palette(png_structp png, png_infop info)
{
    gn_palette palette = {0};
    png_colorp colours = NULL;
    png_bytep alphas = NULL;
    int colour_count = 0, alpha_count = 0;
    png_get_PLTE(png, info, &colours, &colour_count);
    png_get_tRNS(png, info, &alphas, &alpha_count, NULL);
    for (int i = 0; i < colour_count; i++) {
        memcpy(palette.rgb[i], &colours[i], 3);
        palette.clarity[i] = i < alpha_count ? (uint8_t)(UINT8_MAX - alphas[i]) : 0;
    }
    return palette;
}

static void read_picture(png_structp png, png_infop info, reader *in)
{
    gn_decoding *job = in->job;
    png_set_read_fn(png, in, read_bytes);
    png_read_info(png, info);
    png_bytep exif = NULL;
    png_uint_32 exif_size = 0;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        job->orientation = gn_exif_orientation(exif, exif_size);

    bool indexed = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
    gn_palette palette = read_palette(png, info);
    if (indexed)
        png_set_packing(png);
    else
        png_set_expand(png);
    if (LITTLE_ENDIAN_HOST)
        png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (!gn_decoding_begin(job, png_get_image_width(png, info), png_get_image_height(png, info),
                           indexed ? gn_palette_channels(&palette) : png_get_channels(png, info),
                           png_get_bit_depth(png, info)))
        return;

    gn_image rows = indexed ? gn_image_new(job->image.width, job->image.height, 1, 8) : job->image;
    in->indices = indexed ? rows.pixels : NULL;
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < rows.height; y++)
            png_read_row(png, gn_image_at(&rows, 0, y), NULL);
    if (indexed)
        gn_palette_expand(&palette, rows.pixels, rows.width * rows.height, job->image.channels,
                          job->image.pixels);
}

/* Apart from its caller, so that the jump spoils none of that one's variables. */
static __attribute__((noinline)) void read_guarded(png_structp png, png_infop info, reader *in)
{
    if (setjmp(png_jmpbuf(png)) == 0)
        read_picture(png, info, in);
}

bool gn_decode_png(gn_decoding *job)
{
    reader in = {job};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &in, on_read_error, on_warning);
    png_infop info = png_create_info_struct(png);
    GN_ASSERT(png && info);
    read_guarded(png, info, &in);
    png_charp name = NULL;
    png_bytep profile = NULL;
    png_uint_32 profile_size = 0;
    png_get_iCCP(png, info, &name, &(int){0}, &profile, &profile_size);
    gn_decoding_to_srgb(job, profile, profile_size);
    png_destroy_read_struct(&png, &info, NULL);
    free(in.indices);
    return gn_decoding_ok(job);
}

static void on_write_error(png_structp png, png_const_charp message)
{
    (void)png;
    gn_die("cannot make a PNG picture: %s.", message);
}

static void *encode(const gn_image *image, const char *software, size_t *size)
{
    static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGBA};
    GN_ASSERT(image->channels >= 1 && image->channels <= 4 && image->depth <= 16);
    char *bytes = NULL;
    FILE *out = open_memstream(&bytes, size);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_write_error, NULL);
    png_infop info = png_create_info_struct(png);
    GN_ASSERT(out && png && info);
    png_init_io(png, out);
    /* Devices wait while sample sheets are written, so speed counts for more than size. */
    png_set_compression_level(png, 2);
    png_set_filter(png, 0, PNG_FILTER_PAETH);
    png_set_IHDR(png, info, (png_uint_32)image->width, (png_uint_32)image->height, image->depth,
                 types[image->channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_text text = {
        .compression = PNG_TEXT_COMPRESSION_NONE, .key = "Software", .text = (char *)software};
    png_set_text(png, info, &text, 1);
    png_write_info(png, info);
    if (LITTLE_ENDIAN_HOST)
        png_set_swap(png);
    for (int y = 0; y < image->height; y++)
        png_write_row(png, gn_image_at(image, 0, y));
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    if (fclose(out) != 0)
        on_write_error(NULL, "out of memory");
    return bytes;
}

void *gn_image_encode_png(const gn_image *image, size_t *size)
{
    return encode(image, GN_BY_GANGLION, size);
}

bool gn_image_save_png(const gn_image *image, const char *path, gn_error *err)
{
    return gn_image_save_png_by(image, GN_BY_GANGLION, path, err);
}

bool gn_image_save_png_by(const gn_image *image, const char *software, const char *path,
                          gn_error *err)
{
    size_t size = 0;
    void *bytes = encode(image, software, &size);
    bool saved = gn_write_file(path, bytes, size, err);
    free(bytes);
    return saved;
}
