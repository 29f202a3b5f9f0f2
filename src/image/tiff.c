/* tiff.c: reading the first page of a TIFF with libtiff. Grey, RGB and CMYK samples of 8 or 16 bits
 * are taken as they are stored; every other kind goes through the library's 8-bit RGBA. */
#include <pthread.h>
#include <stdio.h>
#include <tiffio.h>

#include "base/memory.h"
#include "image/codec.h"

typedef struct {
    gn_decoding *job;
    uint64_t at;
} reader;

typedef struct {
    uint32_t width, height;
    uint16_t bits, samples, photometric, planar;
    int colours;    /* samples before any alpha: 1, 3 or 4; 0 if not one of the plain kinds */
    uint16_t alpha; /* the first extra sample's meaning */
} page;

/* The library's handlers are global, so each thread keeps its own last complaint. */
static _Thread_local char complaint[256];

static GN_PRINTF(2, 0) void on_error(const char *module, const char *format, va_list values)
{
    (void)module;
    (void)vsnprintf(complaint, sizeof complaint, format, values);
}

static void install_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

static bool fail(gn_decoding *job)
{
    return gn_fail(job->err, "%s", *complaint ? complaint : "the file is damaged");
}

static tmsize_t read_bytes(thandle_t handle, void *out, tmsize_t wanted)
{
    reader *in = handle;
    if (in->at >= in->job->size)
        return 0;
    size_t count = GN_MIN((size_t)wanted, in->job->size - in->at);
    memcpy(out, in->job->bytes + in->at, count);
    in->at += count;
    return (tmsize_t)count;
}

static toff_t size_of(thandle_t handle)
{
    return ((reader *)handle)->job->size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    reader *in = handle;
    in->at = offset + (whence == SEEK_CUR ? in->at : whence == SEEK_END ? size_of(in) : 0);
    return in->at;
}

static int close_nothing(thandle_t handle)
{
    (void)handle;
    return 0;
}

static bool is_grey(const page *p)
{
    return p->photometric == PHOTOMETRIC_MINISBLACK || p->photometric == PHOTOMETRIC_MINISWHITE;
}

static bool read_page(TIFF *tiff, gn_decoding *job, page *p)
{
    uint16_t number_format = 0, orientation = 0, extra_count = 0, *extras = NULL;
    uint32_t subfile = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &p->width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &p->height);
    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &subfile);
    TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &p->bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &p->samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &p->planar);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &number_format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    if (!TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &p->photometric))
        p->photometric = p->samples < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB;
    job->orientation = orientation;
    p->alpha = extra_count > 0 ? extras[0] : EXTRASAMPLE_UNSPECIFIED;

    static const char way_out[] = "store such data as the array /images of an HDF5 file";
    if (subfile & FILETYPE_REDUCEDIMAGE)
        return gn_fail(job->err, "its first page is a preview, as in a camera's raw file");
    if (number_format != SAMPLEFORMAT_UINT && number_format != SAMPLEFORMAT_VOID)
        return gn_fail(job->err, "signed or floating-point samples have no fixed white; %s",
                       way_out);
    if (p->samples > (is_grey(p) ? 2 : 4 + (p->photometric == PHOTOMETRIC_SEPARATED)))
        return gn_fail(job->err, "it has %d channels; %s", p->samples, way_out);

    p->colours = is_grey(p)                                ? 1
                 : p->photometric == PHOTOMETRIC_RGB       ? 3
                 : p->photometric == PHOTOMETRIC_SEPARATED ? 4
                                                           : 0;
    if (p->samples <= p->colours)
        p->alpha = EXTRASAMPLE_UNSPECIFIED;
    if ((p->bits != 8 && p->bits != 16) || p->samples < p->colours)
        p->colours = 0;
    return true;
}

/* Copies a strip or tile, which holds all samples or those of `plane`, to its place. */
static void place_block(const gn_image *block, int left, int top, int plane, gn_image *stored)
{
    gn_box box = {0, 0, GN_MIN(block->width, stored->width - left),
                  GN_MIN(block->height, stored->height - top)};
    if (block->channels == stored->channels) {
        gn_image_paste(stored, left, top, block, box);
        return;
    }
    for (int y = 0; y < box.height; y++)
        for (int x = 0; x < box.width; x++)
            gn_set_level(gn_image_at(stored, left + x, top + y), stored->depth, (size_t)plane,
                         gn_level(gn_image_at(block, x, y), block->depth, 0));
}

