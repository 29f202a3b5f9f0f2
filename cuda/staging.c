/* Copies pass through a ring of pinned pages, since one from pageable memory would hold up the
 * host. A page is filled again only once the GPU has passed the event that was recorded after it.
 */
#include <string.h>

#include "cuda/gpu.h"

enum { PAGES = 32, PAGE_BYTES = 4 << 20, COPY_ALIGNMENT = 256, MARKS = 2 };

struct gn_staging {
    char *bytes;
    cudaEvent_t left[PAGES];
    int page;
    size_t used; /* of that page */
    cudaEvent_t marks[MARKS];
    int mark;
};

gn_staging *gn_staging_new(const gn_gpu *gpu, gn_error *err)
{
    void *bytes = NULL;
    cudaError_t status = cudaHostAlloc(&bytes, (size_t)PAGES * PAGE_BYTES, cudaHostAllocDefault);
    if (status != cudaSuccess) {
        gn_error_set(err, GN_EXIT_FAILED,
                     "cannot pin %d MiB of host memory for %s: %s. Check the job's memory limit.",
                     PAGES * (PAGE_BYTES >> 20), gpu->where, cudaGetErrorString(status));
        return NULL;
    }
    gn_staging *staging = GN_NEW(gn_staging, 1);
    staging->bytes = bytes;
    for (int page = 0; page < PAGES; page++)
        staging->left[page] = gn_gpu_event(gpu, false);
    for (int mark = 0; mark < MARKS; mark++)
        staging->marks[mark] = gn_gpu_event(gpu, false);
    return staging;
}

void gn_staging_free(gn_staging *staging)
{
    if (!staging)
        return;
    for (int page = 0; page < PAGES; page++)
        cudaEventDestroy(staging->left[page]);
    for (int mark = 0; mark < MARKS; mark++)
        cudaEventDestroy(staging->marks[mark]);
    cudaFreeHost(staging->bytes);
    free(staging);
}

/* Pinned bytes that no queued copy uses; at most a page. */
static char *claim(gn_gpu *gpu, size_t bytes)
{
    gn_staging *staging = gpu->staging;
    if (staging->used + bytes > PAGE_BYTES) {
        GN_CUDA(gpu, cudaEventRecord(staging->left[staging->page], gpu->stream));
        staging->page = (staging->page + 1) % PAGES;
        staging->used = 0;
        gn_gpu_await(gpu, staging->left[staging->page]); /* at once, if never recorded */
    }
    char *place = staging->bytes + (size_t)staging->page * PAGE_BYTES + staging->used;
    staging->used += (size_t)gn_round_up((int64_t)bytes, COPY_ALIGNMENT);
    return place;
}

void gn_gpu_upload(gn_gpu *gpu, void *to, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += PAGE_BYTES) {
        size_t size = GN_MIN(bytes - done, PAGE_BYTES);
        char *pinned = memcpy(claim(gpu, size), (const char *)from + done, size);
        GN_CUDA(gpu, cudaMemcpyAsync((char *)to + done, pinned, size, cudaMemcpyHostToDevice,
                                     gpu->stream));
    }
}

void gn_gpu_download(gn_gpu *gpu, void *to, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += PAGE_BYTES) {
        size_t size = GN_MIN(bytes - done, PAGE_BYTES);
        char *pinned = claim(gpu, size);
        GN_CUDA(gpu, cudaMemcpyAsync(pinned, (const char *)from + done, size,
                                     cudaMemcpyDeviceToHost, gpu->stream));
        gn_gpu_wait(gpu);
        memcpy((char *)to + done, pinned, size);
    }
}

void gn_gpu_pace(gn_gpu *gpu)
{
    gn_staging *staging = gpu->staging;
    GN_CUDA(gpu, cudaEventRecord(staging->marks[staging->mark], gpu->stream));
    staging->mark = (staging->mark + 1) % MARKS;
    gn_gpu_await(gpu, staging->marks[staging->mark]);
}
