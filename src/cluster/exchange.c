#include "cluster/exchange.h"

#include <string.h>

#include "base/memory.h"
#include "cluster/comm_mpi.h"
#include "cluster/watchdog.h"

enum {
    STAGING_FLOATS = 2 << 20,
    BLOCK = 2048,
    /* Open MPI sends up to 64 KiB over TCP at once. A longer message waits for a handshake, which
     * needs both ranks to be in MPI, and queues behind the data going the other way. */
    MESSAGE_FLOATS = 15 << 10,
    POSTED_TAG = 2, /* after the channels' */
};

/* Rank r owns [total r / ranks, total (r + 1) / ranks) of the whole. A sum brings it the others'
 * floats there, and a gather sends its own to them. */
typedef struct {
    bool sum;
    float *whole, *part;
    int64_t total;
} transfer;

/* Transfers go in order and in rounds; a round moves a piece of every rank's part. */
typedef struct {
    GN_LIST(transfer) queue;
    int current, tag, requests;
    int64_t done; /* floats of each part */
    bool posted;
    MPI_Request *request;
    float *staging;
} channel;

struct gn_exchanger {
    MPI_Comm world;
    int rank, ranks;
    int64_t piece;
    channel now, background;
    GN_LIST(MPI_Request) posted;
};

gn_exchanger *gn_exchanger_new(gn_comm *comm)
{
    gn_exchanger *ex = GN_NEW(gn_exchanger, 1);
    ex->rank = comm->rank;
    ex->ranks = comm->size;
    ex->piece = gn_ceil_div(STAGING_FLOATS, comm->size);
    if (comm->size > 1)
        MPI_Comm_dup(comm->mpi->world, &ex->world);
    channel *channels[] = {&ex->now, &ex->background};
    for (int i = 0; i < 2; i++) {
        channels[i]->tag = i;
        channels[i]->request =
            GN_NEW(MPI_Request, 2 * gn_ceil_div(ex->piece, MESSAGE_FLOATS) * comm->size);
        channels[i]->staging = GN_NEW(float, ex->piece * comm->size);
    }
    return ex;
}

static void free_channel(channel *c)
{
    free(c->queue.at);
    free(c->request);
    free(c->staging);
}

void gn_exchanger_free(gn_exchanger *ex)
{
    if (!ex)
        return;
    if (ex->ranks > 1)
        MPI_Comm_free(&ex->world);
    free_channel(&ex->now);
    free_channel(&ex->background);
    free(ex->posted.at);
    free(ex);
}

/* This round's piece of a rank's part. It may be empty. */
static float *piece_of(const gn_exchanger *ex, const channel *c, int rank, int *count)
{
    const transfer *t = &c->queue.at[c->current];
    int64_t end = t->total * (rank + 1) / ex->ranks;
    int64_t first = GN_MIN(end, t->total * rank / ex->ranks + c->done);
    *count = (int)GN_MIN(ex->piece, end - first);
    return t->whole + first;
}

static void post_round(gn_exchanger *ex, channel *c)
{
    bool sum = c->queue.at[c->current].sum;
    int mine = 0, theirs = 0;
    float *own = piece_of(ex, c, ex->rank, &mine);
    c->requests = 0;
    for (int distance = 1; distance < ex->ranks; distance++) {
        int peer = (ex->rank + distance) % ex->ranks;
        float *other = piece_of(ex, c, peer, &theirs);
        int incoming = sum ? mine : theirs, outgoing = sum ? theirs : mine;
        float *in = sum ? c->staging + peer * ex->piece : other, *out = sum ? other : own;
        for (int at = 0; at < incoming; at += MESSAGE_FLOATS)
            MPI_Irecv(in + at, GN_MIN(MESSAGE_FLOATS, incoming - at), MPI_FLOAT, peer, c->tag,
                      ex->world, &c->request[c->requests++]);
        for (int at = 0; at < outgoing; at += MESSAGE_FLOATS)
            MPI_Isend(out + at, GN_MIN(MESSAGE_FLOATS, outgoing - at), MPI_FLOAT, peer, c->tag,
                      ex->world, &c->request[c->requests++]);
    }
    c->posted = true;
}

