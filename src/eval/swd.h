/* swd.h: the sliced Wasserstein distance between patches of two sets of pictures, at each level of
 * their Laplacian pyramids (Karras et al. 2018, Progressive Growing of GANs, section 5).
 *
 * The paper standardises each set by its own statistics. Here both take those of the real set, so
 * that wrong colours, or pictures that have faded to grey, raise the score. */
#ifndef GN_EVAL_SWD_H
#define GN_EVAL_SWD_H

#include "eval/rows.h"
#include "image/image.h"

enum { GN_SWD_MAX_LEVELS = 12 };

typedef struct {
    int levels, channels;
    int side, per_picture;            /* of the patches */
    gn_rows level[GN_SWD_MAX_LEVELS]; /* a row per picture: [per_picture, side, side, channels] */
} gn_patches;

/* Large pictures are dear to make, and hold more patches: 2,048 up to 64x64, down to 256. */
int64_t gn_swd_usual_count(const gn_image *shape);

/* Room for this rank's share of `pictures` pictures like `shape`. */
gn_patches gn_patches_new(const gn_comm *comm, int64_t pictures, const gn_image *shape);
void gn_patches_free(gn_patches *patches); /* accepts {0} */

/* Samples the 8-bit picture `index`, of this rank's share, at places that depend on `index` alone.
 * Several threads may add different pictures at once. */
void gn_patches_add(gn_patches *patches, int64_t index, const gn_image *picture);

/* The mean over the levels, times 1,000, for sets of equal size. Collective. */
double gn_sliced_wasserstein(gn_comm *comm, const gn_patches *real, const gn_patches *fake);

#endif
