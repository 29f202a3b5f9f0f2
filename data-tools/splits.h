/* splits.h: the folders that a data set is divided into, and what their names say. */
#ifndef GN_DATA_TOOLS_SPLITS_H
#define GN_DATA_TOOLS_SPLITS_H

#include "data-tools/catalogue.h"

typedef enum { GN_NO_SPLIT, GN_SPLIT_TRAIN, GN_SPLIT_VAL, GN_SPLIT_TEST } gn_split;

/* By a folder's name, in any case: "Train", "training_set", "seg_test", "val2017". */
gn_split gn_split_named(const char *name);

/* Whether the whole name, in any case, is one of the split's plain ones. */
bool gn_split_is_plainly(const char *name, gn_split split);

/* The usual plain names of a split, in lower case, ending with NULL. */
const char *const *gn_split_names(gn_split split);

/* The length of the folders that all of the sorted, non-empty `items` lie in. */
size_t gn_common_folder(const gn_items *items);

/* The folders just below the common one, in order: an object from each one's name to an object
 * whose keys are its sub-folders. The caller owns it. */
json_t *gn_top_folders(const gn_items *items);

/* The name of the only one of them that is that split, or NULL. */
const char *gn_find_split(json_t *folders, gn_split split);

typedef enum { GN_ARE_CLASSES, GN_ARE_SPLITS, GN_MAY_BE_EITHER } gn_folders_verdict;

/* What the top folders of labelled pictures are. A class may be called "train" too. */
gn_folders_verdict gn_evaluator_folders(json_t *folders);

/* "a/, b/ and 3 more". The caller frees it. */
char *gn_folders_text(json_t *folders);

#endif
