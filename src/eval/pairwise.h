/* pairwise.h: scores that compare every feature row with every other. Each rank does the work of
 * its own rows, and holds only a block of the others' at a time. Collective. */
#ifndef GN_EVAL_PAIRWISE_H
#define GN_EVAL_PAIRWISE_H

#include "eval/rows.h"

/* The unbiased squared MMD under the kernel (x.y / width + 1)^3 (Binkowski et al. 2018), averaged
 * over 100 random subsets of up to 1,000 rows. Both sets need two rows. */
double gn_kernel_distance(gn_comm *comm, const gn_rows *real, const gn_rows *fake);

/* The share of `probes` that lie no farther from some row of `manifold` than that row's k-th
 * nearest neighbour does (Kynkäänniemi et al. 2019): precision where the manifold is real, recall
 * where it is generated. The manifold needs more than k rows. */
double gn_share_inside(gn_comm *comm, const gn_rows *manifold, const gn_rows *probes, int k);

#endif
