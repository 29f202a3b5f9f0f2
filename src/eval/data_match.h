/* data_match.h: makes a data set mean to a network what its training data meant. */
#ifndef GN_EVAL_DATA_MATCH_H
#define GN_EVAL_DATA_MATCH_H

#include "recipes/recipe.h"
#include "store/dataset.h"

/* Gives `data` the network's numbers for its classes, by their names, and the network's range.
 * Fails alike on every rank. */
bool gn_match_network(gn_dataset *data, const gn_recipe *recipe, gn_error *err);

/* Gives `images` the range of `real`, unless they state one of their own. */
void gn_match_pictures(gn_dataset *images, const gn_dataset *real);

/* Whether `data` is what a run began with, given the identity and options in its checkpoint. Data
 * that states no range takes the run's. */
bool gn_match_run(gn_dataset *data, const char *identity, const json_t *options);

#endif
