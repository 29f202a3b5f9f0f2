/* saved_model.h: a trained model, opened for use.
 *
 * Open it, add routines to its engine (built with recipe->uses), then start it. Only the tensors
 * that those routines use are read. These calls are collective, and fail on every rank alike.
 */
#ifndef GN_INFER_SAVED_MODEL_H
#define GN_INFER_SAVED_MODEL_H

#include "engine/engine.h"
#include "recipes/recipe.h"

typedef struct {
    gn_checkpoint *checkpoint;
    gn_options *options; /* those of the run that made it */
    gn_recipe *recipe;
    bool only_backwards; /* of CycleGAN's generators it has just the second */
    gn_device *device;
    gn_engine *engine;
} gn_saved_model;

/* `path` is a checkpoint, a run's folder, or any file that `import` reads. The result has no device
 * and no engine yet. */
gn_saved_model *gn_saved_model_read(gn_comm *comm, const char *path, gn_error *err);

/* Opens a device, in the model's own precision unless one was chosen. With `together` the ranks
 * share each routine's samples; else each rank has an engine of its own. */
bool gn_saved_model_place(gn_saved_model *network, gn_comm *comm, gn_device_spec spec,
                          bool together, gn_error *err);

/* Both of the above, where `flags` has gn_device_options. */
gn_saved_model *gn_saved_model_open(gn_comm *comm, const char *path, const gn_options *flags,
                                    bool together, gn_error *err);

/* Gives it a new engine of this rank's own, without routines. */
void gn_saved_model_reset(gn_saved_model *network);

bool gn_saved_model_start(gn_saved_model *network, gn_error *err);
bool gn_saved_model_load(gn_saved_model *network, gn_error *err); /* the same, once it is planned */
void gn_saved_model_close(gn_saved_model *network);               /* accepts NULL */

/* Refuses a network that is not for `command`, and names the command that it is for. */
bool gn_saved_model_check_use(const gn_saved_model *network, const char *command, gn_error *err);

/* Fails with the message for pictures that hold NaN or infinity. Not collective. */
bool gn_saved_model_fail_non_finite(const gn_saved_model *network, gn_error *err);

/* The recipe that stored options describe, and those options, which the caller frees too.
 * Not collective. */
gn_recipe *gn_recipe_from_json(const json_t *stored, gn_options **options, gn_error *err);

#endif
