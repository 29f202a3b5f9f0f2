/* fir.cu: upsampling, filtering and downsampling in one pass. */
#include "cuda/kernels/image.cuh"

namespace
{

/* Any filter, along the rows, the columns or both. Neighbouring threads share their reads. */
struct Direct {
    Image x, y;
    Taps taps;
    gn_fir_attrs fir;
    bool vertical, horizontal;

    GN_DEVICE Footing footing(int o, bool filtered) const
    {
        return filtered ? Footing(o * fir.down - fir.pad, fir.up) : Footing(o, 1);
    }

    template <int V> GN_DEVICE void at(Position p) const
    {
        Footing top = footing(p.h, vertical), left = footing(p.w, horizontal);
        int rows = vertical ? taps.count : 1, columns = horizontal ? taps.count : 1;
        Floats<V> sum = {};
        for (int ky = top.phase, h = top.first; ky < rows; ky += fir.up, h++) {
            float row_tap = vertical && taps.separable ? taps.along(ky) : 1;
            GN_ROLLED for (int kx = left.phase, w = left.first; kx < columns; kx += fir.up, w++)
            {
                float tap = !taps.separable ? taps.full(ky, kx) : horizontal ? taps.along(kx) : 1;
                if (x.holds(h, w))
                    add_scaled(sum, row_tap * tap, x.get<V>(p.n, h, w, p.c));
            }
        }
        y.put(p, scaled(fir.gain, sum));
    }
};

/* StyleGAN2's filters: separable, with 4 taps, of which K = 4 / up meet pixels. A thread goes down
 * STRIP outputs, and keeps the last K rows, already filtered, in registers. */
enum { SHORT_TAPS = GN_SLIDING_TAPS, STRIP = 8 };

template <class T, int K> struct Sliding {
    static constexpr int UP = SHORT_TAPS / K;
    Image x, y;
    Taps taps;
    gn_fir_attrs fir;

    template <int V> GN_DEVICE Floats<V> row(Position p, int h, int left, Floats<K> weights) const
    {
        Stored<T, V> pixels[K] = {};
        GN_UNROLL for (int k = 0; k < K; k++)
        {
            if (x.holds(h, left + k))
                pixels[k] = read<T, V>(x.at, x.index(p.n, h, left + k, p.c));
        }
        Floats<V> sum = {};
        GN_UNROLL for (int k = 0; k < K; k++) add_scaled(sum, weights[k], pixels[k].get(x.dtype));
        return sum;
    }

    template <int V> GN_DEVICE void at(Position p) const
    {
        Footing left(p.w * fir.down - fir.pad, UP);
        Floats<SHORT_TAPS> f;
        Floats<K> across;
        GN_UNROLL for (int k = 0; k < SHORT_TAPS; k++) f[k] = taps.along(k);
        GN_UNROLL for (int k = 0; k < K; k++) across[k] =
            fir.gain * taps.along(left.phase + k * UP);

        Floats<V> rows[K] = {};
        int begin = p.h * STRIP, end = least(begin + STRIP, y.height);
        int next = Footing(begin * fir.down - fir.pad, UP).first;
        GN_ROLLED for (int h = begin; h < end; h++)
        {
            Footing top(h * fir.down - fir.pad, UP);
            GN_ROLLED for (; next < top.first + K; next++)
            {
                GN_UNROLL for (int k = 1; k < K; k++) rows[k - 1] = rows[k];
                rows[K - 1] = row<V>(p, next, left.first, across);
            }
            Floats<V> sum = {};
            GN_UNROLL for (int k = 0; k < K; k++)
            {
                add_scaled(sum, top.phase ? f[k * UP + UP - 1] : f[k * UP], rows[k]);
            }
            write<T>(y.at, y.dtype, y.index(p.n, h, p.w, p.c), sum);
        }
    }
};

template <class T, int V>
void slide(cudaStream_t stream, gn_view x, Taps taps, gn_fir_attrs attrs, gn_view y)
{
    gn_shape strips = gn_with_axis(y.shape, GN_H, ceil_div(y.shape.d[GN_H], STRIP));
    if (attrs.up == 1)
        spread<V>(stream, strips, Sliding<T, 4>{x, y, taps, attrs});
    else
        spread<V>(stream, strips, Sliding<T, 2>{x, y, taps, attrs});
}

} // namespace

void gn_launch_fir(cudaStream_t stream, gn_view x, gn_view taps, gn_fir_attrs attrs, gn_view y,
                   void *scratch)
{
    Taps f(taps, attrs);
    if (gn_fir_scratch_bytes(x.shape, taps.shape, y.shape, attrs) > 0) {
        gn_view rows = {scratch, gn_with_axis(x.shape, GN_W, y.shape.d[GN_W]), GN_F32};
        spread_vectors(stream, rows.shape, Direct{x, rows, f, attrs, false, true});
        attrs.gain = 1;
        spread_vectors(stream, y.shape, Direct{rows, y, f, attrs, true, false});
    } else {
        spread_vectors(stream, y.shape, Direct{x, y, f, attrs, true, true});
    }
}

void gn_launch_fir_sliding(cudaStream_t stream, gn_view x, gn_view taps, gn_fir_attrs attrs,
                           gn_view y)
{
    auto run = x.dtype != GN_F32          ? slide<Half, 8>
               : x.shape.d[GN_C] % 4 == 0 ? slide<float, 4>
                                          : slide<float, 1>;
    run(stream, x, Taps(taps, attrs), attrs, y);
}
