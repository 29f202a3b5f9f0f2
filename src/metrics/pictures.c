#include "metrics/pictures.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"

static void to_bytes(const gn_dataset_info *about, const void *values, size_t count, uint8_t *bytes)
{
    if (about->depth == 8) {
        memcpy(bytes, values, count);
        return;
    }
    double scale = 255 / (about->high - about->low);
    for (size_t i = 0; i < count; i++) {
        double x = about->depth == 16 ? ((const uint16_t *)values)[i] : ((const float *)values)[i];
        bytes[i] = (uint8_t)fmin(fmax((x - about->low) * scale + 0.5, 0), 255);
    }
}

static bool read_samples(const gn_pictures *pictures, const int64_t *items, int count,
                         uint8_t *pixels, gn_error *err)
{
    const gn_sampler *sampler = pictures->context;
    const gn_dataset_info *about = gn_dataset_about(gn_sampler_data(sampler));
    gn_samples samples = gn_samples_new(sampler, count);
#pragma omp parallel for schedule(dynamic) if (about->direct)
    for (int i = 0; i < count; i++) {
        gn_error mine = {0};
        if (!gn_sampler_make(sampler, items[i], &samples, i, &mine)) {
#pragma omp critical
            gn_fail(err, "%s", mine.message);
        }
    }
    to_bytes(about, samples.images[pictures->side], count * gn_image_bytes(&pictures->shape),
             pixels);
    gn_samples_free(&samples);
    return !gn_failed(err);
}

gn_pictures gn_pictures_of(const gn_sampler *sampler, int side)
{
    gn_pictures pictures = {.shape = gn_sampler_shape(sampler, side),
                            .count = gn_sampler_epoch(sampler),
                            .batch = 32,
                            .read = read_samples,
                            .context = (void *)sampler,
                            .side = side};
    pictures.shape.depth = 8;
    return pictures;
}

uint8_t *gn_pictures_read(const gn_pictures *pictures, int64_t chosen, int64_t first, int count,
                          gn_error *err)
{
    int64_t *items = GN_NEW(int64_t, count);
    uint64_t key = gn_random_key(0, "metrics.choice");
    for (int i = 0; i < count; i++)
        items[i] = chosen < pictures->count ? gn_random_permute(key, first + i, pictures->count)
                                            : first + i;
    size_t size = gn_image_bytes(&pictures->shape);
    uint8_t *pixels = gn_alloc(count, size);
    for (int done = 0; pixels && done < count; done += pictures->batch)
        if (!pictures->read(pictures, items + done, GN_MIN(pictures->batch, count - done),
                            pixels + done * size, err)) {
            free(pixels);
            pixels = NULL;
        }
    free(items);
    return pixels;
}

gn_image gn_picture_at(const gn_pictures *pictures, uint8_t *pixels, int index)
{
    gn_image picture = pictures->shape;
    picture.pixels = pixels + index * gn_image_bytes(&picture);
    return picture;
}
