#include "convert/import.h"

#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "convert/originals.h"
#include "store/checkpoint.h"
#include "store/file_kind.h"
#include "weights/safetensors.h"

static bool read_checkpoint(gn_weight_file *file, gn_import *out, gn_error *err)
{
    gn_checkpoint *checkpoint = gn_checkpoint_open_sound(&GN_COMM_ALONE, file->path, err);
    if (!checkpoint)
        return false;
    free(out->path);
    out->path = gn_strdup(gn_checkpoint_path(checkpoint));
    json_object_update(file->options, json_object_get(gn_checkpoint_run(checkpoint), "options"));
    for (int i = 0; gn_checkpoint_at(checkpoint, i) && !gn_failed(err); i++) {
        const gn_checkpoint_tensor *stored = gn_checkpoint_at(checkpoint, i);
        if (!gn_is_network_tensor(stored->name.s))
            continue;
        float *values =
            gn_tensors_add(file->tensors, stored->name.s, GN_STORED_F32, stored->shape, NULL);
        gn_checkpoint_read(checkpoint, stored, 0, stored->count, values, err);
    }
    gn_checkpoint_close(checkpoint);
    return !gn_failed(err);
}

static json_t *exported_options(const gn_weight_file *file)
{
    const char *text = gn_tensors_metadata(file->tensors, GN_OPTIONS_METADATA);
    return text ? json_loads(text, 0, NULL) : NULL;
}

/* An export's options add what the tensors cannot show. They do not go first: pix2pix's users
 * rename files to say which network one is. */
static bool recognise_torch(gn_weight_file *file, gn_error *err)
{
    json_t *options = exported_options(file);
    const char *given = file->cfg, *stored = json_string_value(json_object_get(options, "cfg"));
    file->cfg = given ? given : stored;
    if (gn_recognise(file, err) &&
        json_equal(json_object_get(file->options, "cfg"), json_object_get(options, "cfg")))
        json_object_update_missing(file->options, options);
    file->cfg = given;
    json_decref(options);
    return !gn_failed(err);
}

static bool read_torch(gn_weight_file *file, gn_error *err)
{
    size_t size = 0;
    char *bytes = gn_read_file(file->path, &size, err);
    if (!bytes)
        return false;
    gn_torch_file *torch = gn_torch_open((gn_bytes){bytes, size}, err);
    file->pickle = torch ? gn_torch_root(torch) : NULL;
    bool read = (torch && gn_torch_tensors(torch, file->tensors, &file->modules, err) &&
                 recognise_torch(file, err)) ||
                gn_error_prefix(err, "%s", file->path);
    free(file->modules.at);
    gn_torch_close(torch);
    free(bytes);
    return read;
}

/* What `export` wrote carries its options, and needs no recognising. */
static bool read_safetensors(gn_weight_file *file, gn_error *err)
{
    if (!gn_safetensors_read(file->path, file->tensors, err))
        return false;
    json_t *options = exported_options(file);
    bool told = json_object_update(file->options, options) == 0;
    json_decref(options);
    return told || gn_recognise(file, err) || gn_error_prefix(err, "%s", file->path);
}

static gn_file_kind kind_of(const char *path)
{
    gn_file_kind kind = gn_file_kind_of(path);
    bool zipped_again =
        kind == GN_FILE_ARCHIVE && (gn_ends_with(path, ".pth") || gn_ends_with(path, ".pt"));
    return zipped_again || kind == GN_FILE_EXPORTED_TORCH ? GN_FILE_TORCH
           : kind == GN_FILE_EXPORTED                     ? GN_FILE_SAFETENSORS
                                                          : kind;
}

bool gn_needs_import(const char *path)
{
    gn_file_kind kind = kind_of(path);
    return kind == GN_FILE_TORCH || kind == GN_FILE_SAFETENSORS;
}

/* `out` holds the file's tensors and options. */
static bool read_any(gn_weight_file *file, gn_import *out, gn_error *err)
{
    out->path = gn_strdup(file->path);
    switch (kind_of(file->path)) {
    case GN_FILE_MISSING: /* the checkpoint's reader says why it cannot be opened */
    case GN_FILE_UNREADABLE:
    case GN_FILE_FOLDER:
    case GN_FILE_CHECKPOINT:
    case GN_FILE_IMPORTED:
        return read_checkpoint(file, out, err);
    case GN_FILE_TORCH:
        return read_torch(file, err);
    case GN_FILE_SAFETENSORS:
        return read_safetensors(file, err);
    default:
        return gn_fail_wrong_kind(file->path, "a checkpoint or a file of weights", err);
    }
}

bool gn_import_read(const char *path, const char *cfg, gn_import *out, gn_error *err)
{
    out->options = json_object();
    gn_weight_file file = {
        .path = path, .cfg = cfg, .tensors = &out->tensors, .options = out->options};
    if (!read_any(&file, out, err))
        gn_import_free(out);
    else if (file.caveat)
        gn_warn("%s: %s", path, file.caveat);
    free(file.caveat);
    GN_EACH (tensor, out->tensors.list)
        gn_host_tensor_floats(tensor);
    return !gn_failed(err);
}

gn_text gn_import_model(const char *path, gn_error *err)
{
    gn_import file = {.options = json_object()};
    gn_weight_file read = {.path = path, .tensors = &file.tensors, .options = file.options};
    read_any(&read, &file, err);
    free(read.caveat);
    const char *cfg = json_string_value(json_object_get(file.options, "cfg"));
    gn_text model = gn_textf("%s", cfg ? cfg : "");
    gn_import_free(&file);
    return model;
}

bool gn_import_only_backwards(const gn_import *import)
{
    gn_weight_file file = {.tensors = (gn_tensors *)&import->tensors};
    return gn_first_tensor(&file, "G_B.*") && !gn_first_tensor(&file, "G_A.*");
}

void gn_import_free(gn_import *import)
{
    gn_tensors_free(&import->tensors);
    json_decref(import->options);
    free(import->path);
    import->options = NULL;
    import->path = NULL;
}
