/* fir.cu: the plain kernels for upsampling, filtering and downsampling. */
#include "cuda/kernels/fir.cuh"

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

    /* Without the gain. Each pixel of x passes through `before`. */
    template <int V, class Before> GN_DEVICE Floats<V> sum_at(Position p, Before before) const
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
                    add_scaled(sum, row_tap * tap, before(x.get<V>(p.n, h, w, p.c)));
            }
        }
        return sum;
    }
    template <int V> GN_DEVICE void at(Position p) const
    {
        y.put(p, scaled(fir.gain, sum_at<V>(p, [](Floats<V> pixel) { return pixel; })));
    }
};

struct DirectFused {
    Direct direct;
    Filter filter;

    template <int V> GN_DEVICE void at(Position p) const
    {
        Patch<V> patch(filter, filter.form, filter.y.dtype, p);
        auto before = [&](Floats<V> pixel) { return patch.before(pixel); };
        GN_ROLLED for (int i = 0; i < GN_PATCH_ROWS * GN_PATCH_COLUMNS; i++)
        {
            int h = p.h * GN_PATCH_ROWS + i / GN_PATCH_COLUMNS;
            int w = p.w * GN_PATCH_COLUMNS + i % GN_PATCH_COLUMNS;
            if (filter.y.holds(h, w))
                patch.put(h, w, scaled(patch.gain(), direct.sum_at<V>({p.n, h, w, p.c}, before)));
        }
        patch.finish();
    }
};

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

void gn_launch_fir_fused(cudaStream_t stream, const gn_fir_operands *op)
{
    Filter f(op);
    spread<2>(stream, Filter::patches(op->y.shape),
              DirectFused{{f.x, f.y, f.taps, f.fir, true, true}, f});
}
