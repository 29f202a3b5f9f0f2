/* filtered.cu: StyleGAN3's filtered lrelu (Karras et al. 2021, appendix D), and its derivatives.
 *
 * A block streams down a strip of the enlarged tensor, 16 channels deep. A thread owns four
 * channels of one column, and holds what both filters need of earlier rows in registers. So no row
 * is worked out twice, and only single rows pass through shared memory. */
#include "cuda/kernels/filtered.cuh"

namespace
{

enum {
    K = GN_STREAM_TAPS,
    FACTOR = GN_STREAM_FACTOR,
    QUADS = 4, /* threads over the channels */
    COLUMNS = 64,
    THREADS = QUADS * COLUMNS,
    FEWEST_ROWS = 32, /* of output in a block, which spends K - 1 more on warming up */
};
using Quad = Floats<4>;
using Phase = Floats<8>; /* the K taps of one phase */
using Row = Quad[COLUMNS + 2 * FACTOR][QUADS];

struct Activation {
    Signs signs;
    float positive, negative, limit;
    bool masks;

    Activation(const gn_filtered *op)
        : signs(op), positive(op->attrs.gain), negative(op->attrs.gain * op->attrs.slope),
          limit(op->attrs.limit), masks(op->masks)
    {
    }

    GN_DEVICE unsigned act(Quad &x) const
    {
        unsigned code = 0;
        GN_UNROLL for (int i = 0; i < 4; i++)
        {
            float y = x[i] * (x[i] > 0 ? positive : negative);
            bool clamped = fabsf(y) >= limit;
            code |= (x[i] > 0 ? 1U << 2 * i : 0) | (clamped ? 2U << 2 * i : 0);
            x[i] = clamped ? copysignf(limit, y) : y;
        }
        return code;
    }
    GN_DEVICE void mask(Quad &x, unsigned code) const
    {
        GN_UNROLL for (int i = 0; i < 4; i++)
        {
            x[i] *= code & 2U << 2 * i ? 0 : code & 1U << 2 * i ? positive : negative;
        }
    }
};

struct Stream {
    Image x, y;
    Taps first, second;
    gn_fir_attrs up, down;
    Activation activation;
    Scaling scaling;
    Divider groups, strips, chunks;
    int columns, rows; /* of output in a block */
};

/* table[column factor + phase][j] is the tap in row phase + j factor. A separable filter has
 * column 0 alone. */
GN_DEVICE void tabulate(Phase *table, const Taps &taps, int factor)
{
    int entries = (taps.separable ? 1 : K * factor) * factor * K;
    for (int i = (int)threadIdx.x; i < entries; i += (int)blockDim.x) {
        int line = i / K, j = i % K, k = line % factor + j * factor;
        table[line][j] = taps.separable ? taps.along(k) : taps.full(k, line / factor);
    }
}

/* A filter in transposed form: sums[j] holds the first j + 1 taps of a result under way. */
struct Pending {
    Quad sums[K] = {};

    GN_DEVICE void advance()
    {
        GN_UNROLL for (int j = K - 1; j > 0; j--) sums[j] = sums[j - 1];
        sums[0] = {};
    }
    GN_DEVICE void add(Phase taps, Quad x)
    {
        GN_UNROLL for (int j = 0; j < K; j++) add_scaled(sums[j], taps[j], x);
    }
};

/* The first filter takes rows of the input. After each, it can give the enlarged rows whose taps
 * end on that one. */
struct SeparableUp {
    enum { LINES = FACTOR };
    Quad rows[K] = {};

