/* warp_tiled.cu: ADA's geometric transform and its adjoint, through a box of the enlarged image U
 * in shared memory. Enlarging is then separable, and a sample is four reads. Matrices that do not
 * suit this take the plain way of warp.cuh, block by block. */
#include "cuda/kernels/warp.cuh"

namespace
{

enum {
    TAPS = GN_TILED_RESAMPLING_TAPS,
    PHASE = TAPS / 2,
    WARP_THREADS = GN_WARP,
    UNWARP_THREADS = 128
};
enum { TILE = 32, LEAST_TILE = 8, BOX_FLOATS = 48 * 48 }; /* outputs; U under them at any angle */
enum { PIXELS = 21, SPAN = 2 * PIXELS + TAPS - 2 };       /* of the adjoint, and U over them */
constexpr float FARTHEST = 1 << 20;                       /* beyond it, floats grow coarse */

struct Tiles {
    Geometry geometry;
    Divider groups, strips, chunks;

    /* The corner of this block's square. */
    GN_DEVICE Position corner(int side, int channels) const
    {
        Position p = {(int)blockIdx.x};
        p.c = groups.peel(p.n) * channels;
        p.w = strips.peel(p.n) * side;
        p.h = chunks.peel(p.n) * side;
        return p;
    }
};

GN_DEVICE bool is_enlarged(int q, int length)
{
    return (unsigned)(q + 2 * length - 2) < (unsigned)(6 * length - 4);
}

/* The values of u over a rectangle of outputs. Rounding is monotonic, so they lie between those of
 * its corners. */
GN_DEVICE Range extent(Line u, int top, int left, int height, int width)
{
    int low_row = u.by_row < 0 ? height - 1 : 0, low_column = u.by_column < 0 ? width - 1 : 0;
    return {u.at(top + low_row, left + low_column),
            u.at(top + height - 1 - low_row, left + width - 1 - low_column)};
}

/* Along one axis, U[2 i + 1] and U[2 i + 2] both come from pixels i - 2 to i + 3. A box holds whole
 * pairs of those. */
struct Pairs {
    int first, count;

