/* finish.cu: the second stage of sums. The order of addition depends on the sizes alone. */
#include "cuda/kernels/common.cuh"

namespace
{

enum { THREADS = 256, PARTS_EACH = 8 };

struct Finish {
    struct Job : gn_parts {
        int team; /* threads that share one result; a power of two */
        int64_t first_block;
    } jobs[GN_MAX_OUTPUTS];
    int count;
};

GN_KERNEL(THREADS) finish_kernel(GN_ARGUMENTS Finish args)
{
    __shared__ float sums[THREADS];
    int number = args.count - 1;
    while (args.jobs[number].first_block > blockIdx.x)
        number--;
    const Finish::Job &job = args.jobs[number];
    int results = THREADS / job.team, thread = (int)threadIdx.x, member = thread / results;
    int64_t result = (blockIdx.x - job.first_block) * results + thread % results;
    bool works = result < job.outer * job.inner;
    auto join = [&](float a, float b) { return job.maximum ? combine<true>(a, b) : a + b; };

    float sum = job.maximum ? -INFINITY : 0;
    if (works) {
        int64_t first = result / job.inner * job.count * job.inner + result % job.inner;
        for (int64_t part = member; part < job.count; part += job.team)
            sum = join(sum, job.parts[first + part * job.inner]);
    }
    for (int half = THREADS / 2; half >= results; half /= 2) {
        if (thread >= half && thread < 2 * half)
            sums[thread] = sum;
        __syncthreads();
        if (thread < half)
            sum = join(sum, sums[thread + half]);
    }
    if (works && member == 0)
        deliver(job.sink, result, sum);
}

} // namespace

void gn_launch_finish(cudaStream_t stream, const gn_parts *sums, int count)
{
    Finish args = {};
    int64_t blocks = 0;
    for (args.count = 0; args.count < count; args.count++) {
        const gn_parts &parts = sums[args.count];
        int team = 1;
        while (team < THREADS && team * PARTS_EACH < parts.count)
            team *= 2;
        args.jobs[args.count] = {parts, team, blocks};
        blocks += ceil_div(parts.outer * parts.inner, THREADS / team);
    }
    launch(stream, finish_kernel, blocks, THREADS, args);
}

cudaError_t gn_kernels_status(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, finish_kernel);
}
