#include "data-tools/layout.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "data-tools/splits.h"

/* In a pattern, % is the split and # is the domain. */
typedef struct {
    const char *const *patterns;
    const char *split;
    const char *domains[2]; /* NULL for a single list */
} search;

/* The pictures under `folder`, named relative to it. Domains' folders may be in any case. */
static gn_items pictures_under(const gn_items *all, const char *folder, bool any_case)
{
    gn_items items = {0};
    size_t length = strlen(folder);
    GN_EACH (item, *all)
        if ((any_case ? strncasecmp : strncmp)(item->entry->name, folder, length) == 0)
            GN_PUSH(items, (gn_item){item->entry, item->entry->name + length});
    return items;
}

/* The caller frees the result. */
static char *spell(const char *root, size_t length, const char *pattern, const char *split,
                   const char *domain)
{
    char *folder = GN_NEW(char, length + strlen(pattern) + strlen(split) + strlen(domain) + 1);
    char *end = mempcpy(folder, root, length);
    for (const char *c = pattern; *c; c++) {
        if (*c == '%' || *c == '#')
            end = stpcpy(end, *c == '%' ? split : domain);
        else
            *end++ = *c;
    }
    return folder;
}

/* Fills `lists`, unless NULL, from the first pattern that gives each some pictures. It looks at the
 * top, and then inside each folder that wraps the whole source. */
static bool find_folders(const gn_items *all, search s, gn_items *lists)
{
    const char *root = all->at[0].entry->name;
    int count = s.domains[0] ? 2 : 1;
    for (size_t depth = 0, deepest = gn_common_folder(all); depth <= deepest;
         depth += strcspn(root + depth, "/") + 1) {
        for (const char *const *pattern = s.patterns; *pattern; pattern++) {
            gn_items found[2] = {0};
            for (int d = 0; d < count && (d == 0 || found[0].count > 0); d++) {
                char *folder = spell(root, depth, *pattern, s.split, count > 1 ? s.domains[d] : "");
                found[d] = pictures_under(all, folder, count > 1);
                free(folder);
            }
            bool filled = found[count - 1].count > 0;
            if (filled && lists) {
                memcpy(lists, found, (size_t)count * sizeof *lists);
                return true;
            }
            free(found[0].at);
            free(found[1].at);
            if (filled)
                return true;
        }
    }
    return false;
}

/* Two domains. */

/* Of the split named so, or with "" of none. Only names that say which is A are known. */
static bool find_domains_of(const gn_items *all, const gn_pack_spec *spec, const char *split,
                            gn_items *lists)
{
    static const char *const of_split[] = {"%#/", "%/#/", "%_#/", "#/%/", "#_%/", NULL};
    static const char *const plain[] = {"#/", NULL};
    static const char *const pix2pixhd[] = {"%_#/", NULL};
    static const char *const known[][2] = {{"A", "B"}, {"input", "target"}, {"inputs", "targets"}};
    const char *const *patterns = *split ? of_split : plain;
    const char *a = spec->domain[0].folder.s, *b = spec->domain[1].folder.s;
    if (*a)
        return find_folders(all, (search){patterns, split, {a, b}}, lists);
    for (size_t i = 0; i < GN_COUNT(known); i++)
        if (find_folders(all, (search){patterns, split, {known[i][0], known[i][1]}}, lists))
            return true;
    return *split && find_folders(all, (search){pix2pixhd, split, {"label", "img"}}, lists);
}

static bool find_domains_in(const gn_items *all, const gn_pack_spec *spec, gn_split split,
                            gn_items *lists)
{
    for (const char *const *name = gn_split_names(split); *name; name++)
        if (find_domains_of(all, spec, *name, lists))
            return true;
    return false;
}

static bool find_held_out_domains(const gn_items *all, const gn_pack_spec *spec, gn_items *lists)
{
    return find_domains_in(all, spec, GN_SPLIT_VAL, lists) ||
           find_domains_in(all, spec, GN_SPLIT_TEST, lists);
}

static bool find_domains(gn_catalogue *c, const gn_items *all, const gn_pack_spec *spec)
{
    if (spec->split && strcmp(spec->split, "all") == 0)
        return find_domains_of(all, spec, "", c->lists);
    if (spec->split && !spec->split_if_any)
        return find_domains_of(all, spec, spec->split, c->lists) ||
               find_domains_in(all, spec, gn_split_named(spec->split), c->lists);
    if (spec->held_out && find_held_out_domains(all, spec, c->lists))
        return true;
    if (!find_domains_in(all, spec, GN_SPLIT_TRAIN, c->lists))
        return find_domains_of(all, spec, "", c->lists);
    c->has_held_out = find_held_out_domains(all, spec, NULL);
    return true;
}

static bool fail_without_domains(const gn_source *source, const gn_items *all,
                                 const gn_pack_spec *spec, gn_error *err)
{
    const char *split = spec->split ? spec->split : "train";
    json_t *folders = gn_top_folders(all);
    char *names = gn_folders_text(folders);
    if (*spec->domain[0].folder.s)
        gn_fail(err, "%s has no images in the two folders %s/ and %s/, which --domains names%s%s.",
                source->path, spec->domain[0].folder.s, spec->domain[1].folder.s,
                *names ? ". It has " : "", names);
    else
        gn_fail(err,
                "two domains need images in the folders %sA/ and %sB/, or in A/ and B/, and %s has "
                "no such two. Name others, A's first, with --domains%s%s.",
                split, split, source->path, *names ? ": there are " : "", names);
    free(names);
    json_decref(folders);
    return false;
}

