/* warp.cuh: ADA's geometric transform and its adjoint the plain way, as gathers for one pixel.
 *
 * Mirroring, enlarging and bilinear sampling are all separable. So an output is a sum over a small
 * square of the mirrored image, weighted by one factor for the row and one for the column. */
#ifndef GN_CUDA_KERNELS_WARP_CUH
#define GN_CUDA_KERNELS_WARP_CUH

#include "cuda/kernels/image.cuh"

/* One axis of the enlarged image, sampled at u. */
struct Sampling {
    const float *taps;
    int count, below;
    float lower, upper; /* the weights of U[below] and U[below + 1], times 2 */

    GN_DEVICE Sampling(const Taps &f, int length, float u) : taps(f.at), count(f.count)
    {
        int begin = -2 * (length - 1), end = 4 * length - 2;
        float whole = floorf(u), share = u - whole;
        below = (int)fminf(fmaxf(whole, (float)begin - 2), (float)end);
        lower = below >= begin && below < end ? 2 * (1 - share) : 0;
        upper = below + 1 >= begin && below + 1 < end ? 2 * share : 0;
    }
    /* The pixels that count lie in [first, last]. */
    GN_DEVICE int first(int length) const
    {
        return most((below + count / 2 - count + 1) >> 1, 1 - length);
    }
    GN_DEVICE int last(int length) const
    {
        return least((below + count / 2) >> 1, 2 * length - 2);
    }
    GN_DEVICE float tap(int k) const
    {
        return (unsigned)k < (unsigned)count ? taps[k] : 0;
    }
    GN_DEVICE float weight(int pixel) const
    {
        int k = below + count / 2 - 1 - 2 * pixel;
        return lower * tap(k) + upper * tap(k + 1);
    }
};

/* u = by_column column + by_row row + shift */
struct Line {
    float by_column, by_row, shift;

    GN_DEVICE float at(int row, int column) const
    {
        return fmaf(by_column, (float)column, fmaf(by_row, (float)row, shift));
    }
};

/* Whole numbers, narrowed step by step. Bounds that are not numbers narrow nothing. */
struct Range {
    float low, high;

    /* Keeps the t with |slope t - centre| <= radius. */
    GN_DEVICE void keep(float slope, float centre, float radius)
    {
        float middle = centre / slope, reach = radius / fabsf(slope);
        if (fabsf(slope) > 1e-4F) {
            low = fmaxf(low, ceilf(middle - reach));
            high = fminf(high, floorf(middle + reach));
        }
    }
    GN_DEVICE bool empty() const
    {
        return low > high;
    }
};

template <int LANES>
GN_DEVICE void gather(Floats<LANES> &sum, float weight, const Image &from, Position p)
{
    const float *pixel = (const float *)from.at + from.index(p.n, p.h, p.w, p.c);
    GN_UNROLL for (int i = 0; i < LANES; i++)
    {
        if (p.c + i < from.channels)
            sum[i] += weight * pixel[i];
    }
}

template <int LANES> GN_DEVICE void put(const Image &to, Position p, Floats<LANES> sum)
{
    float *pixel = (float *)to.at + to.index(p.n, p.h, p.w, p.c);
    GN_UNROLL for (int i = 0; i < LANES; i++)
    {
        if (p.c + i < to.channels)
            pixel[i] = sum[i];
    }
}

struct Geometry {
    enum { HELD = 7 }; /* the weights of 12 taps along an axis */
    Image x, y;
    const float *matrix;
    Taps taps;

    Geometry(gn_view image, gn_view warped, const gn_operands *op)
        : x(image), y(warped), matrix((const float *)op->in[1].at), taps(op->in[2], {})
    {
    }

    GN_DEVICE Line line(int n, int axis) const
    {
        const float *m = matrix + 6 * n + 3 * axis;
        return {m[0], m[1], m[2]};
    }

    template <int LANES> GN_DEVICE void warp(Position p) const
    {
        Sampling across(taps, x.width, line(p.n, 0).at(p.h, p.w));
        Sampling down(taps, x.height, line(p.n, 1).at(p.h, p.w));
        int right = across.last(x.width), bottom = down.last(x.height);
        Floats<LANES> sum = {};
        for (int left = across.first(x.width); left <= right; left += HELD) {
            float weights[HELD];
            GN_UNROLL for (int j = 0; j < HELD; j++) weights[j] = across.weight(left + j);
            GN_ROLLED for (int i = down.first(x.height); i <= bottom; i++)
            {
                float weight = down.weight(i);
                int h = mirrored(i, x.height);
                GN_UNROLL for (int j = 0; j < HELD; j++)
                {
                    if (left + j <= right)
                        gather(sum, weight * weights[j], x,
                               {p.n, h, mirrored(left + j, x.width), p.c});
                }
            }
        }
        put(y, p, sum);
    }

    /* Adds the outputs that see pixel (i, j) of the mirrored image. They lie in a parallelogram. */
    template <int LANES>
    GN_DEVICE void add_outputs(Floats<LANES> &sum, Position p, int i, int j) const
    {
        Line u = line(p.n, 0), v = line(p.n, 1);
        float radius = 0.5F * (float)taps.count + 1.25F; /* the weights' reach, and some slack */
        float du = 2 * (float)j + 0.5F - u.shift, dv = 2 * (float)i + 0.5F - v.shift;
        Range rows = {0, (float)(y.height - 1)};
        rows.keep(u.by_column * v.by_row - v.by_column * u.by_row,
                  u.by_column * dv - v.by_column * du,
                  radius * (fabsf(u.by_column) + fabsf(v.by_column)));
        if (rows.empty())
            return;
        for (int h = (int)rows.low; h <= (int)rows.high; h++) {
            Range columns = {0, (float)(y.width - 1)};
            columns.keep(u.by_column, du - u.by_row * (float)h, radius);
            columns.keep(v.by_column, dv - v.by_row * (float)h, radius);
            if (columns.empty())
                continue;
            GN_ROLLED for (int w = (int)columns.low; w <= (int)columns.high; w++)
            {
                float weight = Sampling(taps, x.width, u.at(h, w)).weight(j) *
                               Sampling(taps, x.height, v.at(h, w)).weight(i);
                if (weight != 0)
                    gather(sum, weight, y, {p.n, h, w, p.c});
            }
        }
    }

    template <int LANES> GN_DEVICE void unwarp(Position p) const
    {
        Floats<LANES> sum = {};
        GN_ROLLED for (int image = 0; image < 9; image++)
        {
            int i, j;
            if (mirror_image(p.h, x.height, image / 3, i) &&
                mirror_image(p.w, x.width, image % 3, j))
                add_outputs(sum, p, i, j);
        }
        put(x, p, sum);
    }
};

#endif
