/* parent.h: the file that a run began with: --from's whole state, or --resume's weights. */
#ifndef GN_TRAIN_PARENT_H
#define GN_TRAIN_PARENT_H

#include "convert/import.h"
#include "store/checkpoint.h"
#include "train/setup.h"

/* Start from {0}. */
typedef struct {
    json_t *fingerprints; /* of those files' weights, by flag; each checkpoint stores them */
    gn_import weights;    /* --resume's, from the opening of a new run until it has started */
    bool branches;        /* this start makes a new run of --from's checkpoint */
} gn_parent;

/* Collective. `*earlier` is the newest checkpoint in the run's folder. If there is one, --from and
 * --resume must be what that run began with. If it is NULL, it becomes --from's checkpoint; or
 * --resume's file is read, and gives the flags that shape the networks. */
bool gn_parent_open(gn_parent *parent, gn_comm *comm, gn_options *options, gn_checkpoint **earlier,
                    gn_error *err);
void gn_parent_close(gn_parent *parent);

/* The checkpoint that a run would go on from: the newest in `outdir`, or else `from`.
 * Both may be NULL. NULL if there is none, or on failure. Not collective. */
gn_checkpoint *gn_glance_at_run(const char *outdir, const char *from, gn_error *err);

/* For commands that train nothing: completes the flags as `train` would. Not collective. */
bool gn_parent_preview(gn_options *options, gn_error *err);

/* Where the checkpoint's run packed its --data, points the flag at that file. */
void gn_parent_share_data(gn_options *options, const gn_checkpoint *checkpoint);

/* For a branch, on one rank. Copies the other run's curves, up to the checkpoint, to `path`. */
bool gn_parent_copy_stats(const gn_checkpoint *checkpoint, const char *path, gn_error *err);

/* warm_start.c. Says what fits of --resume's file, at `path`. Fails if that is under half, unless
 * `force`. The setup must be planned. */
bool gn_warm_start_check(const gn_setup *setup, const gn_import *file, const char *path, bool force,
                         gn_error *err);

/* Loads what fits into the started engine. */
void gn_warm_start(gn_setup *setup, const gn_import *file);

/* restore.c. Loads a checkpoint's whole state into the started engine. After flags of the recipe
 * have `changed`, the state is made to fit them. Not collective. */
bool gn_restore_state(gn_trainer *trainer, const gn_checkpoint *checkpoint, bool changed,
                      gn_error *err);

#endif
