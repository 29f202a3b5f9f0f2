/* source_shards.c: a folder of tars, .npz files or LMDB databases is one source. Each is listed as
 * a source of its own, whose entries then join the folder's. */
#include <xxhash.h>

#include "base/log.h"
#include "data-tools/source_kind.h"
#include "data-tools/splits.h"

#define TAR_ENDING ".@(tar?(.gz|.bz2|.xz|.zst|.lz4)|tgz)"

static bool is_npz(const char *name)
{
    return gn_name_matches("*.npz", name);
}

static bool is_database(const char *name)
{
    return strcmp(gn_base_name(name), "data.mdb") == 0;
}

bool gn_may_be_shard(const char *name)
{
    return gn_name_matches("*" TAR_ENDING, name) || is_npz(name) || is_database(name);
}

static gn_source *new_shard(const gn_source *source, const char *name)
{
    char *path = gn_format("%s/%s", source->path, name);
    gn_source *shard =
        gn_source_new(path, is_database(name) ? &gn_lmdb_source : &gn_archive_source, source);
    free(path);
    return shard;
}

gn_source *gn_source_shard(gn_source *source, const gn_entry *entry)
{
    if (!source->shard || source->shard_file != entry->where.in_shard) {
        gn_source_close(source->shard);
        source->shard = new_shard(source, source->files.at[entry->where.in_shard - 1]);
        source->shard_file = entry->where.in_shard;
    }
    return source->shard;
}

static int stem_length(const char *base)
{
    const char *tar = strcasestr(base, ".tar"), *dot = tar ? tar : strrchr(base, '.');
    return dot ? (int)(dot - base) : (int)strlen(base);
}

/* Matrices beside a whole set of pictures are its means, features and the like. */
static void drop_matrices(gn_source *npz)
{
    int most = 0, kept = 0;
    GN_EACH (entry, npz->entries)
        most = GN_MAX(most, entry->where.slice > 0 ? entry->where.axes : 0);
    GN_EACH (entry, npz->entries) {
        if (most > 2 && entry->where.axes == 2)
            free(entry->name);
        else
            npz->entries.at[kept++] = *entry;
    }
    npz->entries.count = kept;
}

/* The pictures of x_train in set.npz are x_train/set#0000.npz and so on. */
void gn_source_name_arrays(gn_source *npz)
{
    drop_matrices(npz);
    const char *base = gn_base_name(npz->path);
    bool several = false;
    GN_EACH (entry, npz->entries)
        several |= entry->where.member != npz->entries.at[0].where.member;
    GN_EACH (entry, npz->entries) {
        if (!entry->where.is_array)
            continue;
        if (!entry->where.file)
            entry->where.file = gn_source_add_file(npz, entry->name);
        const char *member = gn_source_file(npz, entry), *dot = strrchr(member, '.');
        int key = dot ? (int)(dot - member) : (int)strlen(member);
        const char *number = strlen(entry->name) > strlen(member) ? strrchr(entry->name, '#') : "";
        char *name = gn_format("%.*s%s%.*s%.*s.npz", several ? key : 0, member, several ? "/" : "",
                               stem_length(base), base, (int)strcspn(number, "."), number);
        if (several && gn_split_named(member) == GN_NO_SPLIT)
            entry->array = (uint32_t)XXH3_64bits(member, (size_t)key) | 1;
        free(entry->name);
        entry->name = name;
    }
}

/* What comes before the names of a shard's entries: its folder, a folder for the split that its
 * name tells, and one for a tar itself. The caller frees it. */
static char *prefix_of(const char *name)
{
    const char *base = gn_base_name(name);
    int folder = gn_folder_length(name);
    gn_split split = gn_split_named(base);
    char *parent = gn_format("%.*s", folder, name);
    split = gn_split_named(parent) == GN_NO_SPLIT ? split : GN_NO_SPLIT;
    free(parent);
    bool tar = !is_npz(name) && !is_database(name);
    return gn_format("%.*s%s%s%.*s%s", folder, name, split ? gn_split_names(split)[0] : "",
                     split ? "/" : "", tar ? stem_length(base) : 0, base, tar ? "/" : "");
}

