/* bmp.c: reading BMP: palettes, bit fields and run lengths, with the Windows and OS/2 headers. */
#include "base/memory.h"
#include "image/codec.h"

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40, ALPHA_HEADER = 56 };
enum { PLAIN, RUNS_8, RUNS_4, FIELDS, ALPHA_FIELDS = 6 };

typedef struct {
    size_t header, start; /* the info header's length; where the pixels begin */
    int64_t width, height;
    bool top_down;
    int bits;
    uint32_t compression;
    uint32_t masks[4];
    gn_palette palette;
} bitmap;

/* What lies past the end reads as 0. */
static uint32_t field(const gn_decoding *job, size_t at, int bytes)
{
    return at + (size_t)bytes <= job->size ? gn_unpack(job->bytes + at, bytes, false) : 0;
}

static void read_colours(const gn_decoding *job, bitmap *b)
{
    bool core = b->header == CORE_HEADER;
    if (b->bits <= 8) {
        size_t entry = core ? 3 : 4, used = core ? 0 : field(job, 46, 4);
        for (size_t i = 0; i < (size_t)1 << b->bits && (used == 0 || i < used); i++)
            for (size_t c = 0; c < 3; c++)
                b->palette.rgb[i][c] =
                    (uint8_t)field(job, FILE_HEADER + b->header + i * entry + 2 - c, 1);
    } else if (b->compression == PLAIN) {
        int each = b->bits == 16 ? 5 : 8;
        for (int c = 0; c < 3; c++)
            b->masks[c] = ((1U << each) - 1) << (2 - c) * each;
    } else {
        size_t count = b->header >= ALPHA_HEADER || b->compression == ALPHA_FIELDS ? 4 : 3;
        for (size_t c = 0; c < count; c++)
            b->masks[c] = field(job, FILE_HEADER + INFO_HEADER + 4 * c, 4);
    }
}

static bool read_header(gn_decoding *job, bitmap *b)
{
    b->start = field(job, 10, 4);
    b->header = field(job, FILE_HEADER, 4);
    if (job->size < FILE_HEADER + b->header)
        return gn_decoding_cut_short(job);
    bool core = b->header == CORE_HEADER;
    b->width = core ? (int32_t)field(job, 18, 2) : (int32_t)field(job, 18, 4);
    b->height = core ? (int32_t)field(job, 20, 2) : (int32_t)field(job, 22, 4);
    b->top_down = b->height < 0;
    b->height = llabs(b->height);
    b->bits = (int)field(job, core ? 24 : 28, 2);
    b->compression = core ? PLAIN : field(job, 30, 4);

    int bits = b->bits;
    bool words = bits == 16 || bits == 32;
    bool known = b->compression == PLAIN
                     ? words || bits == 24 || bits == 8 || bits == 4 || bits == 2 || bits == 1
                 : b->compression == RUNS_8 ? bits == 8
                 : b->compression == RUNS_4
                     ? bits == 4
                     : words && (b->compression == FIELDS || b->compression == ALPHA_FIELDS);
    if (!known || (!core && b->header < INFO_HEADER))
        return gn_fail(job->err, "compression %u at %d bits is not read", b->compression, bits);
    read_colours(job, b);
    return true;
}

static uint8_t *row_of(const bitmap *b, const gn_image *image, int64_t stored_row)
{
    return gn_image_at(image, 0, (int)(b->top_down ? stored_row : b->height - 1 - stored_row));
}

static uint8_t index_at(const uint8_t *bytes, size_t i, int bits)
{
    size_t bit = i * (size_t)bits;
    return (uint8_t)(bytes[bit / 8] >> (8 - (size_t)bits - bit % 8) & ((1 << bits) - 1));
}

static uint8_t masked(uint32_t word, uint32_t mask)
{
    return mask ? (uint8_t)(((uint64_t)(word & mask) * UINT8_MAX + mask / 2) / mask) : 0;
}

/* Fills `out` with colours, or with indices where there is a palette. */
static bool read_rows(gn_decoding *job, const bitmap *b, gn_image *out)
{
    size_t length = (size_t)gn_ceil_div(b->width * b->bits, 8), stride = (length + 3) / 4 * 4;
    if (b->start + stride * (size_t)(b->height - 1) + length > job->size)
        return gn_decoding_cut_short(job);
    for (int y = 0; y < out->height; y++) {
        const uint8_t *in = job->bytes + b->start + (size_t)y * stride;
        uint8_t *pixel = row_of(b, out, y);
        for (size_t x = 0; x < (size_t)out->width; x++) {
            for (size_t c = 0; c < (size_t)out->channels; c++) {
                if (b->bits <= 8)
                    *pixel++ = index_at(in, x, b->bits);
                else if (b->bits == 24)
                    *pixel++ = in[3 * x + 2 - c];
                else
                    *pixel++ = masked(gn_unpack(in + x * (size_t)b->bits / 8, b->bits / 8, false),
                                      b->masks[c]);
            }
        }
    }
    return true;
}

/* Pairs of bytes: a count and what to repeat, or 0 and one of these, or 0 and a literal count. */
enum { END_OF_ROW, END_OF_PICTURE, SKIP };

static bool read_runs(gn_decoding *job, const bitmap *b, gn_image *out)
{
    int64_t x = 0, y = 0;
    for (size_t at = b->start; y < b->height;) {
        if (at + 2 > job->size)
            return gn_decoding_cut_short(job);
        size_t repeats = job->bytes[at], code = job->bytes[at + 1];
        at += 2;
        if (repeats == 0 && code == END_OF_PICTURE)
            break;
        if (repeats == 0 && code == END_OF_ROW) {
            x = 0;
            y++;
        } else if (repeats == 0 && code == SKIP) {
            x += field(job, at, 1);
            y += field(job, at + 1, 1);
            at += 2;
        } else {
            const uint8_t *values = job->bytes + at - (repeats ? 1 : 0);
            at += repeats ? 0 : (code * (size_t)b->bits + 15) / 16 * 2;
            if (at > job->size)
                return gn_decoding_cut_short(job);
            for (size_t i = 0; i < (repeats ? repeats : code) && x < b->width; i++)
                row_of(b, out, y)[x++] =
                    index_at(values, repeats ? i % (size_t)(8 / b->bits) : i, b->bits);
        }
    }
    return true;
}

bool gn_decode_bmp(gn_decoding *job)
{
    bitmap b = {0};
    if (!read_header(job, &b))
        return false;
    int channels = b.bits <= 8 ? gn_palette_channels(&b.palette) : b.masks[3] ? 4 : 3;
    if (!gn_decoding_begin(job, b.width, b.height, channels, 8))
        return gn_decoding_ok(job);
    if (b.bits > 8)
        return read_rows(job, &b, &job->image);

    gn_image indices = gn_image_new(job->image.width, job->image.height, 1, 8);
    bool read = (b.compression == PLAIN ? read_rows : read_runs)(job, &b, &indices);
    if (read)
        gn_palette_expand(&b.palette, indices.pixels, indices.width * indices.height, channels,
                          job->image.pixels);
    gn_image_free(&indices);
    return read;
}
