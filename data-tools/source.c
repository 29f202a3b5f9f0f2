#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "data-tools/source_kind.h"
#include "image/tiff.h"

bool gn_name_matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

bool gn_is_clutter(const char *name)
{
    static const char *const known[] = {"__MACOSX",     "Thumbs.db",  "ehthumbs.db",
                                        "desktop.ini",  "Icon\r",     "@eaDir",
                                        "$RECYCLE.BIN", "lost+found", "System Volume Information"};
    for (const char *part = name; *part;) {
        size_t length = strcspn(part, "/");
        if (*part == '.' && !(length == 2 && part[1] == '.'))
            return true;
        for (size_t i = 0; i < GN_COUNT(known); i++)
            if (strlen(known[i]) == length && strncasecmp(part, known[i], length) == 0)
                return true;
        part += length + (part[length] == '/');
    }
    return gn_ends_with(name, ":Zone.Identifier");
}

int gn_source_add_file(gn_source *source, const char *name)
{
    GN_PUSH(source->files, gn_strdup(name));
    return source->files.count;
}

const char *gn_source_file(const gn_source *source, const gn_entry *entry)
{
    return entry->where.file ? source->files.at[entry->where.file - 1]
                             : entry->name + entry->where.prefix;
}

/* Nearly all files are these, which need no closer look. */
static bool is_ordinary(const char *name, const void *head, size_t size)
{
    const char *dot = strrchr(name, '.');
    return gn_image_named(name) && strncasecmp(dot, ".tif", 4) != 0 && !gn_is_tiff(head, size);
}

static bool is_special(gn_source *source, gn_entry entry, const void *head, size_t size)
{
    if (source->kind == &gn_folder_source && gn_may_be_shard(entry.name)) {
        entry.name = gn_strdup(entry.name);
        GN_PUSH(source->listing->shards, entry);
        return true;
    }
    return gn_source_note_class(source, &entry) ||
           gn_source_list_stack(source, entry, head, size) || gn_cifar_note_names(source, &entry);
}

void gn_source_consider(gn_source *source, gn_entry entry, const void *head, size_t size)
{
    gn_progress(0, "listing: %d images", source->entries.count);
    entry.label = -1;
    entry.where.bytes = entry.size;
    if (!is_ordinary(entry.name, head, size) && is_special(source, entry, head, size))
        return;
    bool labels = strcmp(gn_base_name(entry.name), GN_LABELS_FILE) == 0;
    entry.is_picture = !labels && (gn_image_named(entry.name) || gn_image_sniff(head, size));
    if (labels || entry.is_picture) {
        entry.name = gn_strdup(entry.name);
        GN_PUSH(source->entries, entry);
    } else {
        source->ignored++;
        if (gn_is_run_options(entry.name))
            GN_PUSH(source->listing->run_options, gn_strdup(entry.name));
    }
}

static int by_name(const void *a, const void *b)
{
    const gn_entry *first = a, *second = b;
    int order = strcmp(first->name, second->name);
    return order ? order : first->where.member - second->where.member;
}

/* Of an archive's members with one name, the last counts, as it would on unpacking. */
static void sort_entries(gn_source *source)
{
    gn_entry *at = source->entries.at;
    int count = source->entries.count, kept = 0;
    if (count > 0)
        qsort(at, (size_t)count, sizeof *at, by_name);
    for (int i = 0; i < count; i++) {
        if (i + 1 < count && strcmp(at[i].name, at[i + 1].name) == 0) {
            gn_warn("%s holds %s more than once; taking the last.", source->path, at[i].name);
            free(at[i].name);
        } else {
            at[kept++] = at[i];
        }
    }
    source->entries.count = kept;
}

