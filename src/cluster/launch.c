#include "cluster/launch.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/comm_mpi.h"
#include "cluster/node.h"
#include "cluster/slurm.h"
#include "cluster/watchdog.h"

/* Launchers by the variables that they set, innermost first: mpirun starts its daemons by srun. */
static const struct {
    const char *size, *rank, *advice;
} launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK",
     "the mpirun of the Open MPI that Ganglion was built with: mpirun --bind-to none"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "PMIx: srun --mpi=pmix"},
    {"PMI_SIZE", "PMI_RANK", "Open MPI's own mpirun: mpirun --bind-to none"},
};

static bool check_joined(const gn_comm *comm, gn_error *err)
{
    for (size_t i = 0; comm->size == 1 && i < GN_COUNT(launchers); i++) {
        long long tasks = gn_launcher_number(launchers[i].size, 0);
        if (tasks == 1)
            break;
        if (tasks < 1)
            continue;
        /* Each task takes itself for rank 0, and only the true one may speak. The others leave it
         * time to, since a launcher may end all tasks once one has failed. */
        if (gn_launcher_number(launchers[i].rank, 0) != 0) {
            gn_log_set_speaker(false);
            sleep(1);
        }
        return gn_fail_usage(err,
                             "%lld tasks were started, but each runs as a separate job of one "
                             "rank. Launch with %s -n %lld ganglion ...",
                             tasks, launchers[i].advice, tasks);
    }
    return true;
}

bool gn_launch_is_pinned(void)
{
    cpu_set_t mine = gn_node_affinity();
    return gn_node_is_one_core(&mine) && CPU_COUNT(&mine) < sysconf(_SC_NPROCESSORS_ONLN);
}

static void warn_if_pinned(gn_comm *comm)
{
    int64_t pinned = gn_launch_is_pinned();
    gn_comm_reduce_ints(comm, &pinned, 1, GN_COMM_SUM);
    bool by_mpirun = getenv("OMPI_COMM_WORLD_SIZE") != NULL;
    if (pinned > 0 && (by_mpirun || getenv("SLURM_STEP_NUM_TASKS")))
        gn_warn("%lld of %d ranks are pinned to one core, which all their threads must share. "
                "Launch with: %s -n %d ganglion ...",
                (long long)pinned, comm->size,
                by_mpirun ? "mpirun --bind-to none" : "srun --mpi=pmix --cpus-per-task=8",
                comm->size);
}

bool gn_launch_check(gn_comm *comm, int gpus, gn_error *err)
{
    if (!check_joined(comm, err))
        return false;
    if (gpus > 0 && gpus != comm->size)
        return gn_fail_usage(err,
                             "--gpus=%d, but this job has %d rank%s, and a rank drives one "
                             "GPU. Launch with: mpirun --bind-to none -n %d ganglion ... (under "
                             "Slurm: srun --mpi=pmix -n %d)",
                             gpus, comm->size, comm->size == 1 ? "" : "s", gpus, gpus);
    warn_if_pinned(comm);
    return true;
}

/* A processor that k ranks may run on counts 1/k for each. */
int gn_launch_cores(gn_comm *comm)
{
    cpu_set_t mine = gn_node_affinity();
    int users[CPU_SETSIZE];
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        users[cpu] = CPU_ISSET(cpu, &mine) != 0;
    if (comm->local_size > 1)
        GN_WATCHED(
            MPI_Allreduce(MPI_IN_PLACE, users, CPU_SETSIZE, MPI_INT, MPI_SUM, comm->mpi->node));
    double share = 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        share += CPU_ISSET(cpu, &mine) ? 1.0 / users[cpu] : 0;
    int64_t cores = (int64_t)(fmin(share, gn_node_cpu_quota("") / comm->local_size) + 1e-6);
    gn_comm_reduce_ints(comm, &cores, 1, GN_COMM_MIN);
    return (int)GN_MAX(cores, 1);
}

int64_t gn_launch_memory(gn_comm *comm)
{
    int64_t share = (int64_t)(gn_node_free_memory("") / comm->local_size);
    gn_comm_reduce_ints(comm, &share, 1, GN_COMM_MIN);
    return share;
}

gn_comm gn_comm_apart(const gn_comm *comm)
{
    gn_comm apart = *comm;
    apart.rank = 0;
    apart.size = apart.nodes = 1;
    return apart;
}
