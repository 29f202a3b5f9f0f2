/* The variants of a kernel: cuDNN's engines, or else those of our own kernels that can do it.
 *
 * To add a fast kernel, give it a gn_code, a row here and a branch where its op is queued. It is
 * then checked against the op's plain kernel and timed, and is used only where it wins. The
 * variants of the two filtered ops are chosen apart, so all must keep the signs in one layout. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cuda/gpu.h"

static bool always(const gn_gpu *gpu, const gn_kernel *kernel)
{
    (void)gpu, (void)kernel;
    return true;
}

static bool slides(const gn_gpu *gpu, const gn_kernel *kernel)
{
    (void)gpu;
    return gn_fir_slides(kernel);
}

static bool tiles(const gn_gpu *gpu, const gn_kernel *kernel)
{
    (void)gpu;
    return kernel->op == GN_OP_FIR ? gn_fir_tiles(kernel)
                                   : kernel->in[2].shape.d[GN_W] == GN_TILED_RESAMPLING_TAPS;
}

static bool streams(const gn_gpu *gpu, const gn_kernel *kernel)
{
    (void)gpu;
    return gn_route_filtered(kernel).streams;
}

static bool fits_mma(const gn_gpu *gpu, const gn_kernel *kernel)
{
    return gpu->target.variant >= 80 && gn_route_filtered(kernel).fits_mma;
}

static bool suits_library(const gn_gpu *gpu, const gn_kernel *kernel)
{
    (void)gpu;
    return gn_matmul_suits_library(kernel);
}

typedef struct {
    gn_op op;
    gn_code code;
    const char *name;
    bool (*can_do)(const gn_gpu *gpu, const gn_kernel *kernel);
} fast_kernel;

/* Within an op, the most promising comes first. */
static const fast_kernel fast_kernels[] = {
    {.op = GN_OP_MAP, .code = GN_CODE_GENERATED, .name = "generated", .can_do = always},
    {.op = GN_OP_MATMUL, .code = GN_CODE_CUBLAS, .name = "cuBLASLt", .can_do = suits_library},
    {.op = GN_OP_FIR, .code = GN_CODE_SLIDING, .name = "sliding", .can_do = slides},
    {.op = GN_OP_FIR, .code = GN_CODE_TILED, .name = "tiled", .can_do = tiles},
    {.op = GN_OP_WARP, .code = GN_CODE_TILED, .name = "tiled", .can_do = tiles},
    {.op = GN_OP_UNWARP, .code = GN_CODE_TILED, .name = "tiled", .can_do = tiles},
    {.op = GN_OP_FILTERED_ACT, .code = GN_CODE_MMA, .name = "mma", .can_do = fits_mma},
    {.op = GN_OP_FILTERED_ACT, .code = GN_CODE_STREAMING, .name = "streaming", .can_do = streams},
    {.op = GN_OP_FILTERED_MASK, .code = GN_CODE_MMA, .name = "mma", .can_do = fits_mma},
    {.op = GN_OP_FILTERED_MASK, .code = GN_CODE_STREAMING, .name = "streaming", .can_do = streams},
};

static const fast_kernel plain = {.code = GN_CODE_PLAIN, .name = "plain"};

int64_t gn_code_scratch_bytes(const gn_kernel *kernel, gn_code code)
{
    bool filtered = kernel->op == GN_OP_FILTERED_ACT || kernel->op == GN_OP_FILTERED_MASK;
    return filtered && code == GN_CODE_PLAIN ? gn_route_filtered(kernel).plain_bytes
                                             : kernel->scratch_bytes;
}

/* A plain kernel that needs more scratch than was planned is a twin to check by, but no variant. */
static const fast_kernel *own_variant(const gn_gpu *gpu, const gn_kernel *kernel, int index)
{
    for (const fast_kernel *row = fast_kernels; row < fast_kernels + GN_COUNT(fast_kernels); row++)
        if (row->op == kernel->op && row->can_do(gpu, kernel) && index-- == 0)
            return row;
    bool fits = gn_code_scratch_bytes(kernel, GN_CODE_PLAIN) <= kernel->scratch_bytes;
    return index == 0 && fits ? &plain : NULL;
}

gn_code gn_variant_code(const gn_gpu *gpu, const gn_kernel *kernel, int variant)
{
    const fast_kernel *own = own_variant(gpu, kernel, variant);
    return own ? own->code : GN_CODE_PLAIN;
}

static bool list(gn_gpu *gpu, const gn_kernel *kernel, int index, gn_variant *variant)
{
    gn_conv_request request;
    if (gn_conv_request_of(gpu, kernel, &request)) {
        const gn_conv_plan *plan = gn_engines_plan(gpu, &request, index);
        if (plan)
            *variant = *gn_engines_variant(plan);
        return plan != NULL;
    }
    /* Weights are packed and unpacked in the trials of their convolutions. */
    if (gn_op_is_collective(kernel->op) || kernel->op == GN_OP_PACK_WEIGHTS ||
        kernel->op == GN_OP_UNPACK_WEIGHTS || kernel->op == GN_OP_WAIT)
        return false;
    const fast_kernel *own = own_variant(gpu, kernel, index);
    if (!own)
        return false;
    variant->reserve = kernel->op == GN_OP_MAP && own == &plain; /* the interpreter never wins */
    snprintf(variant->name, sizeof variant->name, "%s", own->name);
    return true;
}

static void build(char *text, size_t size)
{
    Dl_info module = {0};
    struct stat file = {0};
    if (dladdr(fast_kernels, &module))
        stat(module.dli_fname, &file);
    snprintf(text, size, "%s, a module of %lld bytes from time %lld", GN_VERSION,
             (long long)file.st_size, (long long)file.st_mtime);
}

const gn_variants gn_gpu_variants = {
    .libraries = gn_engines_version, .build = build, .list = list, .try_one = gn_gpu_try};
