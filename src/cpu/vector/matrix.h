/* matrix.h: products and transposes of blocks that the caller has sized for the cache. */
#ifndef GN_CPU_VECTOR_MATRIX_H
#define GN_CPU_VECTOR_MATRIX_H

#include "cpu/vector/lookahead.h"

#define multiply PER_ISA(gn_matrix_multiply)
#define transpose PER_ISA(gn_matrix_transpose)

/* The block of the result that stays in registers. */
enum { BLOCK_ROWS = 6, BLOCK_VECTORS = REGISTERS / 8, BLOCK_COLUMNS = BLOCK_VECTORS * LANES };

/* c[i][j] = sum over k < depth of a[i a_row + k a_step] b[k][j], added to c if `add`. */
typedef struct {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row, a_step;
    const float *b;
    int64_t b_row;
    float *c;
    int64_t c_row;
    bool add;
    lookahead *ahead[2]; /* each takes a step before each block; may be NULL */
} product;

void multiply(const product *p);

INLINE int64_t blocks_in(int64_t rows, int64_t columns)
{
    return gn_ceil_div(rows, BLOCK_ROWS) * gn_ceil_div(columns, BLOCK_COLUMNS);
}

/* to[j][i] = gain from[i][j] for i < rows and j < columns. */
void transpose(float *to, int64_t to_row, const float *from, int64_t from_row, int64_t rows,
               int64_t columns, float gain);

#endif
