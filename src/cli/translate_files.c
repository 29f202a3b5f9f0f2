#include "cli/translate_files.h"

#include <jansson.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "data-tools/splits.h"

/* In the order in which they are preferred. The first is --phase. */
enum { NONE = -1, ASKED, TEST, VAL, TRAIN };

/* The start of a name in a data set: test/, testA/, test_A/, A_test/, test/A/, A/test/ or A/. */
typedef struct {
    int split, domain;
    size_t length; /* 0 for any other name */
} part;

static int read_split(const char *name, size_t length, const gn_translate_request *request)
{
    gn_text word = gn_textf("%.*s", (int)length, name);
    return request->phase && strcasecmp(word.s, request->phase) == 0 ? ASKED
           : gn_split_is_plainly(word.s, GN_SPLIT_TEST)              ? TEST
           : gn_split_is_plainly(word.s, GN_SPLIT_VAL)               ? VAL
           : gn_split_is_plainly(word.s, GN_SPLIT_TRAIN)             ? TRAIN
                                                                     : NONE;
}

/* Whether a folder's name is the domain's `word`, alone or with a split, which goes to `split`. */
static bool names_domain(const char *name, size_t length, const char *word, size_t own,
                         const gn_translate_request *request, int *split)
{
    *split = NONE;
    if (own == 0 || own >= length)
        return own == length && strncasecmp(name, word, own) == 0;
    size_t rest = length - own;
    if (strncasecmp(name + rest, word, own) == 0)
        *split = read_split(name, rest - (name[rest - 1] == '_'), request);
    if (*split == NONE && strncasecmp(name, word, own) == 0 && name[own] == '_')
        *split = read_split(name + own + 1, rest - 1, request);
    return *split != NONE;
}

/* The domains' names are those of data-tools/layout.c. pix2pixHD's come last, and need a split. */
static part read_folder(const char *name, const gn_translate_request *request)
{
    const char *const pairs[] = {request->domains, "A,B", "input,target", "inputs,targets",
                                 "label,img"};
    size_t length = strcspn(name, "/");
    if (length == 0 || !name[length])
        return (part){NONE, NONE};
    part found = {.split = read_split(name, length, request), .domain = NONE, .length = length + 1};
    if (found.split != NONE)
        return found;
    for (size_t i = 0; i < GN_COUNT(pairs); i++) {
        const char *word = pairs[i];
        for (found.domain = 0; word && found.domain < 2; found.domain++) {
            if (names_domain(name, length, word, strcspn(word, ",/"), request, &found.split) &&
                (found.split != NONE || i + 1 < GN_COUNT(pairs)))
                return found;
            word = strchr(word, ',') ? strchr(word, ',') + 1 : NULL;
        }
    }
    return (part){NONE, NONE};
}

static part read_part(const char *name, const gn_translate_request *request)
{
    part outer = read_folder(name, request), inner = read_folder(name + outer.length, request);
    if ((outer.split == NONE && inner.split != NONE) ||
        (outer.domain == NONE && inner.domain != NONE))
        return (part){.split = GN_MAX(outer.split, inner.split),
                      .domain = GN_MAX(outer.domain, inner.domain),
                      .length = outer.length + inner.length};
    return outer;
}

/* Whether the names go on as a data set's after `depth` bytes: all do, or two splits' folders
 * stand beside whatever else there is. */
static bool is_dataset(const gn_translate_files *list, size_t depth,
                       const gn_translate_request *request)
{
    bool all = true, two = false;
    part first = {NONE, NONE};
    GN_EACH (file, list->files) {
        part p = read_part(file->entry->name + depth, request);
        all &= p.length > 0;
        if (p.split == NONE)
            continue;
        first = first.length ? first : p;
        two |= p.split == ASKED || p.split != first.split || p.domain != first.domain;
    }
    return all || two;
}

/* Looks at the top, and inside each folder that wraps the whole source. */
static bool find_dataset(const gn_translate_files *list, const gn_translate_request *request,
                         size_t *depth)
{
    const char *first = list->files.at[0].entry->name;
    const char *last = list->files.at[list->files.count - 1].entry->name;
    for (*depth = 0; !is_dataset(list, *depth, request);) {
        *depth += strcspn(first + *depth, "/") + 1;
        if (first[*depth - 1] != '/' || strncmp(first, last, *depth) != 0)
            return false;
    }
    return true;
}

/* The name of a picture in the best folder for the request, or NULL. */
static const char *choose_folder(const gn_translate_files *list, size_t depth,
                                 gn_translate_request request, part *best)
{
    const char *chosen = NULL;
    GN_EACH (file, list->files) {
        part p = read_part(file->entry->name + depth, &request);
        bool fits = p.length && p.domain != !request.domain && (!request.phase || p.split == ASKED);
        /* Unsigned, so that a folder of no split comes last. */
        if (fits && (!chosen || (unsigned)p.split < (unsigned)best->split ||
                     (p.split == best->split && p.domain > best->domain))) {
            chosen = file->entry->name;
            *best = p;
        }
    }
    return chosen;
}

/* What the last two folders of the source's own path tell. */
static part read_own_part(const gn_source *source, gn_translate_request request)
{
    char *real = realpath(source->path, NULL), *path = gn_format("//%s/", real ? real : "");
    const char *last = memrchr(path, '/', strlen(path) - 1);
    const char *before = memrchr(path, '/', (size_t)(last - path));
    request.phase = NULL;
    part own = read_part(before + 1, &request);
    if (own.length != strlen(before + 1))
        own = read_part(last + 1, &request);
    free(path);
    free(real);
    return own;
}

