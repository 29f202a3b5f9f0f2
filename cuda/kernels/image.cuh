/* image.cuh: kernels in which each thread works out one vector of the output, by gathering. */
#ifndef GN_CUDA_KERNELS_IMAGE_CUH
#define GN_CUDA_KERNELS_IMAGE_CUH

#include "cuda/kernels/bundle.cuh"

struct Position {
    int n, h, w, c;
};

struct Image {
    void *at;
    gn_dtype dtype;
    int height, width, channels;
    int64_t sample;

    Image(gn_view view)
        : at(view.at), dtype(view.dtype), height((int)view.shape.d[GN_H]),
          width((int)view.shape.d[GN_W]), channels((int)view.shape.d[GN_C]),
          sample((int64_t)height * width * channels)
    {
    }

    GN_DEVICE bool holds(int h, int w) const
    {
        return (unsigned)h < (unsigned)height && (unsigned)w < (unsigned)width;
    }
    GN_DEVICE int64_t index(int n, int h, int w, int c) const
    {
        return n * sample + ((h * width + w) * channels + c);
    }
    template <int V> GN_DEVICE Floats<V> get(int n, int h, int w, int c) const
    {
        return load<V>(at, dtype, index(n, h, w, c));
    }
    template <int V> GN_DEVICE void put(Position p, Floats<V> value) const
    {
        store(at, dtype, index(p.n, p.h, p.w, p.c), value);
    }
};

/* A thread for every `width` channels of every pixel. */
struct Spread {
    enum { THREADS = 128 };
    Divider blocks, vectors, columns;
    int rows, width;

    Spread(gn_shape shape, int channels_each)
        : vectors(ceil_div(shape.d[GN_C], channels_each)), columns(shape.d[GN_W]),
          rows((int)shape.d[GN_H]), width(channels_each)
    {
        blocks = ceil_div((int64_t)rows * columns.by * vectors.by, THREADS);
    }

    /* False for a thread beyond the end. */
    GN_DEVICE bool place(Position &p, int block = (int)blockIdx.x) const
    {
        p.n = block;
        p.h = blocks.peel(p.n) * THREADS + (int)threadIdx.x;
        p.c = vectors.peel(p.h) * width;
        p.w = columns.peel(p.h);
        return p.h < rows;
    }
};

template <class Op> struct SpreadOp {
    Spread spread;
    Op op;
};

template <class Op, int V> GN_KERNEL(Spread::THREADS) spread_kernel(GN_ARGUMENTS SpreadOp<Op> args)
{
    Position p;
    if (args.spread.place(p))
        args.op.template at<V>(p);
}

template <class Op, int V> GN_KERNEL(Spread::THREADS) spreads_kernel(GN_ARGUMENTS Bundle bundle)
{
    Share share(bundle);
    const SpreadOp<Op> &job = share.of<SpreadOp<Op>>(bundle);
    Position p;
    if (job.spread.place(p, share.block))
        job.op.template at<V>(p);
}

/* Calls op.at<V>(position) for every V channels of `shape`. */
template <int V, class Op> void spread(cudaStream_t stream, gn_shape shape, Op op)
{
    SpreadOp<Op> args = {Spread(shape, V), op};
    launch(stream, spread_kernel<Op, V>, shape.d[GN_N] * args.spread.blocks.by, Spread::THREADS,
           args);
}

/* The same for several ops in one launch. */
template <int V, class Op, int MOST = GN_MAX_BUNDLE> struct Spreads {
    Bundle bundle = {};

    void add(gn_shape shape, Op op)
    {
        static_assert(MOST * sizeof(SpreadOp<Op>) <= GN_BUNDLE_BYTES, "all must fit");
        SpreadOp<Op> job = {Spread(shape, V), op};
        bundle.add(shape.d[GN_N] * job.spread.blocks.by, job);
    }
    void launch_on(cudaStream_t stream) const
    {
        launch(stream, spreads_kernel<Op, V>, bundle.blocks(), Spread::THREADS, bundle);
    }
};

template <class Op> void spread_vectors(cudaStream_t stream, gn_shape shape, Op op)
{
    if (shape.d[GN_C] % 8 == 0)
        spread<8>(stream, shape, op);
    else
        spread<1>(stream, shape, op);
}

/* Where index i of an axis of `length` comes from, once mirrored about either end. */
GN_DEVICE int mirrored(int i, int length)
{
    return i < 0 ? -i : i >= length ? 2 * (length - 1) - i : i;
}

/* The indices that come from i: number 0 is itself. False if mirror 1 or 2 gives i again. */
GN_DEVICE bool mirror_image(int i, int length, int number, int &image)
{
    image = number == 0 ? i : number == 1 ? -i : 2 * (length - 1) - i;
    return number == 0 || image != i;
}

/* With `up` - 1 zeros behind each pixel, a filter that starts at `start` first meets pixel `first`,
 * under tap `phase`; then every `up`-th tap meets the next. */
struct Footing {
    int first, phase;

    GN_DEVICE Footing(int start, int up)
    {
        first = up == 1 ? start : start > 0 ? (start + up - 1) / up : start / up;
        phase = first * up - start;
    }
};

struct Taps {
    const float *at;
    int count, flip, separable;

    Taps(gn_view taps, gn_fir_attrs attrs)
        : at((const float *)taps.at), count((int)taps.shape.d[GN_W]), flip(attrs.flip),
          separable(gn_taps_are_separable(taps.shape))
    {
    }

    /* Both are 0 beyond the last tap. */
    GN_DEVICE float along(int k) const
    {
        return k < count ? at[flip ? count - 1 - k : k] : 0;
    }
    GN_DEVICE float full(int ky, int kx) const
    {
        int k = ky * count + kx;
        return ky < count && kx < count ? at[flip ? count * count - 1 - k : k] : 0;
    }
};

#endif
