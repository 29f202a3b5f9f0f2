/* filtered_mma.cuh: the two filters of filtered_mma.cu, as products with Toeplitz matrices. */
#ifndef GN_CUDA_KERNELS_FILTERED_MMA_CUH
#define GN_CUDA_KERNELS_FILTERED_MMA_CUH

#include "cuda/kernels/filtered.cuh"
#include "cuda/kernels/ptx.cuh"

namespace toeplitz
{

enum { K = GN_STREAM_TAPS, TILE = Signs::SIDE, RING = 8 };
enum Mode { ACT, ACT_AND_SIGNS, MASK };

struct Strips {
    Image x, y;
    Taps first, second;
    Signs signs;
    Scaling scaling;
    float first_gain, second_gain, slope, limit;
    Divider groups, strips, chunks;
    int rows; /* of output in a block */

    /* Where the first block begins in x, in the enlarged tensor and in y. */
    struct {
        int in, middle, out;
    } left, top;
    int first_tap, second_tap; /* that join those columns of x and middle, and of middle and y */
};

struct Lane {
    int g, t; /* as in ptx.cuh */
    int n, c, strip, chunk;

    GN_DEVICE Lane(const Strips &s)
        : g((int)threadIdx.x / 4), t((int)threadIdx.x % 4 * 2), n((int)blockIdx.x)
    {
        c = s.groups.peel(n) * TILE + 2 * g;
        strip = s.strips.peel(n);
        chunk = s.chunks.peel(n);
    }
};

GN_DEVICE Pair pair_of(float first, float second)
{
    return pack_pair(first, second, GN_F16);
}

/* Taps kx and kx + step of row ky, among COUNT by COUNT. */
template <int COUNT> GN_DEVICE Pair two_taps(const Taps &f, float gain, int ky, int kx, int step)
{
    int row = f.flip ? COUNT - 1 - ky : ky;
    const float *line = f.separable ? f.at : f.at + row * COUNT;
    gain *= f.separable ? f.at[row] : 1;
    auto tap = [&](int k) { return (unsigned)k < COUNT ? line[f.flip ? COUNT - 1 - k : k] : 0; };
    return pair_of(gain * tap(kx), gain * tap(kx + step));
}

/* Room for 4 K words of each lane. Taps pass through it in a rolled loop, which keeps the start
 * small. Those for which no registers are left stay there. */
using Spare = Vector<uint32_t, 4>[K][GN_WARP];

template <class Word> GN_DEVICE void tabulate(Spare &spare, Word word)
{
    GN_ROLLED for (int j = 0; j < K; j++)
    {
        spare[j][threadIdx.x] = {{word(j, 0), word(j, 1), word(j, 2), word(j, 3)}};
    }
}

template <class Word> GN_DEVICE void tabulate(FragmentB (&taps)[K][2], Spare &spare, Word word)
{
    tabulate(spare, word);
    GN_UNROLL for (int j = 0; j < K; j++)
    {
        Vector<Pair, 4> words = reread(spare[j][threadIdx.x]);
        taps[j][0] = {{words[0], words[1]}};
        taps[j][1] = {{words[2], words[3]}};
    }
}

/* A lane's pairs of an A operand for 8 columns: of its even channel, and of its odd one. */
using Octet = Vector<Pair, 2>;

/* Reads the rows of x one ahead, as COUNT octets that begin STEP columns apart. */
template <int COUNT, int STEP> struct Reader {
    const Image &x;
    const Pair *row;
    int h;
    unsigned inside = 0, live = 0; /* a bit for each word: of any row, and of the one ahead */
    Pair ahead[2 * COUNT] = {}, scale, bias;

    GN_DEVICE Reader(const Strips &s, Lane lane, int top, int left) : x(s.x), h(top)
    {
        left += lane.t;
        row = (const Pair *)x.at + x.index(lane.n, h, left, lane.c) / 2;
        GN_UNROLL for (int i = 0; i < 2 * COUNT; i++)
        {
            inside |= (unsigned)(lane.c < x.channels && x.holds(0, left + column(i))) << i;
        }
        Floats<2> a = s.scaling.before<2>(lane.n, lane.c), b = s.scaling.bias<2>(lane.c);
        auto finite = [](float v) { return fminf(fmaxf(v, -65504), 65504); };
        scale = pair_of(finite(a[0]), finite(a[1]));
        bias = pair_of(b[0], b[1]);
        fetch();
    }
    static GN_DEVICE int column(int word)
    {
        return word / 2 * STEP + word % 2;
    }
    GN_DEVICE void fetch()
    {
        int pixel = x.channels >> 1;
        live = (unsigned)h++ < (unsigned)x.height ? inside : 0;
        if (live) { /* a branch, so that the compiler cannot put the reads off */
            GN_UNROLL for (int i = 0; i < 2 * COUNT; i++)
            {
                if (live >> i & 1)
                    ahead[i] = row[column(i) * pixel];
            }
        }
        row += x.width * pixel;
    }
    GN_DEVICE Octet octet(int o) const
    {
        auto word = [&](int i) { return live >> i & 1 ? pair_fma(ahead[i], scale, bias) : 0; };
        Pair left = word(2 * o), right = word(2 * o + 1);
        return {{permute_bytes(left, right, 0x5410), permute_bytes(left, right, 0x7632)}};
    }
};

/* The last RING rows of x. Each lane reads only what it wrote, so none waits for another. */
template <class Entry, int COUNT> struct RingOf {
    Entry entries[COUNT][RING][GN_WARP];

    /* Wrapping the offset in bytes, lane and all, takes the fewest instructions. */
    GN_DEVICE Entry &at(int row, int i)
    {
        unsigned offset = (row * GN_WARP + threadIdx.x) * (unsigned)sizeof(Entry);
        return *(Entry *)((char *)entries[i] + offset % (unsigned)sizeof entries[i]);
    }
};

/* The first filter. `add` gives a tile of an enlarged row one of its PARTS terms. The row's taps
 * begin at row `top` of the ring, and `phase` counts the enlarged rows that begin there. */
template <int UP, int TILES, Mode MODE> struct First;

/* A tile reads 16 columns of each of K rows. A mask needs the registers of phase 1 for signs. */
template <int TILES, Mode MODE> struct First<2, TILES, MODE> {
    enum { PARTS = K };
    using Rows = Reader<TILES + 1, 8>;
    using Ring = RingOf<FragmentA, TILES>;
    const Spare &last_taps;
    FragmentB taps[2][PARTS][2];

    GN_DEVICE First(const Strips &s, Lane lane, Spare &spare) : last_taps(spare)
    {
        GN_UNROLL for (int phase = 0; phase < 2; phase++)
        {
            tabulate(taps[phase], spare, [&](int part, int i) {
                int kx = s.first_tap + 2 * (8 * (i % 2) + lane.t) - (8 * (i / 2) + lane.g);
                return two_taps<2 * K>(s.first, s.first_gain, 2 * part + 1 - phase, kx, 2);
            });
        }
    }
    static GN_DEVICE void keep(Ring &ring, int row, const Rows &x)
    {
        GN_UNROLL for (int tile = 0; tile < TILES; tile++)
        {
            Octet a = x.octet(tile), b = x.octet(tile + 1);
            ring.at(row, tile) = {{a[0], a[1], b[0], b[1]}};
        }
    }
    GN_DEVICE void add(FragmentC (&sums)[2], Ring &ring, int top, int phase, int tile,
                       int part) const
    {
        FragmentA x = ring.at(top + part, tile);
        if (MODE == MASK && phase == 1) {
            Vector<Pair, 4> words = reread(last_taps[part][threadIdx.x]);
            sums[0] = mma(x, {{words[0], words[1]}}, sums[0]);
            sums[1] = mma(x, {{words[2], words[3]}}, sums[1]);
            return;
        }
        GN_UNROLL for (int half = 0; half < 2; half++)
        {
            sums[half] = mma(x, taps[phase][part][half], sums[half]);
        }
    }
};

/* Half a tile reads only 8 columns, so one product takes two rows. */
template <int TILES, Mode MODE> struct First<4, TILES, MODE> {
    enum { PARTS = K / 2 };
    using Rows = Reader<2 * TILES, 2>;
    using Ring = RingOf<Octet, 2 * TILES>;
    FragmentB taps[K][2]; /* by part, and within that by phase */

    GN_DEVICE First(const Strips &s, Lane lane, Spare &spare)
    {
        tabulate(taps, spare, [&](int j, int i) {
            int part = j / 2, phase = j % 2 * 2 + i / 2, ky = 4 * (2 * part + i % 2) + 3 - phase;
            return two_taps<4 * K>(s.first, s.first_gain, ky, s.first_tap + 4 * lane.t - lane.g, 4);
        });
    }
    static GN_DEVICE void keep(Ring &ring, int row, const Rows &x)
    {
        GN_UNROLL for (int o = 0; o < 2 * TILES; o++)
        {
            ring.at(row, o) = x.octet(o);
        }
    }
    GN_DEVICE void add(FragmentC (&sums)[2], Ring &ring, int top, int phase, int tile,
                       int part) const
    {
        GN_UNROLL for (int half = 0; half < 2; half++)
        {
            Octet a = ring.at(top + 2 * part, 2 * tile + half);
            Octet b = ring.at(top + 2 * part + 1, 2 * tile + half);
            sums[half] =
                mma({{a[0], a[1], b[0], b[1]}}, taps[2 * part + phase / 2][phase % 2], sums[half]);
        }
    }
};

/* The second filter takes two enlarged rows at a time, tile by tile, and then `close`s them. They
 * are rows `phase` and `phase` + 1 of the DOWN that lie between two outputs. It is in transposed
 * form: sums[j] has the first j + 1 such groups of an output row, in OCTETS times 8 columns. */
template <int DOWN> struct Second;

/* An octet reads the tile of the same number, and the next by the spare taps. */
template <> struct Second<2> {
    enum { TILES = 4, OCTETS = 3 };
    const Spare &next_taps;
    FragmentB taps[K][2];
    FragmentC sums[K][OCTETS] = {};

    GN_DEVICE Second(const Strips &s, Lane lane, Spare &spare) : next_taps(spare)
    {
        auto word = [&](int j, int i, int left) {
            int kx = s.second_tap + left + 8 * (i % 2) + lane.t - 2 * lane.g;
            return two_taps<2 * K>(s.second, 1, 2 * j + i / 2, kx, 1);
        };
        tabulate(taps, spare, [&](int j, int i) { return word(j, i, 0); });
        tabulate(spare, [&](int j, int i) { return word(j, i, TILE); });
    }
    GN_DEVICE void take(const FragmentA (&rows)[2], int tile)
    {
        GN_UNROLL for (int j = K - 1; j >= 0; j--)
        {
            if (tile < OCTETS) { /* the first product also moves each sum on */
                FragmentC sum = mma(rows[0], taps[j][0], j > 0 ? sums[j - 1][tile] : FragmentC{});
                sums[j][tile] = mma(rows[1], taps[j][1], sum);
            }
            if (tile > 0) {
                Vector<Pair, 4> next = reread(next_taps[j][threadIdx.x]);
                FragmentC sum = mma(rows[0], {{next[0], next[1]}}, sums[j][tile - 1]);
                sums[j][tile - 1] = mma(rows[1], {{next[2], next[3]}}, sum);
            }
        }
    }
    GN_DEVICE void close(int)
    {
    }
};

/* Separable only, as 24 matrices would not fit the registers. The columns go by plain sums. */
template <> struct Second<4> {
    enum { TILES = 6, OCTETS = 2 };
    const Spare &column_taps;
    FragmentB taps[4];
    FragmentC across[2][OCTETS], sums[K][OCTETS] = {};

    GN_DEVICE Second(const Strips &s, Lane lane, Spare &spare) : column_taps(spare)
    {
        auto tap = [&](int k) { return k < 0 ? 0 : s.second.along(k); };
        GN_UNROLL for (int i = 0; i < 8; i++)
        {
            int kx = s.second_tap + 8 * i + lane.t - 4 * lane.g;
            taps[i / 2][i % 2] = pair_of(tap(kx), tap(kx + 1));
        }
        tabulate(spare, [&](int j, int i) { return same_bits<uint32_t>(tap(4 * j + i)); });
    }
    GN_DEVICE void take(const FragmentA (&rows)[2], int tile)
    {
        GN_UNROLL for (int i = 0; i < 2 * OCTETS; i++)
        {
            int row = i % 2, o = i / 2, part = tile - 2 * o;
            if (part >= 0 && part < 4)
                across[row][o] = mma(rows[row], taps[part], part ? across[row][o] : FragmentC{});
        }
    }
    GN_DEVICE void close(int phase)
    {
        GN_UNROLL for (int j = K - 1; j >= 0; j--)
        {
            auto weights = same_bits<Floats<4>>(reread(column_taps[j][threadIdx.x]));
            GN_UNROLL for (int o = 0; o < OCTETS; o++)
            {
                if (phase == 0)
                    sums[j][o] = j > 0 ? sums[j - 1][o] : FragmentC{};
                add_scaled(sums[j][o], weights[phase], across[0][o]);
                add_scaled(sums[j][o], weights[phase + 1], across[1][o]);
            }
        }
    }
};

} // namespace toeplitz

#endif
