/* frechet.h: the Fréchet distance between Gaussians fitted to two sets of features (Heusel et
 * al. 2017). All in float64. */
#ifndef GN_EVAL_FRECHET_H
#define GN_EVAL_FRECHET_H

#include "cluster/comm.h"

/* Running sums, so that the features need not be kept. */
typedef struct {
    int width;
    double *sums; /* the count, sum x [width], then sum x x' [width, width], upper triangle */
} gn_moments;

/* Release with free(moments.sums). */
gn_moments gn_moments_new(int width);
int64_t gn_moments_length(int width); /* of `sums` */

void gn_moments_add(gn_moments *moments, const float *rows, int64_t count);

/* Replaces each rank's sums by those of all. Collective. */
void gn_moments_merge(gn_comm *comm, gn_moments *moments);

/* |m1 - m2|^2 + tr(S1 + S2 - 2 sqrt(S1 S2)), of merged moments. The covariances divide by N - 1
 * if `unbiased`, else by N, and may be singular. Collective. */
double gn_frechet_distance(gn_comm *comm, const gn_moments *a, const gn_moments *b, bool unbiased);

#endif
