#include "data-tools/catalogue.h"

#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "data-tools/splits.h"

/* The pictures under `folder`, which is "" or ends with a slash, named relative to it. */
static gn_items pictures_under(gn_source *source, const char *folder)
{
    gn_items items = {0};
    GN_EACH (entry, source->entries)
        if (entry->is_picture && gn_starts_with(entry->name, folder))
            GN_PUSH(items, (gn_item){entry, entry->name + strlen(folder)});
    return items;
}

/* In a pattern, % is the split and # is the domain. The caller frees the result. */
static char *spell(const char *root, size_t length, const char *pattern, const char *split, int d)
{
    char *folder = GN_NEW(char, length + strlen(pattern) + strlen(split) + 1);
    char *end = mempcpy(folder, root, length);
    for (const char *c = pattern; *c; c++) {
        if (*c == '%')
            end = stpcpy(end, split);
        else
            *end++ = (char)(*c == '#' ? 'A' + d : *c);
    }
    return folder;
}

/* Fills `count` lists from the first pattern that gives each some pictures. It looks at the top,
 * and then inside each folder that wraps the whole source. */
static bool find_folders(gn_source *source, const gn_items *all, const char *const *patterns,
                         const char *split, int count, gn_items *lists)
{
    const char *root = all->at[0].entry->name;
    for (size_t depth = 0, deepest = gn_common_folder(all); depth <= deepest;
         depth += strcspn(root + depth, "/") + 1) {
        for (const char *const *pattern = patterns; *pattern; pattern++) {
            gn_items found[2] = {0};
            for (int d = 0; d < count; d++) {
                char *folder = spell(root, depth, *pattern, split, d);
                found[d] = pictures_under(source, folder);
                free(folder);
            }
            if (found[0].count > 0 && found[count - 1].count > 0) {
                memcpy(lists, found, (size_t)count * sizeof *lists);
                return true;
            }
            free(found[0].at);
            free(found[1].at);
        }
    }
    return false;
}

static bool find_domains(gn_catalogue *c, gn_source *source, const gn_items *all, const char *split)
{
    static const char *const of_split[] = {"%#/", "%/#/", "%_#/", "#/%/", NULL};
    static const char *const plain[] = {"#/", NULL};
    return find_folders(source, all, of_split, split ? split : "train", 2, c->lists) ||
           ((!split || strcmp(split, "train") == 0) &&
            find_folders(source, all, plain, "", 2, c->lists));
}

static size_t stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
}

static int compare_stems(const gn_item *a, const gn_item *b)
{
    size_t first = stem_length(a->name), second = stem_length(b->name);
    int order = memcmp(a->name, b->name, GN_MIN(first, second));
    return order ? order : (first > second) - (first < second);
}

static int by_stem(const void *a, const void *b)
{
    int order = compare_stems(a, b);
    return order ? order : strcmp(((const gn_item *)a)->name, ((const gn_item *)b)->name);
}

typedef struct {
    gn_item side[2];
} pair;

static int by_first_name(const void *a, const void *b)
{
    return strcmp(((const pair *)a)->side[0].name, ((const pair *)b)->side[0].name);
}

static void report_single(gn_catalogue *c, const gn_source *source, const gn_item *item, int d,
                          bool skip, gn_error *err)
{
    char *file = gn_source_locate(source, item->entry);
    if (skip)
        gn_warn("skipping %s: it has no partner in %c.", file, 'B' - d);
    else
        gn_fail(err,
                "%s has no partner in %c: pairs share a name, but for the extension. Add one, "
                "or leave such files out with --skip-bad.",
                file, 'B' - d);
    c->skipped++;
    free(file);
}

/* Whether the item after `i` has the same stem. */
static bool has_twin(const gn_items *list, int i)
{
    return i + 1 < list->count && compare_stems(&list->at[i], &list->at[i + 1]) == 0;
}

/* Leaves both lists with the matched items, in the order of A's names. */
static bool match_pairs(gn_catalogue *c, const gn_source *source, bool skip, gn_error *err)
{
    gn_items *a = &c->lists[0], *b = &c->lists[1];
    qsort(a->at, (size_t)a->count, sizeof *a->at, by_stem);
    qsort(b->at, (size_t)b->count, sizeof *b->at, by_stem);
    pair *pairs = GN_NEW(pair, a->count);
    int count = 0;
    for (int i = 0, j = 0; (i < a->count || j < b->count) && !gn_failed(err);) {
        int order = i == a->count ? 1 : j == b->count ? -1 : compare_stems(&a->at[i], &b->at[j]);
        if (order == 0 && (has_twin(a, i) || has_twin(b, j)))
            order = strcmp(a->at[i].name, b->at[j].name); /* then the extensions decide */
        if (order == 0)
            pairs[count++] = (pair){{a->at[i++], b->at[j++]}};
        else
            report_single(c, source, order < 0 ? &a->at[i++] : &b->at[j++], order > 0, skip, err);
    }
    qsort(pairs, (size_t)count, sizeof *pairs, by_first_name);
    a->count = b->count = count;
    for (int i = 0; i < count; i++) {
        a->at[i] = pairs[i].side[0];
        b->at[i] = pairs[i].side[1];
    }
    free(pairs);
    return !gn_failed(err);
}

