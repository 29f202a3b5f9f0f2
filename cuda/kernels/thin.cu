/* thin.cu: 1x1 convolutions to and from RGB. Each passes once over the wide tensor, where cuDNN
 * would first need a padded copy of the thin one. */
#include "cuda/kernels/walk.cuh"

namespace
{

enum { FEW = GN_THIN_CHANNELS, V = GN_THIN_WIDTH };

struct Thin {
    Walk walk;
    gn_thin thin;
    const void *few, *many;
    const float *w;
    gn_sink out;

    GN_DEVICE int weight_index(int j, int c) const
    {
        return j * thin.thin_stride + c * thin.wide_stride;
    }
    GN_DEVICE void read_weights(Floats<V> (&weights)[FEW], int c) const
    {
        GN_UNROLL for (int i = 0; i < FEW * V; i++)
        {
            weights[i / V][i % V] = i / V < thin.channels ? w[weight_index(i / V, c + i % V)] : 0;
        }
    }
    GN_DEVICE Floats<FEW> read_few(const Walker &at) const
    {
        Floats<FEW> x = {};
        GN_UNROLL for (int j = 0; j < FEW; j++)
        {
            if (j < thin.channels)
                x[j] = load<1>(few, thin.dtype, at.flat_pixel() * thin.channels + j)[0];
        }
        return x;
    }
};

GN_KERNEL(GN_WALK_THREADS) widen_kernel(GN_ARGUMENTS Thin op)
{
    Walker at(op.walk);
    Floats<V> weights[FEW];
    if (!at.turn(0))
        return;
    op.read_weights(weights, at.c);
    GN_ROLLED for (int step = 0; step < op.walk.steps && at.step(step); step++)
    {
        Floats<FEW> x = op.read_few(at);
        Floats<V> y = {};
        GN_UNROLL for (int j = 0; j < FEW; j++) add_scaled(y, op.out.gain * x[j], weights[j]);
        store(op.out.at, op.out.dtype, at.index(), y);
    }
}

/* Parts are [pixels, tiles, thin channels]. */
GN_KERNEL(GN_WALK_THREADS) narrow_kernel(GN_ARGUMENTS Thin op)
{
    Walker at(op.walk);
    Floats<V> weights[FEW] = {};
    bool deep = at.turn(0);
    if (deep)
        op.read_weights(weights, at.c);
    GN_ROLLED for (int step = 0; step < op.walk.steps; step++)
    {
        bool works = at.step(step);
        Floats<V> x = works && deep ? load<V>(op.many, op.thin.dtype, at.index()) : Floats<V>{};
        int64_t part = (at.flat_pixel() * op.walk.tiles + at.tile) * op.thin.channels;
        GN_UNROLL for (int j = 0; j < FEW; j++)
        {
            if (j >= op.thin.channels)
                break;
            float sum = 0;
            GN_UNROLL for (int i = 0; i < V; i++) sum += weights[j][i] * x[i];
            sum = over_lanes<false>(at, sum);
            if (works && at.lane == 0)
                deliver(op.out, part + j, sum);
        }
    }
}

/* Parts are [chunks, weights]. */
GN_KERNEL(GN_WALK_THREADS) weights_kernel(GN_ARGUMENTS Thin op)
{
    Walker at(op.walk);
    Floats<V> sums[FEW] = {};
    bool deep = at.turn(0);
    GN_ROLLED for (int step = 0; deep && step < op.walk.steps && at.step(step); step++)
    {
        Floats<V> x = load<V>(op.many, op.thin.dtype, at.index());
        Floats<FEW> y = op.read_few(at);
        GN_UNROLL for (int j = 0; j < FEW; j++) add_scaled(sums[j], y[j], x);
    }
    int64_t part = (int64_t)at.chunk * op.thin.channels * op.walk.channels;
    GN_UNROLL for (int j = 0; j < FEW; j++)
    {
        if (j < op.thin.channels)
            over_rows<false>(at, sums[j], [&](int c, float sum) {
                deliver(op.out, part + op.weight_index(j, c), sum);
            });
    }
}

/* Launches `kernel` for parts.count parts, and adds them if there are several. */
void sum_in_parts(cudaStream_t stream, void (*kernel)(Thin), Thin op, gn_parts parts)
{
    op.out = parts.count > 1 ? plain_sink((void *)parts.parts) : parts.sink;
    launch_walk(stream, kernel, op);
    if (parts.count > 1)
        gn_launch_finish(stream, &parts, 1);
}

} // namespace

void gn_launch_widen(cudaStream_t stream, gn_thin thin, const void *x, const float *w, gn_sink y)
{
    launch_walk(stream, widen_kernel, Thin{thin.walk, thin, x, nullptr, w, y});
}

void gn_launch_narrow(cudaStream_t stream, gn_thin thin, const void *x, const float *w, gn_sink y,
                      void *scratch)
{
    sum_in_parts(stream, narrow_kernel, {thin.walk, thin, nullptr, x, w, {}},
                 {(float *)scratch, thin.walk.pixels, thin.walk.tiles, thin.channels, false, y});
}

void gn_launch_thin_weights(cudaStream_t stream, gn_thin thin, const void *few, const void *many,
                            gn_sink dw, void *scratch)
{
    int64_t weights = (int64_t)thin.channels * thin.walk.channels;
    sum_in_parts(stream, weights_kernel, {thin.walk, thin, few, many, nullptr, {}},
                 {(float *)scratch, 1, thin.walk.chunks, weights, false, dw});
}