static bool read_blocks(TIFF *tiff, const page *p, gn_image *stored)
{
    bool tiled = TIFFIsTiled(tiff), read = true;
    uint32_t width = p->width, height = 0;
    TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &width);
    TIFFGetFieldDefaulted(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &height);
    height = tiled ? height : GN_MIN(height, p->height);
    if (width < 1 || height < 1 || width > GN_IMAGE_MAX_SIDE || height > GN_IMAGE_MAX_SIDE)
        return false;
    int planes = p->planar == PLANARCONFIG_SEPARATE ? p->samples : 1;
    gn_image block = gn_image_new((int)width, (int)height, p->samples / planes, p->bits);
    uint32_t index = 0;
    for (int plane = 0; plane < planes; plane++) {
        for (int top = 0; top < stored->height; top += block.height) {
            for (int left = 0; read && left < stored->width; left += block.width) {
                int rows = GN_MIN(block.height, stored->height - top);
                tmsize_t size = (tmsize_t)gn_row_bytes(&block) * rows;
                read = (tiled ? TIFFReadEncodedTile
                              : TIFFReadEncodedStrip)(tiff, index++, block.pixels, size) == size;
                if (read)
                    place_block(&block, left, top, plane, stored);
            }
        }
    }
    gn_image_free(&block);
    return read;
}

static void interpret(const page *p, const gn_image *stored, gn_image *image)
{
    bool ink = p->colours == 4;
    int depth = image->depth, colours = GN_MIN(p->colours, 3);
    uint32_t white = gn_white(depth);
    uint32_t invert = ink || p->photometric == PHOTOMETRIC_MINISWHITE ? white : 0;
    size_t in = 0, out = 0, count = (size_t)p->width * p->height;
    for (size_t i = 0; i < count; i++, in += p->samples) {
        uint32_t light = ink ? white - gn_level(stored->pixels, depth, in + 3) : white;
        for (size_t c = 0; c < (size_t)colours; c++) {
            uint32_t level = gn_level(stored->pixels, depth, in + c) ^ invert;
            gn_set_level(image->pixels, depth, out++, gn_level_product(level, light, depth));
        }
        if (image->channels > colours)
            gn_set_level(image->pixels, depth, out++,
                         gn_level(stored->pixels, depth, in + (size_t)p->colours));
    }
    if (p->alpha == EXTRASAMPLE_ASSOCALPHA)
        gn_image_unpremultiply(image);
}

static bool read_plain(TIFF *tiff, const page *p, gn_decoding *job)
{
    int channels = GN_MIN(p->colours, 3) + (p->alpha != EXTRASAMPLE_UNSPECIFIED);
    if (!gn_decoding_begin(job, p->width, p->height, channels, p->bits))
        return gn_decoding_ok(job);
    gn_image stored = gn_image_new(job->image.width, job->image.height, p->samples, p->bits);
    bool read = read_blocks(tiff, p, &stored) || fail(job);
    if (read)
        interpret(p, &stored, &job->image);
    gn_image_free(&stored);
    return read;
}

static bool read_converted(TIFF *tiff, const page *p, gn_decoding *job)
{
    char reason[1024];
    TIFFRGBAImage rgba;
    if (!TIFFRGBAImageBegin(&rgba, tiff, true, reason))
        return gn_fail(job->err, "%s", reason);
    rgba.req_orientation = rgba.orientation; /* as stored: the library flips, but cannot turn */
    if (gn_decoding_begin(job, p->width, p->height, is_grey(p) ? 1 : 3, 8)) {
        size_t count = (size_t)p->width * p->height;
        uint32_t *words = GN_NEW(uint32_t, count);
        uint8_t *out = job->image.pixels;
        bool read = TIFFRGBAImageGet(&rgba, words, p->width, p->height) || fail(job);
        for (size_t i = 0; read && i < count; i++)
            for (int c = 0; c < job->image.channels; c++)
                *out++ = (uint8_t)(words[i] >> 8 * c);
        free(words);
    }
    TIFFRGBAImageEnd(&rgba);
    return gn_decoding_ok(job);
}

bool gn_decode_tiff(gn_decoding *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    *complaint = '\0';
    reader in = {job};
    /* Opened for reading, the file never calls its writing function. */
    TIFF *tiff = TIFFClientOpen("TIFF", "rm", &in, read_bytes, read_bytes, seek, close_nothing,
                                size_of, NULL, NULL);
    if (!tiff)
        return fail(job);
    page p = {0};
    bool read =
        read_page(tiff, job, &p) && (p.colours ? read_plain : read_converted)(tiff, &p, job);
    TIFFClose(tiff);
    return read;
}
