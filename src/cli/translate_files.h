/* translate_files.h: which pictures of a source `translate` takes, and where each result goes. */
#ifndef GN_CLI_TRANSLATE_FILES_H
#define GN_CLI_TRANSLATE_FILES_H

#include "data-tools/source.h"

typedef struct {
    const char *outdir;
    const char *phase;     /* a split's name, "all", or NULL for the most held out */
    int domain;            /* 0 for A, 1 for B */
    const char *domains;   /* --domains, or NULL */
    const char *extension; /* of the results */
} gn_translate_request;

typedef struct {
    gn_entry *entry;
    char *result; /* a path in the outdir, unlike every other */
} gn_translate_file;

typedef struct {
    GN_LIST(gn_translate_file) files; /* by the pictures' names */
    GN_LIST(const gn_entry *) inputs; /* these pictures, and those that were left out */

    /* What their folder's name tells: test/ is a split, and testA/ or A/ one domain. */
    bool of_split, of_domain;
} gn_translate_files;

/* Of a data set's folders it takes one split of one domain, and of any other source everything.
 * Earlier results in the outdir are no inputs. Not collective, and writes nothing. */
bool gn_translate_files_list(gn_translate_files *list, const gn_source *source,
                             gn_translate_request request, gn_error *err);
void gn_translate_files_free(gn_translate_files *list);

/* The rest of `path` below `folder`, "" for the folder itself; NULL if it lies elsewhere, or one of
 * them does not exist. The caller frees it. */
char *gn_path_within(const char *path, const char *folder);

#endif
