#include "image/writer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"

const char *gn_format_extension(gn_image_format format)
{
    return (const char *[]){".png", ".tif", ".npy"}[format];
}

gn_image gn_image_of_values(int width, int height, int channels, const gn_values *values)
{
    gn_image image = gn_image_new(width, height, channels, values->depth);
    image.meaning =
        (gn_meaning){.integer = values->integer, .bands = values->bands || channels == 2};
    if (values->range.black != 0)
        gn_image_clear(&image, (float)values->range.black);
    return image;
}

int gn_png_strips(int channels, const gn_values *values)
{
    bool rgba = channels == 4 && !values->bands && values->depth < 32;
    return channels == 3 || rgba ? 1 : channels;
}

bool gn_png_holds(int channels, const gn_values *values)
{
    return values->depth < 32 && gn_png_strips(channels, values) == 1;
}

void gn_image_squeeze_into_png(gn_image *image, const gn_values *values)
{
    int strips = gn_png_strips(image->channels, values);
    if (image->depth == 32)
        gn_image_rescale(image, values->range, (gn_values[]){gn_plain_values(16)});
    if (strips == 1)
        return;
    gn_image old = *image;
    *image = gn_image_new(old.width * strips, old.height, 1, old.depth);
    size_t size = (size_t)old.depth / 8;
    for (int y = 0; y < old.height; y++)
        for (int x = 0; x < old.width; x++)
            for (int c = 0; c < strips; c++)
                memcpy(gn_image_at(image, c * old.width + x, y),
                       (char *)gn_image_at(&old, x, y) + c * size, size);
    gn_image_free(&old);
}

size_t gn_native_bytes(const gn_values *values)
{
    return values->integer == GN_INT8    ? 1
           : values->integer == GN_INT16 ? 2
                                         : (size_t)values->depth / 8;
}

/* One value, copied in and out by memcpy, since the two types may share their memory. */
typedef union {
    int8_t i8;
    int16_t i16;
    int32_t i32;
    uint32_t u32;
    float real;
} number;

static double whole_within(float x, double least, double most)
{
    return fmin(fmax(floor(x + 0.5), least), most);
}

void gn_values_to_native(const gn_values *values, const void *in, size_t count, void *out)
{
    size_t size = gn_native_bytes(values);
    if (values->integer == GN_NOT_INTEGER) {
        memmove(out, in, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        number x;
        memcpy(&x, (const char *)in + i * sizeof x, sizeof x);
        if (values->integer == GN_INT8)
            x.i8 = (int8_t)whole_within(x.real, INT8_MIN, INT8_MAX);
        else if (values->integer == GN_INT16)
            x.i16 = (int16_t)whole_within(x.real, INT16_MIN, INT16_MAX);
        else if (values->integer == GN_INT32)
            x.i32 = (int32_t)whole_within(x.real, INT32_MIN, INT32_MAX);
        else
            x.u32 = (uint32_t)whole_within(x.real, 0, UINT32_MAX);
        memcpy((char *)out + i * size, &x, size);
    }
}

void gn_values_from_native(const gn_values *values, const void *in, size_t count, void *out)
{
    size_t size = gn_native_bytes(values);
    if (values->integer == GN_NOT_INTEGER) {
        memmove(out, in, count * size);
        return;
    }
    for (size_t i = count; i-- > 0;) { /* from the end, as the values grow */
        number x = {0};
        memcpy(&x, (const char *)in + i * size, size);
        float real = values->integer == GN_INT8    ? (float)x.i8
                     : values->integer == GN_INT16 ? (float)x.i16
                     : values->integer == GN_INT32 ? (float)x.i32
                                                   : (float)x.u32;
        memcpy((char *)out + i * sizeof real, &real, sizeof real);
    }
}

/* NumPy's format 1.0. Its header has no place for the software, which follows the array. */
static void *encode_npy(const gn_image *image, const char *software, size_t *size)
{
    enum { PREFACE = 10, HEADER = 128 };
    gn_values type = gn_type_of_image(image);
    size_t count = gn_image_values(image), each = gn_native_bytes(&type);
    *size = HEADER + count * each + strlen(software) + 1;
    char *bytes = gn_alloc(*size, 1);
    memcpy(bytes, (char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER - PREFACE, 0}, PREFACE);
    gn_text fields = gn_textf("{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%d, %d%s), }",
                              each == 1                                   ? '|'
                              : __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<'
                                                                          : '>',
                              gn_values_type_name(&type)[0], each, image->height, image->width,
                              image->channels > 1 ? gn_textf(", %d", image->channels).s : "");
    snprintf(bytes + PREFACE, HEADER - PREFACE + 1, "%-117.117s\n", fields.s);
    gn_values_to_native(&type, image->pixels, count, bytes + HEADER);
    memcpy(bytes + HEADER + count * each, software, strlen(software) + 1);
    return bytes;
}

bool gn_image_save(const gn_image *image, gn_image_format format, const char *software,
                   const char *path, gn_error *err)
{
    if (format == GN_AS_PNG)
        return gn_image_save_png_by(image, software, path, err);
    size_t size = 0;
    void *bytes = (format == GN_AS_TIFF ? gn_encode_tiff : encode_npy)(image, software, &size);
    bool saved = bytes ? gn_write_file(path, bytes, size, err)
                       : gn_fail(err, "libtiff cannot make %s. Try --format=npy.", path);
    free(bytes);
    return saved;
}
