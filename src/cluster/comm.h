/* comm.h: the ranks of a job. Only the main thread calls these.
 *
 * A process that no launcher started is a job of one rank and never initialises MPI, so
 * single-process commands work on login nodes. Every exchange below is collective. */
#ifndef GN_CLUSTER_COMM_H
#define GN_CLUSTER_COMM_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    int rank, size;
    int local_rank, local_size; /* among the ranks of this node */
    int nodes;
    struct gn_mpi *mpi; /* cluster/comm_mpi.h; NULL without a launcher */
} gn_comm;

typedef enum { GN_COMM_SUM, GN_COMM_MIN, GN_COMM_MAX } gn_comm_op;

/* Once per process. Makes rank 0 the speaker of base/log.h. */
gn_comm *gn_comm_start(void);
void gn_comm_finish(gn_comm *comm);

/* A job of this process alone, for work that one rank does by itself. */
#define GN_COMM_ALONE ((gn_comm){.size = 1, .local_size = 1, .nodes = 1})

/* True if no rank has failed. Otherwise every rank gets the error of the lowest rank that did.
 * A rank that returns early while others wait turns an error into a hang: agree, then return. */
bool gn_comm_agree(gn_comm *comm, gn_error *err);

void gn_comm_barrier(gn_comm *comm);
void gn_comm_broadcast(gn_comm *comm, void *bytes, size_t size, int root);

/* `all` receives `size` bytes from each rank, in rank order. */
void gn_comm_gather(gn_comm *comm, const void *mine, size_t size, void *all);

/* In place, on every rank. */
void gn_comm_reduce_ints(gn_comm *comm, int64_t *values, int count, gn_comm_op op);
void gn_comm_reduce_reals(gn_comm *comm, double *values, int count, gn_comm_op op);

#endif
