#include "eval/rows.h"

#include <dnnl.h>
#include <string.h>

#include "base/memory.h"

gn_span gn_span_of(int64_t total, int rank, int ranks)
{
    int64_t even = total / ranks, spare = total % ranks;
    return (gn_span){rank * even + GN_MIN(rank, spare), even + (rank < spare)};
}

gn_span gn_span_overlap(gn_span a, gn_span b)
{
    int64_t first = GN_MAX(a.first, b.first), end = GN_MIN(a.first + a.count, b.first + b.count);
    return (gn_span){first, GN_MAX(end - first, 0)};
}

gn_rows gn_rows_new(const gn_comm *comm, int64_t total, int width)
{
    gn_span mine = gn_span_of(total, comm->rank, comm->size);
    return (gn_rows){total, mine, width, gn_alloc(mine.count * width, sizeof(float))};
}

void gn_rows_fetch(gn_comm *comm, const gn_rows *rows, gn_span span, float *out)
{
    for (int rank = 0; rank < comm->size; rank++) {
        gn_span theirs = gn_span_of(rows->total, rank, comm->size);
        gn_span wanted = gn_span_overlap(span, theirs);
        if (wanted.count == 0)
            continue;
        float *part = out + (wanted.first - span.first) * rows->width;
        size_t bytes = (size_t)wanted.count * rows->width * sizeof *part;
        if (rank == comm->rank)
            memcpy(part, rows->at + (wanted.first - theirs.first) * rows->width, bytes);
        gn_comm_broadcast(comm, part, bytes, rank);
    }
}

void gn_dot_rows(const float *a, int64_t m, const float *b, int64_t n, int width, float *out)
{
    if (m > 0 && n > 0 &&
        dnnl_sgemm('N', 'T', m, n, width, 1, a, width, b, width, 0, out, n) != dnnl_success)
        gn_die("oneDNN could not multiply the metric's features; memory may have run out");
}
