/* decode.c: tells a file's format by its content and hands it to that decoder. */
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/memory.h"
#include "image/codec.h"
#include "image/npy.h"
#include "image/slice.h"
#include "image/tiff.h"

typedef struct {
    const char *name;
    const char *magic; /* '?' matches any byte */
    size_t length;
    bool (*decode)(gn_decoding *job); /* NULL for a format that we refuse by name */
    bool (*confirm)(const uint8_t *bytes, size_t size);
} format;

/* A caption may start with "BM" or "P3" too. */
static bool has_bmp_header(const uint8_t *bytes, size_t size)
{
    return size >= 18 && gn_unpack(bytes + 14, 4, false) <= 124;
}

static bool has_pnm_header(const uint8_t *bytes, size_t size)
{
    if (size < 4 || bytes[1] < '1' || bytes[1] > '6' || bytes[2] > ' ')
        return false;
    for (size_t i = 3; i < GN_MIN(size, 7) && bytes[i] != '#'; i++)
        if (bytes[i] > ' ' && (bytes[i] < '0' || bytes[i] > '9'))
            return false;
    return true;
}

#define MAGIC(text) text, sizeof(text) - 1

static const format formats[] = {
    {"PNG", MAGIC("\x89PNG\r\n\x1a\n"), gn_decode_png},
    {"JPEG", MAGIC("\xff\xd8\xff"), gn_decode_jpeg},
    {"WebP", MAGIC("RIFF????WEBP"), gn_decode_webp},
    {"camera raw", MAGIC("II*\0????CR\2")},
    {"TIFF", MAGIC("II*\0"), gn_decode_tiff},
    {"TIFF", MAGIC("MM\0*"), gn_decode_tiff},
    {"TIFF", MAGIC("II+\0"), gn_decode_tiff},
    {"TIFF", MAGIC("MM\0+"), gn_decode_tiff},
    {"GIF", MAGIC("GIF87a"), gn_decode_gif},
    {"GIF", MAGIC("GIF89a"), gn_decode_gif},
    {"BMP", MAGIC("BM"), gn_decode_bmp, has_bmp_header},
    {"PPM", MAGIC("P"), gn_decode_pnm, has_pnm_header},
    {"AVIF", MAGIC("????ftypavi"), gn_decode_avif},
    {"HEIC", MAGIC("????ftyphe"), gn_decode_heif},
    {"HEIC", MAGIC("????ftypm?f1"), gn_decode_heif},
    {"JPEG XL", MAGIC("\xff\x0a")},
    {"JPEG XL", MAGIC("\0\0\0\fJXL ")},
    {"JPEG 2000", MAGIC("\0\0\0\fjP  "), gn_decode_jpeg2000},
    {"JPEG 2000", MAGIC("\xff\x4f\xff\x51"), gn_decode_jpeg2000},
    {"NumPy array", MAGIC(GN_NPY_MAGIC), gn_decode_npy},
    {"slice", MAGIC(GN_SLICE_MAGIC), gn_decode_slice},
    {"OpenEXR", MAGIC("v/1\1")},
};

static const format *find_format(const uint8_t *bytes, size_t size)
{
    for (const format *f = formats; f < formats + GN_COUNT(formats); f++) {
        bool same = size >= f->length;
        for (size_t i = 0; same && i < f->length; i++)
            same = f->magic[i] == '?' || (uint8_t)f->magic[i] == bytes[i];
        if (same && (!f->confirm || f->confirm(bytes, size)))
            return f;
    }
    return NULL;
}

bool gn_image_sniff(const void *bytes, size_t size)
{
    return find_format(bytes, size) != NULL;
}

bool gn_is_tiff(const void *head, size_t size)
{
    const format *f = find_format(head, size);
    return f && f->decode == gn_decode_tiff;
}

bool gn_image_named(const char *name)
{
    static const char *const extensions[] = {"png",  "jpg",  "jpeg", "jpe", "jfif", "webp", "tif",
                                             "tiff", "bmp",  "gif",  "ppm", "pgm",  "pbm",  "pnm",
                                             "heic", "heif", "avif", "jp2", "j2k"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < GN_COUNT(extensions); i++)
        if (strcasecmp(dot + 1, extensions[i]) == 0)
            return true;
    return false;
}

