/* lucidrains.h: what lightweight-gan and stylegan2-pytorch share: flags, data and schedule.
 * Mind their signs: the hinge loss pushes real logits down and fake ones up. */
#ifndef GN_RECIPES_LUCIDRAINS_H
#define GN_RECIPES_LUCIDRAINS_H

#include "models/diffaugment.h"
#include "recipes/recipe.h"

enum { GN_PENALTY_EVERY = 4, GN_LUCIDRAINS_MOST_SIDE = 1024 };

extern const gn_option gn_lucidrains_options[];

void gn_lucidrains_wants(const gn_options *options, gn_feed *feed);

/* Settles the feed's size and channels, and the range of the pictures. */
bool gn_lucidrains_pictures(gn_recipe *recipe, gn_options *options, int least_side, gn_error *err);

/* The share of augmented passes that suits the size of the data. */
double gn_lucidrains_aug_prob(const gn_recipe *recipe);
bool gn_lucidrains_aug_types(const gn_options *options, gn_diffaugment *plan, gn_error *err);

/* The next item of a list, which may be written as in Python; false at its end. */
bool gn_next_listed(const char **list, gn_text *item);

bool gn_penalty_due(int64_t step);
bool gn_no_penalty_due(int64_t step);

gn_optimizer gn_lucidrains_adam(const char *network, double rate);

/* After the phases are listed: G's average, and the length of the run. */
void gn_lucidrains_schedule(gn_recipe *recipe, const gn_options *options);

#endif
