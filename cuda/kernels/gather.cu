/* gather.cu: ops that move elements: windows, mirrors, pools, shifts, permutations and weights. */
#include "cuda/kernels/image.cuh"

namespace
{

/* The output's channels come in vectors. The input's need not. */
struct Window {
    Image x, y;
    int row, column;

    template <int V> GN_DEVICE void at(Position p) const
    {
        Floats<V> value = {};
        if (x.holds(p.h + row, p.w + column)) {
            GN_UNROLL for (int i = 0; i < V; i++)
            {
                if (p.c + i < x.channels)
                    value[i] = x.get<1>(p.n, p.h + row, p.w + column, p.c + i)[0];
            }
        }
        y.put(p, value);
    }
};

struct Reflect {
    Image x, y;

    template <int V> GN_DEVICE void at(Position p) const
    {
        int h = mirrored(p.h - (y.height - x.height) / 2, x.height);
        int w = mirrored(p.w - (y.width - x.width) / 2, x.width);
        store_any(y.at, y.dtype, y.index(p.n, p.h, p.w, p.c),
                  load_any<V>(x.at, x.dtype, x.index(p.n, h, w, p.c)));
    }
};

struct Fold {
    Image y, x;

    template <int V> GN_DEVICE void at(Position p) const
    {
        int top = (y.height - x.height) / 2, left = (y.width - x.width) / 2, h, w;
        Floats<V> sum = {};
        GN_ROLLED for (int i = 0; i < 3; i++)
        {
            if (!mirror_image(p.h, x.height, i, h) || !y.holds(h + top, 0))
                continue;
            for (int j = 0; j < 3; j++)
                if (mirror_image(p.w, x.width, j, w) && y.holds(0, w + left))
                    add_scaled(sum, 1, y.get<V>(p.n, h + top, w + left, p.c));
        }
        x.put(p, sum);
    }
};

/* For each channel, the window's first largest key, and its place there as (row << shift) + column.
 */
template <int V> struct Winners {
    Floats<V> best = {};
    Vector<int, V> place;
    int shift;

    GN_DEVICE Winners(const Image &key, gn_pool_attrs pool, Position p, bool found)
        : shift(found || pool.size <= 16 ? 4 : 16)
    {
        if (found) { /* by an earlier pool, so that the key is their bytes */
            auto bytes = read<uint8_t, V>(key.at, key.index(p.n, p.h, p.w, p.c));
            GN_UNROLL for (int i = 0; i < V; i++) place[i] = bytes.raw[i];
            return;
        }
        int top = p.h * pool.stride - pool.pad, left = p.w * pool.stride - pool.pad;
        int bottom = least(top + pool.size, key.height), right = least(left + pool.size, key.width);
        GN_UNROLL for (int i = 0; i < V; i++) place[i] = -1;
        for (int h = most(top, 0); h < bottom; h++) {
            GN_ROLLED for (int w = most(left, 0); w < right; w++)
            {
                Floats<V> value = key.get<V>(p.n, h, w, p.c);
                GN_UNROLL for (int i = 0; i < V; i++)
                {
                    if (place[i] < 0 || value[i] > best[i]) {
                        best[i] = value[i];
                        place[i] = ((h - top) << shift) + (w - left);
                    }
                }
            }
        }
    }
};

struct Pool {
    Image values, key, y;
    gn_pool_attrs pool;

    template <int V> GN_DEVICE void at(Position p) const
    {
        Winners<V> winners(key, pool, p, key.dtype == GN_U8);
        Floats<V> value;
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            unsigned row = (unsigned)winners.place[i] >> winners.shift,
                     column = winners.place[i] - (row << winners.shift);
            int h = p.h * pool.stride - pool.pad + (int)row;
            int w = p.w * pool.stride - pool.pad + (int)column;
            bool inside = most(row, column) < (unsigned)pool.size && values.holds(h, w);
            value[i] = inside ? values.get<1>(p.n, h, w, p.c + i)[0] : 0;
        }
        y.put(p, value);
    }
};

struct MaxPool {
    Image x, y;
    gn_fused_pool_attrs attrs;
    const float *bias; /* or NULL */
    uint8_t *places;   /* likewise */

    template <int V> GN_DEVICE void at(Position p) const
    {
        Winners<V> winners(x, attrs.pool, p, false);
        Vector<uint8_t, V> bytes;
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            bytes[i] = (uint8_t)winners.place[i];
            if (bias)
                winners.best[i] = gn_act_of(winners.best[i] + bias[p.c + i], attrs.act.a,
                                            attrs.act.b, attrs.act.c);
        }
        if (y.at)
            y.put(p, winners.best);
        if (places)
            *(Vector<uint8_t, V> *)(places + y.index(p.n, p.h, p.w, p.c)) = bytes;
    }
};

