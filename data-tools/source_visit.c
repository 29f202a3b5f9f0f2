/* source_visit.c: reading a source's entries, one at a time or on all ranks and threads. */
#include <pthread.h>

#include "base/log.h"
#include "cluster/stop.h"
#include "data-tools/source_kind.h"

enum {
    RUN = 8,     /* consecutive errands that go to one rank */
    ROUND = 256, /* errands for each thread between two agreements on errors */
};

bool gn_source_read_part(gn_source *source, const gn_entry *entry, int64_t offset, void *bytes,
                         size_t size, gn_error *err)
{
    if (entry->where.member < 0)
        return gn_fail(err, "it is a link to a file that is not there");
    source = entry->where.in_shard ? gn_source_shard(source, entry) : source;
    return source->kind->read(source, entry, offset, bytes, size, err);
}

static void *read_file_start(gn_source *source, const gn_entry *entry, size_t size, gn_error *err)
{
    if (entry->where.bytes > GN_MOST_FILE_BYTES) {
        gn_fail(err, "it takes %s, and the limit is %s a file", gn_bytes_text(entry->where.bytes).s,
                gn_bytes_text(GN_MOST_FILE_BYTES).s);
        return NULL;
    }
    void *bytes = gn_alloc(size + 1, 1);
    if (gn_source_read_part(source, entry, 0, bytes, size, err))
        return bytes;
    free(bytes);
    return NULL;
}

void *gn_source_read_whole(gn_source *source, const gn_entry *entry, gn_error *err)
{
    return read_file_start(source, entry, (size_t)entry->where.bytes, err);
}

/* A slice is always read whole. */
static void *read_start(gn_source *source, const gn_entry *entry, size_t size, gn_error *err)
{
    if (entry->where.stack == GN_NO_STACK)
        return read_file_start(source, entry, size, err);
    void *bytes = gn_alloc((size_t)entry->size, 1);
    if (gn_source_read_slice(source, entry, bytes, err))
        return bytes;
    free(bytes);
    return NULL;
}

void *gn_source_read(gn_source *source, const gn_entry *entry, gn_error *err)
{
    return read_start(source, entry, (size_t)entry->size, err);
}

/* One rank's part in a visit. */
typedef struct {
    gn_source *source;
    const gn_comm *comm;
    const gn_visit *visit;
    const gn_errand *errands;
    int count;

    pthread_mutex_t lock; /* guards the rest, and whatever is read as one stream */
    int next, end;        /* of this round */
    int failed_at;        /* the first errand that failed, so that the message is always the same */
    gn_error *err;
} tour;

/* Claims this rank's next errands that read the same bytes. */
static bool claim(tour *t, int *first, int *end)
{
    while (t->next < t->end && t->next / RUN % t->comm->size != t->comm->rank)
        t->next++;
    *first = t->next;
    if (t->next >= t->end || gn_failed(t->err) || !gn_stop_check("packing", t->err))
        return false;
    do
        t->next++;
    while (t->next % RUN != 0 && t->next < t->end &&
           t->errands[t->next].entry->place == t->errands[*first].entry->place);
    *end = t->next;
    gn_progress((double)*first / t->count, "%s %d of %d", t->visit->doing, *first, t->count);
    return true;
}

static void run_errands(tour *t)
{
    pthread_mutex_lock(&t->lock);
    for (int first = 0, end = 0; claim(t, &first, &end);) {
        const gn_entry *entry = t->errands[first].entry;
        bool one_stream = t->source->kind->close || entry->where.in_shard || entry->where.stack;
        size_t size = (size_t)entry->size;
        size = t->visit->heads_only && !one_stream ? GN_MIN(size, GN_HEAD_BYTES) : size;
        gn_error reading = {0}, err = {0};
        void *bytes = one_stream ? read_start(t->source, entry, size, &reading) : NULL;
        pthread_mutex_unlock(&t->lock);

        bytes = one_stream ? bytes : read_start(t->source, entry, size, &reading);
        for (int i = first; i < end && !gn_failed(&err); i++) {
            if (!bytes)
                err = reading;
            t->visit->each(t->visit->context, &t->errands[i], bytes, size, &err);
        }
        free(bytes);

        pthread_mutex_lock(&t->lock);
        if (gn_failed(&err) && first < t->failed_at) {
            t->failed_at = first;
            *t->err = err;
        }
    }
    pthread_mutex_unlock(&t->lock);
}

static int by_place(const void *a, const void *b)
{
    const gn_errand *first = a, *second = b;
    if (first->entry->place != second->entry->place)
        return first->entry->place - second->entry->place;
    return first->domain != second->domain ? first->domain - second->domain
                                           : first->item - second->item;
}

bool gn_source_visit(gn_source *source, gn_comm *comm, gn_errand *errands, int count,
                     const gn_visit *visit, gn_error *err)
{
    if (count > 0)
        qsort(errands, (size_t)count, sizeof *errands, by_place);
    tour t = {source,    comm, visit, errands, count, PTHREAD_MUTEX_INITIALIZER, .failed_at = count,
              .err = err};
    while (gn_comm_agree(comm, err) && t.end < count) {
        t.end = (int)GN_MIN(t.end + (int64_t)ROUND * visit->threads * comm->size, count);
#pragma omp parallel num_threads(visit->threads)
        run_errands(&t);
    }
    gn_progress_end();
    return !gn_failed(err);
}
