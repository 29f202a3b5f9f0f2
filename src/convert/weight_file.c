#include "convert/weight_file.h"

#include <fnmatch.h>
#include <string.h>

bool gn_matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

const gn_host_tensor *gn_first_tensor(const gn_weight_file *file, const char *pattern)
{
    GN_EACH (tensor, file->tensors->list)
        if (gn_matches(pattern, tensor->name))
            return tensor;
    return NULL;
}

int gn_count_tensors(const gn_weight_file *file, const char *pattern)
{
    int found = 0;
    GN_EACH (tensor, file->tensors->list)
        found += gn_matches(pattern, tensor->name);
    return found;
}

int64_t gn_tensor_side(const gn_weight_file *file, const char *pattern, int axis)
{
    const gn_host_tensor *tensor = gn_first_tensor(file, pattern);
    return tensor && axis < tensor->shape.rank ? GN_MIN(tensor->shape.dim[axis], INT32_MAX) : 0;
}

void gn_drop_tensors(gn_weight_file *file, const char *pattern)
{
    int kept = 0;
    GN_EACH (tensor, file->tensors->list) {
        if (gn_matches(pattern, tensor->name)) {
            free(tensor->name);
            free(tensor->data);
        } else {
            file->tensors->list.at[kept++] = *tensor;
        }
    }
    file->tensors->list.count = kept;
}

void gn_rename_tensors(gn_weight_file *file, const char *from, const char *to)
{
    GN_EACH (tensor, file->tensors->list) {
        if (!gn_starts_with(tensor->name, from))
            continue;
        char *name = gn_format("%s%s", to, tensor->name + strlen(from));
        free(tensor->name);
        tensor->name = name;
    }
}

void gn_tell_text(gn_weight_file *file, const char *flag, const char *value)
{
    json_object_set_new(file->options, flag, json_string(value));
}

void gn_tell_size(gn_weight_file *file, const char *flag, int64_t value)
{
    if (value > 0)
        json_object_set_new(file->options, flag, json_integer(value));
}

void gn_tell_switch(gn_weight_file *file, const char *flag, bool value)
{
    json_object_set_new(file->options, flag, json_boolean(value));
}

static void copy_if_missing(gn_weight_file *file, const char *from, const char *to)
{
    if (gn_first_tensor(file, gn_textf("%s*", to).s))
        return;
    for (int i = 0, before = file->tensors->list.count; i < before; i++) {
        gn_host_tensor tensor = file->tensors->list.at[i];
        if (gn_starts_with(tensor.name, from))
            gn_tensors_add(file->tensors, gn_textf("%s%s", to, tensor.name + strlen(from)).s,
                           tensor.type, tensor.shape, tensor.data);
    }
}

void gn_complete_generators(gn_weight_file *file)
{
    copy_if_missing(file, "G.", "G_ema.");
    copy_if_missing(file, "G_ema.", "G.");
}
