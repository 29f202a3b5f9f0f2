/* pixels.c: making and arranging pictures. */
#include "base/memory.h"
#include "image/codec.h"

gn_image gn_image_new(int width, int height, int channels, int depth)
{
    gn_image image = {width, height, channels, depth};
    image.pixels = gn_alloc(gn_image_bytes(&image), 1);
    return image;
}

void gn_image_free(gn_image *image)
{
    free(image->pixels);
    image->pixels = NULL;
}

static size_t pixel_count(const gn_image *image)
{
    return (size_t)image->width * (size_t)image->height;
}

static void scale_by_alpha(gn_image *image, bool divide)
{
    size_t channels = (size_t)image->channels;
    uint32_t white = gn_white(image->depth);
    for (size_t at = 0; at < pixel_count(image) * channels; at += channels) {
        uint32_t alpha = gn_level(image->pixels, image->depth, at + channels - 1);
        for (size_t i = at; i < at + channels - 1; i++) {
            uint32_t level = gn_level(image->pixels, image->depth, i);
            if (!divide)
                level = gn_level_product(level, alpha, image->depth);
            else if (alpha > 0)
                level = GN_MIN(level * white / alpha, white);
            gn_set_level(image->pixels, image->depth, i, level);
        }
    }
}

void gn_image_premultiply(gn_image *image)
{
    scale_by_alpha(image, false);
}

void gn_image_unpremultiply(gn_image *image)
{
    scale_by_alpha(image, true);
}

int gn_palette_channels(const gn_palette *palette)
{
    bool colour = false, alpha = false;
    for (int i = 0; i < 256; i++) {
        const uint8_t *rgb = palette->rgb[i];
        colour |= rgb[0] != rgb[1] || rgb[0] != rgb[2];
        alpha |= palette->clarity[i] != 0;
    }
    return (colour ? 3 : 1) + alpha;
}

void gn_palette_expand(const gn_palette *palette, const uint8_t *indices, int count, int channels,
                       uint8_t *out)
{
    for (int i = 0; i < count; i++, out += channels) {
        for (int c = 0; c < (channels < 3 ? 1 : 3); c++)
            out[c] = palette->rgb[indices[i]][c];
        if (channels % 2 == 0)
            out[channels - 1] = (uint8_t)(UINT8_MAX - palette->clarity[indices[i]]);
    }
}

void gn_image_paste(gn_image *to, int left, int top, const gn_image *from, gn_box box)
{
    GN_ASSERT(to->channels == from->channels && to->depth == from->depth);
    GN_ASSERT(left >= 0 && left + box.width <= to->width);
    GN_ASSERT(top >= 0 && top + box.height <= to->height);
    GN_ASSERT(box.left >= 0 && box.left + box.width <= from->width);
    GN_ASSERT(box.top >= 0 && box.top + box.height <= from->height);
    for (int y = 0; y < box.height; y++)
        memcpy(gn_image_at(to, left, top + y), gn_image_at(from, box.left, box.top + y),
               (size_t)box.width * gn_pixel_bytes(from));
}

gn_image gn_image_crop(const gn_image *image, gn_box box)
{
    gn_image part = gn_image_new(box.width, box.height, image->channels, image->depth);
    part.meaning = image->meaning;
    gn_image_paste(&part, 0, 0, image, box);
    return part;
}

void gn_gather_pixels(char *to, const char *from, ptrdiff_t step, int count, size_t size)
{
    int i = 1;
    memcpy(to, from, size);
    if (size == 1) {
        for (; i < count; i++)
            to[i] = from[i * step];
    } else if (size <= 4) {
        /* One move a pixel. The next overwrites the excess, so only the ends need care. */
#pragma GCC unroll 4
        for (; i < count - 1; i++)
            memcpy(to + (size_t)i * size, from + i * step, 4);
    }
    for (; i < count; i++)
        memcpy(to + (size_t)i * size, from + i * step, size);
}

void gn_image_flip(gn_image *image)
{
    size_t pixel = gn_pixel_bytes(image), length = gn_row_bytes(image);
    char *copy = gn_alloc(length, 1);
    for (int y = 0; y < image->height; y++) {
        char *row = gn_image_at(image, 0, y);
        memcpy(copy, row, length);
        gn_gather_pixels(row, copy + length - pixel, -(ptrdiff_t)pixel, image->width, pixel);
    }
    free(copy);
}

gn_image gn_image_sheet(const gn_image *first, int count, int columns)
{
    gn_image cell = *first;
    int rows = (int)gn_ceil_div(count, columns);
    gn_image sheet =
        gn_image_new(columns * cell.width, rows * cell.height, cell.channels, cell.depth);
    for (int i = 0; i < count; i++) {
        cell.pixels = (char *)first->pixels + (size_t)i * gn_image_bytes(first);
        gn_image_paste(&sheet, i % columns * cell.width, i / columns * cell.height, &cell,
                       gn_image_box(&cell));
    }
    return sheet;
}
