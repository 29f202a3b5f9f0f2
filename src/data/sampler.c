#include "data/sampler.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"

enum { ZOOM_ATTEMPTS = 10 };

/* Each choice has its own stream, indexed by the position. */
typedef struct {
    uint64_t order, class, left, top, flip, zoom;
} streams;

struct gn_sampler {
    const gn_dataset *data;
    gn_feed feed;
    int domain[2];
    int64_t items[2]; /* in use, of each side */
    int64_t longest;  /* of those */
    streams keys[2];

    /* For balanced draws: the items class by class, and where each class that has any begins. */
    int64_t *by_class, *class_start;
    int classes;
};

void gn_feed_resized(const gn_feed *feed, int *width, int *height)
{
    int64_t w = *width, h = *height, load = feed->load_width;
    if (feed->resize == GN_RESIZE_EXACT) {
        *width = feed->load_width;
        *height = feed->load_height;
    } else if (feed->resize == GN_RESIZE_WIDTH) {
        *width = feed->load_width;
        *height = (int)GN_MAX(load * h / w, GN_MAX(feed->height, 1));
    } else if (feed->resize == GN_RESIZE_SHORTER) {
        *width = (int)(load * w / GN_MIN(w, h));
        *height = (int)(load * h / GN_MIN(w, h));
    }
    double lack = fmax((double)feed->width / *width, (double)feed->height / *height);
    if (feed->crop != GN_CROP_NONE && lack > 1) {
        *width = GN_MAX((int)lround(*width * lack), feed->width);
        *height = GN_MAX((int)lround(*height * lack), feed->height);
    }
}

static bool check_layout(const gn_dataset *data, const gn_feed *feed, gn_error *err)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    const char *path = gn_dataset_path(data);
    if (feed->pairing == GN_FEED_PAIRED && !info->paired)
        return gn_fail(err,
                       "this model learns from pairs of images, and %s holds none. Pack it "
                       "with --layout=side-by-side or --layout=paired.",
                       path);
    if (feed->pairing == GN_FEED_UNPAIRED && info->domains < 2)
        return gn_fail(err,
                       "this model needs two domains, and %s holds one. Pack trainA/ and "
                       "trainB/ with --layout=unpaired.",
                       path);
    if ((feed->labels || feed->order == GN_ORDER_BALANCED) && info->label_width == 0)
        return gn_fail(err,
                       "this run needs labels, and %s has none. Pack it with "
                       "--labels=folders, or with a dataset.json beside the images.",
                       path);
    if (feed->order == GN_ORDER_BALANCED && info->label_vectors)
        return gn_fail(err,
                       "this run needs one class for each image, and the labels of %s are "
                       "lists of numbers.",
                       path);
    return true;
}

static bool check_side(const gn_sampler *s, int side, gn_error *err)
{
    const gn_feed *feed = &s->feed;
    const char *path = gn_dataset_path(s->data);
    gn_image has = gn_dataset_shape(s->data, s->domain[side], 0);
    int wanted = feed->channels[side];
    bool grey_or_colour = (has.channels == 1 || has.channels == 3) && (wanted == 1 || wanted == 3);
    if (wanted != has.channels && !grey_or_colour &&
        (gn_image_has_bands(&has) || wanted > 4 || wanted == 2))
        return gn_fail(err, "this run takes %d channels, and the %d of %s cannot be converted.",
                       wanted, has.channels, path);
    int64_t sizes = gn_dataset_about(s->data)->domain[s->domain[side]].width ? 1 : s->items[side];
    for (int64_t i = 0; feed->crop == GN_CROP_NONE && i < sizes; i++) {
        has = gn_dataset_shape(s->data, s->domain[side], i);
        gn_image size = has;
        gn_feed_resized(feed, &size.width, &size.height);
        if (size.width != feed->width || size.height != feed->height)
            return gn_fail(err,
                           "this run takes images of %dx%d, and %s holds %s%dx%d. Pack it "
                           "with --resolution=%dx%d.",
                           feed->width, feed->height, path,
                           sizes > 1 ? "several sizes, such as " : "", has.width, has.height,
                           feed->width, feed->height);
    }
    return true;
}

/* A counting sort. */
static void group_by_class(gn_sampler *s)
{
    int width = gn_dataset_about(s->data)->label_width;
    int64_t *next = GN_NEW(int64_t, width);
    s->by_class = GN_NEW(int64_t, s->items[0]);
    s->class_start = GN_NEW(int64_t, width + 1);
    for (int64_t i = 0; i < s->items[0]; i++)
        next[gn_dataset_class(s->data, i)]++;
    for (int k = 0; k < width; k++) {
        int64_t members = next[k];
        next[k] = s->class_start[s->classes];
        s->classes += members > 0;
        s->class_start[s->classes] = next[k] + members;
    }
    for (int64_t i = 0; i < s->items[0]; i++)
        s->by_class[next[gn_dataset_class(s->data, i)]++] = i;
    free(next);
}

