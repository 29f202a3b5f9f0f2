/* feed.h: what a recipe wants of its data. Zero is the plain choice in every field.
 *
 * A picture is converted to its side's channels, resized, cropped to width x height, then flipped.
 * One that is too small for its crop is first enlarged until it covers it. */
#ifndef GN_DATA_FEED_H
#define GN_DATA_FEED_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    GN_FEED_SINGLE,   /* one picture a sample */
    GN_FEED_PAIRED,   /* item i of both domains, with the same crop and flip */
    GN_FEED_UNPAIRED, /* one of each, drawn, cropped and flipped independently */
} gn_feed_pairing;

typedef enum {
    GN_ORDER_SHUFFLED, /* every item once an epoch, in a new order each time */
    GN_ORDER_SERIAL,
    GN_ORDER_BALANCED, /* a class uniformly, then one of its items uniformly */
} gn_feed_order;

typedef enum {
    GN_FLIP_NEVER,
    GN_FLIP_RANDOM,
    GN_FLIP_DOUBLE, /* an epoch holds every item both ways: StyleGAN's --mirror */
} gn_feed_flip;

typedef enum {
    GN_RESIZE_NONE,
    GN_RESIZE_EXACT,   /* to load_width x load_height */
    GN_RESIZE_WIDTH,   /* to load_width, keeping the aspect, but at least `height` high */
    GN_RESIZE_SHORTER, /* the shorter side to load_width, keeping the aspect */
} gn_feed_resize;

typedef enum {
    GN_CROP_NONE,   /* data of any other size, after resizing, is refused */
    GN_CROP_CENTER, /* at the offset ceil(room / 2) */
    GN_CROP_RANDOM, /* at an offset uniform in 0..room */
    GN_CROP_INNER,  /* at an offset uniform in 1..room, as the classifiers do */
} gn_feed_crop;

typedef struct {
    int width, height; /* of a sample */
    int channels[2];   /* of each side, after swapping; 0 takes the data's */
    gn_feed_pairing pairing;
    bool swap;      /* side 0 is domain B, and side 1 is domain A */
    bool labels;    /* wanted, and so needed */
    bool validates; /* on a source's val/ or test/, where it has one */

    gn_feed_order order;
    int64_t max_items; /* use the first so many of each domain; 0 for all */
    gn_feed_flip flip;

    gn_feed_resize resize;
    int load_width, load_height;
    bool bicubic; /* else bilinear */
    gn_feed_crop crop;

    /* How often the crop is instead 50-100% of the resized picture's area, at an aspect within 2%
     * of the sample's, and resized to it: lightweight's --dataset-aug-prob. */
    double zoom_probability;
} gn_feed;

static inline int gn_feed_sides(const gn_feed *feed)
{
    return feed->pairing == GN_FEED_SINGLE ? 1 : 2;
}

#endif
