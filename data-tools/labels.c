#include "data-tools/labels.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"

static void set_label(json_t *by_name, const gn_item *item, json_t *label)
{
    char *key = gn_labels_key(item->entry->name);
    json_object_set_new_nocheck(by_name, key, label);
    free(key);
}

static const json_t *label_named(const gn_labels *labels, const char *name)
{
    char *key = gn_labels_key(name);
    const json_t *label = json_object_get(labels->by_name, key);
    free(key);
    return label;
}

/* The pictures of a stack have the label of their file, unless they have their own. */
static const json_t *label_of(const gn_labels *labels, const gn_item *item)
{
    const json_t *label = label_named(labels, item->entry->name);
    const char *number =
        label || !item->entry->where.stack ? NULL : strrchr(item->entry->name, '#');
    if (!number)
        return label;
    char *file = gn_format("%.*s%s", (int)(number - item->entry->name), item->entry->name,
                           strchrnul(number, '.'));
    label = label_named(labels, file);
    free(file);
    return label;
}

/* The topmost dataset.json whose folder holds all of the items. */
static const gn_entry *find_json(const gn_source *source, const gn_items *items)
{
    const char *first = items->at[0].entry->name, *last = items->at[items->count - 1].entry->name;
    const gn_entry *found = NULL;
    GN_EACH (entry, source->entries) {
        if (entry->is_picture)
            continue;
        size_t folder = strlen(entry->name) - strlen(GN_LABELS_FILE);
        if (strncmp(entry->name, first, folder) == 0 && strncmp(entry->name, last, folder) == 0 &&
            (!found || strlen(entry->name) < strlen(found->name)))
            found = entry;
    }
    return found;
}

static bool from_json(gn_labels *labels, gn_source *source, const gn_entry *entry, gn_error *err)
{
    labels->file = gn_source_locate(source, entry);
    char *text = gn_source_read(source, entry, err);
    char *folder =
        gn_format("%.*s", (int)(strlen(entry->name) - strlen(GN_LABELS_FILE)), entry->name);
    labels->by_name = text ? gn_labels_parse(text, (size_t)entry->size, folder, err) : NULL;
    free(folder);
    free(text);
    return labels->by_name || gn_error_prefix(err, "%s", labels->file);
}

static json_t *from_folders(const gn_items *items, size_t depth)
{
    json_t *by_name = json_object();
    GN_EACH (item, *items) {
        const char *folder = item->entry->name + depth, *slash = strchr(folder, '/');
        /* A shard is a class only if it has no folders itself. */
        if (slash && slash + 1 == item->entry->name + item->entry->where.prefix &&
            strchr(slash + 1, '/')) {
            folder = slash + 1;
            slash = strchr(folder, '/');
        }
        if (slash)
            set_label(by_name, item, json_stringn_nocheck(folder, (size_t)(slash - folder)));
    }
    return by_name;
}

static json_t *from_entries(const gn_source *source, const gn_items *items)
{
    json_t *by_name = json_object();
    GN_EACH (item, *items) {
        int vector = item->entry->label_vector;
        if (gn_entry_has_label(item->entry))
            set_label(by_name, item,
                      vector
                          ? json_incref(json_array_get(source->label_vectors, (size_t)vector - 1))
                          : json_integer(item->entry->label));
    }
    return by_name;
}