static streams streams_of(uint64_t key)
{
    return (streams){gn_random_key(key, "order"), gn_random_key(key, "class"),
                     gn_random_key(key, "left"),  gn_random_key(key, "top"),
                     gn_random_key(key, "flip"),  gn_random_key(key, "zoom")};
}

gn_sampler *gn_sampler_new(const gn_dataset *data, const gn_feed *feed, uint64_t seed,
                           gn_error *err)
{
    if (!check_layout(data, feed, err))
        return NULL;
    const gn_dataset_info *info = gn_dataset_about(data);
    gn_sampler *s = GN_NEW(gn_sampler, 1);
    *s = (gn_sampler){data, *feed};
    for (int side = 0; side < gn_feed_sides(feed); side++) {
        s->domain[side] = info->domains == 2 && feed->swap ? 1 - side : side;
        const gn_domain_info *domain = &info->domain[s->domain[side]];
        bool own_draws = feed->pairing == GN_FEED_UNPAIRED && s->domain[side] == 1;
        s->keys[side] = streams_of(gn_random_key(seed, own_draws ? "data B" : "data"));
        s->items[side] = feed->max_items ? GN_MIN(feed->max_items, domain->count) : domain->count;
        s->longest = GN_MAX(s->longest, s->items[side]);
        if (!feed->channels[side])
            s->feed.channels[side] = domain->channels;
        if (!check_side(s, side, err)) {
            free(s);
            return NULL;
        }
    }
    if (feed->order == GN_ORDER_BALANCED)
        group_by_class(s);
    return s;
}

void gn_sampler_free(gn_sampler *sampler)
{
    if (!sampler)
        return;
    free(sampler->by_class);
    free(sampler->class_start);
    free(sampler);
}

const gn_dataset *gn_sampler_data(const gn_sampler *sampler)
{
    return sampler->data;
}

int64_t gn_sampler_epoch(const gn_sampler *sampler)
{
    return sampler->longest * (sampler->feed.flip == GN_FLIP_DOUBLE ? 2 : 1);
}

gn_image gn_sampler_shape(const gn_sampler *sampler, int side)
{
    const gn_feed *feed = &sampler->feed;
    gn_image shape = gn_dataset_shape(sampler->data, sampler->domain[side], 0);
    shape.width = feed->width;
    shape.height = feed->height;
    shape.channels = feed->channels[side];
    return shape;
}

const gn_values *gn_sampler_values(const gn_sampler *sampler, int side)
{
    return &gn_dataset_about(sampler->data)->domain[sampler->domain[side]].values;
}

typedef struct {
    int64_t item;
    bool flipped;
} choice;

static choice choose(const gn_sampler *s, int side, int64_t position)
{
    const streams *keys = &s->keys[side];
    uint64_t index = (uint64_t)position;
    bool coin = s->feed.flip != GN_FLIP_NEVER && gn_random_below(keys->flip, index, 2);
    if (s->feed.order == GN_ORDER_BALANCED) {
        const int64_t *start = s->class_start + gn_random_below(keys->class, index, s->classes);
        int64_t member = gn_random_below(keys->order, index, start[1] - start[0]);
        return (choice){s->by_class[start[0] + member], coin};
    }
    /* The smaller of two domains has shorter epochs of its own, so its items come equally often. */
    int64_t items = s->items[side], length = s->feed.flip == GN_FLIP_DOUBLE ? 2 * items : items;
    int64_t place = position % gn_sampler_epoch(s) % length;
    if (s->feed.order == GN_ORDER_SHUFFLED)
        place = gn_random_permute(gn_random_bits(keys->order, index / (uint64_t)length),
                                  position % length, length);
    return (choice){place % items, s->feed.flip == GN_FLIP_DOUBLE ? place >= items : coin};
}

int64_t gn_sampler_item(const gn_sampler *sampler, int side, int64_t position)
{
    return choose(sampler, side, position).item;
}

/* From a uniform draw, so that a pair of unequal sizes is cropped at the same share of each. */
static int crop_offset(gn_feed_crop crop, int room, double draw)
{
    if (crop == GN_CROP_RANDOM)
        return (int)(draw * (room + 1));
    if (crop == GN_CROP_INNER && room > 0)
        return 1 + (int)(draw * room);
    return (room + 1) / 2;
}

static gn_resampling plan_crop(const gn_sampler *s, int side, uint64_t index, const gn_image *image)
{
    const gn_feed *feed = &s->feed;
    gn_resampling how = {gn_image_box(image), image->width, image->height,
                         .filter = feed->bicubic ? GN_BICUBIC : GN_BILINEAR};
    if (gn_sampler_values(s, side)->label_map)
        how.filter = GN_NEAREST;
    gn_feed_resized(feed, &how.width, &how.height);
    double left = gn_random_uniform(s->keys[side].left, index);
    double top = gn_random_uniform(s->keys[side].top, index);
    how.window = (gn_box){crop_offset(feed->crop, how.width - feed->width, left),
                          crop_offset(feed->crop, how.height - feed->height, top), feed->width,
                          feed->height};
    return how;
}

