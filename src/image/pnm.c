/* pnm.c: reading Netpbm: P1 to P3 are bits, greys and colours as text, and P4 to P6 as bytes. */
#include <ctype.h>

#include "base/memory.h"
#include "image/codec.h"

typedef struct {
    const uint8_t *at, *end;
} cursor;

/* The next number, of at most `digits` digits; -1 if there is none. */
static int64_t read_number(cursor *in, int digits)
{
    for (bool comment = false; in->at < in->end; in->at++) {
        comment = *in->at == '#' || (comment && *in->at != '\n' && *in->at != '\r');
        if (!comment && !isspace(*in->at))
            break;
    }
    int64_t value = -1;
    for (; digits > 0 && in->at < in->end && isdigit(*in->at); digits--)
        value = GN_MAX(value, 0) * 10 + (*in->at++ - '0');
    return value;
}

static int64_t read_sample(cursor *in, char kind, const gn_image *image, size_t index)
{
    size_t width = (size_t)image->width, x = index % width, size = (size_t)image->depth / 8;
    if (kind <= '3')
        return read_number(in, kind == '1' ? 1 : 12);
    if (kind == '4')
        return in->at[index / width * ((width + 7) / 8) + x / 8] >> (7 - x % 8) & 1;
    return gn_unpack(in->at + index * size, (int)size, true);
}

bool gn_decode_pnm(gn_decoding *job)
{
    cursor in = {job->bytes + 2, job->bytes + job->size};
    char kind = (char)job->bytes[1];
    bool bits = kind == '1' || kind == '4';
    int64_t width = read_number(&in, 12), height = read_number(&in, 12);
    int64_t top = bits ? 1 : read_number(&in, 12);
    if (top < 1 || top > UINT16_MAX || in.at == in.end)
        return gn_fail(job->err, "its header is damaged");
    in.at++;
    gn_image *image = &job->image;
    if (!gn_decoding_begin(job, width, height, kind == '3' || kind == '6' ? 3 : 1,
                           top > UINT8_MAX ? 16 : 8))
        return gn_decoding_ok(job);

    size_t count = (size_t)(width * height * image->channels);
    size_t least = kind == '4'   ? (size_t)(gn_ceil_div(width, 8) * height)
                   : kind <= '3' ? count
                                 : gn_image_bytes(image);
    if (least > (size_t)(in.end - in.at))
        return gn_decoding_cut_short(job);
    if (kind >= '5' && top == UINT8_MAX) {
        memcpy(image->pixels, in.at, count);
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t value = read_sample(&in, kind, image, i);
        if (value < 0 || value > top)
            return gn_fail(job->err, "its pixels are damaged or cut short");
        value = bits ? 1 - value : value;
        gn_set_level(image->pixels, image->depth, i,
                     (uint32_t)((value * gn_white(image->depth) + top / 2) / top));
    }
    return true;
}
