/* pace.h: when a run has its ticks and snapshots, and how much disk those will take. */
#ifndef GN_TRAIN_PACE_H
#define GN_TRAIN_PACE_H

#include "train/folder.h"
#include "train/setup.h"

/* Which of --tick and --snap the user left to follow from the run's length. */
typedef struct {
    bool chose_tick, chose_snap;
} gn_pace;

/* Gives those two flags their values, for 20 to 125 snapshots in `length` images. */
gn_pace gn_pace_choose(gn_options *options, const gn_recipe *recipe, int64_t length);

/* Takes the chosen values out of options that are to be stored: a run that is lengthened must
 * choose anew. */
void gn_pace_forget(gn_pace pace, json_t *options);

/* --keep and --keep-networks. */
bool gn_pace_keep(const gn_options *options, gn_keep *keep, gn_error *err);

/* Says what the images from `seen` to `length` will add to the folder, and warns if the disk has
 * less. The setup must be planned. */
void gn_pace_print_disk(const gn_setup *setup, gn_keep keep, int64_t seen, int64_t length);

#endif