/* One list. */

static bool has_labels_file(const gn_source *source)
{
    GN_EACH (entry, source->entries)
        if (!entry->is_picture)
            return true;
    return false;
}

static bool has_own_labels(const gn_source *source)
{
    GN_EACH (entry, source->entries)
        if (gn_entry_has_label(entry))
            return true;
    return false;
}

/* Whether the top folders are splits, of which one is to be taken. Without labels or pairs nothing
 * is validated, so all are taken. */
static bool has_splits(const gn_catalogue *c, const gn_source *source, json_t *folders,
                       const gn_pack_spec *spec, gn_error *err)
{
    if (c->layout != GN_LAYOUT_SINGLE)
        return true;
    gn_folders_verdict verdict = gn_evaluator_folders(folders);
    if (!spec->folder_labels && has_own_labels(source))
        return verdict == GN_ARE_SPLITS;
    if (!spec->folder_labels && !spec->want_labels)
        return spec->want_splits;
    if (verdict == GN_MAY_BE_EITHER && (spec->folder_labels || !has_labels_file(source))) {
        char *names = gn_folders_text(folders);
        gn_fail(err,
                "the folders %s of %s may be classes, or splits with the classes inside. Name the "
                "split's own folder as the data. If they are classes, pack with --labels=folders "
                "--split=all.",
                names, source->path);
        free(names);
    }
    return verdict == GN_ARE_SPLITS;
}

/* The name of the folder to take, which may not exist, or NULL for all. */
static const char *choose_split(gn_catalogue *c, const gn_source *source, json_t *folders,
                                const gn_pack_spec *spec, gn_error *err)
{
    if (spec->split && strcmp(spec->split, "all") == 0)
        return NULL;
    if (spec->split) {
        const char *alias = gn_find_split(folders, gn_split_named(spec->split));
        bool plain = spec->split[strspn(spec->split, "abcdefghijklmnopqrstuvwxyz")] == '\0';
        return alias && plain && !json_object_get(folders, spec->split) ? alias : spec->split;
    }
    if (!has_splits(c, source, folders, spec, err))
        return NULL;
    const char *train = gn_find_split(folders, GN_SPLIT_TRAIN);
    const char *held_out = gn_find_split(folders, GN_SPLIT_VAL);
    held_out = held_out ? held_out : gn_find_split(folders, GN_SPLIT_TEST);
    c->has_held_out = train && held_out;
    return spec->held_out && held_out ? held_out : train ? train : "train";
}

/* The arrays of an .npz may be pictures and their masks, which are not to be mixed unasked. */
static void check_arrays(const gn_source *source, const gn_items *items, gn_error *err)
{
    const gn_entry *first = NULL;
    GN_EACH (item, *items) {
        const gn_entry *entry = item->entry;
        first = first || !entry->array ? first : entry;
        if (entry->array && entry->array != first->array)
            gn_fail(err,
                    "%s has several arrays of pictures, such as those of %s and %s. Take one with "
                    "`pack --split=FOLDER`, two as pairs with --domains=INPUT,TARGET, or all with "
                    "`pack --split=all`.",
                    source->path, first->name, entry->name);
    }
}

static bool take_one_list(gn_catalogue *c, const gn_source *source, const gn_items *all,
                          const gn_pack_spec *spec, gn_error *err)
{
    static const char *const folder[] = {"%/", NULL};
    json_t *folders = gn_top_folders(all);
    const char *split = choose_split(c, source, folders, spec, err);
    bool found = split && find_folders(all, (search){folder, split}, c->lists);
    if (split && !found && spec->split && !spec->split_if_any)
        gn_fail(err, "%s has no images in a folder %s/, which --split names.", source->path, split);
    else if (!found)
        c->lists[0] = pictures_under(all, "", false);
    if (!spec->split && !spec->folder_labels)
        check_arrays(source, &c->lists[0], err);
    json_decref(folders);
    return !gn_failed(err);
}

bool gn_layout_find(gn_catalogue *c, const gn_source *source, const gn_items *all,
                    const gn_pack_spec *spec, gn_error *err)
{
    c->layout = spec->layout;
    if (c->layout == GN_LAYOUT_SINGLE || c->layout == GN_LAYOUT_SIDE_BY_SIDE)
        return take_one_list(c, source, all, spec, err);
    if (find_domains(c, all, spec)) {
        c->layout = c->layout == GN_LAYOUT_UNPAIRED ? GN_LAYOUT_UNPAIRED : GN_LAYOUT_PAIRED;
        return true;
    }
    if (c->layout != GN_LAYOUT_ANY_PAIRED || *spec->domain[0].folder.s)
        return fail_without_domains(source, all, spec, err);
    c->layout = GN_LAYOUT_SIDE_BY_SIDE;
    return take_one_list(c, source, all, spec, err);
}

bool gn_have_namesakes(const gn_items *items)
{
    json_t *stems = json_object();
    size_t depth = gn_common_folder(items);
    int repeated = 0;
    GN_EACH (item, *items) {
        const char *inner = strchr(item->entry->name + depth, '/');
        const char *dot = inner ? strrchr(inner, '.') : NULL;
        char *stem = inner ? gn_format("%.*s", dot ? (int)(dot - inner) : INT_MAX, inner) : NULL;
        repeated += stem && json_object_get(stems, stem);
        if (stem)
            json_object_set_new_nocheck(stems, stem, json_true());
        free(stem);
    }
    json_decref(stems);
    return repeated > 0 && 4 * repeated >= items->count;
}
