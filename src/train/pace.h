/* pace.h: when a run has its ticks and snapshots, and how much disk those will take. */
#ifndef GN_TRAIN_PACE_H
#define GN_TRAIN_PACE_H

#include "train/setup.h"

typedef struct {
    int64_t tick_images, snap_ticks;
} gn_pace;

/* What the spec leaves open is chosen for 20 to 125 snapshots in `length` images. It is not stored,
 * so a run that is lengthened chooses anew. */
gn_pace gn_pace_choose(const gn_run_spec *spec, const gn_recipe *recipe, int64_t length);

/* Says what the images from `seen` to `length` will add to the folder, and warns if the disk has
 * less. The setup must be planned. */
void gn_pace_print_disk(const gn_setup *setup, gn_pace pace, int64_t seen, int64_t length);

#endif
