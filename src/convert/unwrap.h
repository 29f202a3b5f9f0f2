/* unwrap.h: finds the networks among whatever else a script has saved. Private to originals.c. */
#ifndef GN_CONVERT_UNWRAP_H
#define GN_CONVERT_UNWRAP_H

#include "convert/weight_file.h"

/* Takes what PyTorch's wrappers add out of the names. */
void gn_remove_wrappers(gn_weight_file *file);

/* Gives keys such as netG, after the first `depth` parts of a name, our name for that network. */
void gn_rename_aliases(gn_weight_file *file, int depth);

/* Whether a tensor matches `mark` after the first `depth` parts of its name. */
bool gn_is_marked(const gn_weight_file *file, const char *mark, int depth);

/* Leaves only the networks that have the mark, without the keys that they lay under. Of several
 * it takes the moving average, and fails if there is not just one. */
bool gn_unwrap(gn_weight_file *file, const char *mark, gn_error *err);

enum { GN_MOST_WRAPPINGS = 3 };

#endif
