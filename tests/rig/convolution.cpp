#include "convolution.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <string.h>

namespace rig
{
namespace
{

using Values = std::vector<double>;

float as_tf32(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = isfinite(x) ? (bits + 0x1000) & ~0x1FFFU : bits;
    memcpy(&x, &bits, sizeof bits);
    return x;
}

Values read(const Tensor &t, bool tf32)
{
    Values values(t.elements());
    for (size_t i = 0; i < values.size(); i++)
        values[i] = t.type == Tensor::HALF     ? (float)((const __half *)t.at)[i]
                    : t.type == Tensor::BFLOAT ? (float)((const __nv_bfloat16 *)t.at)[i]
                    : tf32                     ? as_tf32(((const float *)t.at)[i])
                                               : ((const float *)t.at)[i];
    return values;
}

void write(const Tensor &t, size_t i, float value)
{
    if (t.type == Tensor::HALF)
        ((__half *)t.at)[i] = value;
    else if (t.type == Tensor::BFLOAT)
        ((__nv_bfloat16 *)t.at)[i] = value;
    else
        ((float *)t.at)[i] = value;
}

/* One pixel of x, one tap of one filter and one element of y: adds two's product to the third. */
void couple(int result, double *x, double *w, double &y, long channels)
{
    double sum = 0, factor = y, *to = result == X ? x : w, *from = result == X ? w : x;
    if (result == Y) {
#pragma omp simd reduction(+ : sum)
        for (long c = 0; c < channels; c++)
            sum += x[c] * w[c];
        y += sum;
    } else {
#pragma omp simd
        for (long c = 0; c < channels; c++)
            to[c] += factor * from[c];
    }
}

} // namespace

void Convolution::run() const
{
    const Tensor &x = tensors[X], &w = tensors[W], &y = tensors[Y], &out = tensors[result];
    Values values[3];
    memset(workspace.at, 0xFF, workspace.bytes);
    for (int i : {X, W, Y})
        values[i] = i == result ? Values(out.elements()) : read(tensors[i], tensor_cores);

    for (long pixel = 0; pixel < y.n * y.h * y.w; pixel++) {
        long n = pixel / (y.h * y.w), p = pixel / y.w % y.h, q = pixel % y.w;
        for (long tap = 0; tap < w.h * w.w; tap++) {
            long row = p * stride[0] + tap / w.w - pad[0],
                 column = q * stride[1] + tap % w.w - pad[1];
            if (row < 0 || row >= x.h || column < 0 || column >= x.w)
                continue;
            for (long o = 0; o < y.c; o++)
                couple(result, &values[X][((n * x.h + row) * x.w + column) * x.c],
                       &values[W][(o * w.h * w.w + tap) * w.c], values[Y][pixel * y.c + o], x.c);
        }
    }
    Values old = beta != 0 ? read(out, false) : Values(out.elements());
    for (size_t i = 0; i < old.size(); i++)
        write(out, i, (float)(alpha * values[result][i] + beta * old[i]));
}

} // namespace rig