    GN_DEVICE void take(const Phase *table, const Row &row, Footing left, int quad)
    {
        Phase taps = table[left.phase];
        GN_UNROLL for (int j = 1; j < K; j++) rows[j - 1] = rows[j];
        rows[K - 1] = {};
        GN_UNROLL for (int j = 0; j < K; j++)
        {
            add_scaled(rows[K - 1], taps[j], row[left.first + j][quad]);
        }
    }
    GN_DEVICE Quad give(const Phase *table, int phase) const
    {
        Phase taps = table[phase];
        Quad sum = {};
        GN_UNROLL for (int j = 0; j < K; j++) add_scaled(sum, taps[j], rows[j]);
        return sum;
    }
};

struct RadialUp { /* by a factor of 2 */
    enum { LINES = K * 2 * 2 };
    Pending even, odd;

    GN_DEVICE void take(const Phase *table, const Row &row, Footing left, int quad)
    {
        even.advance();
        odd.advance();
        GN_ROLLED for (int j = 0; j < K; j++)
        {
            Quad x = row[left.first + j][quad];
            even.add(table[2 * (left.phase + 2 * j)], x);
            odd.add(table[2 * (left.phase + 2 * j) + 1], x);
        }
    }
    GN_DEVICE Quad give(const Phase *, int phase) const
    {
        Quad x;
        GN_UNROLL for (int i = 0; i < 4; i++)
        {
            x[i] = phase ? odd.sums[K - 1][i] : even.sums[K - 1][i];
        }
        return x;
    }
};

/* Hands a row from the threads of the enlarged columns to those of the output's. The columns of one
 * phase lie together, at an odd pitch, so that neither side meets bank conflicts. Two buffers take
 * turns, which saves a second barrier. */
struct Exchange {
    Row *buffers;
    int down, pitch, column, quad, slot, turn = 0;

    GN_DEVICE Exchange(Row *rows, int factor)
        : buffers(rows), down(factor), pitch((COLUMNS + factor - 1) / factor | 1),
          column((int)threadIdx.x / QUADS), quad((int)threadIdx.x % QUADS),
          slot(column % factor * pitch + column / factor)
    {
    }
    GN_DEVICE void share(Quad x)
    {
        turn ^= 1;
        buffers[turn][slot][quad] = x;
        __syncthreads();
    }
    /* What lies under tap phase + j down of this thread's output. */
    GN_DEVICE Quad under(int phase, int j) const
    {
        return buffers[turn][phase * pitch + column + j][quad];
    }
};

/* The second filter takes enlarged rows, and gives an output row after each of phase down - 1.
 * All threads call both functions; `outputs` is whether this one has an output column. */
struct SeparableDown : Pending {
    enum { LINES = FACTOR };

    GN_DEVICE void take(const Phase *table, Exchange &, int phase, Quad x, bool)
    {
        add(table[phase], x);
    }
    GN_DEVICE Quad give(const Phase *table, Exchange &exchange, bool outputs)
    {
        exchange.share(sums[K - 1]);
        Quad sum = {};
        GN_ROLLED for (int phase = 0; outputs && phase < exchange.down; phase++)
        {
            Phase taps = table[phase];
            GN_UNROLL for (int j = 0; j < K; j++)
                add_scaled(sum, taps[j], exchange.under(phase, j));
        }
        return sum;
    }
};

struct RadialDown : Pending {
    enum { LINES = K * FACTOR * FACTOR };

    GN_DEVICE void take(const Phase *table, Exchange &exchange, int phase, Quad x, bool outputs)
    {
        int down = exchange.down;
        exchange.share(x);
        GN_ROLLED for (int across = 0; outputs && across < down; across++)
        {
            GN_UNROLL for (int j = 0; j < K; j++)
            {
                add(table[(across + j * down) * down + phase], exchange.under(across, j));
            }
        }
    }
    GN_DEVICE Quad give(const Phase *, Exchange &, bool)
    {
        return sums[K - 1];
    }
};

/* Applies the activation, or its slope, down one column of the enlarged tensor. */
struct Column {
    const Activation &activation;
    uint8_t *signs; /* of row 0 */
    bool inside;
    unsigned ahead = 0; /* the next row's signs, read early to hide the wait */

