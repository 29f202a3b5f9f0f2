/* convert.c: a picture's channels and type, and its missing values. */
#include <math.h>

#include "base/memory.h"
#include "image/codec.h"
#include "image/values.h"

static size_t pixel_count(const gn_image *image)
{
    return (size_t)image->width * (size_t)image->height;
}

static uint32_t white_of(const gn_image *image)
{
    return image->meaning.bits ? (1U << image->meaning.bits) - 1 : gn_white(image->depth);
}

static void set_value(gn_image *image, size_t index, float value)
{
    if (image->depth == 32)
        ((float *)image->pixels)[index] = value;
    else
        gn_set_level(image->pixels, image->depth, index,
                     (uint32_t)(fminf(fmaxf(value, 0), (float)gn_white(image->depth)) + 0.5F));
}

static void read_rgba(const gn_image *image, size_t pixel, uint32_t rgba[4])
{
    size_t at = pixel * (size_t)image->channels;
    for (size_t c = 0; c < 3; c++)
        rgba[c] = gn_level(image->pixels, image->depth, at + (image->channels < 3 ? 0 : c));
    rgba[3] = image->channels % 2
                  ? white_of(image)
                  : gn_level(image->pixels, image->depth, at + (size_t)image->channels - 1);
}

static void convert_colours(const gn_image *old, gn_image *image)
{
    uint32_t white = white_of(old), v[4];
    for (size_t i = 0, out = 0; i < pixel_count(old); i++) {
        read_rgba(old, i, v);
        if (image->channels % 2 && v[3] != white)
            for (int c = 0; c < 3; c++)
                v[c] = (v[c] * v[3] + white / 2) / white + white - v[3];
        if (image->channels < 3) {
            v[0] = (19595 * v[0] + 38470 * v[1] + 7471 * v[2] + 32768) >> 16;
            v[1] = v[3];
        }
        for (int c = 0; c < image->channels; c++)
            gn_set_level(image->pixels, image->depth, out++, v[c]);
    }
}

static void convert_bands(const gn_image *old, gn_image *image)
{
    size_t has = (size_t)old->channels, wanted = (size_t)image->channels;
    for (size_t i = 0; i < pixel_count(old); i++) {
        for (size_t c = 0; c < wanted && (c < has || has == 1); c++) {
            float x = gn_value_at(old->pixels, old->depth, i * has + c % has);
            if (has == 3 && wanted == 1)
                x = 0.299F * x + 0.587F * gn_value_at(old->pixels, old->depth, i * 3 + 1) +
                    0.114F * gn_value_at(old->pixels, old->depth, i * 3 + 2);
            set_value(image, i * wanted + c, x);
        }
    }
}

static void convert_channels(gn_image *image, int channels)
{
    if (image->channels == channels)
        return;
    gn_image old = *image;
    *image = gn_image_new(old.width, old.height, channels, old.depth);
    image->meaning = old.meaning;
    if (gn_image_has_bands(&old) || channels > 4)
        convert_bands(&old, image);
    else
        convert_colours(&old, image);
    gn_image_free(&old);
}

/* Keeps the values as they are. */
static void retype(gn_image *image, int depth)
{
    gn_values to = {.depth = depth, .range = {0, 1}};
    if (image->depth != depth)
        gn_image_rescale(image, to.range, &to);
}

static void convert_depth(gn_image *image, int depth, gn_range from)
{
    if (image->depth == depth || depth == 32 || (image->depth == 32 && depth == 16)) {
        retype(image, depth);
        return;
    }
    gn_values to = gn_plain_values(depth), own = {.depth = 32, .integer = image->meaning.integer};
    int64_t missing = 0;
    if (from.black == from.white || image->depth == 8)
        from = image->depth < 32
                   ? (gn_range){0, white_of(image)}
                   : gn_range_for(&own, gn_spread_of_set(
                                            (gn_spread[]){gn_image_spread(image, &missing)}, 1));
    gn_image_rescale(image, from, &to);
}

void gn_image_convert(gn_image *image, int channels, int depth)
{
    convert_channels(image, channels);
    convert_depth(image, depth, (gn_range){0});
}

int64_t gn_image_fill_missing(gn_image *image, const float *no_data, float fill)
{
    const float beyond_measure = 1e30F; /* GDAL's and netCDF's marks, and infinity */
    float own = image->meaning.has_no_data ? image->meaning.no_data : NAN;
    float given = no_data ? *no_data : NAN;
    int64_t filled = 0;
    if (image->depth < 32 && isnan(own) && isnan(given))
        return 0;
    if (isnan(fill))
        retype(image, 32);
    for (size_t i = 0, count = gn_image_values(image); i < count; i++) {
        float x = gn_value_at(image->pixels, image->depth, i);
        if (x == own || x == given || !(fabsf(x) < beyond_measure)) {
            set_value(image, i, fill);
            filled++;
        }
    }
    image->meaning.has_no_data = false;
    return filled;
}

void gn_image_conform(gn_image *image, const gn_fit *fit)
{
    gn_image_fill_missing(image, fit->has_no_data ? &fit->no_data : NULL, fit->fill);
    convert_channels(image, fit->channels);
    if (fit->label_map && fit->depth > image->depth)
        retype(image, fit->depth);
    convert_depth(image, fit->depth, fit->from);
}

void gn_image_clear(gn_image *image, float value)
{
    for (size_t i = 0, count = gn_image_values(image); i < count; i++)
        set_value(image, i, value);
}
