#include <string.h>

#include "base/log.h"
#include "cli/command.h"
#include "convert/export.h"
#include "convert/fit.h"
#include "convert/import.h"
#include "infer/onnx_export.h"
#include "infer/saved_model.h"
#include "recipes/recipe.h"
#include "store/overwrite.h"
#include "weights/safetensors.h"

/* Exports get published. So of a run's options they keep those that describe the model, and what it
 * was trained on: no paths, notes or settings of the machine. */
static json_t *model_options(json_t *stored, gn_error *err)
{
    gn_options *model = gn_options_new();
    gn_recipe_declare(model, json_string_value(json_object_get(stored, "cfg")), err);
    json_t *kept = json_object(), *value = NULL;
    const char *name = NULL;
    json_object_foreach (stored, name, value)
        if (gn_option_declared(model, name) || strcmp(name, "trained_on") == 0)
            json_object_set(kept, name, value);
    gn_options_free(model);
    return kept;
}

static bool replace_metadata(gn_import *weights, gn_error *err)
{
    json_t *options = model_options(weights->options, err);
    char *text = json_dumps(options, JSON_COMPACT);
    json_object_clear(weights->tensors.metadata);               /* another program's notes */
    gn_tensors_set_metadata(&weights->tensors, "format", "pt"); /* the layout is PyTorch's */
    gn_tensors_set_metadata(&weights->tensors, GN_OPTIONS_METADATA, text);
    free(text);
    json_decref(options);
    return !gn_failed(err);
}

static bool export_safetensors(gn_import *weights, const char *path, gn_error *err)
{
    if (replace_metadata(weights, err) && gn_safetensors_write(path, &weights->tensors, err))
        gn_info("Wrote %d tensors to %s.", weights->tensors.list.count, path);
    return !gn_failed(err);
}

static bool export_original(gn_import *weights, const char *path, bool force, gn_error *err)
{
    gn_weight_file file = {.path = path, .tensors = &weights->tensors, .force = force};
    gn_options *model = NULL;
    gn_recipe *recipe = gn_recipe_from_json(weights->options, &model, err);
    if (!recipe || !gn_check_fit(recipe, file.tensors, err))
        gn_error_prefix(err, "cannot export %s", weights->path);
    else if (replace_metadata(weights, err) && gn_export_original(&file, model, err))
        gn_info("Wrote %s.%s%s", path, file.caveat ? " " : "", file.caveat ? file.caveat : "");
    free(file.caveat);
    gn_recipe_free(recipe);
    gn_options_free(model);
    return !gn_failed(err);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    const char *network = gn_operand(options, 0), *path = gn_operand(options, 1);
    gn_file_kind kind = gn_ends_with(path, ".onnx")           ? GN_FILE_EXPORTED_ONNX
                        : gn_ends_with(path, ".safetensors")  ? GN_FILE_EXPORTED
                        : gn_matches("*.@(pkl|pth|pt)", path) ? GN_FILE_EXPORTED_TORCH
                                                              : GN_FILE_UNKNOWN;
    if (kind == GN_FILE_UNKNOWN)
        return gn_fail_usage(err,
                             "cannot tell the format from the name %s. End it in .safetensors or "
                             ".onnx, or for the original's tools in .pkl, .pth or .pt.",
                             path);
    gn_import weights = {0};
    if (comm->rank > 0 || !gn_import_read(network, NULL, &weights, err))
        return !gn_failed(err);
    bool force = gn_option_on(options, "force");
    bool written = gn_may_write(path, kind, weights.path, force, err) &&
                   (kind == GN_FILE_EXPORTED_ONNX ? gn_export_onnx(&weights, path, options, err)
                    : kind == GN_FILE_EXPORTED    ? export_safetensors(&weights, path, err)
                                                  : export_original(&weights, path, force, err));
    gn_import_free(&weights);
    return written;
}

const gn_command gn_export_command = {
    .name = "export",
    .summary = "write a network for other programs: .safetensors, .onnx, .pkl, .pth or .pt",
    .operands = "NETWORK OUT",
    .example = "ganglion export runs/faces faces.safetensors",
    .options = (const gn_option[]){GN_FORCE_FLAG, {0}},
    .shared_options = {gn_onnx_options},
    .run = run,
};
