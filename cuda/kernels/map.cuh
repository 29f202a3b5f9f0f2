/* map.cuh: the parts of a map's kernel, for the interpreter and for the generated code. */
#ifndef GN_CUDA_KERNELS_MAP_CUH
#define GN_CUDA_KERNELS_MAP_CUH

#include "cuda/kernels/walk.cuh"

struct Map {
    Walk walk;
    Divider columns;
    gn_map_operands op;
};

struct gn_compiled_map {
    const char *signature;
    void (*kernel)(Map);
};

/* From the generated file, sorted by signature. */
extern const gn_compiled_map gn_compiled_maps[];
extern const int gn_compiled_map_count;

struct MapWalker : Walker {
    const Divider &columns;
    int h = 0, w = 0;

    GN_DEVICE MapWalker(const Map &map) : Walker(map.walk), columns(map.columns)
    {
    }
    GN_DEVICE bool step(int number)
    {
        bool works = Walker::step(number);
        h = pixel;
        w = columns.peel(h);
        return works;
    }
    GN_DEVICE int64_t index_in(const gn_map_source &in) const
    {
        return in.origin + n * in.sample_stride +
               (h * in.row_stride + w * in.column_stride + c * in.channel_stride);
    }
    GN_DEVICE bool inside(const gn_map_source &in) const
    {
        return n >= in.low[GN_N] && n < in.high[GN_N] && h >= in.low[GN_H] && h < in.high[GN_H] &&
               w >= in.low[GN_W] && w < in.high[GN_W] && c >= in.low[GN_C] && c < in.high[GN_C];
    }
};

template <class T, int V, bool WINDOWED>
GN_DEVICE Stored<T, V> fetch(const gn_map_source &in, const MapWalker &at)
{
    return !WINDOWED || at.inside(in) ? read<T, V>(in.at, at.index_in(in)) : Stored<T, V>{};
}

template <gn_fn FN>
GN_DEVICE float apply(const gn_map_step &step, float x = 0, float y = 0, float z = 0)
{
    return gn_apply({FN, step.function.a, step.function.b, step.function.c}, x, y, z);
}

template <class T, int V> GN_DEVICE void put(const gn_sink &out, const Walker &at, Floats<V> x)
{
    if (sizeof(T) == sizeof(float) && out.accumulate)
        add_scaled(x, 1, read<float, V>(out.at, at.index()).get(GN_F32));
    write<T>(out.at, out.dtype, at.index(), x);
}

GN_DEVICE void put_sum(const gn_sink &out, int64_t index, float sum)
{
    float *place = (float *)out.at + index;
    *place = out.accumulate ? *place + sum : sum;
}

/* Parts are [N, chunks, C] and [N, pixels, tiles]: the output itself if there is one part. */
template <bool MAXIMUM, int V>
GN_DEVICE void put_over_pixels(const gn_sink &out, const Walker &at, Floats<V> x)
{
    int64_t part = ((int64_t)at.n * at.walk.chunks + at.chunk) * at.walk.channels;
    over_rows<MAXIMUM>(at, x, [&](int c, float sum) { put_sum(out, part + c, sum); });
}

template <bool MAXIMUM>
GN_DEVICE void put_over_channels(const gn_sink &out, const Walker &at, float x)
{
    x = over_lanes<MAXIMUM>(at, x);
    if (at.lane == 0 && at.has_pixel())
        put_sum(out, at.flat_pixel() * at.walk.tiles + at.tile, x);
}

template <int V> GN_DEVICE Floats<V> repeated(float x)
{
    Floats<V> all;
    GN_UNROLL for (int i = 0; i < V; i++) all[i] = x;
    return all;
}

#endif