template <bool BYTES> struct Unpooling {
    Image y, key, x;
    gn_pool_attrs pool;

    GN_DEVICE int first_window(int i) const
    {
        return most(i + pool.pad - pool.size + pool.stride, 0) / pool.stride;
    }

    template <int V> GN_DEVICE void at(Position p) const
    {
        int last_h = least((p.h + pool.pad) / pool.stride, y.height - 1);
        int last_w = least((p.w + pool.pad) / pool.stride, y.width - 1);
        Floats<V> sum = {};
        for (int h = first_window(p.h); h <= last_h; h++) {
            GN_ROLLED for (int w = first_window(p.w); w <= last_w; w++)
            {
                Winners<V> winners(key, pool, {p.n, h, w, p.c}, BYTES);
                int here = ((p.h + pool.pad - h * pool.stride) << winners.shift) + p.w + pool.pad -
                           w * pool.stride;
                Floats<V> value = y.get<V>(p.n, h, w, p.c);
                GN_UNROLL for (int i = 0; i < V; i++)
                {
                    sum[i] += winners.place[i] == here ? value[i] : 0;
                }
            }
        }
        x.put(p, sum);
    }
};

struct Shift {
    Image x, y;
    const float *moves;
    bool wrap;

    template <int V> GN_DEVICE void at(Position p) const
    {
        const float *move = moves + 3 * p.n;
        int h = p.h + (int)move[0], w = (int)move[2] * p.w + (int)move[1];
        if (wrap) {
            h = (h % x.height + x.height) % x.height;
            w = (w % x.width + x.width) % x.width;
        }
        Floats<V> value = {};
        if (x.holds(h, w))
            value = load_any<V>(x.at, x.dtype, x.index(p.n, h, w, p.c));
        store_any(y.at, y.dtype, y.index(p.n, p.h, p.w, p.c), value);
    }
};

struct Random {
    const float *places;
    const uint32_t *clock;
    const float *band;
    gn_random_attrs attrs;
    float *y;
    int64_t sample;

    template <int V> GN_DEVICE void at(Position p) const
    {
        float draws[V];
        uint32_t quad = attrs.band_quads ? attrs.band_quads * (uint32_t)*band : 0;
        gn_draw(clock, attrs.stream, (uint32_t)places[p.n], quad + p.c / V, attrs.normal, draws);
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            if (p.c + i < sample)
                y[p.n * sample + p.c + i] = draws[i];
        }
    }
};

/* Positions are those of the packed weights, (o, ky, kx, i). */
struct Pack {
    const float *w;
    Image packed;
    int outputs, inputs;
    float gain;

    template <int V> GN_DEVICE void at(Position p) const
    {
        int taps = packed.height * packed.width;
        int64_t index = ((int64_t)p.n * inputs + p.c) * taps + p.h * packed.width + p.w;
        Floats<V> value;
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            value[i] = p.n < outputs && p.c + i < inputs ? gain * w[index + i * taps] : 0;
        }
        if (packed.channels % V == 0) {
            packed.put(p, value);
            return;
        }
        GN_UNROLL for (int i = 0; i < V; i++) /* groups are not padded */
        {
            if (p.c + i < packed.channels)
                packed.put<1>({p.n, p.h, p.w, p.c + i}, {{value[i]}});
        }
    }
};

/* Positions are those of the plain weights, (o, 0, i, tap). */
struct Unpack {
    Image packed;
    int inputs;
    gn_sink sink;

    template <int V> GN_DEVICE void at(Position p) const
    {
        int64_t index = ((int64_t)p.n * inputs + p.w) * (packed.height * packed.width) + p.c;
        deliver(sink, index, packed.get<1>(p.n, 0, p.c, p.w)[0]);
    }
};

/* The output's first axis is the sample, and the others are flattened into the channels. */
template <class T> struct Permute {
    const T *x;
    T *y;
    int64_t sample, strides[GN_PERMUTE_RANK];
    Divider lengths[GN_PERMUTE_RANK];

    template <int V> GN_DEVICE void at(Position p) const
    {
        int64_t index = p.n * strides[0];
        int rest = p.c;
        GN_UNROLL for (int axis = GN_PERMUTE_RANK - 1; axis > 0; axis--)
        {
            index += lengths[axis].peel(rest) * strides[axis];
        }
        y[p.n * sample + p.c] = x[index];
    }
};

