/* tile.h: the work of a map on one tile, a box of its space that is consecutive in memory.
 * A tile's buffer has room for a vector more than its floats. */
#ifndef GN_CPU_VECTOR_TILE_H
#define GN_CPU_VECTOR_TILE_H

#include "cpu/vector/simd.h"

#define tile_apply PER_ISA(gn_tile_apply)
#define tile_gather PER_ISA(gn_tile_gather)
#define tile_store PER_ISA(gn_tile_store)
#define tile_combine PER_ISA(gn_tile_combine)
#define tile_fold_rows PER_ISA(gn_tile_fold_rows)
#define tile_fold_columns PER_ISA(gn_tile_fold_columns)

typedef struct {
    int64_t at[GN_RANK], size[GN_RANK];
} tile_box;

/* Writes `count` floats, rounded up to whole vectors. */
void tile_apply(const gn_function *f, float *to, const float *x, const float *y, const float *z,
                int64_t count);

/* Fills a buffer with an input's values over the box. */
void tile_gather(float *to, const tile_box *box, const void *input, const gn_type *type,
                 const gn_map_input *how);

/* Stores or adds `count` floats as elements [first, first + count) of `output`. */
void tile_store(void *output, gn_dtype dtype, bool add, int64_t first, const float *from,
                int64_t count);

/* Sums, or maxima. The first takes `from` into `to`, the second all rows into row 0, pairwise,
 * and the third each row into one float of `to`. */
void tile_combine(bool maximum, float *to, const float *from, int64_t count);
void tile_fold_rows(bool maximum, float *matrix, int64_t rows, int64_t columns);
void tile_fold_columns(bool maximum, float *to, const float *matrix, int64_t rows, int64_t columns);

#endif