/* A folder's own files are read in the order of their names. */
static int by_storage(const void *a, const void *b, void *source)
{
    const gn_entry *first = *(gn_entry *const *)a, *second = *(gn_entry *const *)b;
    const gn_whereabouts *one = &first->where, *other = &second->where;
    if (one->in_shard != other->in_shard)
        return one->in_shard - other->in_shard;
    if (!one->in_shard && !((const gn_source *)source)->kind->close)
        return (first > second) - (first < second);
    return one->member != other->member ? one->member - other->member : one->slice - other->slice;
}

static void number_places(gn_source *source)
{
    int count = source->entries.count;
    gn_entry **order = GN_NEW(gn_entry *, count);
    for (int i = 0; i < count; i++)
        order[i] = &source->entries.at[i];
    qsort_r((void *)order, (size_t)count, sizeof(gn_entry *), by_storage, source);
    for (int i = 0, place = 0; i < count; i++) {
        place += i > 0 && by_storage((void *)&order[i - 1], (void *)&order[i], source) != 0;
        order[i]->place = place;
    }
    free((void *)order);
}

/* Entries' names come first, and then those of the files. */
static char **name_at(gn_source *source, int index)
{
    return index < source->entries.count ? &source->entries.at[index].name
                                         : &source->files.at[index - source->entries.count];
}

static void share_entries(gn_source *source, gn_comm *comm)
{
    struct {
        int64_t entries, files, ignored, bytes;
    } head = {
        .entries = source->entries.count, .files = source->files.count, .ignored = source->ignored};
    for (int i = 0; i < head.entries + head.files; i++)
        head.bytes += (int64_t)strlen(*name_at(source, i)) + 1;
    gn_comm_broadcast(comm, &head, sizeof head, 0);
    char *names = GN_NEW(char, head.bytes), *next = names;
    for (int i = 0; comm->rank == 0 && i < head.entries + head.files; i++)
        next = stpcpy(next, *name_at(source, i)) + 1;
    if (comm->rank > 0) {
        source->entries.at = GN_NEW(gn_entry, head.entries);
        source->entries.count = source->entries.capacity = (int)head.entries;
        source->files.at = GN_NEW(char *, head.files);
        source->files.count = source->files.capacity = (int)head.files;
        source->ignored = head.ignored;
    }
    gn_comm_broadcast(comm, source->entries.at, (size_t)head.entries * sizeof(gn_entry), 0);
    gn_comm_broadcast(comm, names, (size_t)head.bytes, 0);
    next = names;
    for (int i = 0; comm->rank > 0 && i < head.entries + head.files; i++, next += strlen(next) + 1)
        *name_at(source, i) = gn_strdup(next);
    free(names);
}

/* Whether the file is pictures itself, and no archive of them. */
static bool is_lone_file(const char *path)
{
    char head[GN_IMAGE_SNIFF_BYTES];
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(head, 1, sizeof head, file) : 0;
    if (file)
        (void)fclose(file);
    return gn_image_sniff(head, size) || gn_cifar_split(path, head, size);
}

/* Whether the file is known to be something else, such as a network. */
static bool holds_no_pictures(const char *path)
{
    gn_file_kind kind = gn_file_kind_of(path);
    return kind == GN_FILE_DATASET || kind == GN_FILE_CHECKPOINT || kind == GN_FILE_IMPORTED ||
           kind == GN_FILE_EXPORTED || kind == GN_FILE_EXPORTED_ONNX || kind == GN_FILE_LATENT ||
           kind == GN_FILE_FEATURES || kind == GN_FILE_SAFETENSORS || kind == GN_FILE_TORCH ||
           kind == GN_FILE_EXPORTED_TORCH;
}

static const gn_source_kind *find_kind(const char *path, gn_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0 || access(path, R_OK) != 0)
        gn_fail(err, "cannot open %s: %s.", path, strerror(errno));
    else if (S_ISDIR(info.st_mode))
        return &gn_folder_source;
    else if (!S_ISREG(info.st_mode))
        gn_fail(err, "%s is neither a file nor a folder. Save what it gives to a file.", path);
    else if (is_lone_file(path))
        return &gn_file_source;
    else if (gn_is_lmdb_file(path))
        return &gn_lmdb_source;
    else if (holds_no_pictures(path))
        gn_fail_wrong_kind(path, "a folder or archive of images", err);
    else
        return gn_is_idx_file(path) ? &gn_idx_source : &gn_archive_source;
    return NULL;
}