template <class T> void permute(cudaStream_t stream, const gn_operands *ops, int count)
{
    Spreads<1, Permute<T>, GN_MOST_PERMUTES> all;
    for (const gn_operands *job = ops; job < ops + count; job++) {
        const gn_permute_attrs *attrs = &job->attrs.permute;
        int64_t strides[GN_PERMUTE_RANK], elements = 1;
        for (int axis = GN_PERMUTE_RANK - 1; axis >= 0; axis--) {
            strides[axis] = elements;
            elements *= attrs->dims[axis];
        }
        int64_t samples = attrs->dims[attrs->order[0]];
        Permute<T> op = {(const T *)job->in[0].at, (T *)job->out.at, elements / samples, {}, {}};
        for (int axis = 0; axis < GN_PERMUTE_RANK; axis++) {
            op.strides[axis] = strides[attrs->order[axis]];
            op.lengths[axis] = attrs->dims[attrs->order[axis]];
        }
        all.add(gn_nhwc(samples, 1, 1, op.sample), op);
    }
    all.launch_on(stream);
}

} // namespace

void gn_launch_window(cudaStream_t stream, gn_view x, int64_t row, int64_t column, gn_view y)
{
    Window op = {x, y, (int)row, (int)column};
    if (y.shape.d[GN_C] % 8 == 4)
        spread<4>(stream, y.shape, op);
    else
        spread_vectors(stream, y.shape, op);
}

void gn_launch_reflect(cudaStream_t stream, const gn_operands *op)
{
    spread_vectors(stream, op->out.shape, Reflect{op->in[0], op->out});
}

void gn_launch_fold(cudaStream_t stream, const gn_operands *op)
{
    spread_vectors(stream, op->out.shape, Fold{op->in[0], op->out});
}

void gn_launch_pool(cudaStream_t stream, const gn_operands *op)
{
    const gn_fused_pool_attrs &attrs = op->attrs.fused_pool;
    const float *bias = attrs.act.fn == GN_FN_ACT ? (const float *)op->in[1].at : nullptr;
    if (attrs.own_key)
        spread_vectors(stream, op->out.shape,
                       MaxPool{op->in[0], op->out, attrs, bias, (uint8_t *)op->second_out});
    else
        spread_vectors(stream, op->out.shape, Pool{op->in[0], op->in[1], op->out, op->attrs.pool});
}

void gn_launch_unpool(cudaStream_t stream, const gn_operands *op)
{
    if (op->in[1].dtype == GN_U8)
        spread_vectors(stream, op->out.shape,
                       Unpooling<true>{op->in[0], op->in[1], op->out, op->attrs.pool});
    else
        spread_vectors(stream, op->out.shape,
                       Unpooling<false>{op->in[0], op->in[1], op->out, op->attrs.pool});
}

void gn_launch_shift(cudaStream_t stream, const gn_operands *op)
{
    spread_vectors(
        stream, op->out.shape,
        Shift{op->in[0], op->out, (const float *)op->in[1].at, op->attrs.shift.wrap != 0});
}

void gn_launch_randoms(cudaStream_t stream, const gn_operands *ops, int count)
{
    Spreads<4, Random> all;
    for (const gn_operands *op = ops; op < ops + count; op++) {
        int64_t samples = op->out.shape.d[GN_N], sample = gn_elements(op->out.shape) / samples;
        all.add(gn_nhwc(samples, 1, 1, sample),
                Random{(const float *)op->in[0].at, (const uint32_t *)op->in[1].at,
                       (const float *)op->in[2].at, op->attrs.random, (float *)op->out.at, sample});
    }
    all.launch_on(stream);
}

void gn_launch_random(cudaStream_t stream, const gn_operands *op)
{
    gn_launch_randoms(stream, op, 1);
}

void gn_launch_packs(cudaStream_t stream, const gn_pack_job *jobs, int count)
{
    Spreads<4, Pack> all;
    for (const gn_pack_job *job = jobs; job < jobs + count; job++)
        all.add(job->packed.shape, Pack{(const float *)job->w.at, job->packed,
                                        (int)job->w.shape.d[0], (int)job->w.shape.d[1], job->gain});
    all.launch_on(stream);
}

void gn_launch_unpacks(cudaStream_t stream, const gn_unpack_job *jobs, int count)
{
    Spreads<1, Unpack> all;
    for (const gn_unpack_job *job = jobs; job < jobs + count; job++) {
        const int64_t *w = job->w.d;
        all.add(gn_nhwc(w[0], 1, w[1], w[2] * w[3]), Unpack{job->packed, (int)w[1], job->sink});
    }
    all.launch_on(stream);
}

void gn_launch_permutes(cudaStream_t stream, const gn_operands *ops, int count)
{
    int64_t bytes = gn_dtype_bytes(ops->out.dtype);
    auto copy = bytes == 4 ? permute<uint32_t> : bytes == 2 ? permute<uint16_t> : permute<uint8_t>;
    copy(stream, ops, count);
}

void gn_launch_permute(cudaStream_t stream, const gn_operands *op)
{
    gn_launch_permutes(stream, op, 1);
}
