/* dataset_classes.c: a data set's classes by their names. */
#include <string.h>
#include <utf8proc.h>

#include "store/dataset_file.h"

enum { NAMES_LISTED = 5 };

/* macOS spells accents apart from their letters. Bytes that are not UTF-8 become \xE9. */
static json_t *portable_name(const char *name)
{
    char *text = (char *)utf8proc_NFC((const utf8proc_uint8_t *)name);
    if (!text) {
        char *end = text = GN_NEW(char, 4 * strlen(name) + 1);
        for (const unsigned char *c = (const unsigned char *)name; *c; c++)
            end += snprintf(end, 5, *c < 128 ? "%c" : "\\x%02X", *c);
    }
    json_t *string = json_string(text);
    free(text);
    return string;
}

json_t *gn_dataset_class_names(const gn_dataset *data)
{
    json_t *names = data->class_names ? json_array() : NULL;
    for (int k = 0; names && k < data->info.label_width; k++)
        json_array_append_new(names, portable_name(data->class_names[k]));
    return names;
}

static const char *name_at(const json_t *names, size_t k)
{
    const char *name = json_string_value(json_array_get(names, k));
    return name ? name : "";
}

char *gn_class_names_text(const json_t *names)
{
    char *text = gn_strdup("");
    size_t count = json_array_size(names);
    for (size_t k = 0; k < GN_MIN(count, NAMES_LISTED + 1); k++) {
        char *longer = k == NAMES_LISTED
                           ? gn_format("%s and %zu more", text, count - k)
                           : gn_format("%s%s%.60s", text, k ? ", " : "", name_at(names, k));
        free(text);
        text = longer;
    }
    return text;
}

static bool is_number(const char *name)
{
    return name[strspn(name, "0123456789")] == '\0';
}

/* From each name to its place. Labels that come without names are the network's own numbers. */
static json_t *index_names(const json_t *names, const json_t *own)
{
    bool unnamed = true;
    for (size_t k = 0; k < json_array_size(own); k++)
        unnamed &= strcmp(name_at(own, k), gn_textf("%zu", k).s) == 0;
    bool numeric = true;
    for (size_t k = 0; k < json_array_size(names); k++)
        numeric &= is_number(name_at(names, k));
    json_t *places = json_object();
    for (size_t k = 0; k < json_array_size(names); k++)
        json_object_set_new(places, unnamed && !numeric ? gn_textf("%zu", k).s : name_at(names, k),
                            json_integer((json_int_t)k));
    return places;
}

static void rename_classes(gn_dataset *data, const json_t *names)
{
    for (char **name = data->class_names; *name; name++)
        free(*name);
    free((void *)data->class_names);
    data->info.label_width = (int)json_array_size(names);
    data->class_names = GN_NEW(char *, data->info.label_width + 1);
    for (int k = 0; k < data->info.label_width; k++)
        data->class_names[k] = gn_strdup(name_at(names, (size_t)k));
}

bool gn_dataset_relabel(gn_dataset *data, const json_t *names, gn_error *err)
{
    json_t *own = gn_dataset_class_names(data);
    if (!own || json_equal(own, names)) { /* also where two classes share a name */
        json_decref(own);
        return true;
    }
    json_t *places = index_names(names, own);
    for (int64_t i = 0; i < data->info.domain[0].count && !gn_failed(err); i++) {
        const char *name = name_at(own, (size_t)data->classes[i]);
        const json_t *place = json_object_get(places, name);
        if (place) {
            data->classes[i] = (int32_t)json_integer_value(place);
            continue;
        }
        char *known = gn_class_names_text(names);
        gn_fail(err,
                "%s has the class '%.200s', and the network knows only %s. Classes are matched by "
                "name: rename that one, or leave it out.",
                data->path, name, known);
        free(known);
    }
    if (!gn_failed(err))
        rename_classes(data, names);
    json_decref(places);
    json_decref(own);
    return !gn_failed(err);
}
