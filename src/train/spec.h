/* spec.h: what the flags ask of a run. The model's flags become a gn_recipe instead. */
#ifndef GN_TRAIN_SPEC_H
#define GN_TRAIN_SPEC_H

#include "recipes/recipe.h"
#include "rundir/folder.h"
#include "runtime/device.h"

/* Paths are NULL where there is none, and borrowed from the options. */
typedef struct {
    const char *folder, *val_data, *resume;
    bool dry_run, force;
    uint64_t seed;

    int64_t length;                  /* images; -1 for the recipe's */
    int64_t tick_images, snap_ticks; /* 0 to follow from the length */
    bool metrics_chosen;             /* by the user */
    gn_keep keep;
    double checkpoint_minutes;
    double time_limit; /* seconds; 0 for none */

    gn_device_spec device;
    int gpus;          /* the ranks that the user expects; 0 for any number */
    int64_t batch_gpu; /* most samples that a rank works on at a time; 0 for no limit */
    int bands;         /* ranks that share each picture; 0 for the planner to choose */
    int workers;       /* 0 for as many as the device has threads */
} gn_run_spec;

/* flags.c. `options` are those of gn_declare_training, and have made `recipe`. */
bool gn_run_spec_from(gn_options *options, const gn_recipe *recipe, gn_run_spec *spec,
                      gn_error *err);

#endif
