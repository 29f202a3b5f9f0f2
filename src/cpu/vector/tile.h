/* tile.h: the work of a map on one tile, a box of its space that is consecutive in memory.
 * A tile's buffer has room for a strip more than its floats. */
#ifndef GN_CPU_VECTOR_TILE_H
#define GN_CPU_VECTOR_TILE_H

#include "cpu/vector/simd.h"

#define tile_run PER_ISA(gn_tile_run)
#define tile_gather PER_ISA(gn_tile_gather)
#define tile_store PER_ISA(gn_tile_store)
#define tile_combine PER_ISA(gn_tile_combine)
#define tile_fold_rows PER_ISA(gn_tile_fold_rows)
#define tile_fold_columns PER_ISA(gn_tile_fold_columns)

typedef struct {
    int64_t at[GN_RANK], size[GN_RANK];
} tile_box;

enum { STRIP = 8 * LANES };

/* The strip at float i of the tile is at floats + (i & mask). So a mask of 0 keeps one strip. */
typedef struct {
    float *floats;
    int64_t mask;
} tile_operand;

/* A step without `x` takes the result of the one before, and one without `to` only passes its own
 * on. `y` is never NULL. Unless it is `exact`, a step writes whole strips. */
typedef struct {
    gn_function function;
    const tile_operand *x, *y, *z, *to;
    bool exact;
} tile_step;

typedef struct {
    int steps;
    tile_step step[GN_MAX_STEPS];
} tile_code;

void tile_run(const tile_code *code, int64_t count);

/* An input's values over the box: where they lie if they are consecutive floats, else in `buffer`.
 */
float *tile_gather(float *buffer, const tile_box *box, void *input, const gn_type *type,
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
