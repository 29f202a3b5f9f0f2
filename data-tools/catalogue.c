#include "data-tools/catalogue.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "data-tools/layout.h"
#include "data-tools/splits.h"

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
    *c = (gn_catalogue){0};
    gn_items all = {0};
    GN_EACH (entry, source->entries)
        if (entry->is_picture)
            GN_PUSH(all, (gn_item){entry, entry->name});
    if (all.count == 0)
        return gn_fail(err,
                       "%s holds no images or arrays of them, and %lld other files. To pack a zip, "
                       "IDX or HDF5 file, name the file itself.",
                       source->path, (long long)source->ignored);
    if (gn_layout_find(c, source, &all, spec, err) &&
        (c->layout != GN_LAYOUT_PAIRED || match_pairs(c, source, spec->skip_bad, err)) &&
        c->lists[0].count > 0) {
        c->class_depth = find_class_depth(&c->lists[0]);
        int left = all.count - c->lists[0].count - c->lists[1].count - c->skipped;
        const gn_item *first = &c->lists[0].at[0];
        if (left > 0 && !spec->held_out)
            gn_info("Taking %.*s%s of %s; %d other images are left out%s.",
                    (int)(first->name - first->entry->name), first->entry->name,
                    c->lists[1].count ? " and its partner" : "", source->path, left,
                    spec->earlier ? " of training" : " (see --split)");
    }
    free(all.at);
    return !gn_failed(err);
}

void gn_catalogue_free(gn_catalogue *catalogue)
{
    free(catalogue->lists[0].at);
    free(catalogue->lists[1].at);
}
