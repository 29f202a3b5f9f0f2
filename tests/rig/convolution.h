/* convolution.h: what stands in for one of cuDNN's engines. */
#ifndef GN_RIG_CONVOLUTION_H
#define GN_RIG_CONVOLUTION_H

#include "rig.h"

namespace rig
{

struct Tensor {
    long id, n, h, w, c;
    enum Type { FLOAT, HALF, BFLOAT } type;
    char *at;

    size_t elements() const
    {
        return (size_t)(n * h * w * c);
    }
    Range range() const
    {
        return {at, elements() * (type == FLOAT ? 4 : 2)};
    }
};

float as_tf32(float x);

enum { X, W, Y };

struct Convolution {
    Tensor tensors[3];
    int result;
    long pad[2], stride[2];
    double alpha, beta;
    bool tensor_cores; /* which read float32 as TF32 */
    Range workspace;

    /* Sums in double precision, and spoils the workspace. */
    void run() const;
};

} // namespace rig

#endif