/* Leaves the files of one folder, if the source is a data set's. Gives the length of its name. */
static size_t narrow(gn_translate_files *list, const gn_source *source,
                     gn_translate_request request, gn_error *err)
{
    size_t depth = 0;
    part taken = read_own_part(source, request);
    bool all = request.phase && strcmp(request.phase, "all") == 0;
    bool dataset = !all && find_dataset(list, &request, &depth);
    const char *chosen = dataset ? choose_folder(list, depth, request, &taken) : NULL;
    if (!chosen && request.phase && !all)
        gn_fail_usage(err, "%s has no pictures in a folder %s/ or %s%c/, which --phase names.",
                      source->path, request.phase, request.phase, 'A' + request.domain);
    else if (!chosen && dataset)
        gn_fail_usage(
            err,
            "%s has only pictures of domain %c, and this direction starts from %c. Change "
            "--direction, or take them anyway with --phase=all.",
            source->path, 'B' - request.domain, 'A' + request.domain);
    list->of_split = taken.split != NONE;
    list->of_domain = taken.domain != NONE;
    if (!chosen)
        return 0;

    size_t length = depth + taken.length;
    int before = list->files.count, kept = 0;
    GN_EACH (file, list->files)
        if (strncmp(file->entry->name, chosen, length) == 0 &&
            read_part(file->entry->name + depth, &request).length == taken.length)
            list->files.at[kept++] = *file;
    list->files.count = kept;
    if (kept < before)
        gn_info("Taking %.*s of %s; %s other pictures are left out (see --phase).", (int)length,
                chosen, source->path, gn_count_text(before - kept).s);
    return length;
}

/* A name from an archive may be absolute or hold "..". The result stays inside the outdir. */
static char *path_inside(const char *name)
{
    char *path = GN_NEW(char, strlen(name) + 1), *end = path;
    for (size_t length = 0; *name; name += length + (name[length] == '/')) {
        length = strcspn(name, "/");
        if (length == 0 || (length == 1 && *name == '.'))
            continue;
        if (end > path)
            *end++ = '/';
        end = mempcpy(end, length == 2 && gn_starts_with(name, "..") ? "__" : name, length);
    }
    return path;
}

/* `taken` is a set of names. */
static bool claim(json_t *taken, const char *name)
{
    return !json_object_get(taken, name) && json_object_set_nocheck(taken, name, json_null()) == 0;
}

/* x.jpg gives x.png, or if that is taken x.jpg.png, x.jpg.png.png and so on. */
static char *claim_result(json_t *taken, const char *name, const char *extension)
{
    const char *dot = strrchr(name, '.');
    size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
    char *result = gn_format("%.*s%s", (int)stem, name, extension);
    for (const char *base = name; !claim(taken, result); base = result) {
        char *longer = gn_format("%s%s", base, extension);
        free(result);
        result = longer;
    }
    return result;
}

/* Folders have the first claim to their names, and then pictures that have the extension already.
 */
static void name_results(gn_translate_files *list, size_t skipped, gn_translate_request request)
{
    json_t *taken = json_object();
    GN_EACH (file, list->files) {
        file->result = path_inside(file->entry->name + skipped);
        for (char *slash = file->result; (slash = strchr(slash, '/')); *slash++ = '/') {
            *slash = '\0';
            claim(taken, file->result);
        }
    }
    for (int same = 1; same >= 0; same--)
        GN_EACH (file, list->files) {
            if (gn_ends_with(file->entry->name, request.extension) != same)
                continue;
            char *name = claim_result(taken, file->result, request.extension);
            free(file->result);
            file->result = gn_format("%s/%s", request.outdir, name);
            free(name);
        }
    json_decref(taken);
}

char *gn_path_within(const char *path, const char *folder)
{
    char *inner = realpath(path, NULL), *outer = realpath(folder, NULL), *rest = NULL;
    size_t length = outer && outer[1] ? strlen(outer) : 0;
    if (inner && outer && strncmp(inner, outer, length) == 0 &&
        (inner[length] == '/' || !inner[length]))
        rest = gn_strdup(inner + length + (inner[length] == '/'));
    free(inner);
    free(outer);
    return rest;
}

/* `outdir` is relative to the source. Anything there but earlier results is the user's. */
static bool is_earlier_result(const gn_source *source, const gn_entry *entry, const char *outdir,
                              gn_error *err)
{
    if (*outdir && !(gn_starts_with(entry->name, outdir) && entry->name[strlen(outdir)] == '/'))
        return false;
    char *path = gn_source_locate(source, entry);
    if (!*outdir || gn_file_kind_of(path) != GN_FILE_TRANSLATED)
        gn_fail_usage(err,
                      "the results would overwrite or join pictures of --input, such as %s. Choose "
                      "another --outdir.",
                      path);
    free(path);
    return true;
}

bool gn_translate_files_list(gn_translate_files *list, const gn_source *source,
                             gn_translate_request request, gn_error *err)
{
    char *outdir = gn_path_within(request.outdir, source->path);
    GN_EACH (entry, source->entries)
        if (entry->is_picture && !gn_failed(err) &&
            !(outdir && is_earlier_result(source, entry, outdir, err))) {
            GN_PUSH(list->files, {entry});
            GN_PUSH(list->inputs, entry);
        }
    free(outdir);
    if (list->files.count == 0 || gn_failed(err))
        return gn_fail(err, "%s holds no pictures.", source->path);
    name_results(list, narrow(list, source, request, err), request);
    return !gn_failed(err);
}

void gn_translate_files_free(gn_translate_files *list)
{
    GN_EACH (file, list->files)
        free(file->result);
    free(list->files.at);
    free(list->inputs.at);
}
