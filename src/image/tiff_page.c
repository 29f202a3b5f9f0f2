/* tiff_page.c: one page of a TIFF. Grey, RGB, CMYK and bands of 8 bits or more are taken as they
 * are stored; every other kind goes through the library's 8-bit RGBA. */
#include <math.h>

#include "image/numbers.h"
#include "image/tiff_parts.h"

enum { GDAL_NO_DATA_TAG = 42113 };

typedef struct {
    uint32_t width, height;
    uint16_t bits, samples, photometric, planar;
    int colours;         /* samples before any others: 1, 3 or 4; 0 if not a plain kind */
    uint16_t alpha;      /* the meaning of the one extra sample, if it is alpha */
    gn_number_type type; /* of a sample, once its bits are unpacked */
    gn_meaning meaning;
} page;

static bool is_grey(const page *p)
{
    return p->photometric == PHOTOMETRIC_MINISBLACK || p->photometric == PHOTOMETRIC_MINISWHITE;
}

/* libtiff knows the tag in some versions, and in others gives it with a count. */
static void read_no_data(TIFF *tiff, gn_meaning *meaning)
{
    const TIFFField *field = TIFFFindField(tiff, GDAL_NO_DATA_TAG, TIFF_ASCII);
    const char *text = NULL;
    uint32_t count = UINT8_MAX;
    if (field && !TIFFFieldPassCount(field))
        TIFFGetField(tiff, GDAL_NO_DATA_TAG, &text);
    else if (field && TIFFFieldReadCount(field) == TIFF_VARIABLE2)
        TIFFGetField(tiff, GDAL_NO_DATA_TAG, &count, &text);
    gn_text copy = gn_textf("%.*s", (int)GN_MIN(count, UINT8_MAX), text ? text : "");
    char *end = NULL;
    meaning->no_data = (float)strtod(copy.s, &end);
    meaning->has_no_data = end > copy.s;
}

static bool choose_type(TIFF *tiff, page *p, gn_error *err)
{
    uint16_t format = 0;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &format);
    if (format == SAMPLEFORMAT_COMPLEXINT || format == SAMPLEFORMAT_COMPLEXIEEEFP)
        return gn_fail(err, "it holds complex numbers; save their parts, or their size, as bands");
    p->type.kind = format == SAMPLEFORMAT_INT ? 'i' : format == SAMPLEFORMAT_IEEEFP ? 'f' : 'u';
    p->type.bytes = p->bits <= 8 ? 1 : p->bits <= 16 ? 2 : p->bits <= 32 ? 4 : 8;
    bool packed = p->bits != 8 * p->type.bytes;
    if (!gn_number_type_known(p->type) || (packed && (p->type.kind == 'f' || p->bits > 32)))
        return gn_fail(err, "its samples have %d bits; save them with 8, 16, 32 or 64", p->bits);
    p->meaning.integer = gn_number_integer(p->type);
    p->meaning.bits = packed && gn_number_depth(p->type) == 16 ? p->bits : 0;
    return true;
}

static bool read_page(const gn_tiff_page *at, gn_decoding *job, page *p)
{
    TIFF *tiff = at->tiff;
    uint16_t orientation = 0, extra_count = 0, *extras = NULL;
    uint32_t slices = 1;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &p->width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &p->height);
    TIFFGetField(tiff, TIFFTAG_IMAGEDEPTH, &slices);
    TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &p->bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &p->samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &p->planar);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    if (!TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &p->photometric))
        p->photometric = p->samples == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK;
    if (at->order->from_imagej && p->photometric == PHOTOMETRIC_PALETTE)
        p->photometric = PHOTOMETRIC_MINISBLACK;
    job->orientation = orientation;
    if (slices > 1 && !job->as_0_1_0)
        return gn_fail(job->err, "a page holds a volume; save each slice as a page");

    p->colours = is_grey(p)                                ? 1
                 : p->photometric == PHOTOMETRIC_RGB       ? 3
                 : p->photometric == PHOTOMETRIC_SEPARATED ? 4
                                                           : 0;
    if (p->samples < p->colours || (p->bits < 8 && p->samples == 1))
        p->colours = 0;
    if (p->samples == p->colours + 1 && extra_count > 0)
        p->alpha = extras[0];
    if (p->colours == 0)
        return true;
    if (!job->as_0_1_0)
        read_no_data(tiff, &p->meaning);
    return choose_type(tiff, p, job->err);
}

