/* taps.h: what the plain and the fused FIR filters share. */
#ifndef GN_CPU_VECTOR_TAPS_H
#define GN_CPU_VECTOR_TAPS_H

#include "cpu/vector/lookahead.h"

#define filter_line PER_ISA(gn_filter_line)
#define filter_columns PER_ISA(gn_filter_columns)

typedef struct {
    gn_fir_attrs attrs;
    const float *taps;
    int64_t count; /* along an axis */
    bool separable;
} fir_filter;

INLINE fir_filter filter_of(gn_fir_attrs attrs, const float *taps, gn_shape shape)
{
    return (fir_filter){attrs, taps, shape.d[GN_W], shape.d[GN_H] == 1};
}

/* Where tap k is. A filter with two axes has ky count + kx. */
INLINE int64_t tap_index(const fir_filter *f, int64_t k)
{
    return f->attrs.flip ? (f->separable ? 1 : f->count) * f->count - 1 - k : k;
}

/* The weight of the r-th row that an output reads, in a separable filter. It has the gain. */
INLINE float row_weight(const fir_filter *f, int64_t first_tap, int64_t r)
{
    return f->taps[tap_index(f, first_tap + r * f->attrs.up)] * f->attrs.gain;
}

/* Along one axis, an output reads `count` inputs from `first`, with taps `tap`, `tap` + up ... */
typedef struct {
    int64_t first, count, tap;
} fir_reach;

INLINE fir_reach reach_of(const fir_filter *f, int64_t output)
{
    int64_t start = output * f->attrs.down - f->attrs.pad, up = f->attrs.up;
    int64_t first = -gn_floor_div(-start, up), tap = first * up - start;
    return (fir_reach){first, gn_ceil_div(f->count - tap, up), tap};
}

/* The inputs that some outputs read, or would if there were no edges. */
INLINE gn_range inputs_of(const fir_filter *f, gn_range outputs)
{
    fir_reach last = reach_of(f, outputs.end - 1);
    return (gn_range){reach_of(f, outputs.first).first, last.first + last.count};
}

typedef struct {
    const float *from;
    float weight;
    int32_t tap; /* private to taps.c */
} fir_term;

enum { TERM_FLOATS = sizeof(fir_term) / sizeof(float) };

/* `pixels` pixels of `floats` floats each, at these distances. filter_columns also does `more`
 * lines, each that far from the one before. */
typedef struct {
    int64_t pixels, floats, from_step, to_step;
    lookahead *ahead; /* takes a step for every few vectors; may be NULL */
    int64_t more, from_line, to_line;
} line_shape;

/* Each float of the line is the weighted sum of the terms' floats at its place. */
void filter_line(float *to, line_shape line, const fir_term *terms, int64_t count);

/* Filters along a row, or by its steps down a column. rows[r] is input column `origin` of a row
 * with zeros beyond the edges, and pixels have `floats` floats. A separable filter takes one row
 * and leaves out the gain; the other kind takes the rows of `vertical`. `terms` has room for the
 * taps. */
void filter_columns(const fir_filter *f, fir_reach vertical, const fir_term *rows, int64_t origin,
                    gn_range outputs, line_shape pixel, float *to, fir_term *terms);

#endif
