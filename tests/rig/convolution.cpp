#include "convolution.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <string.h>

#include <algorithm>

namespace rig
{
namespace
{

using Values = std::vector<double>;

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

/* One pixel of y, the filters, and the patch of x under them: adds two's product to the third. */
[[gnu::target_clones("avx2", "default")]] void couple(int result, double *patch, double *w,
                                                      double *y, long outputs, long size)
{
    for (long o = 0; o < outputs; o++, w += size) {
        double sum = 0, factor = y[o];
        double *to = result == X ? patch : w, *from = result == X ? w : patch;
        if (result == Y) {
#pragma omp simd reduction(+ : sum)
            for (long i = 0; i < size; i++)
                sum += patch[i] * w[i];
            y[o] = sum;
        } else {
#pragma omp simd
            for (long i = 0; i < size; i++)
                to[i] += factor * from[i];
        }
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

    Values patch(w.h * w.w * w.c);
    long groups = x.c / w.c, outputs = y.c / groups;
    for (long task = 0; task < y.n * y.h * y.w * groups; task++) {
        long pixel = task / groups, group = task % groups, n = pixel / (y.h * y.w);
        long top = pixel / y.w % y.h * stride[0] - pad[0], left = pixel % y.w * stride[1] - pad[1];
        /* Of the patch and x. Padding has none. */
        auto for_each_pair = [&](auto visit) {
            for (long r = std::max(-top, 0L); r < std::min<long>(w.h, x.h - top); r++)
                for (long c = std::max(-left, 0L); c < std::min<long>(w.w, x.w - left); c++) {
                    long at = ((n * x.h + top + r) * x.w + left + c) * x.c + group * w.c;
                    for (long i = 0; i < w.c; i++)
                        visit(patch[(r * w.w + c) * w.c + i], values[X][at + i]);
                }
        };
        std::fill(patch.begin(), patch.end(), 0);
        if (result != X)
            for_each_pair([](double &in_patch, double in_x) { in_patch = in_x; });
        couple(result, patch.data(), &values[W][group * outputs * patch.size()],
               &values[Y][task * outputs], outputs, patch.size());
        if (result == X)
            for_each_pair([](double in_patch, double &in_x) { in_x += in_patch; });
    }
    Values old = beta != 0 ? read(out, false) : Values(out.elements());
    for (size_t i = 0; i < old.size(); i++)
        write(out, i, (float)(alpha * values[result][i] + beta * old[i]));
}

} // namespace rig

float rig::as_tf32(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = isfinite(x) ? (bits + 0x1000) & ~0x1FFFU : bits;
    memcpy(&x, &bits, sizeof bits);
    return x;
}
