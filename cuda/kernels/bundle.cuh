/* bundle.cuh: several independent jobs in one launch, and sums that end in their own kernel. */
#ifndef GN_CUDA_KERNELS_BUNDLE_CUH
#define GN_CUDA_KERNELS_BUNDLE_CUH

#include "cuda/kernels/common.cuh"

/* The arguments of such a launch. Its blocks are those of each job in turn. */
struct Bundle {
    int count, job_bytes;
    int ends[GN_MAX_BUNDLE];
    alignas(8) char jobs[GN_BUNDLE_BYTES];

    int blocks() const
    {
        return count > 0 ? ends[count - 1] : 0;
    }

    /* Gives the place for one more job's arguments. */
    char *add(int64_t job_blocks)
    {
        ends[count] = blocks() + (int)job_blocks;
        return jobs + count++ * job_bytes;
    }

    template <class Job> void add(int64_t job_blocks, const Job &job)
    {
        job_bytes = sizeof job;
        memcpy(add(job_blocks), &job, sizeof job);
    }
};

/* Which job a block belongs to, and its number there. */
struct Share {
    int job = 0, block = (int)blockIdx.x;

    GN_DEVICE Share()
    {
    }
    GN_DEVICE Share(const Bundle &bundle)
    {
        GN_ROLLED while (block >= bundle.ends[job]) job++;
        block -= job > 0 ? bundle.ends[job - 1] : 0;
    }

    template <class Job> GN_DEVICE const Job &of(const Bundle &bundle) const
    {
        return ((const Job *)bundle.jobs)[job];
    }
};

/* True in the last of a group's `blocks` blocks to get here, which then sees what the others have
 * written. The counter only elects that block: what it adds, and in which order, does not depend on
 * it. It wraps to 0 for the next launch. All threads call this. */
GN_DEVICE bool arrives_last(Share share, int group, int blocks)
{
    static unsigned tickets[GN_MAX_BUNDLE][GN_TICKETS];
    __shared__ bool last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        last = atomicInc(&tickets[share.job][group], blocks - 1) == (unsigned)blocks - 1;
        __threadfence();
    }
    __syncthreads();
    return last;
}

#endif
