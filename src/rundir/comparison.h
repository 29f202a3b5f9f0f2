/* comparison.h: several runs side by side. It only reads their folders, so they may be training. */
#ifndef GN_RUNDIR_COMPARISON_H
#define GN_RUNDIR_COMPARISON_H

#include <jansson.h>

#include "base/error.h"

/* An object for the caller to own, or NULL:
 *   flags       the names of those that differ
 *   comparable  whether all best scores are of one metric, on the same data with the same weights
 *   runs        for each: folder, flags, images, sec_per_kimg, best {metric, score, images},
 *               last_score; and for the page, stats and sheet {images, url} */
json_t *gn_comparison_read(const char *const *folders, int count, gn_error *err);

/* It also wants `winner`: the index of the best run, or null. */
bool gn_comparison_write_page(const json_t *comparison, const char *path, gn_error *err);

#endif
