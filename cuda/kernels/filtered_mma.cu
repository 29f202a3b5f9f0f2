/* filtered_mma.cu: the filtered lrelu in fp16, on tensor cores.
 *
 * A block is one warp. It takes 16 channels, the rows of each product, down a strip of the enlarged
 * tensor, which is a few tiles of 16 columns. Filtering along a row of pixels is a product with a
 * Toeplitz matrix, one for each row of taps, and the rows of taps add up in the accumulators. So a
 * radial filter costs what a separable one does. Two accumulators of the first filter, rounded,
 * are an operand of the second: the enlarged tensor never leaves the registers.
 *
 * Rows g and g + 8 of a product are channels 2 g and 2 g + 1, which lie together in memory. */
#include "cuda/kernels/filtered_mma.cuh"

namespace
{

using namespace toeplitz;

enum {
    FEWEST_ROWS = 32,     /* of output in a block, which spends K - 1 more on warming up */
    WANTED_BLOCKS = 4096, /* four times what a card holds at once */
};

/* The activation, or its slope. The first filter has its gain, negated, so that the sign bit tells
 * a positive value from zero. Lanes g and g ^ 1 share a word of signs, a nibble of each byte each.
 */
template <Mode MODE, int TILES, int OWN_TILES> struct Activation {
    enum { WORDS = Signs::TILE_BYTES / 4 };
    const Signs &signs;
    uint32_t *words; /* of the lane's first tile, in row h */
    int h, shift;
    unsigned inside = 0; /* a bit for each tile */
    Pair slope, limit;
    uint32_t ahead[2][TILES] = {};

    GN_DEVICE Activation(const Strips &s, Lane lane, int top, int left)
        : signs(s.signs), h(top), shift(lane.c % 4 * 2), slope(pair_of(s.slope, s.slope)),
          limit(pair_of(s.limit, s.limit))
    {
        words = (uint32_t *)(signs.place(lane.n, left + lane.t, lane.c) + h * signs.row_bytes());
        GN_UNROLL for (int tile = 0; tile < TILES; tile++)
        {
            bool exists = (unsigned)(left / TILE + tile) < (unsigned)signs.tiles;
            inside |= (unsigned)(exists && (MODE == MASK || shift == 0)) << tile;
        }
        GN_UNROLL for (int i = 0; MODE == MASK && i < 2 * TILES; i++) prefetch(i % 2, i / 2);
    }
    GN_DEVICE bool holds(int row, int tile) const
    {
        return (inside & ((unsigned)(h + row) < (unsigned)signs.height ? ~0U : 0)) >> tile & 1;
    }
    GN_DEVICE uint32_t *word(int row, int tile) const
    {
        return words + row * signs.tiles * WORDS + tile * WORDS;
    }
    GN_DEVICE void prefetch(int row, int tile)
    {
        const uint32_t *from = word(row, tile);
        if (holds(row, tile))
            ahead[row % 2][tile] = *from;
    }
    GN_DEVICE void act(FragmentA &x, int row, int tile) const
    {
        const uint32_t sign_bits = 0xFDB9; /* of four halves, each filling a byte */
        uint32_t code = 0;
        GN_UNROLL for (int c = 0; c < 2; c++)
        {
            code |= permute_bytes(x[c], x[2 + c], sign_bits) & 0x01010101U << 2 * c;
            Pair clamped[2];
            GN_UNROLL for (int half = 0; half < 2; half++)
            {
                Pair &y = x[2 * half + c];
                y = pair_max(pair_min(pair_min(y, pair_mul(y, slope)), limit), limit ^ 0x80008000);
                clamped[half] = pair_at_most(limit, pair_abs(y));
            }
            code |= permute_bytes(clamped[0], clamped[1], sign_bits) & 0x02020202U << 2 * c;
        }
        if (MODE == ACT_AND_SIGNS && tile < OWN_TILES) {
            uint32_t *to = word(row, tile);
            code += __shfl_xor_sync(~0U, code, 4) << 4;
            if (holds(row, tile)) /* where chunks overlap, both write the same word */
                *to = code;
        }
    }
    /* An element's two bits pick its factor's two bytes from (slope, 1, 0, 0). */
    GN_DEVICE void mask(FragmentA &x, int row, int tile)
    {
        const Pair factors = 0x3C000000 | (slope & 0xFFFF);
        GN_UNROLL for (int c = 0; c < 2; c++)
        {
            uint32_t picks = (ahead[row][tile] >> (shift + 2 * c) & 0x03030303) * 0x22 + 0x10101010;
            x[c] = pair_mul(x[c], permute_bytes(factors, 0, picks));
            x[2 + c] = pair_mul(x[2 + c], permute_bytes(factors, 0, picks >> 16));
        }
        prefetch(row + 2, tile);
    }
    GN_DEVICE void advance()
    {
        words = word(2, 0);
        h += 2;
    }
    GN_DEVICE FragmentA pass(const FragmentC (&sums)[2], int row, int tile)
    {
        FragmentA x;
        GN_UNROLL for (int i = 0; i < 4; i++)
        {
            x[i] = pair_of(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
        }
        if (MODE == MASK)
            mask(x, row, tile);
        else
            act(x, row, tile);
        return x;
    }
};

/* Stores the rows of y, but not the first K - 1, which lack their upper taps. */
template <int OCTETS> struct Writer {
    const Image &y;
    Pair *row;
    int h, begin, end;
    unsigned inside = 0;
    Floats<2> gain;

    GN_DEVICE Writer(const Strips &s, Lane lane, int top, int left)
        : y(s.y), h(top - (K - 1)), begin(y.at ? most(top, 0) : y.height),
          end(least(top + s.rows, y.height)),
          gain(scaled(s.second_gain, s.scaling.after<2>(lane.n, lane.c)))
    {
        left += lane.t;
        row = (Pair *)y.at + y.index(lane.n, h, left, lane.c) / 2;
        GN_UNROLL for (int i = 0; i < 2 * OCTETS; i++)
        {
            inside |= (unsigned)(lane.c < y.channels && y.holds(0, left + i / 2 * 8 + i % 2)) << i;
        }
    }
    GN_DEVICE void put(const FragmentC (&sums)[OCTETS])
    {
        int pixel = y.channels >> 1;
        unsigned live = h >= begin && h < end ? inside : 0;
        GN_UNROLL for (int i = 0; i < 2 * OCTETS; i++)
        {
            Pair value = pair_of(gain[0] * sums[i / 2][i % 2], gain[1] * sums[i / 2][2 + i % 2]);
            if (live >> i & 1)
                row[(i / 2 * 8 + i % 2) * pixel] = value;
        }
        row += y.width * pixel;
        h++;
    }
};

/* A turn of the loop makes GROUP enlarged rows, of which the first has phase LAG. */
template <int UP, int DOWN, Mode MODE> GN_KERNEL(GN_WARP) mma_kernel(GN_ARGUMENTS Strips s)
{
    constexpr int TILES = Second<DOWN>::TILES, OCTETS = Second<DOWN>::OCTETS;
    constexpr int GROUP = UP > DOWN ? UP : DOWN, LAG = UP != DOWN;
    using Up = First<UP, TILES, MODE>;
    __shared__ typename Up::Ring ring;
    __shared__ Spare spares[MODE == MASK ? 2 : 1];

    const Lane lane(s);
    const int rows = lane.chunk * s.rows, columns = lane.strip * 8 * OCTETS; /* of y before it */
    typename Up::Rows x(s, lane, s.top.in + rows * DOWN / UP, s.left.in + columns * DOWN / UP);
    Activation<MODE, TILES, OCTETS * DOWN / 2> activation(s, lane, s.top.middle + rows * DOWN,
                                                          s.left.middle + columns * DOWN);
    Writer<OCTETS> y(s, lane, s.top.out + rows, s.left.out + columns);
    const Up first(s, lane, spares[0]);
    Second<DOWN> second(s, lane, spares[MODE == MASK]);

    GN_ROLLED for (int row = 0; row < K - 1 + LAG; row++)
    {
        Up::keep(ring, row, x);
        x.fetch();
    }
    GN_ROLLED for (int top = 0; y.h < y.end; top += GROUP / UP)
    {
        GN_UNROLL for (int q = LAG; q < LAG + GROUP; q += 2)
        {
            if (q % UP == 0 || (q + 1) % UP == 0) {
                Up::keep(ring, top + (q + 1) / UP + K - 1, x);
                x.fetch();
            }
            GN_UNROLL for (int tile = 0; tile < TILES; tile++)
            {
                FragmentC sums[2][2] = {};
                GN_UNROLL for (int i = 0; i < 2 * Up::PARTS; i++)
                {
                    int row = q + i % 2;
                    first.add(sums[i % 2], ring, top + row / UP, row % UP, tile, i / 2);
                }
                second.take({activation.pass(sums[0], 0, tile), activation.pass(sums[1], 1, tile)},
                            tile);
            }
            activation.advance();
            second.close((q - LAG) % DOWN);
            if ((q - LAG + 2) % DOWN == 0)
                y.put(second.sums[K - 1]);
        }
    }
}

int ceiling(int a, int b)
{
    return a > 0 ? (a + b - 1) / b : a / b;
}

/* Strips begin at a tile of signs, and chunks at phase LAG. So the first may begin outside y. */
void align(Strips &s, gn_fir_attrs first, gn_fir_attrs second)
{
    int up = first.up, down = second.down, lag = up != down;
    s.left.middle = -TILE * ceiling(second.pad, TILE);
    s.left.in = ceiling(s.left.middle - first.pad, up);
    s.left.out = ceiling(s.left.middle + second.pad, down);
    s.first_tap = s.left.in * up + first.pad - s.left.middle;
    s.second_tap = s.left.middle + second.pad - s.left.out * down;

    s.top.out = (first.pad + second.pad + 1 + lag) % up == 0 ? 0 : -1;
    s.top.middle = s.top.out * down - second.pad;
    s.top.in = ceiling(s.top.middle - first.pad, up);
}

template <int UP, int DOWN, Mode MODE> void run(cudaStream_t stream, const gn_filtered *op)
{
    /* A gradient passes the middle at about its own size, so that small ones keep their digits. */
    const gn_filtered_attrs &a = op->attrs;
    float gain = a.first.gain * a.gain, first_gain = MODE == MASK ? UP * UP : -gain;
    Strips s = {op->x, op->y, Taps(op->first, a.first), Taps(op->second, a.second), op, op};
    s.first_gain = first_gain;
    s.second_gain = a.second.gain * (gain / first_gain);
    s.slope = a.slope;
    s.limit = a.limit;
    align(s, a.first, a.second);

    /* A strip leaves the signs of its last tile to the next. */
    int64_t columns = s.y.width - s.left.out + (MODE == ACT_AND_SIGNS ? K : 0);
    int64_t rows = s.y.height - s.top.out, strips = ceil_div(columns, 8 * Second<DOWN>::OCTETS);
    int64_t across = op->y.shape.d[GN_N] * s.signs.groups * strips;
    int64_t chunks = most<int64_t>(least(ceil_div(WANTED_BLOCKS, across), rows / FEWEST_ROWS), 1);
    s.rows = 2 * (int)ceil_div(rows, 2 * chunks);
    s.groups = s.signs.groups;
    s.strips = strips;
    s.chunks = ceil_div(rows, s.rows);
    launch(stream, mma_kernel<UP, DOWN, MODE>, across * s.chunks.by, GN_WARP, s);
}

} // namespace

void gn_launch_filtered_mma(cudaStream_t stream, const gn_filtered *op)
{
    if (op->masks)
        (op->attrs.second.down == 2 ? run<2, 2, MASK> : run<2, 4, MASK>)(stream, op);
    else if (op->attrs.first.up == 2)
        (op->signs ? run<2, 2, ACT_AND_SIGNS> : run<2, 2, ACT>)(stream, op);
    else
        (op->signs ? run<4, 2, ACT_AND_SIGNS> : run<4, 2, ACT>)(stream, op);
}
