#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "convert/fit.h"
#include "convert/import.h"
#include "infer/saved_model.h"
#include "store/overwrite.h"

/* Which flags exist depends on the model. Without --cfg, only the file can tell. */
static bool declare(gn_options *options, int count, char *const *words, gn_error *err)
{
    const char *cfg = gn_options_peek(count, words, "cfg|" GN_CFG_ALIASES);
    gn_text told = {""};
    for (int i = 0; !cfg && count > 2 && i < count && !told.s[0] && !gn_failed(err); i++)
        if (gn_path_exists(words[i]))
            told = gn_import_model(words[i], err);
    gn_recipe_declare(options, told.s[0] ? told.s : cfg, err);

    static gn_option optional_cfg[2];
    optional_cfg[0] = gn_recipe_options[0];
    optional_cfg[0].required = false;
    gn_options_add(options, optional_cfg);
    return !gn_failed(err);
}

/* The user's flags go before what the file tells. */
static bool apply_flags(const gn_options *flags, json_t *told, gn_error *err)
{
    const char *cfg = json_string_value(json_object_get(told, "cfg"));
    if (cfg && gn_option_given(flags, "cfg") && !gn_option_is(flags, "cfg", cfg))
        return gn_fail_usage(err, "it holds a %s model, not --cfg=%s.", cfg,
                             gn_option_text(flags, "cfg"));
    json_t *values = gn_options_to_json(flags);
    for (int i = 0; gn_options_at(flags, i); i++) {
        const char *name = gn_options_at(flags, i)->name;
        if (gn_option_given(flags, name) && strcmp(name, "force") != 0)
            json_object_set(told, name, json_object_get(values, name));
    }
    json_decref(values);
    return true;
}

static bool save(const char *path, const gn_tensors *tensors, json_t *options, gn_error *err)
{
    GN_LIST(gn_checkpoint_part) parts = {0};
    GN_EACH (tensor, tensors->list)
        GN_PUSH(parts,
                {tensor->name, tensor->shape, 0, gn_dims_count(tensor->shape), tensor->data});
    json_t *run = json_pack("{s:o}", "options", options);
    bool saved = gn_checkpoint_save(&GN_COMM_ALONE, path,
                                    (gn_checkpoint_state){parts.at, parts.count, run}, err);
    json_decref(run);
    free(parts.at);
    return saved;
}

static bool run(gn_comm *comm, gn_options *flags, gn_error *err)
{
    const char *source = gn_operand(flags, 0), *path = gn_operand(flags, 1);
    if (!gn_ends_with(path, ".h5"))
        return gn_fail_usage(err, "the network is an HDF5 file, so end the name %s in .h5.", path);
    gn_import weights = {0};
    if (comm->rank > 0 || !gn_import_read(source, gn_option_text(flags, "cfg"), &weights, err))
        return !gn_failed(err);

    gn_options *model = NULL;
    gn_recipe *recipe = apply_flags(flags, weights.options, err)
                            ? gn_recipe_from_json(weights.options, &model, err)
                            : NULL;
    if (!recipe || !gn_check_fit(recipe, &weights.tensors, err))
        gn_error_prefix(err, "cannot import %s", source);
    else if (gn_may_write(path, GN_FILE_IMPORTED, weights.path, gn_option_on(flags, "force"),
                          err) &&
             save(path, &weights.tensors, gn_recipe_to_json(recipe, model), err))
        gn_info("Wrote %s: %s at %s, %d tensors.", path, recipe->name,
                gn_option_text(model, "resolution"), weights.tensors.list.count);
    gn_recipe_free(recipe);
    gn_options_free(model);
    gn_import_free(&weights);
    return !gn_failed(err);
}

const gn_command gn_import_command = {
    .name = "import",
    .summary = "turn another trainer's .pkl, .pth, .pt or .safetensors into a network",
    .operands = "FILE OUT.h5",
    .example = "ganglion import network-snapshot-025000.pkl faces-network.h5",
    .options = (const gn_option[]){GN_FORCE_FLAG, {0}},
    .declare = declare,
    .run = run,
};