static bool add_shard(gn_source *source, const gn_entry *file, gn_error *err)
{
    gn_source *shard = new_shard(source, file->name);
    bool listed = gn_source_list(shard, err);
    int number = gn_source_add_file(source, file->name);
    int vectors = (int)json_array_size(source->label_vectors);
    char *prefix = prefix_of(file->name);
    GN_EACH (inner, shard->files)
        gn_source_add_file(source, *inner);
    GN_EACH (inner, shard->entries) {
        gn_entry entry = *inner;
        entry.name = gn_format("%s%s", prefix, inner->name);
        entry.modified = file->modified;
        entry.label_vector += entry.label_vector ? vectors : 0;
        entry.where.file += entry.where.file ? number : 0;
        entry.where.in_shard = number;
        entry.where.prefix = (int)strlen(prefix);
        GN_PUSH(source->entries, entry);
    }
    json_array_extend(source->label_vectors, shard->label_vectors);
    if (!source->class_names)
        source->class_names = json_incref(shard->class_names);
    source->ignored += shard->ignored;
    free(prefix);
    gn_source_close(shard);
    return listed;
}

/* The folders that hold ordinary pictures, at any depth. */
static json_t *folders_with_pictures(const gn_source *source)
{
    json_t *folders = json_object();
    GN_EACH (entry, source->entries) {
        if (!entry->is_picture || entry->where.is_array)
            continue;
        char *name = gn_strdup(entry->name);
        for (bool more = true; more;) {
            int length = gn_folder_length(name);
            name[length] = '\0';
            more = !json_object_get(folders, name) && length > 0;
            json_object_set_new_nocheck(folders, name, json_true());
            name[GN_MAX(length - 1, 0)] = '\0';
        }
        free(name);
    }
    return folders;
}

/* Arrays beside pictures, or above them, are their labels, features or statistics. */
static bool accompanies(const json_t *folders, const char *name)
{
    char *folder = gn_format("%.*s", gn_folder_length(name), name);
    bool found = json_object_get(folders, folder) != NULL;
    free(folder);
    return found;
}

/* Drops such arrays, or all pictures if `folders` is NULL. Gives the pictures that are left. */
static int drop_entries(gn_source *source, const json_t *folders)
{
    int kept = 0, pictures = 0;
    GN_EACH (entry, source->entries) {
        if (folders ? entry->where.is_array && accompanies(folders, entry->name)
                    : entry->is_picture) {
            source->ignored += entry->where.slice == 0;
            free(entry->name);
        } else {
            pictures += entry->is_picture;
            source->entries.at[kept++] = *entry;
        }
    }
    source->entries.count = kept;
    return pictures;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const gn_entry *)a)->name, ((const gn_entry *)b)->name);
}

/* A tar beside pictures is as a rule the one that they came in. But a picture or two beside
 * numbered shards, or beside a database, only illustrate those. */
bool gn_source_list_shards(gn_source *source, gn_error *err)
{
    enum { FEW = 2 };
    gn_listing *listing = source->listing;
    json_t *folders = folders_with_pictures(source);
    int loose = drop_entries(source, folders), numbered = 0;
    GN_EACH (file, listing->shards)
        numbered +=
            is_database(file->name) || gn_name_matches("*[0-9][0-9]" TAR_ENDING, file->name);
    if (loose > 0 && loose <= FEW && numbered >= loose) {
        gn_info("Taking the shards of %s, and not the %s beside them.", source->path,
                loose > 1 ? "pictures" : "picture");
        loose = drop_entries(source, NULL);
    }
    if (listing->shards.count > 0)
        qsort(listing->shards.at, (size_t)listing->shards.count, sizeof(gn_entry), by_name);
    GN_EACH (file, listing->shards) {
        if (is_npz(file->name) ? accompanies(folders, file->name) : loose > 0)
            source->ignored++;
        else if (!gn_failed(err))
            add_shard(source, file, err);
    }
    json_decref(folders);
    return !gn_failed(err);
}
