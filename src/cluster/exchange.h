/* exchange.h: sums and gathers of floats over the ranks, at once or in the background.
 *
 * Sums are taken in rank order, so they repeat bit for bit whatever algorithms MPI picks. They
 * pass through a few megabytes of staging, however long they are. Only the main thread calls these.
 */
#ifndef GN_CLUSTER_EXCHANGE_H
#define GN_CLUSTER_EXCHANGE_H

#include "cluster/comm.h"

typedef struct gn_exchanger gn_exchanger;

typedef enum {
    GN_GATHER_PARTS, /* from a part of `count` floats to all ranks' parts */
    GN_SUM_PARTS,    /* from all ranks' parts to the sum of this rank's */
    GN_SUM_WHOLE,    /* `count` floats, summed on every rank */
} gn_exchange_kind;

/* Both are collective. `comm` is borrowed. Freeing accepts NULL. */
gn_exchanger *gn_exchanger_new(gn_comm *comm);
void gn_exchanger_free(gn_exchanger *exchanger);

/* Collective. A part may lie at its own place in the whole. In the background, leave both arrays
 * alone until gn_exchange_join, and call gn_exchange_progress now and then. */
void gn_exchange(gn_exchanger *exchanger, gn_exchange_kind kind, const float *in, float *out,
                 int64_t count, bool background);
void gn_exchange_progress(gn_exchanger *exchanger);
void gn_exchange_join(gn_exchanger *exchanger);

/* Starts to send `size` bytes to one rank, or to receive them from it. Those between two ranks are
 * matched in order. Leave the bytes alone until gn_exchange_settle, which waits for all. */
void gn_exchange_post(gn_exchanger *exchanger, int peer, bool sends, void *bytes, int64_t size);
void gn_exchange_settle(gn_exchanger *exchanger);

#endif
