#include "convert/import.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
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

/* A checkpoint's weights are the tensors outside groups that belong to a network. */
static bool is_weight(const char *name)
{
    return !strchr(name, '/') && strchr(name, '.');
}

static bool read_checkpoint(const char *path, gn_import *out, gn_error *err)
{
    gn_checkpoint *checkpoint = gn_checkpoint_open_sound(&GN_COMM_ALONE, path, err);
    if (!checkpoint)
        return false;
    json_object_update(out->options, json_object_get(gn_checkpoint_run(checkpoint), "options"));
    for (int i = 0; gn_checkpoint_at(checkpoint, i) && !gn_failed(err); i++) {
        const gn_checkpoint_tensor *stored = gn_checkpoint_at(checkpoint, i);
        if (!is_weight(stored->name.s))
            continue;
        float *values =
            gn_tensors_add(&out->tensors, stored->name.s, GN_STORED_F32, stored->shape, NULL);
        gn_checkpoint_read(checkpoint, stored, 0, stored->count, values, err);
    }
    gn_checkpoint_close(checkpoint);
    return !gn_failed(err);
}

static bool read_torch(gn_foreign *foreign, gn_error *err)
{
    size_t size = 0;
    char *bytes = gn_read_file(foreign->path, &size, err);
    if (!bytes)
        return false;
    gn_torch_file *file = gn_torch_open((gn_bytes){bytes, size}, err);
    foreign->pickle = file ? gn_torch_root(file) : NULL;
    bool read =
        (file && gn_torch_tensors(file, foreign->tensors, err) && gn_recognise(foreign, err)) ||
        gn_error_prefix(err, "%s", foreign->path);
    gn_torch_close(file);
    free(bytes);
    return read;
}

/* What `export` wrote carries its options, and needs no recognising. */
static bool read_safetensors(gn_foreign *foreign, gn_error *err)
{
    if (!gn_safetensors_read(foreign->path, foreign->tensors, err))
        return false;
    const char *text = gn_tensors_metadata(foreign->tensors, GN_OPTIONS_METADATA);
    json_t *options = text ? json_loads(text, 0, NULL) : NULL;
    bool told = json_object_update(foreign->options, options) == 0;
    json_decref(options);
    return told || gn_recognise(foreign, err) || gn_error_prefix(err, "%s", foreign->path);
}

static bool read_any(const char *path, const char *cfg, gn_import *out, gn_error *err)
{
    gn_foreign foreign = {path, cfg, &out->tensors, out->options};
    switch (kind_of(path)) {
    case OURS:
        return read_checkpoint(path, out, err);
    case TORCH:
        return read_torch(&foreign, err);
    case SAFETENSORS:
        return read_safetensors(&foreign, err);
    default:
        return gn_fail(err,
                       "%s holds no weights: it is neither a checkpoint nor a .pkl, .pth, .pt "
                       "or .safetensors file. If it was downloaded, check that it came whole.",
                       path);
    }
}

bool gn_import_read(const char *path, const char *cfg, gn_import *out, gn_error *err)
{
    out->options = json_object();
    if (!read_any(path, cfg, out, err)) {
        gn_import_free(out);
        return false;
    }
    GN_EACH (tensor, out->tensors.list)
        gn_host_tensor_floats(tensor);
    return true;
}

void gn_import_free(gn_import *import)
{
    gn_tensors_free(&import->tensors);
    json_decref(import->options);
    import->options = NULL;
}
