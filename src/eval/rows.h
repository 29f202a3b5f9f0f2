/* rows.h: a matrix with a row per sample, split over the ranks in consecutive shares. */
#ifndef GN_EVAL_ROWS_H
#define GN_EVAL_ROWS_H

#include "cluster/comm.h"

typedef struct {
    int64_t first, count;
} gn_span;

/* The share of [0, total) that falls to `rank`. Rank 0's is never smaller than another's. */
gn_span gn_span_of(int64_t total, int rank, int ranks);
gn_span gn_span_overlap(gn_span a, gn_span b); /* may have a count of 0 */

typedef struct {
    int64_t total; /* over all ranks */
    gn_span mine;
    int width;
    float *at; /* [mine.count, width] */
} gn_rows;

/* Zeroed. Release with free(rows.at). */
gn_rows gn_rows_new(const gn_comm *comm, int64_t total, int width);

/* Copies rows [span.first, span.first + span.count) to `out` on every rank. Collective. */
void gn_rows_fetch(gn_comm *comm, const gn_rows *rows, gn_span span, float *out);

/* out[i,j] = a[i,:] . b[j,:], for a [m, width] and b [n, width]. */
void gn_dot_rows(const float *a, int64_t m, const float *b, int64_t n, int width, float *out);

#endif
