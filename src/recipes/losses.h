/* losses.h: losses that compare a sample's logit with the rest of the batch, over all ranks.
 * Arguments and results are [slots,1,1,1], and a loss is the mean of its result. */
#ifndef GN_RECIPES_LOSSES_H
#define GN_RECIPES_LOSSES_H

#include "nn/net.h"

/* Each logit, less the mean of the `others` (Jolicoeur-Martineau 2019). */
gn_val gn_relativistic(gn_scope *scope, gn_val logits, gn_val others);

/* 1 for the k lowest logits and 0 for the rest (Sinha et al. 2020). Equal ones share. */
gn_val gn_lowest(gn_scope *scope, gn_val logits, gn_val k);

/* Values whose mean is that of x over the samples that are `counted`. */
gn_val gn_among(gn_scope *scope, gn_val x, gn_val counted);

/* Pushes each of `high` above all of `low`, and each of `low` below all of `high` (Yu et al. 2021).
 * `counted` is GN_NONE, or says which of `high` take part. */
gn_val gn_dual_contrast(gn_scope *scope, gn_val high, gn_val low, gn_val counted);

/* Each of `views`, [slots,1,M,C], must pick its own among the `others` of the whole batch, by the
 * softmax of their products times `sharpness` (van den Oord et al. 2018). */
gn_val gn_contrastive(gn_scope *scope, gn_val views, gn_val others, double sharpness);

#endif
