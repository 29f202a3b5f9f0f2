/* fir_tiled.cu: long separable filters on pictures of a few channels: ADA's, and the blur before D.
 *
 * One kernel filters down the columns and stores the result transposed, so it runs twice. A block
 * makes a square of pixels. A thread holds one channel of one column of it in registers, and so
 * reads each input once for all the outputs that it feeds. */
#include "cuda/kernels/image.cuh"

namespace
{

enum { SIDE = 32, MOST_CHANNELS = GN_TILED_CHANNELS, TABLE = 2 * GN_WARP };
enum {
    PITCH = SIDE + 1,
    PLANE = SIDE * PITCH + 11
}; /* keep the banks apart, best for 3 channels */

struct Pass {
    Image x, y; /* a column of x becomes a row of y */
    Taps taps;
    int pad, origin; /* the output at which the first square begins, where tap 0 meets a pixel */
    float gain;
    Divider channels, strips, chunks;
};

/* One channel of one column, from row `first` on. Beyond the edges it reads the nearest
 * row and gives 0, which costs less than a read that is tested. */
struct Line {
    const float *at;
    int row_bytes, first, height;

    template <bool INSIDE> GN_DEVICE float get(int j) const
    {
        int row = INSIDE ? first + j : most(least(first + j, height - 1), 0);
        float value = *(const float *)((const char *)at + (int64_t)row * row_bytes);
        return row == first + j ? value : 0;
    }
};

/* Uses taps [FIRST, END). */
template <int UP, int DOWN, int FIRST, int END, bool INSIDE = false>
GN_DEVICE void filter(Floats<SIDE> &sums, Line x, const Floats<TABLE> &taps)
{
    GN_UNROLL for (int j = FIRST / UP; j <= (END - 1 + DOWN * (SIDE - 1)) / UP; j++)
    {
        float value = x.get<INSIDE>(j);
        GN_UNROLL for (int r = 0; r < SIDE; r++)
        {
            if (UP * j - DOWN * r >= FIRST && UP * j - DOWN * r < END)
                sums[r] += taps[UP * j - DOWN * r] * value;
        }
    }
}

/* Whether all other taps are 0, as they are once a blur has faded. The whole warp calls it. */
GN_DEVICE bool has_only(const Taps &taps, int kept)
{
    int k = (int)threadIdx.x % GN_WARP;
    float others = (k == kept ? 0 : fabsf(taps.along(k))) + fabsf(taps.along(k + GN_WARP));
    GN_UNROLL for (int distance = GN_WARP / 2; distance > 0; distance /= 2)
    {
        others += __shfl_xor_sync(~0U, others, distance);
    }
    return others == 0;
}

template <int UP, int DOWN, int TAPS>
GN_KERNEL(SIDE *MOST_CHANNELS)
columns_kernel(GN_ARGUMENTS Pass p)
{
    __shared__ Floats<TABLE> taps;
    __shared__ float square[MOST_CHANNELS * PLANE];
    const int thread = (int)threadIdx.x, channels = p.x.channels;
    for (int k = thread; k < TAPS; k += (int)blockDim.x)
        taps[k] = p.gain * p.taps.along(k);
    __syncthreads();

    int n = (int)blockIdx.x, pixel = thread;
    const int left = p.strips.peel(n) * SIDE, top = p.chunks.peel(n) * SIDE + p.origin;
    const int c = p.channels.peel(pixel), first = (top * DOWN - p.pad) / UP;
    Line x = {.at = (const float *)p.x.at + p.x.index(n, 0, least(left + pixel, p.x.width - 1), c),
              .row_bytes = 4 * p.x.width * channels,
              .first = first,
              .height = p.x.height};
    Floats<SIDE> sums = {};
    if (UP == DOWN && has_only(p.taps, TAPS / 2))
        filter<UP, DOWN, TAPS / 2, TAPS / 2 + 1>(sums, x, taps);
    else if (UP != DOWN && first >= 0 && first + (TAPS + DOWN * SIDE) / UP <= p.x.height)
        filter<UP, DOWN, 0, TAPS, UP != DOWN>(sums, x, taps);
    else
        filter<UP, DOWN, 0, TAPS>(sums, x, taps);
    GN_UNROLL for (int r = 0; r < SIDE; r++) square[c * PLANE + pixel * PITCH + r] = sums[r];
    __syncthreads();

    float *y = (float *)p.y.at + p.y.index(n, left, top + pixel, c);
    const int rows = p.y.holds(0, top + pixel) ? p.y.height - left : 0;
    const float *from = square + c * PLANE + pixel;
    const unsigned step = p.y.width * channels;
    if (rows >= SIDE)
        GN_UNROLL for (unsigned r = 0; r < SIDE; r++) y[r * step] = from[r * PITCH];
    else
        GN_ROLLED for (int r = 0; r < rows; r++) y[r * step] = from[r * PITCH];
}

void run_pass(cudaStream_t stream, gn_view x, Taps taps, gn_fir_attrs fir, gn_view y)
{
    int origin = fir.pad % fir.up ? -1 : 0, channels = (int)x.shape.d[GN_C];
    int64_t strips = ceil_div(x.shape.d[GN_W], SIDE);
    int64_t chunks = ceil_div(y.shape.d[GN_W] - origin, SIDE);
    auto kernel = fir.up == 2     ? columns_kernel<2, 1, GN_TILED_RESAMPLING_TAPS>
                  : fir.down == 2 ? columns_kernel<1, 2, GN_TILED_RESAMPLING_TAPS>
                                  : columns_kernel<1, 1, GN_TILED_TAPS>;
    launch(stream, kernel, x.shape.d[GN_N] * strips * chunks, SIDE * channels,
           Pass{x, y, taps, fir.pad, origin, fir.gain, channels, strips, chunks});
}

} // namespace

void gn_launch_fir_tiled(cudaStream_t stream, const gn_fir_operands *op, void *scratch)
{
    gn_fir_attrs fir = op->attrs.fir;
    Taps taps(op->taps, fir);
    gn_view transposed = {scratch, op->x.shape, GN_F32};
    transposed.shape.d[GN_H] = op->x.shape.d[GN_W];
    transposed.shape.d[GN_W] = op->y.shape.d[GN_H];
    run_pass(stream, op->x, taps, fir, transposed);
    fir.gain = 1;
    run_pass(stream, transposed, taps, fir, op->y);
}
