#include "base/log.h"
#include "cli/command.h"
#include "convert/import.h"
#include "store/safetensors.h"
#include "train/portable.h"

static bool export_safetensors(const char *network, const char *path, gn_error *err)
{
    gn_import weights = {0};
    if (!gn_import_read(network, NULL, &weights, err))
        return false;
    char *options = json_dumps(weights.options, JSON_COMPACT);
    gn_tensors_set_metadata(&weights.tensors, "format", "pt"); /* the layout is PyTorch's */
    gn_tensors_set_metadata(&weights.tensors, GN_OPTIONS_METADATA, options);
    bool written = gn_safetensors_write(path, &weights.tensors, err);
    if (written)
        gn_info("Wrote %d tensors to %s.", weights.tensors.list.count, path);
    free(options);
    gn_import_free(&weights);
    return written;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    const char *network = gn_operand(options, 0), *path = gn_operand(options, 1);
    if (gn_ends_with(path, ".onnx"))
        return comm->rank > 0 || gn_export_onnx(network, path, options, err);
    if (!gn_ends_with(path, ".safetensors"))
        return gn_fail_usage(
            err, "cannot tell the format from the name %s. End it in .safetensors or .onnx.", path);
    return comm->rank > 0 || export_safetensors(network, path, err);
}

const gn_command gn_export_command = {
    .name = "export",
    .summary = "write a network for other programs, as .safetensors or .onnx",
    .operands = "NETWORK OUT",
    .example = "ganglion export runs/faces faces.safetensors",
    .options = gn_onnx_options,
    .run = run,
};
