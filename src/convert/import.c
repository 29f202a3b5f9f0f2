#include "convert/import.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "convert/families.h"
#include "store/checkpoint.h"
#include "store/safetensors.h"

typedef enum { OURS, TORCH, SAFETENSORS, UNKNOWN } file_kind;

/* By the first bytes, so that a wrong file of any size is refused at once. What cannot be opened
 * goes to the checkpoint reader, which says why. */
static file_kind kind_of(const char *path)
{
    char head[16];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return OURS;
    bool read = gn_read_at(fd, head, sizeof head, 0);
    close(fd);
    if (gn_is_folder(path) || (read && memcmp(head, "\x89HDF", 4) == 0))
        return OURS;
    if (read && gn_is_torch_file((gn_bytes){head, sizeof head}))
        return TORCH;
    return read && head[8] == '{' ? SAFETENSORS : UNKNOWN;
}

static bool read_checkpoint(gn_weight_file *file, gn_error *err)
{
    gn_checkpoint *checkpoint = gn_checkpoint_open_sound(&GN_COMM_ALONE, file->path, err);
    if (!checkpoint)
        return false;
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

static bool read_torch(gn_weight_file *file, gn_error *err)
{
    size_t size = 0;
    char *bytes = gn_read_file(file->path, &size, err);
    if (!bytes)
        return false;
    gn_torch_file *torch = gn_torch_open((gn_bytes){bytes, size}, err);
    file->pickle = torch ? gn_torch_root(torch) : NULL;
    bool read = (torch && gn_torch_tensors(torch, file->tensors, err) && gn_recognise(file, err)) ||
                gn_error_prefix(err, "%s", file->path);
    gn_torch_close(torch);
    free(bytes);
    return read;
}

/* What `export` wrote carries its options, and needs no recognising. */
static bool read_safetensors(gn_weight_file *file, gn_error *err)
{
    if (!gn_safetensors_read(file->path, file->tensors, err))
        return false;
    const char *text = gn_tensors_metadata(file->tensors, GN_OPTIONS_METADATA);
    json_t *options = text ? json_loads(text, 0, NULL) : NULL;
    bool told = json_object_update(file->options, options) == 0;
    json_decref(options);
    return told || gn_recognise(file, err) || gn_error_prefix(err, "%s", file->path);
}

static bool read_any(gn_weight_file *file, gn_error *err)
{
    switch (kind_of(file->path)) {
    case OURS:
        return read_checkpoint(file, err);
    case TORCH:
        return read_torch(file, err);
    case SAFETENSORS:
        return read_safetensors(file, err);
    default:
        return gn_fail(err,
                       "%s holds no weights: it is neither a checkpoint nor a .pkl, .pth, .pt "
                       "or .safetensors file. If it was downloaded, check that it came whole.",
                       file->path);
    }
}

bool gn_import_read(const char *path, const char *cfg, gn_import *out, gn_error *err)
{
    out->options = json_object();
    gn_weight_file file = {path, cfg, &out->tensors, out->options};
    if (!read_any(&file, err)) {
        gn_import_free(out);
        return false;
    }
    if (file.caveat)
        gn_warn("%s: %s", path, file.caveat);
    GN_EACH (tensor, out->tensors.list)
        gn_host_tensor_floats(tensor);
    return true;
}

gn_text gn_import_model(const char *path, gn_error *err)
{
    gn_import file = {.options = json_object()};
    read_any(&(gn_weight_file){path, NULL, &file.tensors, file.options}, err);
    const char *cfg = json_string_value(json_object_get(file.options, "cfg"));
    gn_text model = gn_textf("%s", cfg ? cfg : "");
    gn_import_free(&file);
    return model;
}

void gn_import_free(gn_import *import)
{
    gn_tensors_free(&import->tensors);
    json_decref(import->options);
    import->options = NULL;
}