    GN_DEVICE Column(const Activation &a, Position p, bool needed)
        : activation(a), inside(needed && (unsigned)p.w < (unsigned)a.signs.width)
    {
        signs = inside && a.signs.at ? a.signs.place(p.n, p.w, p.c) : nullptr;
        prefetch(p.h);
    }
    GN_DEVICE bool holds(int h) const
    {
        return inside && (unsigned)h < (unsigned)activation.signs.height;
    }
    GN_DEVICE void prefetch(int h)
    {
        if (activation.masks && holds(h))
            ahead = signs[h * activation.signs.row_bytes()];
    }
    GN_DEVICE Quad pass(int h, Quad x)
    {
        if (!holds(h)) {
            x = {};
        } else if (activation.masks) {
            activation.mask(x, ahead);
        } else {
            unsigned code = activation.act(x);
            if (signs) /* where strips overlap, both write the same byte */
                signs[h * activation.signs.row_bytes()] = (uint8_t)code;
        }
        prefetch(h + 1);
        return x;
    }
};

template <class T, class Up, class Down> GN_KERNEL(THREADS) stream_kernel(GN_ARGUMENTS Stream s)
{
    __shared__ Phase up_table[Up::LINES], down_table[Down::LINES];
    __shared__ Row inputs[2], enlarged[2];
    const int up = s.up.up, down = s.down.down;
    tabulate(up_table, s.first, up);
    tabulate(down_table, s.second, down);

    Exchange exchange(enlarged, down);
    const int column = exchange.column, quad = exchange.quad;
    int n = (int)blockIdx.x;
    const int c = (s.groups.peel(n) * QUADS + quad) * 4;
    const int out_left = s.strips.peel(n) * s.columns, out_top = s.chunks.peel(n) * s.rows;
    const int out_bottom = least(out_top + s.rows, s.y.height);
    const int left = out_left * down - s.down.pad, span = (s.columns + K - 1) * down;
    const int in_left = Footing(left - s.up.pad, up).first;
    const int in_right = Footing(left + span - 1 - s.up.pad, up).first + K;
    const bool deep = c < s.x.channels, reads = deep && in_left + column < in_right;
    const bool outputs = s.y.at && deep && column < s.columns && out_left + column < s.y.width;
    Footing mine(left + least(column, span - 1) - s.up.pad, up);
    mine.first -= in_left;

    auto fetch = [&](int h) {
        return reads && s.x.holds(h, in_left + column)
                   ? read<T, 4>(s.x.at, s.x.index(n, h, in_left + column, c))
                   : Stored<T, 4>{};
    };
    int h = out_top * down - s.down.pad, out_h = out_top - (K - 1), down_phase = 0;
    Footing top(h - s.up.pad, up);
    Column activation(s.activation, {n, h, left + column, c}, deep && column < span);
    Up first;
    Down second;
    Stored<T, 4> ahead = fetch(top.first);
    const Quad before = scaled(s.up.gain, s.scaling.before<4>(n, c));
    const Quad bias = scaled(s.up.gain, s.scaling.bias<4>(c));
    const Quad after = scaled(s.down.gain, s.scaling.after<4>(n, c));

    GN_ROLLED for (int taken = 1, up_phase = top.phase; out_h < out_bottom; taken++)
    {
        bool pads = !s.x.holds(top.first + taken - 1, in_left + column);
        inputs[taken % 2][column][quad] =
            pads ? Quad{} : affine(ahead.get(s.x.dtype), before, bias);
        ahead = fetch(top.first + taken);
        __syncthreads();
        first.take(up_table, inputs[taken % 2], mine, quad);
        if (taken < K)
            continue;
        GN_ROLLED for (; up_phase >= 0 && out_h < out_bottom; up_phase--, h++)
        {
            Quad x = activation.pass(h, first.give(up_table, up_phase));
            second.take(down_table, exchange, down_phase, x, outputs);
            if (++down_phase < down)
                continue;
            if (out_h >= out_top) {
                Quad y = affine(second.give(down_table, exchange, outputs), after, {});
                if (outputs)
                    write<T>(s.y.at, s.y.dtype, s.y.index(n, out_h, out_left + column, c), y);
            }
            second.advance();
            down_phase = 0;
            out_h++;
        }
        up_phase = up - 1;
    }
}

template <class T> void stream_op(cudaStream_t stream, const gn_filtered *op)
{
    gn_shape y = op->y.shape;
    int down = op->attrs.second.down;
    int margin = op->attrs.first.up == 1 ? K - 1 : 0; /* threads that only fetch */
    int64_t strips = ceil_div(y.d[GN_W], (COLUMNS - margin) / down - (K - 1));
    int64_t columns = ceil_div(y.d[GN_W], strips), groups = ceil_div(y.d[GN_C], 4 * QUADS);
    int64_t wanted = ceil_div(GN_BUSY_BLOCKS, y.d[GN_N] * groups * strips);
    int64_t rows = ceil_div(y.d[GN_H], most<int64_t>(least(wanted, y.d[GN_H] / FEWEST_ROWS), 1));
    int64_t chunks = ceil_div(y.d[GN_H], rows);
    int64_t span = (columns + K - 1) * down, fetched = ceil_div(span - 1, op->attrs.first.up) + K;
    int threads = GN_WARP * (int)ceil_div(most(span, fetched) * QUADS, GN_WARP);

    Taps first(op->first, op->attrs.first), second(op->second, op->attrs.second);
    auto kernel = !first.separable    ? stream_kernel<T, RadialUp, SeparableDown>
                  : !second.separable ? stream_kernel<T, SeparableUp, RadialDown>
                                      : stream_kernel<T, SeparableUp, SeparableDown>;
    launch(stream, kernel, y.d[GN_N] * groups * strips * chunks, threads,
           Stream{op->x, op->y, first, second, op->attrs.first, op->attrs.second, op, op, groups,
                  strips, chunks, (int)columns, (int)rows});
}

struct Prescale {
    Image x, y;
    Scaling scaling;