static void sum_pieces(const gn_exchanger *ex, const channel *c, float *to)
{
    int count = 0;
    const float *own = piece_of(ex, c, ex->rank, &count);
    for (int first = 0; first < count; first += BLOCK) {
        float sum[BLOCK] = {0};
        int length = GN_MIN(BLOCK, count - first);
        for (int rank = 0; rank < ex->ranks; rank++) {
            const float *from = (rank == ex->rank ? own : c->staging + rank * ex->piece) + first;
#pragma omp simd
            for (int i = 0; i < length; i++)
                sum[i] += from[i];
        }
        memcpy(to + first, sum, (size_t)length * sizeof(float));
    }
}

static void finish_round(gn_exchanger *ex, channel *c)
{
    const transfer *t = &c->queue.at[c->current];
    if (t->sum)
        sum_pieces(ex, c, t->part + c->done);
    c->posted = false;
    c->done += ex->piece;
    if (c->done < gn_ceil_div(t->total, ex->ranks))
        return;
    c->done = 0;
    if (++c->current == c->queue.count)
        c->current = c->queue.count = 0;
}

static void advance(gn_exchanger *ex, channel *c, bool wait)
{
    while (c->queue.count) {
        if (!c->posted)
            post_round(ex, c);
        int arrived = 1;
        if (c->requests && wait) {
            gn_watchdog_wait_begin();
            MPI_Waitall(c->requests, c->request, MPI_STATUSES_IGNORE);
            gn_watchdog_wait_end();
        } else if (c->requests) {
            MPI_Testall(c->requests, c->request, &arrived, MPI_STATUSES_IGNORE);
        }
        if (!arrived)
            return;
        finish_round(ex, c);
    }
}

void gn_exchange(gn_exchanger *ex, gn_exchange_kind kind, const float *in, float *out,
                 int64_t count, bool background)
{
    channel *c = background ? &ex->background : &ex->now;
    int64_t total = kind == GN_SUM_WHOLE ? count : count * ex->ranks;
    float *own = kind == GN_SUM_PARTS ? out : out + total * ex->rank / ex->ranks;
    if (kind != GN_GATHER_PARTS)
        GN_PUSH(c->queue, (transfer){true, (float *)in, own, total});
    else if (own != in)
        memmove(own, in, (size_t)count * sizeof(float));
    if (kind != GN_SUM_PARTS)
        GN_PUSH(c->queue, (transfer){false, out, own, total});
    advance(ex, c, !background);
}

void gn_exchange_progress(gn_exchanger *ex)
{
    advance(ex, &ex->background, false);
}

void gn_exchange_join(gn_exchanger *ex)
{
    advance(ex, &ex->background, true);
}

void gn_exchange_post(gn_exchanger *ex, int peer, bool sends, void *bytes, int64_t size)
{
    /* Short messages leave at once. Of a whole picture there would be too many. */
    int64_t most = size < STAGING_FLOATS ? MESSAGE_FLOATS * (int64_t)sizeof(float) : 1 << 30;
    for (int64_t at = 0; at < size; at += most) {
        GN_PUSH(ex->posted, MPI_REQUEST_NULL);
        MPI_Request *request = &ex->posted.at[ex->posted.count - 1];
        int length = (int)GN_MIN(most, size - at);
        if (sends)
            MPI_Isend((char *)bytes + at, length, MPI_BYTE, peer, POSTED_TAG, ex->world, request);
        else
            MPI_Irecv((char *)bytes + at, length, MPI_BYTE, peer, POSTED_TAG, ex->world, request);
    }
}

void gn_exchange_settle(gn_exchanger *ex)
{
    if (ex->posted.count == 0)
        return;
    gn_watchdog_wait_begin();
    MPI_Waitall(ex->posted.count, ex->posted.at, MPI_STATUSES_IGNORE);
    gn_watchdog_wait_end();
    ex->posted.count = 0;
}