static bool has_labels_file(const gn_source *source)
{
    GN_EACH (entry, source->entries)
        if (!entry->is_picture)
            return true;
    return false;
}

static bool fail_ambiguous(const gn_source *source, json_t *folders, gn_error *err)
{
    char *names = gn_folders_text(folders);
    gn_fail(err,
            "the folders %s of %s may be classes, or splits with the classes inside. Name the "
            "split's own folder as the data. If they are classes, pack with --labels=folders "
            "--split=all.",
            names, source->path);
    free(names);
    return false;
}

/* The top folder that holds the wanted split under another name, or NULL. */
static const char *choose_split(const gn_catalogue *c, const gn_source *source, json_t *folders,
                                const gn_pack_spec *spec, gn_error *err)
{
    if (spec->split)
        return json_object_get(folders, spec->split)
                   ? NULL
                   : gn_find_split(folders, gn_split_named(spec->split));
    if (c->layout != GN_LAYOUT_SINGLE)
        return gn_find_split(folders, GN_SPLIT_TRAIN);
    if (!spec->folder_labels && !spec->want_labels)
        return NULL;
    gn_folders_verdict verdict = gn_evaluator_folders(folders);
    if (verdict == GN_MAY_BE_EITHER && (spec->folder_labels || !has_labels_file(source)))
        fail_ambiguous(source, folders, err);
    return verdict == GN_ARE_SPLITS ? gn_find_split(folders, GN_SPLIT_TRAIN) : NULL;
}

static bool take_one_list(gn_catalogue *c, gn_source *source, const gn_items *all,
                          const gn_pack_spec *spec, gn_error *err)
{
    static const char *const folder[] = {"%/", NULL};
    bool whole = spec->split && strcmp(spec->split, "all") == 0;
    json_t *folders = gn_top_folders(all);
    const char *split = whole ? NULL : choose_split(c, source, folders, spec, err);
    if (!split)
        split = spec->split ? spec->split : c->layout != GN_LAYOUT_SINGLE ? "train" : NULL;
    bool found = split && find_folders(source, all, folder, split, 1, c->lists);
    json_decref(folders);
    if (!found && spec->split && !whole && !spec->split_if_any)
        gn_fail(err, "%s has no images in a folder %s/, which --split names.", source->path,
                spec->split);
    else if (!found)
        c->lists[0] = pictures_under(source, "");
    return !gn_failed(err);
}

static bool sort_into_domains(gn_catalogue *c, gn_source *source, const gn_items *all,
                              const gn_pack_spec *spec, gn_error *err)
{
    if (c->layout == GN_LAYOUT_SINGLE || c->layout == GN_LAYOUT_SIDE_BY_SIDE)
        return take_one_list(c, source, all, spec, err);
    if (find_domains(c, source, all, spec->split) ||
        (spec->split_if_any && find_domains(c, source, all, NULL))) {
        c->layout = c->layout == GN_LAYOUT_UNPAIRED ? GN_LAYOUT_UNPAIRED : GN_LAYOUT_PAIRED;
        return c->layout == GN_LAYOUT_UNPAIRED || match_pairs(c, source, spec->skip_bad, err);
    }
    if (c->layout == GN_LAYOUT_ANY_PAIRED) {
        c->layout = GN_LAYOUT_SIDE_BY_SIDE;
        return take_one_list(c, source, all, spec, err);
    }
    const char *split = spec->split ? spec->split : "train";
    return gn_fail(err,
                   "two domains need images in the folders %sA/ and %sB/, or in A/ and B/, and "
                   "%s has no such two.",
                   split, split, source->path);
}

/* Class folders lie just below what all pictures share, unless there is only one of them. */
static size_t find_class_depth(const gn_items *items)
{
    size_t depth = gn_common_folder(items);
    GN_EACH (item, *items)
        if (strchr(item->entry->name + depth, '/'))
            return depth;
    const char *name = items->at[0].entry->name;
    size_t floor = (size_t)(items->at[0].name - name);
    for (depth -= depth > floor; depth > floor && name[depth - 1] != '/';)
        depth--;
    return depth;
}

bool gn_catalogue_make(gn_catalogue *c, gn_source *source, const gn_pack_spec *spec, gn_error *err)
{
    *c = (gn_catalogue){spec->layout};
    gn_items all = pictures_under(source, "");
    if (all.count == 0)
        return gn_fail(err,
                       "%s holds no images (PNG, JPEG, WebP, TIFF, BMP, GIF or PPM), and %lld "
                       "other files. To pack an archive or IDX file, name the file itself.",
                       source->path, (long long)source->ignored);
    if (sort_into_domains(c, source, &all, spec, err) && c->lists[0].count > 0) {
        c->class_depth = find_class_depth(&c->lists[0]);
        int left = all.count - c->lists[0].count - c->lists[1].count - c->skipped;
        const gn_item *first = &c->lists[0].at[0];
        if (left > 0)
            gn_info("Taking %.*s%s of %s; %d other images are left out (see --split).",
                    (int)(first->name - first->entry->name), first->entry->name,
                    c->lists[1].count ? " and its partner" : "", source->path, left);
    }
    free(all.at);
    return !gn_failed(err);
}

void gn_catalogue_free(gn_catalogue *catalogue)
{
    free(catalogue->lists[0].at);
    free(catalogue->lists[1].at);
}
