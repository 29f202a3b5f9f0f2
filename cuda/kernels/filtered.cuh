/* filtered.cuh: what the variants of the filtered lrelu share. */
#ifndef GN_CUDA_KERNELS_FILTERED_CUH
#define GN_CUDA_KERNELS_FILTERED_CUH

#include "cuda/kernels/image.cuh"

/* Signs come in tiles of 16 columns by 16 channels: [N, ceil(C / 16), height, ceil(width / 16)]
 * of them. A tile has 4 quads of channels, and for each a byte for columns 0, 1, 8, 9, 2, 3, 10
 * and so on, so that a lane of a tensor core finds its four columns in one word. Bit 2 i of a byte
 * says that channel i of the quad was positive, and bit 2 i + 1 that it was clamped. */
struct Signs {
    enum { SIDE = 16, TILE_BYTES = 64 };
    uint8_t *at; /* or NULL */
    int height, width, tiles, groups;

    Signs(const gn_filtered *op)
        : at(op->signs), height(op->attrs.height), width(op->attrs.width),
          tiles((int)ceil_div(width, SIDE)), groups((int)ceil_div(op->x.shape.d[GN_C], SIDE))
    {
    }

    GN_DEVICE int row_bytes() const
    {
        return tiles * TILE_BYTES;
    }
    /* In row 0. */
    GN_DEVICE uint8_t *place(int n, int w, int c) const
    {
        return at + (int64_t)(n * groups + c / SIDE) * height * row_bytes() +
               ((w >> 4) * TILE_BYTES + c % SIDE / 4 * SIDE + (w & 6) * 2 + (w & 8) / 4 + (w & 1));
    }
};

/* The op's optional factors and terms, which are neutral past the last channel too. */
struct Scaling {
    gn_filtered_scaling given;
    int channels;

    Scaling(const gn_filtered *op) : given(op->scaling), channels((int)op->x.shape.d[GN_C])
    {
    }

    template <int V> GN_DEVICE Floats<V> row(const float *from, int n, int c, float neutral) const
    {
        Floats<V> x;
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            x[i] = from && c + i < channels ? from[n * channels + c + i] : neutral;
        }
        return x;
    }
    template <int V> GN_DEVICE Floats<V> before(int n, int c) const
    {
        return row<V>(given.before, n, c, 1);
    }
    template <int V> GN_DEVICE Floats<V> bias(int c) const
    {
        return row<V>(given.bias, 0, c, 0);
    }
    template <int V> GN_DEVICE Floats<V> after(int n, int c) const
    {
        return row<V>(given.after, n, c, 1);
    }
};

#endif
