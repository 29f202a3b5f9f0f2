/* source.h: the pictures in a folder, an archive, a database or one file, as a list of named files.
 * An archive is read where it lies: a name in it never becomes a path. */
#ifndef GN_DATA_TOOLS_SOURCE_H
#define GN_DATA_TOOLS_SOURCE_H

#include <jansson.h>

#include "base/memory.h"
#include "cluster/comm.h"
#include "image/image.h"
#include "store/overwrite.h"

#define GN_LABELS_FILE "dataset.json"

typedef enum { GN_NO_STACK, GN_TIFF_STACK, GN_NPY_STACK, GN_CIFAR_STACK } gn_stack_kind;

/* Where an entry's bytes come from. Files are numbered from 1, in gn_source.files. */
typedef struct {
    int64_t bytes;       /* of the file */
    int member;          /* its number in its source or shard. Links share it; -1 is a dead link */
    int file;            /* its name, where that is not the entry's */
    int in_shard;        /* the folder's file that it lies in, or 0 */
    int prefix;          /* how much of the entry's name stands for that shard */
    gn_stack_kind stack; /* unless the entry is the file as it is */
    int slice;           /* which of a stack's pictures */
    int axes;            /* of an array */
    bool is_array;
} gn_whereabouts;

typedef struct {
    char *name;       /* relative to the source, with forward slashes */
    int64_t size;     /* in bytes */
    int64_t modified; /* tells a changed file from the one seen before */
    int place;        /* in the order of reading. Links to one member share it */
    int label;        /* a class that the source itself gives; else -1 */
    int label_vector; /* or its numbers: from 1, in gn_source.label_vectors */
    uint32_t array;   /* tells apart the arrays of an .npz that are no splits; else 0 */
    bool is_picture;  /* else a dataset.json */
    gn_image header;  /* without pixels; the width is 0 until it is known */
    gn_whereabouts where;
} gn_entry;

static inline bool gn_entry_has_label(const gn_entry *entry)
{
    return entry->label >= 0 || entry->label_vector > 0;
}

typedef struct gn_source {
    char *path;
    GN_LIST(gn_entry) entries; /* by name, bytewise */
    int64_t ignored;           /* files that are no pictures; system files are not even counted */
    json_t *class_names, *label_vectors; /* arrays, on rank 0. The former may be NULL */

    /* For the source_*.c files. */
    const struct gn_source_kind *kind;
    void *reader; /* the kind's own */
    const char *axes;
    bool whole_set; /* it is one file, whose arrays are all the data */
    GN_LIST(char *) files;
    struct gn_listing *listing;
    struct gn_stack *stack; /* the last one read */
    struct gn_source *shard;
    int shard_file;
} gn_source;

/* Collective: rank 0 lists, and tells the others. Training runs are left out. `axes` is the value
 * of --axes or NULL, and must outlive the source. Every rank gets the same error. */
gn_source *gn_source_open(gn_comm *comm, const char *path, const char *axes, gn_error *err);
void gn_source_close(gn_source *source);

/* The file's bytes, of which there are entry->size, or NULL. The message gives only the reason.
 * The caller frees them. Not collective, and not during a visit. */
void *gn_source_read(gn_source *source, const gn_entry *entry, gn_error *err);

/* The name of the entry's file, within its folder, archive or shard. */
const char *gn_source_file(const gn_source *source, const gn_entry *entry);

/* That file: "photos/a.png" or "a.png in photos.zip". The caller frees it. */
char *gn_source_locate(const gn_source *source, const gn_entry *entry);

/* Names the source's files as inputs, which no output may replace. */
void gn_source_protect(const gn_source *source, gn_overwrite *rule);

typedef struct {
    const gn_entry *entry;
    int domain, item; /* the caller's own */
} gn_errand;

typedef struct {
    const char *doing; /* beside the progress bar */
    int threads;
    bool heads_only; /* the first bytes will do, where that is cheaper */

    /* Called from any thread. If the file could not be read, `bytes` is NULL and `err` says why.
     * Whatever failure it leaves in `err` ends the visit. */
    void (*each)(void *context, const gn_errand *errand, const void *bytes, size_t size,
                 gn_error *err);
    void *context;
} gn_visit;

/* Collective, with the same errands on every rank. Shares them among ranks and threads, in the
 * order that reads best, and sorts them so. Every rank gets the same error. */
bool gn_source_visit(gn_source *source, gn_comm *comm, gn_errand *errands, int count,
                     const gn_visit *visit, gn_error *err);

#endif
