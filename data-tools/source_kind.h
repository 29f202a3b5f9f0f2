/* source_kind.h: what a kind of source provides. Private to the source_*.c files. */
#ifndef GN_DATA_TOOLS_SOURCE_KIND_H
#define GN_DATA_TOOLS_SOURCE_KIND_H

#include <string.h>

#include "data-tools/source.h"
#include "image/npy.h"

/* Enough of a file for nearly every picture's header. */
#define GN_HEAD_BYTES 65536
#define GN_MOST_FILE_BYTES ((int64_t)2 << 30)

typedef struct gn_source_kind {
    bool (*list)(gn_source *source, gn_error *err);

    /* Reads a part of the entry's file. The message gives only the reason. */
    bool (*read)(gn_source *source, const gn_entry *entry, int64_t offset, void *bytes, size_t size,
                 gn_error *err);

    /* Set where the source is one stream, read by one thread at a time and best in its order. */
    void (*close)(gn_source *source);
} gn_source_kind;

extern const gn_source_kind gn_folder_source, gn_file_source, gn_archive_source, gn_idx_source,
    gn_lmdb_source;

bool gn_is_idx_file(const char *path);
bool gn_is_lmdb_file(const char *path);

/* What rank 0 gathers beside the entries while it lists. */
typedef struct {
    char *name;     /* of its file */
    json_t *values; /* one for each picture */
} gn_label_array;

typedef struct gn_listing {
    GN_LIST(char *) run_options; /* files that may mark a run's folder */
    GN_LIST(gn_entry) shards;    /* a folder's files that may be sources themselves */
    GN_LIST(gn_label_array) label_arrays;
    json_t *classes; /* from a sample's key to the number in its .cls */
} gn_listing;

static inline const char *gn_base_name(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

static inline int gn_folder_length(const char *name)
{
    return (int)(gn_base_name(name) - name);
}

/* In any case, by a shell pattern that may use @(a|b). */
bool gn_name_matches(const char *pattern, const char *name);

/* Whether any part of the path is hidden, or something that a system leaves behind. */
bool gn_is_clutter(const char *name);

/* A source that is not yet listed. `outer` has it as a shard, or is NULL. */
gn_source *gn_source_new(const char *path, const gn_source_kind *kind, const gn_source *outer);

/* Not collective. Fills the entries, in no order. */
bool gn_source_list(gn_source *source, gn_error *err);

/* Lists what a file holds, going by its name and its first bytes, or counts it as ignored. */
void gn_source_consider(gn_source *source, gn_entry entry, const void *head, size_t size);

/* Reads a part of the entry's file, be it in a shard. */
bool gn_source_read_part(gn_source *source, const gn_entry *entry, int64_t offset, void *bytes,
                         size_t size, gn_error *err);

/* All of it, or NULL. The caller frees the bytes, which are followed by a zero. */
void *gn_source_read_whole(gn_source *source, const gn_entry *entry, gn_error *err);

/* Records the name of a file whose entries have other names. Gives its number. */
int gn_source_add_file(gn_source *source, const char *name);

/* source_stacks.c: files of many pictures. */

/* Lists the pictures of a TIFF, a .npy or a batch of CIFAR. False for any other file. */
bool gn_source_list_stack(gn_source *source, gn_entry entry, const void *head, size_t size);

/* Fills entry->size bytes. */
bool gn_source_read_slice(gn_source *source, const gn_entry *entry, void *bytes, gn_error *err);
void gn_source_close_stack(gn_source *source);

/* source_cifar.c */

typedef struct {
    gn_npy_pictures pictures;
    const uint8_t *first;
    int *labels; /* the caller frees them */
} gn_cifar_batch;

/* "train/" or "test/" for a file that is named and begins like a batch; else NULL. */
const char *gn_cifar_split(const char *name, const void *head, size_t size);

/* The pictures stay in `bytes`, which may be rewritten. */
bool gn_cifar_parse(const char *name, void *bytes, size_t size, gn_cifar_batch *batch,
                    gn_error *err);

/* Takes the classes' names, if the file is the one that has them. */
bool gn_cifar_note_names(gn_source *source, const gn_entry *entry);

/* source_labels.c: labels in files beside the pictures. */

bool gn_source_note_class(gn_source *source, const gn_entry *entry); /* whether it was a .cls */
void gn_source_note_labels(gn_source *source, const gn_entry *entry, const gn_npy *array);
void gn_source_attach_labels(gn_source *source);

/* source_shards.c: archives and databases in a folder. */

bool gn_may_be_shard(const char *name);

/* Leaves out arrays that only accompany pictures, and lists the shards if they are the data. */
bool gn_source_list_shards(gn_source *source, gn_error *err);

/* Names the pictures of an .npz after the file, and after their arrays if there are several. */
void gn_source_name_arrays(gn_source *npz);

/* The open shard that the entry lies in. */
gn_source *gn_source_shard(gn_source *source, const gn_entry *entry);

/* source_runs.c */

/* Whether a file is named like the one in which a training run keeps its flags. */
bool gn_is_run_options(const char *name);

/* After listing, takes out sample sheets, and the folders of runs. */
void gn_source_drop_runs(gn_source *source);

#endif
