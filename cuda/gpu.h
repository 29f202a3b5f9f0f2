/* gpu.h: the module's parts, as they see each other. compile/backend.h has the contracts.
 *
 * Every CUDA call comes from the thread that opened the backend, after it has set the device. */
#ifndef GN_CUDA_GPU_H
#define GN_CUDA_GPU_H

#include <cuda_runtime_api.h>

#include "base/memory.h"
#include "compile/backend.h"
#include "cuda/kernels/launch.h"

typedef gn_backend_state gn_gpu;
typedef struct gn_staging gn_staging;
typedef struct gn_nccl gn_nccl;
typedef struct gn_engines gn_engines;
typedef struct gn_compiler gn_compiler;
typedef struct gn_cublas gn_cublas;

struct gn_backend_state {
    gn_backend_request request;
    gn_target target;
    int device;
    char where[96];    /* "GPU 1 on node12" */
    const char *doing; /* the program last queued, for messages */
    cudaStream_t stream;
    cudaEvent_t idle;
    void *block;
    gn_staging *staging;
    gn_nccl *nccl; /* NULL until there is a collective */
    gn_engines *engines;
    gn_compiler *compiler; /* NULL until a map needs it */
    gn_cublas *cublas;     /* NULL until a matrix product does */
    char *failure;         /* NULL, or GN_FAILURE_BYTES for the first refusal; see gn_gpu_refused */
    bool warned_of_capture;
};

/* gpu.c */

/* Ends the job. NCCL's kernels end with the process. */
__attribute__((noreturn)) void gn_gpu_fatal(const gn_gpu *gpu, const char *format, ...)
    GN_PRINTF(2, 3);
void gn_gpu_check(const gn_gpu *gpu, cudaError_t status, const char *call);
#define GN_CUDA(gpu, call) gn_gpu_check(gpu, call, #call)

/* Work could not be queued, but the GPU is sound. Ends the job unless `failure` is set. */
enum { GN_FAILURE_BYTES = sizeof(((gn_trial_result *)0)->failure) };
void gn_gpu_refused(gn_gpu *gpu, const char *format, ...) GN_PRINTF(2, 3);

cudaEvent_t gn_gpu_event(const gn_gpu *gpu, bool timed);
double gn_gpu_seconds(const gn_gpu *gpu, cudaEvent_t from, cudaEvent_t to);

/* Waits by polling, so that an error in NCCL or a stall ends the job rather than hanging it. */
void gn_gpu_await(const gn_gpu *gpu, cudaEvent_t event);
void gn_gpu_wait(gn_gpu *gpu);

gn_gpu *gn_gpu_open(const gn_backend_request *request, gn_backend_info *info, gn_error *err);
void gn_gpu_close(gn_gpu *gpu);
void *gn_gpu_allocate(gn_gpu *gpu, int64_t bytes, gn_error *err);
int64_t gn_gpu_used_bytes(gn_gpu *gpu);

/* choice.c: neither opens a context. */

bool gn_gpu_probe(gn_error *err);

/* This rank's device, which no other rank has. Collective; fails on all ranks or none. */
bool gn_gpu_choose(const gn_cluster *cluster, int *device, struct cudaDeviceProp *card,
                   gn_error *err);

/* staging.c */

gn_staging *gn_staging_new(const gn_gpu *gpu, gn_error *err);
void gn_staging_free(gn_staging *staging);
void gn_gpu_upload(gn_gpu *gpu, void *to, const void *from, size_t bytes);
void gn_gpu_download(gn_gpu *gpu, void *to, const void *from, size_t bytes);
void gn_gpu_pace(gn_gpu *gpu);

/* nccl.c: all but the first two do nothing without a communicator. */

bool gn_nccl_open(gn_gpu *gpu, gn_error *err); /* collective */
void gn_nccl_exchange(gn_gpu *gpu, const gn_kernel *kernel, const gn_launch *launch);
void gn_nccl_join(gn_gpu *gpu); /* later kernels wait for all collectives so far */
void gn_nccl_check(const gn_gpu *gpu);
double gn_nccl_seconds(gn_gpu *gpu);
void gn_nccl_close(gn_gpu *gpu);

/* cudnn.c: cuDNN. Plans belong to the gn_engines, and equal problems share one. */

typedef struct gn_conv_plan gn_conv_plan;
gn_engines *gn_engines_new(const gn_gpu *gpu, gn_error *err);
void gn_engines_free(gn_engines *engines);

