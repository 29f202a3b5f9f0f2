/* source.h: the pictures in a folder, an archive or an IDX file, as a list of named files.
 * An archive is read where it lies: a name in it never becomes a path. */
#ifndef GN_DATA_TOOLS_SOURCE_H
#define GN_DATA_TOOLS_SOURCE_H

#include "base/memory.h"
#include "cluster/comm.h"
#include "image/image.h"
#include "store/overwrite.h"

#define GN_LABELS_FILE "dataset.json"

typedef struct {
    char *name;       /* relative to the source, with forward slashes */
    int64_t size;     /* in bytes */
    int64_t modified; /* tells a changed file from the one seen before */
    int place;        /* in the order of reading. Links to one member share it; -1 is a dead link */
    int label;        /* from an IDX file's partner; else -1 */
    bool is_picture;  /* else a dataset.json */
    gn_image header;  /* without pixels; the width is 0 until it is known */
} gn_entry;

typedef struct {
    char *path;
    GN_LIST(gn_entry) entries; /* by name, bytewise */
    int64_t ignored;           /* files that are no pictures; system files are not even counted */

    GN_LIST(char *) run_options; /* while listing: files that may mark a run's folder */
    const struct gn_source_kind *kind;
    void *reader; /* the kind's own */
} gn_source;

/* Collective: rank 0 lists, and tells the others. Training runs are left out, and the folder
 * `exclude`, unless NULL, is not entered. Every rank gets the same error. */
gn_source *gn_source_open(gn_comm *comm, const char *path, const char *exclude, gn_error *err);
void gn_source_close(gn_source *source);

/* The file's bytes, of which there are entry->size, or NULL. The message gives only the reason.
 * The caller frees them. Not collective, and not during a visit. */
void *gn_source_read(gn_source *source, const gn_entry *entry, gn_error *err);

/* "photos/a.png" or "a.png in photos.zip". The caller frees it. */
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