/* Samples of other widths follow each other from the highest bit down, but the library has put
 * those of three bytes in this machine's order. Unsigned ones of under 8 bits span a byte. */
static void unpack_row(const uint8_t *in, const page *p, size_t count, void *out)
{
    uint64_t held = 0, top = (uint64_t)1 << p->bits;
    int spare = 0;
    for (size_t i = 0; i < count; i++) {
        for (; spare < p->bits; spare += 8)
            held = held << 8 | *in++;
        spare -= p->bits;
        uint64_t x = held >> spare & (top - 1);
        if (p->bits == 24)
            x = gn_unpack(in - 3, 3, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
        if (p->type.kind == 'i')
            x -= x >= top / 2 ? top : 0;
        else if (p->bits < 8)
            x = x * UINT8_MAX / GN_MAX(top - 1, 1);
        if (p->type.bytes == 4)
            ((uint32_t *)out)[i] = (uint32_t)x;
        else
            gn_set_level(out, 8 * p->type.bytes, i, (uint32_t)x);
    }
}

/* A strip or tile, which holds all samples or those of one plane. */
typedef struct {
    gn_box box; /* the part that lies in the picture */
    int plane, samples;
    size_t row_bytes;
    uint8_t *bytes;
    void *unpacked; /* one row */
} block;

static bool read_block(TIFF *tiff, const page *p, const block *b, uint32_t index, gn_image *stored)
{
    tmsize_t size = (tmsize_t)b->row_bytes * b->box.height;
    /* GDAL leaves out blocks that hold no data. */
    bool absent = TIFFGetStrileByteCount(tiff, index) == 0 && !TIFFGetStrileOffset(tiff, index);
    if (!absent && (TIFFIsTiled(tiff) ? TIFFReadEncodedTile
                                      : TIFFReadEncodedStrip)(tiff, index, b->bytes, size) != size)
        return false;
    size_t count = (size_t)b->box.width * (size_t)b->samples;
    size_t step = (size_t)(stored->channels / b->samples);
    float mark = p->meaning.no_data;
    for (int y = 0; y < b->box.height; y++) {
        const void *row = b->bytes + (size_t)y * b->row_bytes;
        void *out = (char *)gn_image_at(stored, b->box.left, b->box.top + y) +
                    (ptrdiff_t)b->plane * (stored->depth / 8);
        if (!absent && b->unpacked)
            unpack_row(row, p, count, b->unpacked);
        if (!absent)
            gn_numbers_to_values(b->unpacked ? b->unpacked : row, 1, p->type, count, out, step);
        for (size_t i = 0; absent && i < count; i++) {
            if (stored->depth == 32)
                ((float *)out)[i * step] = mark;
            else if (mark > 0 && mark <= UINT16_MAX)
                gn_set_level(out, stored->depth, i * step, (uint32_t)mark);
        }
    }
    return true;
}

static bool read_blocks(TIFF *tiff, const page *p, gn_image *stored)
{
    bool tiled = TIFFIsTiled(tiff), read = true;
    uint32_t width = p->width, height = 0, index = 0;
    TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &width);
    TIFFGetFieldDefaulted(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &height);
    height = tiled ? height : GN_MIN(height, p->height);
    int planes = p->planar == PLANARCONFIG_SEPARATE ? p->samples : 1;
    block b = {.samples = p->samples / planes};
    if (!gn_image_check_size(width, height, b.samples, stored->depth, &(gn_error){0}))
        return false;
    b.row_bytes = ((size_t)width * (size_t)b.samples * p->bits + 7) / 8;
    b.bytes = gn_alloc(b.row_bytes, GN_MIN(height, p->height));
    if (p->bits != 8 * p->type.bytes)
        b.unpacked = GN_NEW(uint32_t, (size_t)width * (size_t)b.samples);
    for (; b.plane < planes; b.plane++) {
        for (int top = 0; read && top < stored->height; top += (int)height) {
            for (int left = 0; read && left < stored->width; left += (int)width) {
                b.box = (gn_box){.left = left,
                                 .top = top,
                                 .width = GN_MIN((int)width, stored->width - left),
                                 .height = GN_MIN((int)height, stored->height - top)};
                read = read_block(tiff, p, &b, index++, stored);
            }
        }
    }
    free(b.unpacked);
    free(b.bytes);
    return read;
}

