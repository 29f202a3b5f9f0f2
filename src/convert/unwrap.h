/* unwrap.h: finds the networks among whatever else a script has saved. Private to originals.c. */
#ifndef GN_CONVERT_UNWRAP_H
#define GN_CONVERT_UNWRAP_H

#include "convert/weight_file.h"

/* Takes what PyTorch's wrappers add out of the names, and gives networks our usual names. */
void gn_plain_names(gn_weight_file *file);

/* Whether a tensor matches `mark` after the first `depth` parts of its name. */
bool gn_is_marked(const gn_weight_file *file, const char *mark, int depth);

/* Leaves only the networks that have the mark, without the keys that they lay under. Of several
 * it takes the moving average, and fails if there is not just one. */
bool gn_unwrap(gn_weight_file *file, const char *mark, gn_error *err);

enum { GN_MOST_WRAPPINGS = 3 };

#endif
