/* overwrite.h: the one rule for what a command may replace. An output replaces an earlier output
 * of its own kind, and anything else only with --force. It never replaces an input.
 *
 * A command names its inputs, and checks all its outputs before the work, so that a refusal leaves
 * everything as it was. Nothing here is collective, and only the main thread calls it. */
#ifndef GN_STORE_OVERWRITE_H
#define GN_STORE_OVERWRITE_H

#include "base/memory.h"
#include "store/file_kind.h"

/* A row for a command's table of flags. */
#define GN_FORCE_FLAG                                                                              \
    {                                                                                              \
        "force", GN_SWITCH, NULL, "replace a file that is no earlier output of this kind"          \
    }

typedef struct {
    uint64_t device, inode;
} gn_file_id;

/* Start from {.force = ...}. */
typedef struct {
    bool force;
    GN_LIST(gn_file_id) inputs;
    bool sorted;
} gn_overwrite;

/* Notes a file that the command reads, under whatever name or link. Accepts NULL. */
void gn_overwrite_protect(gn_overwrite *rule, const char *input);

/* Whether a file of `kind` may be written to `path`. Writes nothing. */
bool gn_overwrite_check(gn_overwrite *rule, const char *path, gn_file_kind kind, gn_error *err);

void gn_overwrite_free(gn_overwrite *rule);

/* All three, for one input and one output. */
bool gn_may_write(const char *path, gn_file_kind kind, const char *input, bool force,
                  gn_error *err);

#endif
