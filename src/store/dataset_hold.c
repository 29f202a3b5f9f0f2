/* dataset_hold.c: one copy of a small data set in the memory of each node.
 *
 * The copy is a nameless file of the node's first rank, which the others reach through /proc. So
 * nothing outlives a killed job, and a container's small /dev/shm does not matter. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "cluster/comm_mpi.h"
#include "cluster/launch.h"
#include "cluster/watchdog.h"
#include "store/dataset_file.h"

/* -1 if this rank cannot have it. */
static int open_shared(gn_comm *comm, int64_t size)
{
    struct {
        int pid, fd;
        struct stat file;
    } owner = {getpid(), -1};
    if (comm->local_rank == 0) {
        owner.fd = memfd_create("ganglion-data", MFD_CLOEXEC);
        if (ftruncate(owner.fd, size) != 0 || fstat(owner.fd, &owner.file) != 0) {
            close(owner.fd);
            owner.fd = -1;
        }
    }
    if (comm->local_size > 1)
        GN_WATCHED(MPI_Bcast(&owner, sizeof owner, MPI_BYTE, 0, comm->mpi->node));
    if (comm->local_rank == 0 || owner.fd < 0)
        return owner.fd;

    /* In another PID namespace, the same numbers mean some other file. */
    gn_text path = gn_textf("/proc/%d/fd/%d", owner.pid, owner.fd);
    struct stat file;
    bool same = stat(path.s, &file) == 0 && file.st_dev == owner.file.st_dev &&
                file.st_ino == owner.file.st_ino;
    return same ? open(path.s, O_RDWR | O_CLOEXEC) : -1;
}

/* A node's ranks share the work. Once it is done, reads from the copy need no check. */
static bool check_copy(const gn_dataset *data, gn_comm *comm, const char *memory, gn_error *err)
{
    for (int d = 0; d < data->info.domains; d++) {
        const char *items = memory + data->stored[d].start;
        int64_t count = data->info.domain[d].count;
        int64_t end = count * (comm->local_rank + 1) / comm->local_size;
        for (int64_t i = count * comm->local_rank / comm->local_size; i < end && !gn_failed(err);
             i++)
            gn_dataset_check_item(data, d, i, items + gn_dataset_offset(data, d, i), err);
    }
    return gn_comm_agree(comm, err);
}

bool gn_dataset_hold(gn_dataset *data, gn_comm *comm, int64_t limit, gn_error *err)
{
    int64_t size = data->info.stored_bytes;
    if (!data->info.direct || size > limit || data->memory)
        return true;
    int64_t filled = size <= gn_launch_memory(comm) * comm->local_size / 4;
    gn_comm_reduce_ints(comm, &filled, 1, GN_COMM_MIN);
    if (!filled)
        return true;

    int fd = open_shared(comm, size);
    char *memory = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int64_t begin = size * comm->local_rank / comm->local_size;
    int64_t end = size * (comm->local_rank + 1) / comm->local_size;
    filled =
        memory != MAP_FAILED && gn_read_at(data->fd, memory + begin, (size_t)(end - begin), begin);
    gn_comm_reduce_ints(comm, &filled, 1, GN_COMM_MIN);
    if (fd >= 0)
        close(fd);
    if (filled && check_copy(data, comm, memory, err)) {
        mprotect(memory, (size_t)size, PROT_READ);
        data->memory = memory;
        data->memory_size = (size_t)size;
    } else if (memory != MAP_FAILED) {
        munmap(memory, (size_t)size);
    }
    return !gn_failed(err);
}

bool gn_dataset_held(const gn_dataset *data)
{
    return data->memory != NULL;
}
