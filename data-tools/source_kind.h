/* source_kind.h: what a kind of source provides. Private to the source_*.c files. */
#ifndef GN_DATA_TOOLS_SOURCE_KIND_H
#define GN_DATA_TOOLS_SOURCE_KIND_H

#include "data-tools/source.h"

/* Enough of a file for nearly every picture's header. */
#define GN_HEAD_BYTES 65536
#define GN_MOST_FILE_BYTES ((int64_t)2 << 30)

typedef struct gn_source_kind {
    bool (*list)(gn_source *source, const char *exclude, gn_error *err);

    /* Reads the first `size` bytes. The message gives only the reason. */
    bool (*read)(gn_source *source, const gn_entry *entry, void *bytes, size_t size, gn_error *err);

    /* Set where the source is one stream, read by one thread at a time and best by rising place. */
    void (*close)(gn_source *source);
} gn_source_kind;

extern const gn_source_kind gn_folder_source, gn_archive_source, gn_idx_source;

bool gn_is_idx_file(const char *path);

/* Whether any part of the path is hidden, or something that a system leaves behind. */
bool gn_is_clutter(const char *name);

/* Lists a copy of `entry` if its name or its first bytes make it a picture or a dataset.json, and
 * else counts it as ignored. */
void gn_source_consider(gn_source *source, gn_entry entry, const void *head, size_t size);

/* Whether a file is named like the one in which a training run keeps its flags. */
bool gn_is_run_options(const char *name);

/* After listing, takes out sample sheets, and the folders of runs. */
void gn_source_drop_runs(gn_source *source);

#endif
