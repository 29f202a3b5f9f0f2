/* Batches of matrix products: by cuBLASLt where they are large, else by product.cu. */
#include "cuda/gpu.h"

/* From cublasLt.h, which a build need not have. Each call gives 0 for success. */
enum { COMPUTE_F32 = 68, COMPUTE_TF32 = 77, TYPE_F32 = 0 };
enum { TRANSPOSE_A = 3, TRANSPOSE_B = 4, BATCH_COUNT = 5, BATCH_STRIDE = 6 };
typedef int attribute_setter(void *of, int attribute, const void *value, size_t bytes);

/* What its heuristics assume of an operand, unless they are told otherwise. */
enum { ALIGNMENT = 256 };

struct gn_cublas {
    void *handle;
    int (*create)(void **handle), (*destroy)(void *handle);
    int (*create_product)(void **product, int compute, int scale_type);
    int (*create_layout)(void **layout, int type, uint64_t rows, uint64_t columns, int64_t lead);
    attribute_setter *set_product, *set_layout;
    int (*destroy_product)(void *product), (*destroy_layout)(void *layout);
    int (*multiply)(void *handle, void *product, const void *alpha, const void *a, void *a_layout,
                    const void *b, void *b_layout, const void *beta, const void *c, void *c_layout,
                    void *d, void *d_layout, const void *algorithm, void *workspace, size_t bytes,
                    cudaStream_t stream);
};

static gn_cublas *cublas_new(void)
{
    gn_cublas *lt = GN_NEW(gn_cublas, 1);
    *lt =
        __extension__(gn_cublas){.create = gn_cublas_symbol("cublasLtCreate"),
                                 .destroy = gn_cublas_symbol("cublasLtDestroy"),
                                 .create_product = gn_cublas_symbol("cublasLtMatmulDescCreate"),
                                 .create_layout = gn_cublas_symbol("cublasLtMatrixLayoutCreate"),
                                 .set_product = gn_cublas_symbol("cublasLtMatmulDescSetAttribute"),
                                 .set_layout = gn_cublas_symbol("cublasLtMatrixLayoutSetAttribute"),
                                 .destroy_product = gn_cublas_symbol("cublasLtMatmulDescDestroy"),
                                 .destroy_layout = gn_cublas_symbol("cublasLtMatrixLayoutDestroy"),
                                 .multiply = gn_cublas_symbol("cublasLtMatmul")};
    return lt;
}

void gn_cublas_free(gn_cublas *cublas)
{
    if (cublas && cublas->handle)
        cublas->destroy(cublas->handle);
    free(cublas);
}

/* cuBLAS keeps matrices by columns, so it sees each of ours transposed. */
static int describe(const gn_cublas *lt, gn_shape shape, void **layout)
{
    int32_t batch = (int32_t)(shape.d[0] * shape.d[1]);
    int64_t stride = shape.d[2] * shape.d[3];
    int status = lt->create_layout(layout, TYPE_F32, shape.d[3], shape.d[2], shape.d[3]);
    if (!status)
        status = lt->set_layout(*layout, BATCH_COUNT, &batch, sizeof batch);
    return status ? status : lt->set_layout(*layout, BATCH_STRIDE, &stride, sizeof stride);
}

bool gn_matmul_rounds(const gn_gpu *gpu, const gn_step *step)
{
    return step->code == GN_CODE_CUBLAS && gpu->target.tf32 && !step->kernel->attrs.matmul.strict;
}

/* As c' = b' a'. */
static int by_library(gn_gpu *gpu, const gn_step *step)
{
    static const float one = 1, zero = 0;
    const gn_kernel *kernel = step->kernel;
    const gn_matmul_attrs *attrs = &kernel->attrs.matmul;
    const gn_shape shapes[] = {kernel->in[1].shape, kernel->in[0].shape, kernel->out[0].shape};
    gn_cublas *lt = gpu->cublas = gpu->cublas ? gpu->cublas : cublas_new();
    void *product = NULL, *layouts[3] = {0}, *c = step->launch->out[0];

    int status = lt->handle ? 0 : lt->create(&lt->handle);
    if (!status)
        status = lt->create_product(
            &product, gn_matmul_rounds(gpu, step) ? COMPUTE_TF32 : COMPUTE_F32, TYPE_F32);
    if (!status)
        status = lt->set_product(product, TRANSPOSE_A, &attrs->transpose_b, sizeof(int32_t));
    if (!status)
        status = lt->set_product(product, TRANSPOSE_B, &attrs->transpose_a, sizeof(int32_t));
    for (int i = 0; i < 3 && !status; i++)
        status = describe(lt, shapes[i], &layouts[i]);
    if (!status)
        status = lt->multiply(lt->handle, product, &one, step->launch->in[1], layouts[0],
                              step->launch->in[0], layouts[1], &zero, c, layouts[2], c, layouts[2],
                              NULL, NULL, 0, gpu->stream);

    for (int i = 0; i < 3; i++)
        if (layouts[i])
            lt->destroy_layout(layouts[i]);
    if (product)
        lt->destroy_product(product);
    return status;
}

void gn_matmul_enqueue(gn_gpu *gpu, const gn_step *step)
{
    const gn_launch *launch = step->launch;
    uintptr_t bits =
        (uintptr_t)launch->in[0] | (uintptr_t)launch->in[1] | (uintptr_t)launch->out[0];
    if (step->code == GN_CODE_CUBLAS && bits % ALIGNMENT == 0) {
        int status = by_library(gpu, step);
        if (status)
            gn_gpu_refused(gpu, "cuBLASLt refused a matrix product, with status %d.", status);
        return;
    }
    gn_product_job job = {.product = gn_matmul_product(step->kernel),
                          .a = launch->in[0],
                          .b = launch->in[1],
                          .c = {launch->out[0], GN_F32, 1, false},
                          .scratch = launch->scratch};
    gn_launch_products(gpu->stream, &job, 1);
}
