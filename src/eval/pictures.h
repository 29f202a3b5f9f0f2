/* pictures.h: numbered 8-bit pictures for a metric to look at, be they real or generated. */
#ifndef GN_EVAL_PICTURES_H
#define GN_EVAL_PICTURES_H

#include "data/sampler.h"

typedef struct gn_pictures gn_pictures;
struct gn_pictures {
    gn_image shape;
    int64_t count;     /* 0 for a generator, which has no end */
    int batch;         /* how many it likes to make at once */
    uint64_t identity; /* under which statistics may be cached; 0 for none */

    /* Makes `count` pictures, at most `batch`. The same item always gives the same picture.
     * Not collective. */
    bool (*read)(const gn_pictures *pictures, const int64_t *items, int count, uint8_t *pixels,
                 gn_error *err);
    void *context;
    int side;
};

/* One side of `data` as `feed` shows it, but in order, and with no random crop or flip. `data`
 * must outlive the pictures. Fails alike on every rank, and then needs no closing. */
bool gn_pictures_open(gn_pictures *pictures, const gn_dataset *data, gn_feed feed, int side,
                      gn_error *err);
void gn_pictures_close(gn_pictures *pictures); /* accepts {0} */

/* The item at `place` in a fixed random choice of `chosen` among all. */
int64_t gn_pictures_choice(const gn_pictures *pictures, int64_t chosen, int64_t place);

/* Places [first, first + count) of that choice. The caller frees the pixels; NULL on failure, and
 * once a run has been told to stop. Not collective. */
uint8_t *gn_pictures_read(const gn_pictures *pictures, int64_t chosen, int64_t first, int count,
                          gn_error *err);

/* Picture `index` of such pixels. */
gn_image gn_picture_at(const gn_pictures *pictures, uint8_t *pixels, int index);

#endif