bool gn_image_check_size(int64_t width, int64_t height, int64_t channels, int depth, gn_error *err)
{
    const int64_t most_bytes = (int64_t)1 << 31;
    if (width < 1 || height < 1 || channels < 1)
        return gn_fail(err, "its header gives no size");
    if (width > GN_IMAGE_MAX_SIDE || height > GN_IMAGE_MAX_SIDE)
        return gn_fail(err, "it is %lldx%lld, and the limit is %d pixels a side", (long long)width,
                       (long long)height, GN_IMAGE_MAX_SIDE);
    if (channels > GN_IMAGE_MAX_CHANNELS)
        return gn_fail(err, "it has %lld bands, and the limit is %d", (long long)channels,
                       GN_IMAGE_MAX_CHANNELS);
    int64_t bytes = width * height * channels * (depth / 8);
    return bytes <= most_bytes || gn_fail(err, "its pixels take %s, and the limit is %s a picture",
                                          gn_bytes_text(bytes).s, gn_bytes_text(most_bytes).s);
}

bool gn_decoding_begin(gn_decoding *job, int64_t width, int64_t height, int channels, int depth)
{
    if (!gn_image_check_size(width, height, channels, depth, job->err))
        return false;
    job->image = job->header_only ? (gn_image){(int)width, (int)height, channels, depth}
                                  : gn_image_new((int)width, (int)height, channels, depth);
    return !job->header_only;
}

bool gn_decoding_begin_as(gn_decoding *job, const gn_image *header)
{
    bool go_on =
        gn_decoding_begin(job, header->width, header->height, header->channels, header->depth);
    job->image.meaning = header->meaning;
    return go_on;
}

bool gn_decoding_end(gn_decoding *job, bool decoded, gn_image *image)
{
    if (decoded)
        gn_image_orient(&job->image, job->orientation);
    else
        gn_image_free(&job->image);
    *image = decoded ? job->image : (gn_image){0};
    return decoded;
}

bool gn_decoding_lacks(gn_decoding *job, const char *what, const char *library)
{
    return gn_fail(job->err,
                   "%s needs %s, which this build of Ganglion lacks (see docs/install.md)", what,
                   library);
}

bool gn_decoding_cut_short(gn_decoding *job)
{
    return gn_fail(job->err, "the file is cut short");
}

static bool decode(gn_decoding job, gn_image *image, gn_error *err)
{
    *image = (gn_image){0};
    const format *f = find_format(job.bytes, job.size);
    if (!f)
        return gn_fail(err,
                       job.size ? "it holds no picture of a known format" : "the file is empty");
    if (!f->decode)
        return gn_fail(err, "%s files are not read; convert it to PNG or TIFF", f->name);

    gn_error cause = {0};
    job.err = &cause;
    return gn_decoding_end(&job, f->decode(&job), image) ||
           gn_fail(err, "unreadable %s: %s", f->name, cause.message);
}

bool gn_image_probe(const void *bytes, size_t size, gn_image *image, gn_error *err)
{
    return decode((gn_decoding){.bytes = bytes, .size = size, .header_only = true}, image, err);
}

bool gn_image_decode(const void *bytes, size_t size, gn_image *image, gn_error *err)
{
    return decode((gn_decoding){bytes, size}, image, err);
}

bool gn_image_decode_as_0_1_0(const void *bytes, size_t size, gn_image *image, gn_error *err)
{
    return decode((gn_decoding){.bytes = bytes, .size = size, .as_0_1_0 = true}, image, err);
}

bool gn_image_load(const char *path, gn_image *image, gn_error *err)
{
    *image = (gn_image){0};
    size_t size = 0;
    void *bytes = gn_read_file(path, &size, err);
    if (!bytes)
        return false;
    bool loaded = gn_image_decode(bytes, size, image, err) || gn_error_prefix(err, "%s", path);
    free(bytes);
    return loaded;
}
