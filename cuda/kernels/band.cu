/* band.cu: GN_OP_BAND, which takes each row from a band, its halo or a whole picture. */
#include "cuda/kernels/image.cuh"

namespace
{

struct Band {
    Image x, halo, y;
    const float *band;
    gn_band_attrs attrs;

    template <int V> GN_DEVICE Floats<V> get(Position p, int row, int column) const
    {
        if (x.holds(row, 0))
            return load_any<V>(x.at, x.dtype, x.index(p.n, row, column, p.c));
        row += attrs.above - (row < 0 ? 0 : x.height);
        return load_any<V>(halo.at, x.dtype, halo.index(p.n, row, column, p.c));
    }

    template <int V> GN_DEVICE void add_folded(Floats<V> &sum, Position p, int row) const
    {
        for (int j = 0, w; j < 3; j++)
            if (mirror_image(p.w, y.width, j, w) && x.holds(0, w - attrs.margin))
                add_scaled(sum, 1, get<V>(p, row, w - attrs.margin));
    }

    template <int V> GN_DEVICE void at(Position p) const
    {
        int rows[3] = {}, count = gn_band_sources(attrs, (int)*band, p.h, rows);
        Floats<V> value;
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            value[i] = attrs.fill;
        }
        if (attrs.margin >= 0 && count > 0)
            value = get<V>(p, rows[0], mirrored(p.w - attrs.margin, x.width));
        GN_ROLLED for (int i = 0; attrs.margin < 0 && i < count; i++)
        {
            add_folded(value, p, i == 0 ? rows[0] : i == 1 ? rows[1] : rows[2]);
        }
        store_any(y.at, y.dtype, y.index(p.n, p.h, p.w, p.c), value);
    }
};

} // namespace

void gn_launch_band(cudaStream_t stream, const gn_operands *op)
{
    spread_vectors(
        stream, op->out.shape,
        Band{op->in[0], op->in[2], op->out, (const float *)op->in[1].at, op->attrs.band});
}
