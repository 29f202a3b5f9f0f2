#include <string.h>

#include "base/log.h"
#include "cli/command.h"
#include "convert/import.h"
#include "infer/onnx_export.h"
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

static bool export_safetensors(gn_import *weights, const char *path, gn_error *err)
{
    json_t *options = model_options(weights->options, err);
    char *text = json_dumps(options, JSON_COMPACT);
    gn_tensors_set_metadata(&weights->tensors, "format", "pt"); /* the layout is PyTorch's */
    gn_tensors_set_metadata(&weights->tensors, GN_OPTIONS_METADATA, text);
    if (!gn_failed(err) && gn_safetensors_write(path, &weights->tensors, err))
        gn_info("Wrote %d tensors to %s.", weights->tensors.list.count, path);
    free(text);
    json_decref(options);
    return !gn_failed(err);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    const char *network = gn_operand(options, 0), *path = gn_operand(options, 1);
    bool onnx = gn_ends_with(path, ".onnx");
    if (!onnx && !gn_ends_with(path, ".safetensors"))
        return gn_fail_usage(
            err, "cannot tell the format from the name %s. End it in .safetensors or .onnx.", path);
    gn_import weights = {0};
    if (comm->rank > 0 || !gn_import_read(network, NULL, &weights, err))
        return !gn_failed(err);
    json_object_clear(weights.tensors.metadata); /* another program's notes */
    bool written = gn_may_write(path, onnx ? GN_FILE_EXPORTED_ONNX : GN_FILE_EXPORTED, weights.path,
                                gn_option_on(options, "force"), err) &&
                   (onnx ? gn_export_onnx(&weights, path, options, err)
                         : export_safetensors(&weights, path, err));
    gn_import_free(&weights);
    return written;
}

const gn_command gn_export_command = {
    .name = "export",
    .summary = "write a network for other programs, as .safetensors or .onnx",
    .operands = "NETWORK OUT",
    .example = "ganglion export runs/faces faces.safetensors",
    .options = (const gn_option[]){GN_FORCE_FLAG, {0}},
    .shared_options = {gn_onnx_options},
    .run = run,
};