    template <int V> GN_DEVICE void at(Position p) const
    {
        y.put(p, affine(x.get<V>(p.n, p.h, p.w, p.c), scaling.before<V>(p.n, p.c),
                        scaling.bias<V>(p.c)));
    }
};

/* The activation and the last factor, on an enlarged tensor in scratch. */
struct InPlace {
    Image middle;
    Activation activation;
    Scaling scaling;

    template <int V> GN_DEVICE void at(Position p) const
    {
        float *values = (float *)middle.at + middle.index(p.n, p.h, p.w, p.c);
        Quad x;
        GN_UNROLL for (int i = 0; i < V; i++) x[i] = p.c + i < middle.channels ? values[i] : 0;
        x = affine(Column(activation, p, true).pass(p.h, x), scaling.after<4>(p.n, p.c), {});
        GN_UNROLL for (int i = 0; i < V; i++)
        {
            if (p.c + i < middle.channels)
                values[i] = x[i];
        }
    }
};

} // namespace

void gn_launch_filtered(cudaStream_t stream, const gn_filtered *op, gn_filtered_route route,
                        void *scratch)
{
    gn_view middle = {scratch, route.middle, GN_F32};
    void *rest = (char *)scratch + route.fir_at;
    gn_view x = op->x;
    if (op->scaling.before) {
        x = {(char *)scratch + route.scaled_at, x.shape, GN_F32};
        spread<1>(stream, x.shape, Prescale{op->x, x, op});
    }
    gn_launch_fir(stream, x, op->first, op->attrs.first, middle, rest);
    spread<4>(stream, middle.shape, InPlace{middle, op, op});
    if (op->y.at)
        gn_launch_fir(stream, middle, op->second, op->attrs.second, op->y, rest);
}

void gn_launch_filtered_streaming(cudaStream_t stream, const gn_filtered *op)
{
    (op->x.dtype == GN_F32 ? stream_op<float> : stream_op<Half>)(stream, op);
}
