/* warp.cu: the plain kernels of ADA's geometric transform and its adjoint. */
#include "cuda/kernels/warp.cuh"

namespace
{

enum { LANES = 4 }; /* channels of a thread */

struct Warp : Geometry {
    template <int V> GN_DEVICE void at(Position p) const
    {
        warp<V>(p);
    }
};

struct Unwarp : Geometry {
    template <int V> GN_DEVICE void at(Position p) const
    {
        unwarp<V>(p);
    }
};

} // namespace

void gn_launch_warp(cudaStream_t stream, const gn_operands *op)
{
    spread<LANES>(stream, op->out.shape, Warp{{op->in[0], op->out, op}});
}

void gn_launch_unwarp(cudaStream_t stream, const gn_operands *op)
{
    spread<LANES>(stream, op->out.shape, Unwarp{{op->out, op->in[0], op}});
}
