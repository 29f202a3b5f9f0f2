/* digests.h: compares tensors on the host, by the digests that kernels/probe.cu made of them.
 * A gap is a share of the values' size, and infinite where they differ in what is finite. */
#ifndef GN_CUDA_DIGESTS_H
#define GN_CUDA_DIGESTS_H

#include "cuda/kernels/probe.h"

typedef struct {
    const gn_digest *at;
    int count;
} gn_digests;

bool gn_digests_finite(gn_digests found);
bool gn_digests_equal(gn_digests found, const gn_digest *expected); /* in every bit */

/* The widest gap of any one digest, but for the `spared` widest. */
double gn_digests_gap(gn_digests found, const gn_digest *expected, int spared);

/* The gap between the whole projections of two tensors, which may differ in size. */
double gn_digests_total_gap(gn_digests a, gn_digests b);

#endif
