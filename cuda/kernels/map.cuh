/* map.cuh: the parts of a map's kernel, for the interpreter and for the generated code. */
#ifndef GN_CUDA_KERNELS_MAP_CUH
#define GN_CUDA_KERNELS_MAP_CUH

#include "cuda/kernels/bundle.cuh"
#include "cuda/kernels/walk.cuh"

struct alignas(8) MapHead {
    Walk walk;
    Divider columns;
    int adds_parts;
};

static_assert(sizeof(MapHead) == GN_MAP_HEAD_BYTES &&
                  sizeof(gn_map_source) == GN_MAP_SOURCE_BYTES &&
                  sizeof(gn_map_sink) == GN_MAP_SINK_BYTES,
              "the plan counts how many jobs fit a bundle");

/* A generated kernel's job is a head, the sources, the sinks, and the steps that have constants. */
struct MapJob {
    Share share;
    const MapHead &head;
    const gn_map_source *in;
    const gn_map_sink *out;
    const gn_function *constants;

    GN_DEVICE MapJob(const Bundle &bundle, Share own, int inputs, int outputs)
        : share(own), head(*(const MapHead *)(bundle.jobs + own.job * bundle.job_bytes)),
          in((const gn_map_source *)(&head + 1)), out((const gn_map_sink *)(in + inputs)),
          constants((const gn_function *)(out + outputs))
    {
    }
};

/* From the generated file, sorted by signature. */
extern const gn_compiled_map gn_compiled_maps[];
extern const int gn_compiled_map_count;

struct MapWalker : Walker {
    const Divider &columns;
    int h = 0, w = 0;

    GN_DEVICE MapWalker(const MapHead &head, Share share)
        : Walker(head.walk, share.block), columns(head.columns)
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
GN_DEVICE float apply(const gn_function &f, float x = 0, float y = 0, float z = 0)
{
    return gn_apply({FN, f.a, f.b, f.c}, x, y, z);
}

template <int V> GN_DEVICE Floats<V> repeated(float x)
{
    Floats<V> all;
    GN_UNROLL for (int i = 0; i < V; i++) all[i] = x;
    return all;
}

template <class T, int V> GN_DEVICE void put(const gn_map_sink &out, const Walker &at, Floats<V> x)
{
    if (!out.at)
        return;
    if (sizeof(T) == sizeof(float) && out.accumulate)
        add_scaled(x, 1, read<float, V>(out.at, at.index()).get(GN_F32));
    write<T>(out.at, out.dtype, at.index(), x);
}

GN_DEVICE void put_total(const gn_map_sink &out, int64_t index, float sum)
{
    float *place = (float *)out.at + index;
    *place = out.accumulate ? *place + sum : sum;
}

GN_DEVICE void put_sum(const gn_map_sink &out, int64_t index, float sum)
{
    if (out.parts)
        out.parts[index] = sum;
    else if (out.at)
        put_total(out, index, sum);
}

/* Parts are [N, chunks, C] and [N, pixels, tiles]: the output itself if there is one part. */
template <bool MAXIMUM, int V>
GN_DEVICE void put_over_pixels(const gn_map_sink &out, const Walker &at, Floats<V> x)
{
    int64_t part = ((int64_t)at.n * at.walk.chunks + at.chunk) * at.walk.channels;
    over_rows<MAXIMUM>(at, x, [&](int c, float sum) { put_sum(out, part + c, sum); });
}

template <bool MAXIMUM>
GN_DEVICE void put_over_channels(const gn_map_sink &out, const Walker &at, float x)
{
    x = over_lanes<MAXIMUM>(at, x);
    if (at.lane == 0 && at.has_pixel())
        put_sum(out, at.flat_pixel() * at.walk.tiles + at.tile, x);
}

/* The block takes the chunks' parts as it took pixels. */
template <int V> GN_DEVICE void add_chunks(const gn_map_sink &out, const Walker &at, bool works)
{
    const Walk &walk = at.walk;
    const float *parts = out.parts + (int64_t)at.n * walk.chunks * walk.channels + at.c;
    auto join = [&](float a, float b) { return out.maximum ? combine<true>(a, b) : a + b; };
    Floats<V> sum = repeated<V>(out.maximum ? -INFINITY : 0);
    _Pragma("unroll 4") for (int chunk = works ? at.row : walk.chunks; chunk < walk.chunks;
                             chunk += walk.down)
    {
        Floats<V> part = read<float, V>(parts, (int64_t)chunk * walk.channels).get(GN_F32);
        GN_UNROLL for (int i = 0; i < V; i++) sum[i] = join(sum[i], part[i]);
    }
    join_rows(at, sum, join, [&](int c, float total) {
        put_total(out, (int64_t)at.n * walk.channels + c, total);
    });
}

/* Ends the sums over the pixels, unless a second launch does. All threads call it. */
template <int V>
GN_DEVICE void add_parts(const MapHead &head, Share share, const gn_map_sink *out, int outputs)
{
    Walker at(head.walk, share.block);
    if (!head.adds_parts || !arrives_last(share, at.n * at.walk.tiles + at.tile, at.walk.chunks))
        return;
    bool works = at.turn(0) && at.row < at.walk.down;
    GN_ROLLED for (int o = 0; o < outputs; o++)
    {
        if (out[o].parts)
            add_chunks<V>(out[o], at, works);
    }
}

#endif