/* Replaces the window by a random one. It stays if no attempt fits. */
static void zoom_window(gn_resampling *how, uint64_t key)
{
    double aspect = (double)how->window.width / how->window.height;
    for (uint64_t draw = 0; draw < 4 * ZOOM_ATTEMPTS; draw += 4) {
        double area = (0.5 + 0.5 * gn_random_uniform(key, draw)) * how->width * how->height;
        double ratio = aspect * 0.98 * pow(1.02 / 0.98, gn_random_uniform(key, draw + 1));
        int width = (int)lround(sqrt(area * ratio)), height = (int)lround(sqrt(area / ratio));
        if (width < 1 || height < 1 || width > how->width || height > how->height)
            continue;
        how->window =
            (gn_box){(int)gn_random_below(key, draw + 2, how->width - width + 1),
                     (int)gn_random_below(key, draw + 3, how->height - height + 1), width, height};
        return;
    }
}

static void cut_sample(const gn_image *image, gn_resampling how, const gn_image *out)
{
    if (how.window.width == out->width && how.window.height == out->height) {
        gn_image_resample(image, &how, out->pixels);
        return;
    }
    gn_image part = gn_image_new(how.window.width, how.window.height, out->channels, out->depth);
    gn_image_resample(image, &how, part.pixels);
    gn_resampling again = {gn_image_box(&part), out->width, out->height, gn_image_box(out),
                           how.filter};
    gn_image_resample(&part, &again, out->pixels);
    gn_image_free(&part);
}

static bool make_side(const gn_sampler *s, int side, int64_t position, int64_t item,
                      const gn_image *out, gn_error *err)
{
    uint64_t index = (uint64_t)position, zoom = s->keys[side].zoom;
    gn_image image = gn_dataset_shape(s->data, s->domain[side], item);
    gn_resampling how = plan_crop(s, side, index, &image);
    if (gn_random_uniform(zoom, 2 * index) < s->feed.zoom_probability)
        zoom_window(&how, gn_random_bits(zoom, 2 * index + 1));
    bool as_stored = image.channels == out->channels && image.width == out->width &&
                     image.height == out->height && how.width == out->width &&
                     how.height == out->height && how.window.width == out->width &&
                     how.window.height == out->height;
    if (as_stored)
        return gn_dataset_read(s->data, s->domain[side], item, out->pixels, err);

    image.pixels = gn_alloc(gn_image_bytes(&image), 1);
    bool read = gn_dataset_read(s->data, s->domain[side], item, image.pixels, err);
    if (read) {
        gn_image_convert(&image, out->channels, out->depth);
        cut_sample(&image, how, out);
    }
    gn_image_free(&image);
    return read;
}

bool gn_sampler_make(const gn_sampler *sampler, int64_t position, const gn_samples *out,
                     int64_t slot, gn_error *err)
{
    for (int side = 0; side < gn_feed_sides(&sampler->feed); side++) {
        choice chosen = choose(sampler, side, position);
        gn_image image = gn_sampler_shape(sampler, side);
        image.pixels = (char *)out->images[side] + (size_t)slot * gn_image_bytes(&image);
        if (!make_side(sampler, side, position, chosen.item, &image, err))
            return false;
        if (chosen.flipped)
            gn_image_flip(&image);
        if (out->labels)
            gn_dataset_label(sampler->data, chosen.item,
                             out->labels + slot * gn_dataset_about(sampler->data)->label_width);
    }
    return true;
}

bool gn_sampler_read(const gn_sampler *sampler, int64_t first, int64_t count, const gn_samples *out,
                     gn_error *err)
{
    for (int64_t i = 0; i < count; i++)
        if (!gn_sampler_make(sampler, first + i, out, i, err))
            return false;
    return true;
}

gn_samples gn_samples_new(const gn_sampler *sampler, int64_t count)
{
    gn_samples samples = {0};
    for (int side = 0; side < gn_feed_sides(&sampler->feed); side++) {
        gn_image shape = gn_sampler_shape(sampler, side);
        samples.images[side] = gn_alloc((size_t)count, gn_image_bytes(&shape));
    }
    if (sampler->feed.labels)
        samples.labels = GN_NEW(float, count *gn_dataset_about(sampler->data)->label_width);
    return samples;
}

void gn_samples_free(gn_samples *samples)
{
    free(samples->images[0]);
    free(samples->images[1]);
    free(samples->labels);
    *samples = (gn_samples){0};
}
