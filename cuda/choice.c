/* Which GPU is this rank's. Counting and describing devices opens no context, so a launch is
 * refused before any rank has touched a card. */
#include <string.h>
#include <unistd.h>

#include "cuda/gpu.h"

typedef struct {
    cudaUUID_t uuid;
    char host[64];
} claim;

static bool count_devices(int *count, gn_error *err)
{
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0)
        return gn_fail(err, "no NVIDIA driver is installed here");
    cudaError_t status = cudaGetDeviceCount(count);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (status == cudaErrorInsufficientDriver)
        return gn_fail(err,
                       "the NVIDIA driver is for CUDA %d.%d, but this build needs CUDA %d: update "
                       "the driver, or build with an older Toolkit",
                       driver / 1000, driver / 10 % 100, CUDART_VERSION / 1000);
    if (status == cudaErrorNoDevice && visible)
        return gn_fail(err, "no GPU is visible, as CUDA_VISIBLE_DEVICES is '%s'", visible);
    if (status == cudaErrorNoDevice)
        return gn_fail(err, "no GPU is visible (under Slurm, ask for --gpus-per-node)");
    if (status != cudaSuccess)
        return gn_fail(err, "the NVIDIA driver does not work: %s", cudaGetErrorString(status));
    return true;
}

bool gn_gpu_probe(gn_error *err)
{
    int count;
    return count_devices(&count, err);
}

/* A rank that sees one GPU was given it by the launcher. Otherwise ranks count along the node. */
static bool pick(const gn_cluster *cluster, const char *host, int *device,
                 struct cudaDeviceProp *card, gn_error *err)
{
    int count = 0;
    if (!count_devices(&count, err))
        return false;
    *device = count == 1 ? 0 : cluster->local_rank;
    if (*device >= count)
        return gn_fail(err,
                       "%s runs %d ranks but has %d visible GPUs. Start one rank per GPU: mpirun "
                       "--map-by ppr:%d:node, or srun --ntasks-per-node=%d.",
                       host, cluster->local_ranks, count, count, count);
    cudaError_t status = cudaGetDeviceProperties(card, *device);
    return status == cudaSuccess ||
           gn_fail(err, "GPU %d on %s: %s", *device, host, cudaGetErrorString(status));
}

bool gn_gpu_choose(const gn_cluster *cluster, int *device, struct cudaDeviceProp *card,
                   gn_error *err)
{
    claim mine = {0};
    gethostname(mine.host, sizeof mine.host - 1);
    pick(cluster, mine.host, device, card, err);
    if (!cluster->agree(cluster->context, err))
        return false;

    mine.uuid = card->uuid;
    claim *all = GN_NEW(claim, cluster->ranks);
    cluster->gather(cluster->context, &mine, sizeof mine, all);
    for (int other = 0; other < cluster->rank; other++)
        if (memcmp(&all[other], &mine, sizeof mine) == 0)
            gn_error_set(err, GN_EXIT_FAILED,
                         "ranks %d and %d would share one GPU on %s, which runs %d ranks. Start "
                         "one rank per GPU, and let CUDA_VISIBLE_DEVICES name all of a node's GPUs "
                         "or another for each rank (Slurm: --gpus-per-node with --gpu-bind=none).",
                         other, cluster->rank, mine.host, cluster->local_ranks);
    free(all);
    return cluster->agree(cluster->context, err);
}
