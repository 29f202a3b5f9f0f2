/* fir_sliding.cu: StyleGAN2's filters, separable with 4 taps. A thread goes down a patch of two
 * columns. It filters each row of x once, and keeps the sums that are under way in registers. */
#include <type_traits>

#include "cuda/kernels/fir.cuh"

namespace
{

enum { TAPS = GN_SLIDING_TAPS, COLUMNS = GN_PATCH_COLUMNS };

template <int V> struct Row {
    Floats<V> at[COLUMNS];

    GN_DEVICE Row plus(float weight, const Row &other) const
    {
        Row sum = *this;
        GN_UNROLL for (int j = 0; j < COLUMNS; j++) add_scaled(sum.at[j], weight, other.at[j]);
        return sum;
    }
};

/* Gives the rows of x, filtered along themselves, and reads one ahead. Beyond the edges it reads
 * the nearest pixel and weighs it by zero, so that no read needs a test. */
template <gn_dtype DTYPE, int V, int UP, int DOWN> struct Rows {
    enum { READS = (TAPS - 1 + DOWN * (COLUMNS - 1)) / UP + 1 };
    using T = std::conditional_t<DTYPE == GN_F32, float, Half>;
    const Image &x;
    const T *sample;
    int h, offsets[READS];
    float weights[COLUMNS][READS];
    Stored<T, V> ahead[READS];

    GN_DEVICE Rows(const Filter &f, Floats<TAPS> taps, Position p)
        : x(f.x), sample((const T *)x.at + x.index(p.n, 0, 0, p.c)),
          h((p.h * GN_PATCH_ROWS * DOWN - f.fir.pad) / UP)
    {
        int left = (p.w * COLUMNS * DOWN - f.fir.pad) / UP;
        GN_UNROLL for (int i = 0; i < READS; i++)
        {
            offsets[i] = least(most(left + i, 0), x.width - 1) * x.channels;
            GN_UNROLL for (int j = 0; j < COLUMNS; j++)
            {
                weights[j][i] = meets(i, j) && x.holds(0, left + i) ? taps[UP * i - DOWN * j] : 0;
            }
        }
        fetch();
    }
    static GN_DEVICE bool meets(int read, int column)
    {
        return (unsigned)(UP * read - DOWN * column) < TAPS;
    }
    GN_DEVICE void fetch()
    {
        const T *row = sample + least(most(h, 0), x.height - 1) * x.width * x.channels;
        GN_UNROLL for (int i = 0; i < READS; i++) ahead[i] = read<T, V>(row, offsets[i]);
    }
    /* `share` is 1, or 0 for a row beyond the edges. */
    GN_DEVICE Row<V> next(const Patch<V> &patch, float &share)
    {
        Row<V> row = {};
        GN_UNROLL for (int i = 0; i < READS; i++)
        {
            Floats<V> pixel = patch.before(ahead[i].get(DTYPE));
            GN_UNROLL for (int j = 0; j < COLUMNS; j++)
            {
                if (meets(i, j))
                    add_scaled(row.at[j], weights[j][i], pixel);
            }
        }
        share = x.holds(h++, 0) ? 1 : 0;
        fetch();
        return row;
    }
};

template <gn_dtype DTYPE, int UP, int DOWN, gn_fir_form FORM> struct Sliding : Filter {
    template <int V> GN_DEVICE void at(Position p) const
    {
        Patch<V> patch(*this, FORM, DTYPE, p);
        Floats<TAPS> f;
        GN_UNROLL for (int k = 0; k < TAPS; k++) f[k] = taps.along(k);
        Rows<DTYPE, V, UP, DOWN> rows(*this, scaled(patch.gain(), f), p);

        const int begin = p.h * GN_PATCH_ROWS, end = least(begin + GN_PATCH_ROWS, y.height);
        int h = begin - (DOWN == 2 ? 1 : TAPS - 1); /* the first results lack their upper taps */
        auto put = [&](Row<V> row) {
            if (h >= begin && h < end) {
                patch.put(h, COLUMNS * p.w, row.at[0]);
                if (COLUMNS * p.w + 1 < y.width)
                    patch.put(h, COLUMNS * p.w + 1, row.at[1]);
            }
            h++;
        };
        const Row<V> zero = {};
        Row<V> sums[TAPS - 1] = {};
        GN_ROLLED while (h < end)
        {
            float share;
            Row<V> row = rows.next(patch, share);
            Floats<TAPS> w = scaled(share, f);
            if (UP == 2) {
                put(sums[1].plus(w[3], row));
                put(sums[0].plus(w[2], row));
                sums[1] = zero.plus(w[1], row);
                sums[0] = zero.plus(w[0], row);
            } else if (DOWN == 2) {
                Row<V> result = sums[0].plus(w[2], row);
                sums[0] = zero.plus(w[0], row);
                row = rows.next(patch, share);
                put(result.plus(share * f[3], row));
                sums[0] = sums[0].plus(share * f[1], row);
            } else {
                put(sums[2].plus(w[3], row));
                sums[2] = sums[1].plus(w[2], row);
                sums[1] = sums[0].plus(w[1], row);
                sums[0] = zero.plus(w[0], row);
            }
        }
        patch.finish();
    }
};

template <gn_dtype DTYPE, int V, int UP, int DOWN, gn_fir_form FORM = GN_FIR_ALONE>
void slide(cudaStream_t stream, const gn_fir_operands *op)
{
    spread<V>(stream, Filter::patches(op->y.shape), Sliding<DTYPE, UP, DOWN, FORM>{op});
}

template <gn_dtype DTYPE, int V> void slide_alone(cudaStream_t stream, const gn_fir_operands *op)
{
    (op->attrs.fir.up == 2     ? slide<DTYPE, V, 2, 1>
     : op->attrs.fir.down == 2 ? slide<DTYPE, V, 1, 2>
                               : slide<DTYPE, V, 1, 1>)(stream, op);
}

template <gn_dtype DTYPE, int V> void slide_any(cudaStream_t stream, const gn_fir_operands *op)
{
    gn_fir_form form = op->attrs.form;
    (form == GN_FIR_ALONE    ? slide_alone<DTYPE, V>
     : form == GN_FIR_OF_ACT ? slide<DTYPE, V, 1, 1, GN_FIR_OF_ACT>
     : form == GN_FIR_STYLED ? slide<DTYPE, V, 1, 1, GN_FIR_STYLED>
     : op->attrs.fir.up == 2 ? slide<DTYPE, V, 2, 1, GN_FIR_SLOPED>
                             : slide<DTYPE, V, 1, 1, GN_FIR_SLOPED>)(stream, op);
}

} // namespace

void gn_launch_fir_sliding(cudaStream_t stream, const gn_fir_operands *op)
{
    (op->x.dtype == GN_F16          ? slide_any<GN_F16, 8>
     : op->x.dtype == GN_BF16       ? slide_any<GN_BF16, 8>
     : op->x.shape.d[GN_C] % 4 == 0 ? slide_any<GN_F32, 4>
                                    : slide_alone<GN_F32, 1>)(stream, op);
}
