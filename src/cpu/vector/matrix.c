#include "cpu/vector/matrix.h"

/* `rows` and `vectors` are constants, so the sums are registers. */
INLINE void multiply_block(const product *p, int64_t row, int64_t column, int rows, int vectors)
{
    const int64_t a_row = p->a_row, a_step = p->a_step, b_row = p->b_row, c_row = p->c_row;
    const float *a = p->a + row * a_row, *b = p->b + column;
    float *c = p->c + row * c_row + column;
    vec sum[BLOCK_ROWS][BLOCK_VECTORS];
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            sum[r][v] = splat(0);
            if (v * LANES % LINE == 0)
                __builtin_prefetch(c + r * c_row + v * LANES, 1);
        }
    }
    for (int64_t k = p->depth; k > 0; k--, a += a_step, b += b_row) {
        vec factor[BLOCK_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            factor[v] = load(b + v * LANES);
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec x = splat(a[r * a_row]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] += x * factor[v];
        }
    }
    const bool add = p->add;
    const int64_t last = p->columns - column - (vectors - 1) * LANES;
    UNROLL
    for (int r = 0; r < rows; r++, c += c_row) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            vec x = add ? sum[r][v] + load(c + v * LANES) : sum[r][v];
            store_part(c + v * LANES, x, v + 1 < vectors ? LANES : last);
        }
    }
}

INLINE void multiply_rows(const product *p, int64_t row, int rows)
{
    for (int64_t column = 0; column < p->columns; column += BLOCK_COLUMNS) {
        for (int i = 0; i < 2; i++)
            if (p->ahead[i])
                look_ahead(p->ahead[i]);
        int64_t vectors = gn_ceil_div(p->columns - column, LANES);
        if (vectors >= BLOCK_VECTORS)
            multiply_block(p, row, column, rows, BLOCK_VECTORS);
        else if (vectors == 1)
            multiply_block(p, row, column, rows, 1);
#if REGISTERS == 32
        else if (vectors == 2)
            multiply_block(p, row, column, rows, 2);
        else
            multiply_block(p, row, column, rows, 3);
#endif
    }
}

void multiply(const product *p)
{
    int64_t row = 0;
    /* Eight rows go faster as four and four than as six and two. */
    for (; row + BLOCK_ROWS <= p->rows && p->rows - row != 8; row += BLOCK_ROWS)
        multiply_rows(p, row, BLOCK_ROWS);
    for (; row + 4 <= p->rows; row += 4)
        multiply_rows(p, row, 4);
    for (; row + 2 <= p->rows; row += 2)
        multiply_rows(p, row, 2);
    if (row < p->rows)
        multiply_rows(p, row, 1);
}

INLINE void transpose_block(float *to, int64_t to_row, const float *from, int64_t from_row,
                            int64_t rows, int64_t columns, float gain)
{
    vec block[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        block[i] = i < rows ? load(from + i * from_row) * gain : splat(0);
    transpose_square(block);
    UNROLL
    for (int j = 0; j < LANES; j++)
        if (j < columns)
            store_part(to + j * to_row, block[j], rows);
}

void transpose(float *to, int64_t to_row, const float *from, int64_t from_row, int64_t rows,
               int64_t columns, float gain)
{
    for (int64_t i = 0; i < rows; i += LANES)
        for (int64_t j = 0; j < columns; j += LANES) {
            float *target = to + j * to_row + i;
            const float *source = from + i * from_row + j;
            if (rows - i >= LANES)
                transpose_block(target, to_row, source, from_row, LANES, columns - j, gain);
            else
                transpose_block(target, to_row, source, from_row, rows - i, columns - j, gain);
        }
}
