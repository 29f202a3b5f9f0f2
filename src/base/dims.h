/* dims.h: the shape of a tensor as files state it, with any number of axes. */
#ifndef GN_BASE_DIMS_H
#define GN_BASE_DIMS_H

#include "base/memory.h"
#include "base/text.h"

enum { GN_STORED_MAX_RANK = 8 };

/* A scalar has rank 0. */
typedef struct {
    int rank;
    int64_t dim[GN_STORED_MAX_RANK];
} gn_dims;

/* The number of elements; -1 if a side is negative or the product is beyond any file. */
int64_t gn_dims_count(gn_dims shape);
bool gn_dims_equal(gn_dims a, gn_dims b);
gn_text gn_dims_text(gn_dims shape); /* "[512, 3, 1, 1]" */

#endif
