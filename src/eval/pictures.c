#include "eval/pictures.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "cluster/stop.h"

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
    const gn_values *values = gn_sampler_values(sampler, pictures->side),
                    bytes = gn_plain_values(8);
    gn_values_rescale(samples.images[pictures->side], values->depth, values->range,
                      count * gn_image_bytes(&pictures->shape), &bytes, pixels);
    gn_samples_free(&samples);
    return !gn_failed(err);
}

static gn_feed steadied(gn_feed feed)
{
    feed.order = GN_ORDER_SERIAL;
    feed.flip = GN_FLIP_NEVER;
    feed.labels = false;
    feed.zoom_probability = 0;
    if (feed.crop != GN_CROP_NONE)
        feed.crop = GN_CROP_CENTER;
    return feed;
}

bool gn_pictures_open(gn_pictures *pictures, const gn_dataset *data, gn_feed feed, int side,
                      gn_error *err)
{
    feed = steadied(feed);
    gn_sampler *sampler = gn_sampler_new(data, &feed, 0, err);
    if (!sampler)
        return false;
    const gn_dataset_info *about = gn_dataset_about(data);
    int domain = about->domains == 2 && feed.swap ? 1 - side : side;
    int64_t count = GN_MIN(about->domain[domain].count, gn_sampler_epoch(sampler));
    gn_text view = gn_textf("%d %lld %d %dx%d %d", domain, (long long)count, feed.resize,
                            feed.load_width, feed.load_height, feed.bicubic);
    *pictures = (gn_pictures){.shape = gn_sampler_shape(sampler, side),
                              .count = count,
                              .batch = 32,
                              .identity = gn_random_key(about->identity, view.s),
                              .read = read_samples,
                              .context = sampler,
                              .side = side};
    pictures->shape.depth = 8;
    return true;
}

void gn_pictures_close(gn_pictures *pictures)
{
    gn_sampler_free(pictures->context);
    *pictures = (gn_pictures){0};
}

int64_t gn_pictures_choice(const gn_pictures *pictures, int64_t chosen, int64_t place)
{
    uint64_t key = gn_random_key(0, "metrics.choice");
    return chosen < pictures->count ? gn_random_permute(key, place, pictures->count) : place;
}

uint8_t *gn_pictures_read(const gn_pictures *pictures, int64_t chosen, int64_t first, int count,
                          gn_error *err)
{
    int64_t *items = GN_NEW(int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = gn_pictures_choice(pictures, chosen, first + i);
    size_t size = gn_image_bytes(&pictures->shape);
    uint8_t *pixels = gn_alloc(count, size);
    for (int done = 0; pixels && done < count; done += pictures->batch)
        if (!gn_stop_check("computing metrics", err) ||
            !pictures->read(pictures, items + done, GN_MIN(pictures->batch, count - done),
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
