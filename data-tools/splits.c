#include "data-tools/splits.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

enum { FOLDERS_LISTED = 4, MOST_SPLITS = 8 };

const char *const *gn_split_names(gn_split split)
{
    static const char *const names[][7] = {
        [GN_NO_SPLIT] = {NULL},
        [GN_SPLIT_TRAIN] = {"train", "training"},
        [GN_SPLIT_VAL] = {"val", "valid", "validation", "dev", "eval", "evaluation"},
        [GN_SPLIT_TEST] = {"test", "testing"}};
    return names[split];
}

static bool spells(const char *word, size_t length, const char *name)
{
    static const char *const endings[] = {"", "set", "data", "images"};
    for (size_t i = 0; i < GN_COUNT(endings); i++) {
        gn_text whole = gn_textf("%s%s", name, endings[i]);
        if (strlen(whole.s) == length && strncasecmp(word, whole.s, length) == 0)
            return true;
    }
    return false;
}

bool gn_split_is_plainly(const char *name, gn_split split)
{
    for (const char *const *known = gn_split_names(split); *known; known++)
        if (spells(name, strlen(name), *known))
            return true;
    return false;
}

gn_split gn_split_named(const char *name)
{
    for (size_t length = 0; *name; name += GN_MAX(length, 1)) {
        for (length = 0; isalpha((unsigned char)name[length]);)
            length++;
        for (gn_split split = GN_SPLIT_TRAIN; split <= GN_SPLIT_TEST; split++)
            for (const char *const *known = gn_split_names(split); *known; known++)
                if (spells(name, length, *known))
                    return split;
    }
    return GN_NO_SPLIT;
}

size_t gn_common_folder(const gn_items *items)
{
    const char *first = items->at[0].entry->name, *last = items->at[items->count - 1].entry->name;
    size_t length = 0;
    for (size_t i = 0; first[i] && first[i] == last[i]; i++)
        length = first[i] == '/' ? i + 1 : length;
    return length;
}

json_t *gn_top_folders(const gn_items *items)
{
    json_t *folders = json_object();
    size_t depth = gn_common_folder(items);
    GN_EACH (item, *items) {
        char *top = gn_strdup(item->entry->name + depth), *inner = strchr(top, '/');
        if (inner) {
            *inner++ = '\0';
            char *slash = strchr(inner, '/');
            if (!json_object_get(folders, top))
                json_object_set_new_nocheck(folders, top, json_object());
            if (slash) {
                slash[1] = '\0';
                json_object_set_new_nocheck(json_object_get(folders, top), inner, json_true());
            }
        }
        free(top);
    }
    return folders;
}

const char *gn_find_split(json_t *folders, gn_split split)
{
    for (const char *const *plain = gn_split_names(split); *plain; plain++)
        if (json_object_get(folders, *plain))
            return *plain;
    const char *name, *found = NULL;
    json_t *inside;
    int count = 0;
    json_object_foreach (folders, name, inside) {
        if (gn_split_named(name) == split) {
            found = name;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

static int count_shared(json_t *one, const json_t *other)
{
    const char *name;
    json_t *value;
    int shared = 0;
    json_object_foreach (one, name, value)
        shared += json_object_get(other, name) != NULL;
    return shared;
}

gn_folders_verdict gn_evaluator_folders(json_t *folders)
{
    const char *name, *train = gn_find_split(folders, GN_SPLIT_TRAIN);
    json_t *inside, *first = json_object_iter_value(json_object_iter(folders));
    size_t count = json_object_size(folders), held_out = 0, alike = 0;
    json_object_foreach (folders, name, inside) {
        held_out += gn_split_named(name) > GN_SPLIT_TRAIN;
        alike += count_shared(inside, first) > 1;
    }
    size_t in_train = train ? json_object_size(json_object_get(folders, train)) : 0;
    bool train_has_classes = in_train > 1;
    if (train && (held_out + 1 == count || (held_out > 0 && in_train > 0 && count <= MOST_SPLITS)))
        return GN_ARE_SPLITS;
    return count > 1 && (train_has_classes || alike == count || held_out == count)
               ? GN_MAY_BE_EITHER
               : GN_ARE_CLASSES;
}

char *gn_folders_text(json_t *folders)
{
    char *text = gn_strdup("");
    const char *name;
    json_t *inside;
    size_t listed = 0, count = json_object_size(folders);
    json_object_foreach (folders, name, inside) {
        const char *joint = listed == 0 ? "" : listed + 1 == count ? " and " : ", ";
        char *longer = listed == FOLDERS_LISTED ? gn_format("%s and %zu more", text, count - listed)
                                                : gn_format("%s%s%.80s/", text, joint, name);
        free(text);
        text = longer;
        if (listed++ == FOLDERS_LISTED)
            break;
    }
    return text;
}
