/* recall.h: a run remembers its flags. One that a later start leaves out keeps its value, and each
 * one that changes goes on record. Nothing here is collective. */
#ifndef GN_TRAIN_RECALL_H
#define GN_TRAIN_RECALL_H

#include "base/options.h"

/* `about` is a checkpoint's JSON object. Gives its flags as they are meant today and from this
 * directory. The caller owns them. */
json_t *gn_stored_flags(const json_t *about);

/* Completes `options` from that checkpoint, and appends to the array `changes` an object
 * {images, flag, from, to} for each flag that differs. A null stands for the default. */
bool gn_recall_flags(gn_options *options, const json_t *about, json_t *changes, gn_error *err);

/* Adds to a new checkpoint's object what those two need besides its "options". */
void gn_remember_flags(const gn_options *options, json_t *about);

void gn_print_changes(const json_t *changes);

/* The first of their flags that is the model's, and so may alter its step; or NULL. */
const char *gn_changed_recipe_flag(const json_t *changes, const char *cfg);

/* Whether two paths, which may be NULL, are spelled alike or lead to one file. */
bool gn_paths_agree(const char *a, const char *b);

#endif
