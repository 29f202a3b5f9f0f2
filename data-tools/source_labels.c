/* source_labels.c: labels in files beside the pictures: WebDataset's .cls, and arrays. */
#include <math.h>

#include "base/log.h"
#include "data-tools/source_kind.h"
#include "data-tools/splits.h"

enum { MOST_CLASSES = 1 << 20, MOST_CLASS_BYTES = 32, MOST_LABEL_VALUES = 1 << 25 };

/* WebDataset's: the path up to the first dot of the file's own name. The caller frees it. */
static char *sample_key(const char *name)
{
    return gn_format("%.*s", gn_folder_length(name) + (int)strcspn(gn_base_name(name), "."), name);
}

bool gn_source_note_class(gn_source *source, const gn_entry *entry)
{
    if (!gn_name_matches("*.cls", entry->name) || entry->size > MOST_CLASS_BYTES)
        return false;
    char *text = gn_source_read_whole(source, entry, &(gn_error){0}), *end = NULL;
    long label = text ? strtol(text, &end, 10) : -1;
    bool sound = label >= 0 && label < MOST_CLASSES && end > text && !end[strspn(end, " \t\r\n")];
    char *key = sample_key(entry->name);
    if (sound)
        json_object_set_new_nocheck(source->listing->classes, key, json_integer(label));
    free(key);
    free(text);
    return sound;
}

static bool is_named_as_labels(const char *name)
{
    return gn_name_matches("@(?(+([a-z])[_-])@(label?(s)|target?(s)|y)?([_-]+([a-z]))|arr_1).npy",
                           gn_base_name(name));
}

/* Class numbers if all are such, and else a list of numbers for each picture. */
static json_t *read_labels(const gn_npy *array, const void *bytes)
{
    int64_t total = gn_dims_count(array->shape);
    int64_t width = array->shape.rank == 2 ? array->shape.dim[1] : 1;
    bool classes = width == 1;
    for (int64_t i = 0; classes && i < total; i++) {
        double x = gn_npy_at(array, bytes, i);
        classes = x >= 0 && x < MOST_CLASSES && x == floor(x);
    }
    json_t *values = json_array();
    for (int64_t i = 0; i < total; i += width) {
        json_t *label = classes ? json_integer((int)gn_npy_at(array, bytes, i)) : json_array();
        for (int64_t k = 0; !classes && k < width; k++)
            json_array_append_new(label, json_real(gn_npy_at(array, bytes, i + k)));
        if (!classes && json_array_size(label) != (size_t)width) { /* NaN is no label */
            json_decref(label);
            label = json_null();
        }
        json_array_append_new(values, label);
    }
    return values;
}

/* A matrix that is about as wide as it is tall is a label map. */
void gn_source_note_labels(gn_source *source, const gn_entry *entry, const gn_npy *array)
{
    gn_dims shape = array->shape;
    if (!is_named_as_labels(entry->name) || shape.rank > 2 ||
        gn_dims_count(shape) > MOST_LABEL_VALUES ||
        (shape.rank == 2 && shape.dim[1] > GN_MAX(shape.dim[0] / 2, 16)))
        return;
    void *bytes = gn_source_read_whole(source, entry, &(gn_error){0});
    if (bytes)
        GN_PUSH(source->listing->label_arrays,
                (gn_label_array){gn_strdup(entry->name), read_labels(array, bytes)});
    free(bytes);
}

/* They lie in one folder, are of one split, and have one count. */
static bool belong_together(const gn_label_array *labels, const char *pictures, int count)
{
    int folder = gn_folder_length(pictures);
    return json_array_size(labels->values) == (size_t)count &&
           strcmp(labels->name, pictures) != 0 && gn_folder_length(labels->name) == folder &&
           strncmp(labels->name, pictures, (size_t)folder) == 0 &&
           gn_split_named(labels->name + folder) == gn_split_named(pictures + folder);
}

static void attach_array(gn_source *source, gn_entry *entries, int count, json_t *used)
{
    const char *file = gn_source_file(source, entries);
    GN_EACH (labels, source->listing->label_arrays) {
        if (!belong_together(labels, file, count))
            continue;
        json_object_set_new_nocheck(used, labels->name, json_true());
        for (int i = 0; i < count; i++) {
            json_t *label = json_array_get(labels->values, (size_t)i);
            entries[i].label = json_is_integer(label) ? (int)json_integer_value(label) : -1;
            if (json_is_array(label)) {
                json_array_append(source->label_vectors, label);
                entries[i].label_vector = (int)json_array_size(source->label_vectors);
            }
        }
        return;
    }
}

/* The entries of one file still follow each other. A matrix of labels was listed as a picture. */
static void attach_arrays(gn_source *source)
{
    json_t *used = json_object();
    gn_entry *at = source->entries.at;
    bool any = false;
    for (int first = 0, end = 0; first < source->entries.count; first = end) {
        while (end < source->entries.count && at[end].where.member == at[first].where.member)
            end++;
        any |= at[first].where.stack == GN_NPY_STACK;
        if (at[first].where.is_array)
            attach_array(source, at + first, end - first, used);
    }
    GN_EACH (labels, source->listing->label_arrays) {
        size_t count = json_array_size(labels->values);
        bool is_list = json_array_size(json_array_get(labels->values, 0)) <= 1;
        if (json_object_get(used, labels->name))
            source->ignored -= is_list || count == 1;
        else if (any && is_list)
            gn_warn("%s of %s is not used: it has %zu labels, and no array beside it has that many "
                    "pictures.",
                    labels->name, source->path, count);
    }
    int kept = 0;
    GN_EACH (entry, source->entries) {
        if (json_object_get(used, gn_source_file(source, entry)))
            free(entry->name);
        else
            at[kept++] = *entry;
    }
    source->entries.count = kept;
    json_decref(used);
}

void gn_source_attach_labels(gn_source *source)
{
    gn_listing *listing = source->listing;
    if (listing->label_arrays.count > 0)
        attach_arrays(source);
    for (int i = 0; json_object_size(listing->classes) > 0 && i < source->entries.count; i++) {
        gn_entry *entry = &source->entries.at[i];
        char *key = sample_key(gn_source_file(source, entry));
        const json_t *label = json_object_get(listing->classes, key);
        entry->label = label ? (int)json_integer_value(label) : entry->label;
        free(key);
    }
}