/* Numbered classes take the names that the source gives, if it has enough. */
static void take_names(gn_labels *labels, const json_t *names)
{
    if (labels->vectors || json_array_size(names) < (size_t)labels->width)
        return;
    GN_EACH (name, labels->class_names)
        free(*name);
    labels->class_names.count = 0;
    labels->width = (int)json_array_size(names);
    for (size_t k = 0; k < json_array_size(names); k++)
        GN_PUSH(labels->class_names, gn_strdup(json_string_value(json_array_get(names, k))));
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Classes with names are numbered in the names' bytewise order. */
static void name_classes(gn_labels *labels, const gn_items *items)
{
    json_t *seen = json_object();
    GN_EACH (item, *items) {
        const json_t *label = label_of(labels, item);
        const char *name = json_string_value(label);
        if (name && !json_object_get(seen, name)) {
            json_object_set_new_nocheck(seen, name, json_true());
            GN_PUSH(labels->class_names, gn_strdup(name));
        }
        while (json_is_integer(label) && labels->class_names.count <= json_integer_value(label))
            GN_PUSH(labels->class_names, gn_format("%d", labels->class_names.count));
        labels->vectors |= json_is_array(label);
        labels->width = GN_MAX(labels->width, (int)json_array_size(label));
    }
    if (json_object_size(seen) > 0)
        qsort((void *)labels->class_names.at, json_object_size(seen), sizeof(char *), by_text);
    labels->width = GN_MAX(labels->width, labels->class_names.count);
    json_decref(seen);
}

/* Numbered folders, as in the zips of StyleGAN, are no classes. */
static void mention_folders(const gn_items *items, size_t depth)
{
    const char *first = items->at[0].entry->name + depth;
    const char *last = items->at[items->count - 1].entry->name + depth;
    int length = (int)strcspn(first, "/");
    GN_EACH (item, *items)
        if (!strchr(item->entry->name + depth, '/'))
            return;
    if (strncmp(first, last, (size_t)length + 1) != 0 && !gn_starts_with(first, "00000/"))
        gn_info("The images lie in folders (%.*s to %.*s) and get no labels. If those are classes, "
                "pack with --labels=folders.",
                length, first, (int)strcspn(last, "/"), last);
}

bool gn_labels_find(gn_labels *labels, gn_source *source, const gn_catalogue *catalogue,
                    const gn_pack_spec *spec, gn_error *err)
{
    const gn_items *items = &catalogue->lists[0];
    if (catalogue->layout != GN_LAYOUT_SINGLE)
        return true;
    const gn_entry *json = find_json(source, items);
    if (json && spec->folder_labels)
        gn_info("The labels come from the folders; " GN_LABELS_FILE " is not used.");
    else if (json && !from_json(labels, source, json, err))
        return false;
    else if (json_object_size(labels->by_name) == 0 && !spec->folder_labels) {
        gn_labels_free(labels);
        labels->by_name = from_entries(source, items);
        labels->from_source = true;
    }

    if (json_object_size(labels->by_name) == 0) {
        gn_labels_free(labels);
        if (spec->folder_labels || spec->want_labels)
            labels->by_name = from_folders(items, catalogue->class_depth);
        else if (!json && !items->at[0].entry->where.in_shard)
            mention_folders(items, catalogue->class_depth);
        if (spec->may_lack_labels && json_object_size(labels->by_name) == 0)
            gn_labels_free(labels);
    }
    name_classes(labels, items);
    if (labels->from_source)
        take_names(labels, source->class_names);
    return true;
}

static bool fail_unlabelled(const gn_labels *labels, const gn_source *source, const gn_entry *entry,
                            gn_error *err)
{
    char *file = gn_source_locate(source, entry);
    if (labels->file)
        gn_fail(err,
                "%s has no label in %s, where names are relative to that file's folder. Add "
                "one, or remove the image.",
                file, labels->file);
    else if (labels->from_source)
        gn_fail(err,
                "%s has no label, though other images have. Give it a .cls file with its class's "
                "number, or an array of labels, or remove it.",
                file);
    else
        gn_fail(err,
                "%s lies in no class folder, and so has no label. Put the images of each class "
                "in a folder with its name.",
                file);
    free(file);
    return false;
}

static int32_t class_of(const gn_labels *labels, const json_t *label)
{
    const char *name = json_string_value(label);
    if (!name)
        return (int32_t)json_integer_value(label);
    char *const *found =
        (char *const *)bsearch((const void *)&name, (const void *)labels->class_names.at,
                               (size_t)labels->width, sizeof(char *), by_text);
    return (int32_t)(found - labels->class_names.at);
}

bool gn_labels_select(gn_labels *labels, const gn_source *source, const gn_items *items,
                      gn_error *err)
{
    if (!labels->by_name)
        return true;
    size_t each = labels->vectors ? (size_t)labels->width : 1;
    labels->values = gn_alloc((size_t)items->count * each, sizeof(float));
    int32_t *classes = labels->values;
    float *numbers = labels->values;
    GN_EACH (item, *items) {
        const json_t *label = label_of(labels, item);
        if (!label || json_is_array(label) != labels->vectors)
            return fail_unlabelled(labels, source, item->entry, err);
        if (!labels->vectors)
            *classes++ = class_of(labels, label);
        for (size_t k = 0; k < json_array_size(label); k++)
            *numbers++ = (float)json_real_value(json_array_get(label, k));
    }
    return true;
}

void gn_labels_free(gn_labels *labels)
{
    GN_EACH (name, labels->class_names)
        free(*name);
    free((void *)labels->class_names.at);
    free(labels->values);
    free(labels->file);
    json_decref(labels->by_name);
    memset(labels, 0, sizeof *labels);
}
