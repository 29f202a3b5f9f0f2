/* colour.c: colour profiles and printer's inks to sRGB, as a viewer shows them, with Little CMS.
 * Grey, floats and bands are measurements, and stay as they are. */
#include "base/memory.h"
#include "image/codec.h"

enum { COLOUR_SPACE_AT = 16, PROFILE_HEADER_BYTES = 128 };

/* The plain rule for inks without a profile. */
static void mix_inks(const gn_image *inks, gn_image *image)
{
    int depth = image->depth;
    uint32_t white = gn_white(depth);
    size_t in = 0, out = 0, count = (size_t)image->width * (size_t)image->height;
    for (size_t i = 0; i < count; i++, in += (size_t)inks->channels) {
        uint32_t light = white - gn_level(inks->pixels, depth, in + 3);
        for (size_t c = 0; c < 3; c++)
            gn_set_level(
                image->pixels, depth, out++,
                gn_level_product(white - gn_level(inks->pixels, depth, in + c), light, depth));
        if (image->channels > 3)
            gn_set_level(image->pixels, depth, out++, gn_level(inks->pixels, depth, in + 4));
    }
}

#ifdef GN_HAVE_LCMS2
#include <lcms2.h>
#include <pthread.h>
#include <xxhash.h>

/* Making a transform costs more than a small picture does, and a set has few profiles. Those that
 * find room here are kept for good, so that threads may use them without the lock. */
static struct {
    pthread_mutex_t lock;
    int count;
    uint64_t keys[64];
    cmsHTRANSFORM transforms[64]; /* NULL where nothing is to be done */
} known = {PTHREAD_MUTEX_INITIALIZER};

static cmsUInt32Number layout_of(const gn_image *image, bool ink)
{
    int colours = ink ? 4 : 3;
    return (cmsUInt32Number)(COLORSPACE_SH(ink ? PT_CMYK : PT_RGB) | CHANNELS_SH(colours) |
                             EXTRA_SH(image->channels - colours) | BYTES_SH(image->depth / 8));
}

/* There are many profiles of sRGB, and their pictures are to keep their bytes. */
static bool is_srgb(cmsHPROFILE profile, cmsHPROFILE srgb)
{
    enum { LEVELS = 8, VALUES = 3 * LEVELS * LEVELS * LEVELS };
    static const uint8_t levels[LEVELS] = {0, 12, 40, 80, 128, 170, 215, 255};
    uint8_t in[VALUES], out[VALUES];
    for (int i = 0; i < VALUES; i++)
        in[i] = levels[(i / 3 >> 3 * (i % 3)) % LEVELS];
    cmsHTRANSFORM test = cmsCreateTransform(profile, TYPE_RGB_8, srgb, TYPE_RGB_8,
                                            INTENT_PERCEPTUAL, cmsFLAGS_NOOPTIMIZE);
    if (!test)
        return false;
    cmsDoTransform(test, in, out, VALUES / 3);
    cmsDeleteTransform(test);
    int most = 0;
    for (int i = 0; i < VALUES; i++)
        most = GN_MAX(most, abs(in[i] - out[i]));
    return most <= 2;
}

static cmsHTRANSFORM make_transform(const void *bytes, size_t size, cmsUInt32Number from,
                                    cmsUInt32Number to)
{
    cmsHPROFILE profile = cmsOpenProfileFromMem(bytes, (cmsUInt32Number)size);
    if (!profile)
        return NULL;
    cmsHPROFILE srgb = cmsCreate_sRGBProfile();
    /* The library's short cuts for 16 bits are coarse in the shadows. */
    cmsUInt32Number flags =
        cmsFLAGS_NOCACHE | cmsFLAGS_COPY_ALPHA | (T_BYTES(from) > 1 ? cmsFLAGS_NOOPTIMIZE : 0);
    cmsHTRANSFORM transform =
        from == to && is_srgb(profile, srgb)
            ? NULL
            : cmsCreateTransform(profile, from, srgb, to, INTENT_PERCEPTUAL, flags);
    cmsCloseProfile(srgb);
    cmsCloseProfile(profile);
    return transform;
}

static void rescale_levels(gn_image *image, uint32_t from, uint32_t to)
{
    uint16_t *levels = image->pixels;
    for (size_t i = 0; image->meaning.bits && i < gn_image_values(image); i++)
        levels[i] = (uint16_t)((GN_MIN(levels[i], from) * to + from / 2) / from);
}