/* The result is gain times the convolution, added to what is there if `accumulate`. */
typedef struct {
    gn_op op;
    gn_dtype dtype;
    gn_shape x, w, y;
    int64_t stride, pad_before[2], pad_after[2], workspace_bytes;
    float gain;
    int16_t accumulate, tensor_cores;
} gn_conv_request;

/* The engines that are repeatable and fit, the most promising first. NULL past the last. */
const gn_conv_plan *gn_engines_plan(gn_gpu *gpu, const gn_conv_request *request, int index);
const gn_variant *gn_engines_variant(const gn_conv_plan *plan);
bool gn_engines_refuse(const gn_gpu *gpu, const gn_conv_request *request, gn_error *err);
void gn_engines_version(char *text, size_t size);
void gn_engines_run(gn_gpu *gpu, const gn_conv_plan *plan, void *x, void *w, void *y,
                    void *workspace);

/* cublas.c: opens the cuBLASLt that cuDNN needs, since cuDNN aborts the process without it. */
bool gn_cublas_open(gn_error *err);
void *gn_cublas_symbol(const char *name); /* once it is open */

/* Which of our own kernels carries out an op. Every op has a plain one; variants.c has the rest. */
typedef enum {
    GN_CODE_PLAIN,
    GN_CODE_GENERATED,
    GN_CODE_CUBLAS,
    GN_CODE_SLIDING,
    GN_CODE_STREAMING,
    GN_CODE_MMA,
    GN_CODE_TILED
} gn_code;

/* A launch with all that could be decided ahead. */
typedef struct {
    const gn_kernel *kernel;
    const gn_launch *launch;
    const gn_conv_plan *plans[2];    /* for the first samples, and for later ones */
    const gn_compiled_map *compiled; /* NULL for a map to interpret */
    int width;
    gn_code code;
    int followers; /* the next steps in its array, which its launch carries out too */
} gn_step;

/* variants.c */

extern const gn_variants gn_gpu_variants;
gn_code gn_variant_code(const gn_gpu *gpu, const gn_kernel *kernel, int variant);
int64_t gn_code_scratch_bytes(const gn_kernel *kernel, gn_code code);

/* matmul.c */

bool gn_matmul_rounds(const gn_gpu *gpu, const gn_step *step); /* to TF32 */
void gn_matmul_enqueue(gn_gpu *gpu, const gn_step *step);
void gn_cublas_free(gn_cublas *cublas);

/* trial.c */

gn_trial_result gn_gpu_try(gn_gpu *gpu, const gn_trial_request *request);

/* timing.c: the seconds that the step takes within a graph. Its first run took `once`. */

double gn_step_seconds(gn_gpu *gpu, const gn_step *step, double once);

/* conv.c, map.c, and ops.c for every op */

bool gn_conv_request_of(const gn_gpu *gpu, const gn_kernel *kernel, gn_conv_request *request);
bool gn_conv_prepare(gn_gpu *gpu, gn_step *step, gn_error *err);
void gn_conv_enqueue(gn_gpu *gpu, const gn_step *step);
void gn_pack_enqueue(gn_gpu *gpu, const gn_step *step);
void gn_unpack_enqueue(gn_gpu *gpu, const gn_step *step);
void gn_map_prepare(gn_gpu *gpu, gn_step *step);
void gn_map_enqueue(gn_gpu *gpu, const gn_step *step);
bool gn_step_prepare(gn_gpu *gpu, gn_step *step, gn_error *err);
void gn_step_enqueue(gn_gpu *gpu, const gn_step *step);

/* executable.c */

/* NULL where the steps cannot be captured, with the reason in `failure`. */
cudaGraphExec_t gn_gpu_capture(gn_gpu *gpu, const gn_step *steps, int count,
                               char failure[GN_FAILURE_BYTES]);

gn_executable *gn_gpu_load(gn_gpu *gpu, const char *name, const gn_kernel *kernels,
                           int kernel_count, const gn_launch *launches, int launch_count,
                           gn_error *err);
void gn_gpu_unload(gn_gpu *gpu, gn_executable *executable);
void gn_gpu_run(gn_gpu *gpu, gn_executable *executable);
void gn_gpu_profile(gn_gpu *gpu, gn_executable *executable, gn_launch_profile *entries);

#endif
