#include "cluster/comm.h"

#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/comm_mpi.h"
#include "cluster/watchdog.h"

static bool launched(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK");
}

static void join_job(gn_comm *comm)
{
    /* OMPIO's lockedfile component litters the data's folder and overflows on long paths. */
    setenv("OMPI_MCA_sharedfp", "^lockedfile", 0);
    /* Our ranks write large ranges of their own. The default collective writer would copy them
     * through aggregators, and has been known to corrupt data. */
    setenv("OMPI_MCA_fcoll", "individual", 0);
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);

    struct gn_mpi *mpi = comm->mpi = GN_NEW(struct gn_mpi, 1);
    mpi->world = MPI_COMM_WORLD;
    MPI_Comm_rank(mpi->world, &comm->rank);
    MPI_Comm_size(mpi->world, &comm->size);
    MPI_Comm_split_type(mpi->world, MPI_COMM_TYPE_SHARED, comm->rank, MPI_INFO_NULL, &mpi->node);
    MPI_Comm_rank(mpi->node, &comm->local_rank);
    MPI_Comm_size(mpi->node, &comm->local_size);
    comm->nodes = comm->local_rank == 0;
    MPI_Allreduce(MPI_IN_PLACE, &comm->nodes, 1, MPI_INT, MPI_SUM, mpi->world);
}

gn_comm *gn_comm_start(void)
{
    gn_comm *comm = GN_NEW(gn_comm, 1);
    *comm = GN_COMM_ALONE;
    if (launched())
        join_job(comm);
    gn_log_set_speaker(comm->rank == 0);
    return comm;
}

void gn_comm_finish(gn_comm *comm)
{
    if (comm->mpi) {
        MPI_Comm_free(&comm->mpi->node);
        MPI_Finalize();
    }
    free(comm->mpi);
    free(comm);
}

bool gn_comm_agree(gn_comm *comm, gn_error *err)
{
    int64_t first = gn_failed(err) ? comm->rank : comm->size;
    gn_comm_reduce_ints(comm, &first, 1, GN_COMM_MIN);
    if (first == comm->size)
        return true;
    gn_comm_broadcast(comm, err, sizeof *err, (int)first);
    return false;
}

void gn_comm_barrier(gn_comm *comm)
{
    if (comm->size > 1)
        GN_WATCHED(MPI_Barrier(comm->mpi->world));
}

void gn_comm_broadcast(gn_comm *comm, void *bytes, size_t size, int root)
{
    const size_t most = (size_t)1 << 30;
    for (size_t done = 0; comm->size > 1 && done < size; done += most)
        GN_WATCHED(MPI_Bcast((char *)bytes + done, (int)GN_MIN(most, size - done), MPI_BYTE, root,
                             comm->mpi->world));
}

void gn_comm_gather(gn_comm *comm, const void *mine, size_t size, void *all)
{
    GN_ASSERT(size <= INT32_MAX);
    if (comm->size > 1)
        GN_WATCHED(
            MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, comm->mpi->world));
    else
        memmove(all, mine, size);
}

static void reduce(gn_comm *comm, void *values, int count, MPI_Datatype type, gn_comm_op op)
{
    MPI_Op ops[] = {[GN_COMM_SUM] = MPI_SUM, [GN_COMM_MIN] = MPI_MIN, [GN_COMM_MAX] = MPI_MAX};
    if (comm->size > 1)
        GN_WATCHED(MPI_Allreduce(MPI_IN_PLACE, values, count, type, ops[op], comm->mpi->world));
}

void gn_comm_reduce_ints(gn_comm *comm, int64_t *values, int count, gn_comm_op op)
{
    reduce(comm, values, count, MPI_INT64_T, op);
}

void gn_comm_reduce_reals(gn_comm *comm, double *values, int count, gn_comm_op op)
{
    reduce(comm, values, count, MPI_DOUBLE, op);
}
