/* tiff_writer.c: one uncompressed page, with a pixel's channels together, which every reader of
 * scientific TIFF takes. */
#include <stdio.h>
#include <string.h>
#include <tiffio.h>

#include "base/memory.h"
#include "image/writer.h"

typedef struct {
    char *bytes;
    size_t size, room, at;
} memory_file;

static tmsize_t read_bytes(thandle_t handle, void *out, tmsize_t wanted)
{
    (void)handle, (void)out, (void)wanted;
    return 0;
}

static tmsize_t write_bytes(thandle_t handle, void *in, tmsize_t count)
{
    memory_file *file = handle;
    size_t end = file->at + (size_t)count;
    if (end > file->room) {
        file->room = end + end / 8;
        file->bytes = gn_realloc(file->bytes, file->room, 1);
    }
    if (file->at > file->size)
        memset(file->bytes + file->size, 0, file->at - file->size);
    memcpy(file->bytes + file->at, in, (size_t)count);
    file->at = end;
    file->size = GN_MAX(file->size, end);
    return count;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    memory_file *file = handle;
    file->at = offset + (whence == SEEK_CUR ? file->at : whence == SEEK_END ? file->size : 0);
    return file->at;
}

static int close_file(thandle_t handle)
{
    (void)handle;
    return 0;
}

static toff_t size_of(thandle_t handle)
{
    return ((memory_file *)handle)->size;
}

static void describe(TIFF *tiff, const gn_image *image, const gn_values *type)
{
    char kind = gn_values_type_name(type)[0];
    bool rgba = image->channels == 4 && gn_image_has_alpha(image);
    int colours = image->channels == 3 || rgba ? 3 : 1, extra = image->channels - colours;
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)image->width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)image->height);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, image->channels);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)gn_native_bytes(type));
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 kind == 'f'   ? SAMPLEFORMAT_IEEEFP
                 : kind == 'i' ? SAMPLEFORMAT_INT
                               : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 colours == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, TIFFDefaultStripSize(tiff, 0));
    uint16_t *meanings = GN_NEW(uint16_t, extra + 1);
    meanings[0] = rgba ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED;
    if (extra > 0)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extra, meanings);
    free(meanings);
}

void *gn_encode_tiff(const gn_image *image, const char *software, size_t *size)
{
    gn_values type = gn_type_of_image(image);
    size_t row_values = (size_t)image->width * (size_t)image->channels;
    bool big = gn_image_values(image) * gn_native_bytes(&type) > UINT32_MAX - (1 << 24);
    memory_file file = {0};
    TIFF *tiff = TIFFClientOpen("result", big ? "w8" : "w", &file, read_bytes, write_bytes, seek,
                                close_file, size_of, NULL, NULL);
    bool sound = tiff != NULL;
    if (tiff) {
        describe(tiff, image, &type);
        TIFFSetField(tiff, TIFFTAG_SOFTWARE, software); /* it comes to lie at the file's end */
        void *row = gn_alloc(gn_row_bytes(image), 1);
        for (int y = 0; y < image->height && sound; y++) {
            gn_values_to_native(&type, gn_image_at(image, 0, y), row_values, row);
            sound = TIFFWriteScanline(tiff, row, (uint32_t)y, 0) == 1;
        }
        sound = sound && TIFFFlush(tiff) == 1;
        TIFFClose(tiff);
        free(row);
    }
    *size = file.size;
    if (sound)
        return file.bytes;
    free(file.bytes);
    return NULL;
}
