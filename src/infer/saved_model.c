#include "infer/saved_model.h"

#include <string.h>

#include "convert/fit.h"
#include "convert/import.h"
#include "engine/variables.h"
#include "recipes/families.h"
#include "runtime/device_flags.h"

gn_recipe *gn_recipe_from_json(const json_t *stored, gn_options **options, gn_error *err)
{
    const char *cfg = json_string_value(json_object_get(stored, "cfg"));
    *options = gn_options_new();
    if (!cfg) {
        gn_fail(err, "it does not say which model it holds.");
        return NULL;
    }
    if (!gn_family_check_stored(cfg, err) || !gn_recipe_declare(*options, cfg, err) ||
        !gn_options_adopt(*options, stored, err))
        return NULL;
    gn_data_facts facts;
    return gn_data_facts_from_json(stored, &facts, err) ? gn_recipe_new(*options, &facts, err)
                                                        : NULL;
}

static bool take_recipe(gn_saved_model *network, const json_t *stored, const char *path,
                        gn_error *err)
{
    network->recipe = gn_recipe_from_json(stored, &network->options, err);
    return network->recipe || gn_error_prefix(err, "cannot use %s", path);
}

/* Every rank reads the whole file. */
static void read_weight_file(gn_saved_model *network, const char *path, gn_error *err)
{
    gn_import file = {0};
    if (gn_import_read(path, NULL, &file, err) && take_recipe(network, file.options, path, err) &&
        (gn_check_fit(network->recipe, &file.tensors, err) ||
         gn_error_prefix(err, "cannot use %s", path)))
        network->checkpoint = gn_checkpoint_in_memory(path, &file.tensors, file.options);
    gn_import_free(&file);
}

static bool has_network(const gn_checkpoint *checkpoint, const char *prefix)
{
    for (int i = 0; gn_checkpoint_at(checkpoint, i); i++)
        if (gn_starts_with(gn_checkpoint_at(checkpoint, i)->name.s, prefix))
            return true;
    return false;
}

gn_saved_model *gn_saved_model_read(gn_comm *comm, const char *path, gn_error *err)
{
    gn_saved_model *network = GN_NEW(gn_saved_model, 1);
    int64_t foreign = comm->rank == 0 && gn_needs_import(path);
    gn_comm_reduce_ints(comm, &foreign, 1, GN_COMM_MAX);
    if (foreign)
        read_weight_file(network, path, err);
    else if ((network->checkpoint = gn_checkpoint_open_sound(comm, path, err)))
        take_recipe(network, json_object_get(gn_checkpoint_run(network->checkpoint), "options"),
                    path, err);
    if (!gn_comm_agree(comm, err)) {
        gn_saved_model_close(network);
        return NULL;
    }
    network->only_backwards =
        has_network(network->checkpoint, "G_B.") && !has_network(network->checkpoint, "G_A.");
    return network;
}

bool gn_saved_model_place(gn_saved_model *network, gn_comm *comm, gn_device_spec spec,
                          bool together, gn_error *err)
{
    if (!spec.precision_chosen)
        spec.precision = network->recipe->used_in_tf32 ? GN_TF32 : network->recipe->gpu_precision;
    network->device = gn_device_open(comm, spec, err);
    if (network->device)
        network->engine = gn_engine_new(network->device, together ? comm->rank : 0,
                                        together ? comm->size : 1, NULL);
    return network->device != NULL;
}

gn_saved_model *gn_saved_model_open(gn_comm *comm, const char *path, const gn_options *flags,
                                    bool together, gn_error *err)
{
    gn_saved_model *network = gn_saved_model_read(comm, path, err);
    if (network &&
        gn_saved_model_place(network, comm, gn_device_spec_from(flags, GN_FP32), together, err))
        return network;
    gn_saved_model_close(network);
    return NULL;
}

void gn_saved_model_reset(gn_saved_model *network)
{
    gn_engine *old = network->engine;
    network->engine = gn_engine_new(network->device, 0, 1, NULL);
    gn_engine_free(old);
}

bool gn_saved_model_start(gn_saved_model *network, gn_error *err)
{
    gn_engine_plan(network->engine, 0, NULL, err);
    return gn_saved_model_load(network, err);
}

bool gn_saved_model_load(gn_saved_model *network, gn_error *err)
{
    gn_comm *comm = network->device->comm;
    if (!gn_comm_agree(comm, err) || !gn_engine_start(network->engine, err))
        return false;
    gn_variables_restore(network->engine, network->checkpoint, err);
    return gn_comm_agree(comm, err);
}

bool gn_saved_model_check_use(const gn_saved_model *network, const char *command, gn_error *err)
{
    const gn_uses *uses = &network->recipe->uses;
    const char *own = uses->synthesize  ? "generate"
                      : uses->translate ? "translate"
                      : uses->classify  ? "classify"
                                        : "inspect";
    return strcmp(own, command) == 0 ||
           gn_fail_usage(err, "%s is a %s network, which does not %s. Use `ganglion %s`.",
                         gn_checkpoint_path(network->checkpoint), network->recipe->name, command,
                         own);
}

bool gn_saved_model_fail_non_finite(const gn_saved_model *network, gn_error *err)
{
    return gn_fail(err,
                   "%s gives %s that are no numbers. If its training diverged, take an earlier "
                   "snapshot; in 16 bits, try --precision=fp32.",
                   gn_checkpoint_path(network->checkpoint),
                   network->recipe->uses.classify ? "scores" : "pixels");
}

void gn_saved_model_close(gn_saved_model *network)
{
    if (!network)
        return;
    gn_engine_free(network->engine);
    gn_device_close(network->device);
    gn_recipe_free(network->recipe);
    gn_options_free(network->options);
    gn_checkpoint_close(network->checkpoint);
    free(network);
}