gn_source *gn_source_new(const char *path, const gn_source_kind *kind, const gn_source *outer)
{
    gn_source *source = GN_NEW(gn_source, 1);
    *source = (gn_source){.path = gn_strdup(path),
                          .kind = kind,
                          .axes = outer ? outer->axes : NULL,
                          .whole_set =
                              !outer && (kind == &gn_file_source || gn_name_matches("*.npz", path)),
                          .label_vectors = json_array()};
    for (size_t n = strlen(path); n > 1 && path[n - 1] == '/'; n--)
        source->path[n - 1] = '\0';
    return source;
}

bool gn_source_list(gn_source *source, gn_error *err)
{
    gn_listing listing = {.classes = json_object()};
    source->listing = &listing;
    if (source->kind->list(source, err)) {
        gn_source_attach_labels(source);
        if (gn_source_list_shards(source, err) && source->kind == &gn_archive_source &&
            gn_name_matches("*.npz", source->path))
            gn_source_name_arrays(source);
    }
    gn_source_drop_runs(source);
    GN_EACH (shard, listing.shards)
        free(shard->name);
    GN_EACH (labels, listing.label_arrays) {
        free(labels->name);
        json_decref(labels->values);
    }
    free(listing.shards.at);
    free(listing.label_arrays.at);
    json_decref(listing.classes);
    source->listing = NULL;
    return !gn_failed(err);
}

gn_source *gn_source_open(gn_comm *comm, const char *path, const char *axes, gn_error *err)
{
    gn_source *source = gn_source_new(path, find_kind(path, err), NULL);
    source->axes = axes;
    if (source->kind && comm->rank == 0 && gn_source_list(source, err)) {
        sort_entries(source);
        number_places(source);
    }
    gn_progress_end();
    if (!gn_comm_agree(comm, err)) {
        gn_source_close(source);
        return NULL;
    }
    if (comm->size > 1)
        share_entries(source, comm);
    return source;
}

void gn_source_close(gn_source *source)
{
    if (!source)
        return;
    gn_source_close_stack(source);
    gn_source_close(source->shard);
    if (source->reader)
        source->kind->close(source);
    GN_EACH (entry, source->entries)
        free(entry->name);
    free(source->entries.at);
    GN_EACH (name, source->files)
        free(*name);
    free((void *)source->files.at);
    json_decref(source->class_names);
    json_decref(source->label_vectors);
    free(source->path);
    free(source);
}

char *gn_source_locate(const gn_source *source, const gn_entry *entry)
{
    const char *file = gn_source_file(source, entry);
    if (entry->where.in_shard)
        return gn_format("%s in %s/%s", file, source->path,
                         source->files.at[entry->where.in_shard - 1]);
    return source->kind == &gn_file_source     ? gn_strdup(source->path)
           : source->kind == &gn_folder_source ? gn_format("%s/%s", source->path, file)
                                               : gn_format("%s in %s", file, source->path);
}

void gn_source_protect(const gn_source *source, gn_overwrite *rule)
{
    gn_overwrite_protect(rule, source->path);
    for (int i = 0; source->kind == &gn_folder_source && i < source->entries.count; i++) {
        const gn_entry *entry = &source->entries.at[i];
        int shard = entry->where.in_shard;
        if (entry->where.slice > 0 || (shard && i > 0 && entry[-1].where.in_shard == shard))
            continue;
        char *path = shard ? gn_format("%s/%s", source->path, source->files.at[shard - 1])
                           : gn_source_locate(source, entry);
        gn_overwrite_protect(rule, path);
        free(path);
    }
}
