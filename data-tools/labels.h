/* labels.h: the pictures' labels, from class folders, dataset.json or the source itself.
 * One rank does this alone. */
#ifndef GN_DATA_TOOLS_LABELS_H
#define GN_DATA_TOOLS_LABELS_H

#include <jansson.h>

#include "data-tools/catalogue.h"

/* Start from {0}. */
typedef struct {
    int width; /* classes, or the length of a vector; 0 without labels */
    bool vectors;
    GN_LIST(char *) class_names;
    void *values; /* after the selection: int32 [N], or float [N, width] */

    json_t *by_name;  /* of an entry: its class, or its list of numbers */
    char *file;       /* that gave them, for messages; NULL for folders */
    bool from_source; /* they are those of the entries */
} gn_labels;

/* Before the survey, so that mistakes show early and classes do not depend on --max-images. */
bool gn_labels_find(gn_labels *labels, gn_source *source, const gn_catalogue *catalogue,
                    const gn_pack_spec *spec, gn_error *err);

/* After it. Fails if an item has no label. */
bool gn_labels_select(gn_labels *labels, const gn_source *source, const gn_items *items,
                      gn_error *err);

void gn_labels_free(gn_labels *labels);

/* A file's name as a key of `by_name`. macOS spells accents apart from their letters, and others
 * do not. The caller frees it. */
char *gn_labels_key(const char *name);

/* Parses a dataset.json into an object from each file's key, with `folder`, to its label: a
 * whole number, a text or a list of numbers. The object is empty if the file says that there are no
 * labels. NULL on failure, with a message that does not name the file. */
json_t *gn_labels_parse(const char *text, size_t size, const char *folder, gn_error *err);

#endif
