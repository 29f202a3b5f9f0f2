/* plan.h: a planned setup's memory and work, for people and for scripts. */
#ifndef GN_TRAIN_PLAN_H
#define GN_TRAIN_PLAN_H

#include "train/setup.h"

/* Also warns of a batch that leaves ranks idle. */
void gn_plan_print(const gn_setup *setup);

/* Also of a plan that did not fit. The caller owns the result. */
json_t *gn_plan_json(const gn_setup *setup);

int64_t gn_rank_bytes(const gn_setup *setup);

/* The same number once for each rank, as a JSON array. */
json_t *gn_rank_bytes_json(const gn_setup *setup);

#endif