    GN_DEVICE Pairs(Range r)
    {
        bool near = r.low > -FARTHEST && r.high < FARTHEST;
        first = near ? ((int)floorf(r.low) - 1) >> 1 : 0;
        count = near ? least(((int)floorf(r.high) >> 1) - first + 1, (int)BOX_FLOATS) : BOX_FLOATS;
    }
    /* Whether all those pixels, and the next, lie in the image or its mirrors. */
    GN_DEVICE bool within(int length) const
    {
        return first - 2 > -length && first + count + 3 < 2 * length - 1;
    }
};

/* The PHASE pixels under two columns of U, in C channels, read one row ahead. */
template <int C> struct Window {
    const Image &x;
    const float *sample;
    unsigned offsets[PHASE];
    float ahead[PHASE][C];

    GN_DEVICE Window(const Image &of, Position p)
        : x(of), sample((const float *)x.at + x.index(p.n, 0, 0, p.c))
    {
        GN_UNROLL for (int j = 0; j < PHASE; j++)
        {
            offsets[j] = mirrored(p.w - 2 + j, x.width) * x.channels;
        }
    }
    GN_DEVICE void fetch(int h)
    {
        unsigned row = mirrored(h, x.height) * x.width * x.channels;
        GN_UNROLL for (int j = 0; j < PHASE; j++)
        {
            const float *pixel = sample + (row + offsets[j]);
            GN_UNROLL for (int c = 0; c < C; c++) ahead[j][c] = pixel[c];
        }
    }
    /* Row h, which is the one ahead, enlarged along itself. */
    GN_DEVICE void take(int h, const Floats<2> (&taps)[PHASE], Floats<2> (&row)[C])
    {
        GN_UNROLL for (int c = 0; c < C; c++)
        {
            row[c] = {};
            GN_UNROLL for (int j = 0; j < PHASE; j++) add_scaled(row[c], ahead[j][c], taps[j]);
        }
        fetch(h + 1);
    }
};

/* Two columns of U, all the way down the box. */
template <int C>
GN_DEVICE void enlarge(const Geometry &g, Position p, Pairs rows, Floats<2> *to, int pitch)
{
    Floats<2> taps[PHASE], sums[C][PHASE][2] = {}, row[C];
    GN_UNROLL for (int k = 0; k < TAPS; k++) taps[PHASE - 1 - k / 2][k % 2] = 2 * g.taps.at[k];
    Window<C> window(g.x, p);
    window.fetch(rows.first - 2);
    GN_ROLLED for (int i = rows.first - (PHASE - 1); i < rows.first + rows.count; i++)
    {
        window.take(i + 3, taps, row);
        GN_UNROLL for (int k = 0; k < C * TAPS; k++)
        {
            int c = k / TAPS, j = PHASE - 1 - k % TAPS / 2, e = k % 2;
            sums[c][j][e] = j > 0 ? sums[c][j - 1][e] : Floats<2>{};
            add_scaled(sums[c][j][e], taps[j][e], row[c]);
        }
        if (i < rows.first)
            continue;
        GN_UNROLL for (int e = 0; e < 2; e++, to += pitch)
        {
            GN_UNROLL for (int c = 0; c < C; c++)
            {
                to[c * (BOX_FLOATS / 2)] = sums[c][PHASE - 1][e];
            }
        }
    }
}

/* A square of outputs, whose side is a power of two. */
template <int C> struct Square {
    const Geometry &g;
    Position corner;
    Line u, v;
    int shift;

    GN_DEVICE Pairs under(Line line) const
    {
        return extent(line, corner.h, corner.w, 1 << shift, 1 << shift);
    }
    template <class Visit> GN_DEVICE void each_output(Visit visit) const
    {
        int w = corner.w + ((int)threadIdx.x & ((1 << shift) - 1));
        int end = w < g.y.width ? least(corner.h + (1 << shift), g.y.height) : 0;
        GN_ROLLED for (int h = corner.h + ((int)threadIdx.x >> shift); h < end;
                       h += WARP_THREADS >> shift)
        {
            visit(Position{corner.n, h, w, corner.c});
        }
    }
    GN_DEVICE void run(Floats<2> (&box)[C][BOX_FLOATS / 2]) const
    {
        const Pairs columns = under(u), rows = under(v);
        if (4 * columns.count * rows.count > BOX_FLOATS || !columns.within(g.x.width) ||
            !rows.within(g.x.height))
            return each_output([&](Position p) { g.warp<C>(p); });
        GN_ROLLED for (int i = (int)threadIdx.x; i < columns.count; i += WARP_THREADS)
        {
            enlarge<C>(g, {corner.n, 0, columns.first + i, corner.c}, rows, &box[0][i],
                       columns.count);
        }
        __syncthreads();
        const int pitch = 2 * columns.count;
        const int origin = (2 * rows.first + 1) * pitch + 2 * columns.first + 1;
        float *const sample = (float *)g.y.at + g.y.index(corner.n, 0, 0, corner.c);
        each_output([&](Position p) {
            float x = u.at(p.h, p.w), y = v.at(p.h, p.w), left = floorf(x), top = floorf(y);
            const float *at = &box[0][0][0] + ((int)top * pitch + (int)left - origin);
            float *to = sample + (unsigned)((p.h * g.y.width + p.w) * g.y.channels);
            GN_UNROLL for (int c = 0; c < C; c++, at += BOX_FLOATS)
            {
                float upper = fmaf(x - left, at[1] - at[0], at[0]);
                float lower = fmaf(x - left, at[pitch + 1] - at[pitch], at[pitch]);
                to[c] = fmaf(y - top, lower - upper, upper);
            }
        });
        __syncthreads();
    }
};

/* Where the matrix shrinks the picture, the tile goes in smaller squares. */
template <int C> GN_KERNEL(WARP_THREADS, 8) warp_kernel(GN_ARGUMENTS Tiles t)
{
    __shared__ Floats<2> box[C][BOX_FLOATS / 2];
    const Position corner = t.corner(TILE, C);
    const Line u = t.geometry.line(corner.n, 0), v = t.geometry.line(corner.n, 1);
    auto reach = [](Line line, int side) {
        return (fabsf(line.by_column) + fabsf(line.by_row)) * (float)(side - 1) + 4;
    };
    int shift = 5;
    static_assert(TILE == 1 << 5);
    while (1 << shift > LEAST_TILE && reach(u, 1 << shift) * reach(v, 1 << shift) > BOX_FLOATS)
        shift--;
    GN_ROLLED for (int h = corner.h; h < least(corner.h + TILE, t.geometry.y.height);
                   h += 1 << shift)
    {
        GN_ROLLED for (int w = corner.w; w < least(corner.w + TILE, t.geometry.y.width);
                       w += 1 << shift)
        {
            Square<C>{t.geometry, {corner.n, h, w, corner.c}, u, v, shift}.run(box);
        }
    }
}

/* From a point of U back to the outputs that sample near it. */
struct Inverse {
    Line column, row; /* of (v, u) less the matrix's shifts */
    float column_reach, row_reach;
    bool sound;