static void use_profile(TIFF *tiff, gn_decoding *job)
{
    uint32_t size = 0;
    const void *profile = NULL;
    TIFFGetField(tiff, TIFFTAG_ICCPROFILE, &size, &profile);
    gn_decoding_to_srgb(job, profile, size);
}

/* Of whole numbers. */
static void invert_grey(gn_image *image)
{
    uint32_t white = image->meaning.bits ? (1U << image->meaning.bits) - 1 : gn_white(image->depth);
    for (size_t i = 0; i < gn_image_values(image); i += (size_t)image->channels)
        gn_set_level(image->pixels, image->depth, i,
                     gn_level(image->pixels, image->depth, i) ^ white);
}

static void drop_last_channel(gn_image *image)
{
    size_t step = gn_pixel_bytes(image), count = (size_t)image->width * (size_t)image->height;
    image->channels--;
    size_t size = gn_pixel_bytes(image);
    for (size_t i = 0; image->pixels && i < count; i++)
        memmove((char *)image->pixels + i * size, (char *)image->pixels + i * step, size);
}

static bool read_plain(const gn_tiff_page *at, const page *p, gn_decoding *job)
{
    gn_image *image = &job->image;
    int depth = gn_number_depth(p->type), extras = p->samples - p->colours;
    bool spare = extras > 0 && p->alpha == EXTRASAMPLE_UNSPECIFIED;
    job->ink = p->colours == 4 && depth < 32 && !p->meaning.bits && extras <= 1;
    if (gn_decoding_begin(job, p->width, p->height, p->samples, depth)) {
        *at->shift = at->pixel_shift;
        if (!read_blocks(at->tiff, p, image))
            return gn_tiff_fail(job->err);
    }
    if (!gn_decoding_ok(job))
        return false;
    image->meaning = p->meaning;
    if (spare && extras == 1 && (job->ink || job->as_0_1_0))
        drop_last_channel(image);
    else
        image->meaning.bands = spare || (p->colours == 4 && !job->ink);
    if (image->pixels && p->photometric == PHOTOMETRIC_MINISWHITE && depth < 32 &&
        !image->meaning.bands && !image->meaning.has_no_data)
        invert_grey(image);
    use_profile(at->tiff, job);
    if (image->pixels && p->alpha == EXTRASAMPLE_ASSOCALPHA && gn_image_has_alpha(image) &&
        !image->meaning.bits)
        gn_image_unpremultiply(image);
    return gn_decoding_ok(job);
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
        bool read = TIFFRGBAImageGet(&rgba, words, p->width, p->height) || gn_tiff_fail(job->err);
        for (size_t i = 0; read && i < count; i++)
            for (int c = 0; c < job->image.channels; c++)
                *out++ = (uint8_t)(words[i] >> 8 * c);
        free(words);
    }
    TIFFRGBAImageEnd(&rgba);
    use_profile(tiff, job);
    return gn_decoding_ok(job);
}

static void restore_sign(gn_image *image)
{
    if (image->pixels)
        gn_image_convert(image, image->channels, 32);
    image->depth = 32;
    image->meaning.integer = GN_INT16;
    for (size_t i = 0; image->pixels && i < gn_image_values(image); i++)
        ((float *)image->pixels)[i] += INT16_MIN;
}

bool gn_tiff_decode_page(const gn_tiff_page *at, gn_decoding *job)
{
    page p = {0};
    bool read = read_page(at, job, &p) &&
                (p.colours ? read_plain(at, &p, job) : read_converted(at->tiff, &p, job));
    if (read && at->order->offset_int16 && job->image.depth == 16)
        restore_sign(&job->image);
    return read;
}
