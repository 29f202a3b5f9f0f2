/* lookahead.h: fetching from memory while the multipliers work. */
#ifndef GN_CPU_VECTOR_LOOKAHEAD_H
#define GN_CPU_VECTOR_LOOKAHEAD_H

#include "cpu/vector/simd.h"

/* Rows of floats that will be needed next, fetched a few lines at a time. {0} fetches nothing. */
typedef struct {
    const float *row;
    int64_t rows, floats, distance, done, lines;
} lookahead;

/* To be fetched in `steps` calls of look_ahead. */
INLINE lookahead lookahead_of(const float *first, int64_t rows, int64_t floats, int64_t distance,
                              int64_t steps)
{
    return (lookahead){first,  rows,
                       floats, distance,
                       0,      gn_ceil_div(rows * gn_ceil_div(floats, LINE), GN_MAX(1, steps))};
}

INLINE void look_ahead(lookahead *ahead)
{
    lookahead at = *ahead;
    for (int64_t line = 0; line < at.lines && at.rows > 0; line++) {
        __builtin_prefetch(at.row + at.done, 0, 2);
        if ((at.done += LINE) >= at.floats)
            at.done = 0, at.row += at.distance, at.rows--;
    }
    *ahead = at;
}

#endif