/* Whether it has filled `to`, which may be `from`. Viewers, too, ignore a damaged profile. */
static bool transform(gn_decoding *job, const void *profile, size_t size, gn_image *from,
                      gn_image *to)
{
    if (!from->pixels)
        return false;
    cmsUInt32Number in = layout_of(from, job->ink), out = layout_of(to, false);
    uint64_t key = XXH3_64bits_withSeed(profile, size, in);
    pthread_mutex_lock(&known.lock);
    int at = 0;
    while (at < known.count && known.keys[at] != key)
        at++;
    cmsHTRANSFORM how =
        at < known.count ? known.transforms[at] : make_transform(profile, size, in, out);
    bool kept = at < (int)GN_COUNT(known.keys);
    if (kept && at == known.count) {
        known.keys[known.count++] = key;
        known.transforms[at] = how;
    }
    pthread_mutex_unlock(&known.lock);
    if (!how)
        return false;
    uint32_t white = (1U << from->meaning.bits) - 1;
    rescale_levels(from, white, UINT16_MAX);
    for (int y = 0; y < from->height; y++)
        cmsDoTransform(how, gn_image_at(from, 0, y), gn_image_at(to, 0, y),
                       (cmsUInt32Number)from->width);
    rescale_levels(to, UINT16_MAX, white);
    if (!kept)
        cmsDeleteTransform(how);
    return true;
}

void gn_decoding_primaries_to_srgb(gn_decoding *job, const float xy[8])
{
    enum { DATE_AT = 24, DATE_BYTES = 12 };
    static const double srgb_curve[] = {2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045};
    cmsCIExyYTRIPLE primaries = {{xy[0], xy[1], 1}, {xy[2], xy[3], 1}, {xy[4], xy[5], 1}};
    cmsToneCurve *curve = cmsBuildParametricToneCurve(NULL, 4, srgb_curve);
    cmsHPROFILE profile = cmsCreateRGBProfile(&(cmsCIExyY){xy[6], xy[7], 1}, &primaries,
                                              (cmsToneCurve *[]){curve, curve, curve});
    uint8_t bytes[4096];
    cmsUInt32Number size = sizeof bytes;
    if (profile && cmsSaveProfileToMem(profile, bytes, &size)) {
        memset(bytes + DATE_AT, 0, DATE_BYTES); /* so that it is known the next time */
        gn_decoding_to_srgb(job, bytes, size);
    }
    if (profile)
        cmsCloseProfile(profile);
    cmsFreeToneCurve(curve);
}

#else

static bool fail_without_library(gn_decoding *job)
{
    return gn_decoding_lacks(job, "its colour profile", "Little CMS");
}

/* Only a profile that calls itself sRGB, in ASCII or UTF-16, can be done without. */
static bool transform(gn_decoding *job, const void *profile, size_t size, gn_image *from,
                      gn_image *to)
{
    (void)from, (void)to;
    if (job->ink || !(memmem(profile, size, "sRGB", 4) || memmem(profile, size, "s\0R\0G\0B", 7)))
        fail_without_library(job);
    return false;
}

void gn_decoding_primaries_to_srgb(gn_decoding *job, const float xy[8])
{
    (void)xy;
    fail_without_library(job);
}

#endif

void gn_decoding_to_srgb(gn_decoding *job, const void *profile, size_t size)
{
    gn_image *image = &job->image;
    if (!gn_decoding_ok(job))
        return;
    bool fits = profile && size > PROFILE_HEADER_BYTES && !job->as_0_1_0 &&
                memcmp((const char *)profile + COLOUR_SPACE_AT, job->ink ? "CMYK" : "RGB ", 4) == 0;
    if (!job->ink) {
        if (fits && image->channels >= 3 && !gn_image_has_bands(image) &&
            !image->meaning.has_no_data)
            transform(job, profile, size, image, image);
        return;
    }
    gn_image inks = *image;
    *image = (gn_image){.width = inks.width,
                        .height = inks.height,
                        .channels = inks.channels - 1,
                        .depth = inks.depth};
    image->pixels = inks.pixels ? gn_alloc(gn_image_bytes(image), 1) : NULL;
    if (!(fits && transform(job, profile, size, &inks, image)) && inks.pixels)
        mix_inks(&inks, image);
    job->ink = false;
    gn_image_free(&inks);
}
