/* decode.c: tells a file's format by its content and hands it to that decoder. */
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/memory.h"
#include "image/codec.h"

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
    {"AVIF", MAGIC("????ftypavi")},
    {"HEIC", MAGIC("????ftyphe")},
    {"HEIC", MAGIC("????ftypm?f1")},
    {"JPEG XL", MAGIC("\xff\x0a")},
    {"JPEG XL", MAGIC("\0\0\0\fJXL ")},
    {"JPEG 2000", MAGIC("\0\0\0\fjP  ")},
    {"JPEG 2000", MAGIC("\xff\x4f\xff\x51")},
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

bool gn_image_named(const char *name)
{
    static const char *const extensions[] = {"png", "jpg",  "jpeg", "jpe",  "jfif", "webp",
                                             "tif", "tiff", "bmp",  "gif",  "ppm",  "pgm",
                                             "pbm", "pnm",  "heic", "heif", "avif"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < GN_COUNT(extensions); i++)
        if (strcasecmp(dot + 1, extensions[i]) == 0)
            return true;
    return false;
}

bool gn_decoding_begin(gn_decoding *job, int64_t width, int64_t height, int channels, int depth)
{
    if (width < 1 || height < 1)
        return gn_fail(job->err, "its header gives no size");
    if (width > GN_IMAGE_MAX_SIDE || height > GN_IMAGE_MAX_SIDE)
        return gn_fail(job->err, "it is %lldx%lld, and the limit is %d pixels a side",
                       (long long)width, (long long)height, GN_IMAGE_MAX_SIDE);
    job->image = job->header_only ? (gn_image){(int)width, (int)height, channels, depth}
                                  : gn_image_new((int)width, (int)height, channels, depth);
    return !job->header_only;
}

bool gn_decoding_cut_short(gn_decoding *job)
{
    return gn_fail(job->err, "the file is cut short");
}

static bool decode(const void *bytes, size_t size, bool header_only, gn_image *image, gn_error *err)
{
    *image = (gn_image){0};
    const format *f = find_format(bytes, size);
    if (!f)
        return gn_fail(err, size ? "it holds no picture of a known format" : "the file is empty");
    if (!f->decode)
        return gn_fail(err, "%s files are not read; convert it to PNG or JPEG", f->name);

    gn_error cause = {0};
    gn_decoding job = {bytes, size, header_only, &cause};
    if (!f->decode(&job)) {
        gn_image_free(&job.image);
        return gn_fail(err, "unreadable %s: %s", f->name, cause.message);
    }
    gn_image_orient(&job.image, job.orientation);
    *image = job.image;
    return true;
}

bool gn_image_probe(const void *bytes, size_t size, gn_image *image, gn_error *err)
{
    return decode(bytes, size, true, image, err);
}

bool gn_image_decode(const void *bytes, size_t size, gn_image *image, gn_error *err)
{
    return decode(bytes, size, false, image, err);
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
