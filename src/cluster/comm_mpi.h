/* comm_mpi.h: the MPI handles behind a gn_comm, for cluster/ and for parallel HDF5. */
#ifndef GN_CLUSTER_COMM_MPI_H
#define GN_CLUSTER_COMM_MPI_H

#include <mpi.h>

#include "cluster/comm.h"

struct gn_mpi {
    MPI_Comm world, node;
};

#endif
