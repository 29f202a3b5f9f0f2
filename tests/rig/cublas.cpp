/* The real cuBLASLt keeps the descriptors. Only the handle and running a product are ours: a plain
 * loop over what the library says that it was told. */
#include <cublasLt.h>
#include <string.h>

#include "convolution.h"

extern "C" {
#include "cuda/gpu.h"

decltype(gn_cublas_symbol) __real_gn_cublas_symbol, __wrap_gn_cublas_symbol;
}

using namespace rig;

#define REAL(name) ((decltype(&name))__real_gn_cublas_symbol(#name))

namespace
{

template <class T, class Getter, class Descriptor, class Name>
T attribute(Getter get, Descriptor of, Name name)
{
    T value;
    size_t written;
    if (get(of, name, &value, sizeof value, &written) != CUBLAS_STATUS_SUCCESS)
        broken("cuBLASLt could not tell attribute %d", (int)name);
    return value;
}

/* A batch of matrices, as the product sees them. */
struct Matrices {
    float *at;
    long batch, rows, columns, stride, row_step = 1, column_step;

    Matrices(const void *data, cublasLtMatrixLayout_t layout, int32_t operation) : at((float *)data)
    {
        auto get = REAL(cublasLtMatrixLayoutGetAttribute);
        if (attribute<uint32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE) != CUDA_R_32F ||
            attribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) != CUBLASLT_ORDER_COL ||
            (uintptr_t)data % 256)
            broken("an operand of cuBLASLt is not aligned float32 in columns");
        batch = attribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
        rows = (long)attribute<uint64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
        columns = (long)attribute<uint64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
        stride = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
        column_step = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
        need_operand(
            {(char *)at, (size_t)(&(*this)(batch - 1, rows - 1, columns - 1) + 1 - at) * 4},
            "a matrix product");
        if (operation == CUBLAS_OP_T) {
            std::swap(rows, columns);
            std::swap(row_step, column_step);
        }
    }

    float &operator()(long b, long row, long column) const
    {
        return at[b * stride + row * row_step + column * column_step];
    }

    std::vector<float> by_rows(long b, bool transposed, bool tf32) const
    {
        std::vector<float> values((size_t)(rows * columns));
        for (long i = 0; i < rows; i++)
            for (long j = 0; j < columns; j++)
                values[transposed ? j * rows + i : i * columns + j] =
                    tf32 ? as_tf32((*this)(b, i, j)) : (*this)(b, i, j);
        return values;
    }
};

void multiply(const Matrices &a, const Matrices &b, const Matrices &d, float alpha, bool tf32)
{
    for (long n = 0, depth = a.columns; n < d.batch; n++) {
        std::vector<float> rows = a.by_rows(n, false, tf32), columns = b.by_rows(n, true, tf32);
        for (long i = 0; i < d.rows; i++)
            for (long j = 0; j < d.columns; j++) {
                const float *row = &rows[i * depth], *column = &columns[j * depth];
                double sum = 0;
#pragma omp simd reduction(+ : sum)
                for (long k = 0; k < depth; k++)
                    sum += (double)row[k] * column[k];
                d(n, i, j) = alpha * (float)sum;
            }
    }
}

cublasStatus_t create(cublasLtHandle_t *handle)
{
    need_device("cublasLtCreate");
    need_no_capture("cublasLtCreate");
    *handle = (cublasLtHandle_t)&counts;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(cublasLtHandle_t)
{
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void *alpha,
                      const void *a_data, cublasLtMatrixLayout_t a_layout, const void *b_data,
                      cublasLtMatrixLayout_t b_layout, const void *beta, const void *,
                      cublasLtMatrixLayout_t, void *d_data, cublasLtMatrixLayout_t d_layout,
                      const cublasLtMatmulAlgo_t *, void *, size_t, cudaStream_t stream)
{
    auto get = REAL(cublasLtMatmulDescGetAttribute);
    auto compute = attribute<int32_t>(get, product, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
    Matrices a(a_data, a_layout, attribute<int32_t>(get, product, CUBLASLT_MATMUL_DESC_TRANSA));
    Matrices b(b_data, b_layout, attribute<int32_t>(get, product, CUBLASLT_MATMUL_DESC_TRANSB));
    Matrices d(d_data, d_layout, CUBLAS_OP_N);
    bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    if (!handle || (!tf32 && compute != CUBLAS_COMPUTE_32F) || *(const float *)beta != 0 ||
        a.columns != b.rows || a.rows != d.rows || b.columns != d.columns || a.batch != d.batch ||
        b.batch != d.batch)
        broken("a product whose operands or types cuBLASLt would refuse");
    if (settings().fault == "cublas-fails")
        return CUBLAS_STATUS_NOT_SUPPORTED;
    enqueue(stream, [=, gain = *(const float *)alpha, why = purpose] {
        counts["library_products"] += !why.trial;
        if (why.computes())
            multiply(a, b, d, gain, tf32);
        return true;
    });
    return CUBLAS_STATUS_SUCCESS;
}

} // namespace

void *__wrap_gn_cublas_symbol(const char *name)
{
    std::string wanted = name;
    return wanted == "cublasLtCreate"    ? (void *)create
           : wanted == "cublasLtDestroy" ? (void *)destroy
           : wanted == "cublasLtMatmul"  ? (void *)matmul
                                         : __real_gn_cublas_symbol(name);
}
