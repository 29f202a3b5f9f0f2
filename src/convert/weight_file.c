#include "convert/weight_file.h"

#include <fnmatch.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

void gn_caveat(gn_weight_file *file, const char *format, ...)
{
    char sentence[sizeof(gn_error)], *before = file->caveat;
    va_list values;
    va_start(values, format);
    vsnprintf(sentence, sizeof sentence, format, values);
    va_end(values);
    file->caveat = gn_format("%s%s%s", before ? before : "", before ? " " : "", sentence);
    free(before);
}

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
    kept = 0;
    GN_EACH (module, file->modules)
        if (!gn_matches(pattern, module->name.s))
            file->modules.at[kept++] = *module;
    file->modules.count = kept;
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
    GN_EACH (module, file->modules)
        if (gn_starts_with(module->name.s, from))
            module->name = gn_textf("%s%s", to, module->name.s + strlen(from));
}

void gn_scale_tensors(gn_weight_file *file, const char *pattern, double factor)
{
    GN_EACH (tensor, file->tensors->list) {
        if (!gn_matches(pattern, tensor->name))
            continue;
        float *values = gn_host_tensor_floats(tensor);
        for (int64_t i = gn_dims_count(tensor->shape) - 1; i >= 0; i--)
            values[i] = (float)((double)values[i] * factor);
    }
}

bool gn_is_filter(gn_host_tensor *tensor, const float *taps, int count)
{
    const float *values = gn_host_tensor_floats(tensor);
    bool same = gn_dims_count(tensor->shape) == (int64_t)count * count;
    for (int i = 0; same && i < count * count; i++) {
        float expected = values[0] * taps[i / count] * taps[i % count] / (taps[0] * taps[0]);
        same = fabsf(values[i] - expected) <= 0.01F * expected; /* it may be in bfloat16 */
    }
    return same;
}

const gn_pickled *gn_module_setting(const gn_weight_file *file, const char *module,
                                    const char *name)
{
    GN_EACH (found, file->modules)
        if (strcmp(found->name.s, module) == 0) {
            const gn_pickled *attribute = gn_pickled_get(found->attributes, name);
            return attribute ? attribute : gn_pickled_get(found->arguments, name);
        }
    return NULL;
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

void gn_copy_tensors(gn_weight_file *file, const char *from, const char *to)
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
    gn_copy_tensors(file, "G.", "G_ema.");
    gn_copy_tensors(file, "G_ema.", "G.");
}