    GN_DEVICE Inverse(Line u, Line v, const Geometry &g)
    {
        float determinant = u.by_column * v.by_row - u.by_row * v.by_column, r = 1 / determinant;
        float u_step = fabsf(u.by_column) + fabsf(u.by_row);
        float v_step = fabsf(v.by_column) + fabsf(v.by_row);
        float largest = fabsf(u.shift) + fabsf(v.shift) + 4 * (float)(g.x.width + g.x.height);
        column = {r * v.by_row, -r * u.by_row, 0};
        row = {-r * v.by_column, r * u.by_column, 0};
        float reach = 1 + 4e-6F * largest; /* of a bilinear weight, and slack for rounding */
        column_reach = reach * (fabsf(column.by_column) + fabsf(column.by_row));
        row_reach = reach * (fabsf(row.by_column) + fabsf(row.by_row));
        sound = fabsf(determinant) > fmaxf(u_step * v_step / 16, 1e-12F) && largest < FARTHEST;
    }
};

/* The outputs within `reach` of `line` over the rectangle du by dv. */
GN_DEVICE Range near(Line line, float reach, Range du, Range dv, int length)
{
    float u = (du.low + du.high) / 2, v = (dv.low + dv.high) / 2;
    float centre = fmaf(line.by_column, u, line.by_row * v);
    reach += fabsf(line.by_column) * (du.high - u) + fabsf(line.by_row) * (dv.high - v);
    return {fmaxf(ceilf(centre - reach), 0), fminf(floorf(centre + reach), (float)(length - 1))};
}

/* The adjoint for one square of pixels. It meets each of their nine mirror images in turn. */
template <int C> struct Adjoint {
    using Box = Floats<2>[C][SPAN][SPAN / 2];
    const Geometry &g;
    Position corner;
    Line u, v;
    Inverse inverse;

    GN_DEVICE bool is_sampled(int top, int left) const
    {
        Range du = {(float)left - u.shift, (float)(left + SPAN - 1) - u.shift};
        Range dv = {(float)top - v.shift, (float)(top + SPAN - 1) - v.shift};
        return !near(inverse.row, inverse.row_reach, du, dv, g.y.height).empty() &&
               !near(inverse.column, inverse.column_reach, du, dv, g.y.width).empty();
    }

    GN_DEVICE float weight(int h, int w, float qv, float qu) const
    {
        return __saturatef(1 - fabsf(u.at(h, w) - qu)) * __saturatef(1 - fabsf(v.at(h, w) - qv));
    }

    /* Unless the matrix zooms in, 3 by 3 outputs hold all that sample a point. */
    GN_DEVICE bool is_local() const
    {
        return fmaxf(inverse.row_reach, inverse.column_reach) <= 1.5F && g.y.channels == C &&
               least(g.y.height, g.y.width) >= 3;
    }
    GN_DEVICE Floats<C> local_gradient(float qv, float qu) const
    {
        auto first = [&](Line line, int length) {
            float centre = fmaf(line.by_column, qu - u.shift, line.by_row * (qv - v.shift));
            return (int)rintf(fminf(fmaxf(centre, 1), (float)(length - 2))) - 1;
        };
        int top = first(inverse.row, g.y.height), left = first(inverse.column, g.y.width);
        const float *sample = (const float *)g.y.at + corner.n * g.y.sample;
        Floats<C> sum = {};
        GN_UNROLL for (int i = 0; i < 9; i++)
        {
            const float *row = sample + (unsigned)(((top + i / 3) * g.y.width + left) * C);
            float share = weight(top + i / 3, left + i % 3, qv, qu);
            GN_UNROLL for (int c = 0; c < C; c++) sum[c] += share * row[i % 3 * C + c];
        }
        return sum;
    }

    /* The gradient of U at row qv and column qu. */
    GN_DEVICE Floats<C> gradient(float qv, float qu) const
    {
        auto around = [&](Line line, float reach, int length, int &low, int &high) {
            float centre = fmaf(line.by_column, qu - u.shift, line.by_row * (qv - v.shift));
            low = (int)ceilf(fminf(fmaxf(centre - reach, 0), (float)length));
            high = (int)floorf(fmaxf(fminf(centre + reach, (float)(length - 1)), -1));
        };
        int top, bottom, left, right;
        around(inverse.row, inverse.row_reach, g.y.height, top, bottom);
        around(inverse.column, inverse.column_reach, g.y.width, left, right);
        Floats<C> sum = {};
        const float *row = (const float *)g.y.at + g.y.index(corner.n, top, left, corner.c);
        GN_ROLLED for (int h = top; h <= bottom; h++, row += g.y.width * g.y.channels)
        {
            const float *pixel = row;
            GN_ROLLED for (int w = left; w <= right; w++, pixel += g.y.channels)
            {
                float share = weight(h, w, qv, qu);
                GN_UNROLL for (int c = 0; c < C; c++) sum[c] += share * pixel[c];
            }
        }
        return sum;
    }
    template <bool LOCAL> GN_DEVICE void fill(Box &box, int top, int left) const
    {
        GN_ROLLED for (unsigned i = threadIdx.x; i < SPAN * SPAN; i += UNWARP_THREADS)
        {
            int qv = top + (int)(i / SPAN), qu = left + (int)(i % SPAN);
            Floats<C> value = {};
            if (is_enlarged(qv, g.x.height) && is_enlarged(qu, g.x.width))
                value =
                    LOCAL ? local_gradient((float)qv, (float)qu) : gradient((float)qv, (float)qu);
            GN_UNROLL for (int c = 0; c < C; c++)(&box[c][0][0][0])[i] = value[c];
        }
    }

    /* A thread keeps to one channel of one real column in every mirror, so it alone adds there. */
    GN_DEVICE void halve(const Box &box, int left, int mirror) const
    {
        const Image &x = g.x;
        int w = corner.w + (int)threadIdx.x / C, c = (int)threadIdx.x % C, image;
        if (threadIdx.x >= C * PIXELS || w >= x.width ||
            !mirror_image(w, x.width, mirror % 3, image))
            return;
        Floats<TAPS> taps;
        GN_UNROLL for (int k = 0; k < TAPS; k++) taps[k] = 2 * g.taps.at[k];
        float sums[PHASE] = {};

        /* A mirror runs upwards, and leaves out the row on its axis. */
        const int step = mirror / 3 ? -1 : 1;
        const int first = mirror / 3 == 1 ? most(corner.h, 1) : corner.h;
        const int count = least(corner.h + PIXELS, x.height - (mirror / 3 == 2)) - first;
        int h = (step > 0 ? corner.h : corner.h + PIXELS - 1) - step * (PHASE - 1);
        float *to = (float *)x.at + x.index(corner.n, h, w, corner.c + c);
        GN_ROLLED for (int i = 0; i < SPAN / 2; i++, h += step, to += step * x.width * x.channels)
        {
            float rows[2] = {};
            GN_UNROLL for (int k = 0; k < TAPS; k++)
            {
                Floats<2> pair = box[c][2 * i + k % 2][image - left + k / 2];
                rows[k % 2] += taps[k / 2 * 2] * pair[0];
                rows[k % 2] += taps[k / 2 * 2 + 1] * pair[1];
            }
            GN_UNROLL for (int j = PHASE - 1; j >= 0; j--)
            {
                sums[j] =
                    fmaf(taps[2 * j], rows[0], fmaf(taps[2 * j + 1], rows[1], j ? sums[j - 1] : 0));
            }
            if ((unsigned)(h - first) < (unsigned)count)
                *to = mirror ? *to + sums[PHASE - 1] : sums[PHASE - 1];
        }
    }
};

template <int C> GN_KERNEL(UNWARP_THREADS, 4) unwarp_kernel(GN_ARGUMENTS Tiles t)
{
    __shared__ typename Adjoint<C>::Box box;
    const Geometry &g = t.geometry;
    const Position corner = t.corner(PIXELS, C);
    const Line u = g.line(corner.n, 0), v = g.line(corner.n, 1);
    const Adjoint<C> adjoint = {g, corner, u, v, Inverse(u, v, g)};
    if (!adjoint.inverse.sound) {
        GN_ROLLED for (int i = (int)threadIdx.x; i < PIXELS * PIXELS; i += UNWARP_THREADS)
        {
            Position p = {corner.n, corner.h + i / PIXELS, corner.w + i % PIXELS, corner.c};
            if (g.x.holds(p.h, p.w))
                g.unwarp<C>(p);
        }
        return;
    }
    GN_ROLLED for (int mirror = 0; mirror < 9; mirror++)
    {
        int top, left; /* the first pixel of the square's image */
        mirror_image(corner.h + (mirror / 3 ? PIXELS - 1 : 0), g.x.height, mirror / 3, top);
        mirror_image(corner.w + (mirror % 3 ? PIXELS - 1 : 0), g.x.width, mirror % 3, left);
        if (mirror > 0 && !adjoint.is_sampled(2 * top - (PHASE - 1), 2 * left - (PHASE - 1)))
            continue;
        if (adjoint.is_local())
            adjoint.template fill<true>(box, 2 * top - (PHASE - 1), 2 * left - (PHASE - 1));
        else
            adjoint.template fill<false>(box, 2 * top - (PHASE - 1), 2 * left - (PHASE - 1));
        __syncthreads();
        adjoint.halve(box, left, mirror);
        __syncthreads();
    }
}

/* Channels go in threes if they can, and else one by one. */
void run(cudaStream_t stream, void (*by_three)(Tiles), void (*by_one)(Tiles), Geometry geometry,
         gn_shape result, int side, int threads)
{
    bool threes = result.d[GN_C] % 3 == 0;
    Tiles t = {geometry, result.d[GN_C] / (threes ? 3 : 1), ceil_div(result.d[GN_W], side),
               ceil_div(result.d[GN_H], side)};
    launch(stream, threes ? by_three : by_one,
           result.d[GN_N] * t.groups.by * t.strips.by * t.chunks.by, threads, t);
}

} // namespace

void gn_launch_warp_tiled(cudaStream_t stream, const gn_operands *op)
{
    run(stream, warp_kernel<3>, warp_kernel<1>, Geometry(op->in[0], op->out, op), op->out.shape,
        TILE, WARP_THREADS);
}

void gn_launch_unwarp_tiled(cudaStream_t stream, const gn_operands *op)
{
    run(stream, unwarp_kernel<3>, unwarp_kernel<1>, Geometry(op->out, op->in[0], op), op->out.shape,
        PIXELS, UNWARP_THREADS);
}
