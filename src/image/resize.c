/* resize.c: separable resampling with Pillow's arithmetic. Pixel centres lie at halves, the kernel
 * stretches when shrinking, its weights are renormalised at the borders, the horizontal pass comes
 * first, and each pass rounds. 8-bit pictures use 22-bit fixed point.
 *
 * Both passes blend whole lines, which vectorises at any channel count. For the horizontal pass a
 * band of rows is transposed first, so that its columns are lines. */
#include <math.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/memory.h"
#include "image/codec.h"

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

enum { FRACTION_BITS = 22, BAND = 32, TILE = 16 };

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double kernel(gn_filter filter, double x)
{
    const double a = -0.5, d = fabs(x);
    if (filter == GN_NEAREST)
        return 1;
    if (filter == GN_BILINEAR)
        return d < 1 ? 1 - d : 0;
    if (filter == GN_LANCZOS)
        return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
    if (d < 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

typedef struct {
    int first, count; /* the input lines of one output line */
    const double *weights;
    const int32_t *fixed;
} taps;

/* One axis: which inputs make each output of the window. */
typedef struct {
    int begin, end; /* the inputs that any output reads; taps count from `begin` */
    int outputs;
    taps *taps;
    double *weights;
    int32_t *fixed;
} axis;

static axis plan_axis(int from, int to, int start, int outputs, gn_filter filter)
{
    static const double radius[] = {
        [GN_BILINEAR] = 1, [GN_BICUBIC] = 2, [GN_LANCZOS] = 3, [GN_NEAREST] = 0};
    double scale = (double)from / to, stretch = fmax(scale, 1), inverse = 1 / stretch;
    double support = from == to || filter == GN_NEAREST ? 0.5 : radius[filter] * stretch;
    size_t most = (size_t)ceil(support) * 2 + 1, room = most * (size_t)outputs;
    axis plan = {.outputs = outputs,
                 .taps = GN_NEW(taps, outputs),
                 .weights = GN_NEW(double, room),
                 .fixed = GN_NEW(int32_t, room)};
    for (int i = 0; i < outputs; i++) {
        double centre = (start + i + 0.5) * scale, sum = 0;
        double *weights = plan.weights + (size_t)i * most;
        int32_t *fixed = plan.fixed + (size_t)i * most;
        int first = GN_MAX((int)(centre - support + 0.5), 0);
        plan.end = GN_MIN((int)(centre + support + 0.5), from);
        if (filter == GN_NEAREST) {
            first = (int)centre;
            plan.end = first + 1;
        }
        plan.begin = i == 0 ? first : plan.begin;
        plan.taps[i] = (taps){first - plan.begin, plan.end - first, weights, fixed};
        for (int k = 0; k < plan.end - first; k++) {
            weights[k] = kernel(filter, (first + k - centre + 0.5) * inverse);
            sum += weights[k];
        }
        for (int k = 0; k < plan.end - first; k++) {
            weights[k] /= sum;
            fixed[k] = (int32_t)(weights[k] * (1 << FRACTION_BITS) + copysign(0.5, weights[k]));
        }
    }
    return plan;
}

static void free_axis(axis *plan)
{
    free(plan->taps);
    free(plan->weights);
    free(plan->fixed);
}

static inline __attribute__((always_inline)) void
blend_span(const uint8_t *in, size_t stride, const taps *t, uint8_t *out, size_t length)
{
    int32_t sum[BAND];
    for (size_t i = 0; i < BAND; i++)
        sum[i] = 1 << (FRACTION_BITS - 1);
    for (int k = 0; k < t->count; k++, in += stride) {
        int32_t weight = t->fixed[k];
#pragma omp simd simdlen(BAND)
        for (size_t i = 0; i < length; i++)
            sum[i] += weight * in[i];
    }
#pragma omp simd
    for (size_t i = 0; i < length; i++) {
        int32_t level = sum[i] >> FRACTION_BITS;
        level = GN_MAX(level, 0);
        out[i] = (uint8_t)GN_MIN(level, UINT8_MAX);
    }
}

/* Output line j is the weighted sum of its input lines, each `length` bytes long. */
VECTORISED static void blend_bytes(const uint8_t *in, size_t stride, const axis *plan, uint8_t *out,
                                   size_t length)
{
    for (const taps *t = plan->taps; t < plan->taps + plan->outputs; t++, out += length) {
        const uint8_t *lines = in + (size_t)t->first * stride;
        size_t i = 0;
        for (; i + BAND <= length; i += BAND)
            blend_span(lines + i, stride, t, out + i, BAND);
        if (i < length)
            blend_span(lines + i, stride, t, out + i, length - i);
    }
}

static void transpose_plainly(const uint8_t *in, size_t in_stride, uint8_t *out, size_t out_stride,
                              size_t rows, size_t columns)
{
    for (size_t y = 0; y < rows; y++)
        for (size_t x = 0; x < columns; x++)
            out[x * out_stride + y] = in[y * in_stride + x];
}

static void transpose_tile(const uint8_t *in, size_t in_stride, uint8_t *out, size_t out_stride)
{
#ifdef __SSE2__
    /* Four perfect shuffles rotate a byte's 8-bit address by 4, swapping row and column. */
    __m128i v[5][TILE];
#pragma GCC unroll 16
    for (size_t i = 0; i < TILE; i++)
        v[0][i] = _mm_loadu_si128((const __m128i *)(in + i * in_stride));
#pragma GCC unroll 32
    for (size_t n = 0; n < 4 * TILE / 2; n++) {
        size_t round = n / (TILE / 2), i = n % (TILE / 2);
        v[round + 1][2 * i] = _mm_unpacklo_epi8(v[round][i], v[round][i + TILE / 2]);
        v[round + 1][2 * i + 1] = _mm_unpackhi_epi8(v[round][i], v[round][i + TILE / 2]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < TILE; i++)
        _mm_storeu_si128((__m128i *)(out + i * out_stride), v[4][i]);
#else
    transpose_plainly(in, in_stride, out, out_stride, TILE, TILE);
#endif
}

static void transpose(const uint8_t *in, size_t in_stride, uint8_t *out, size_t out_stride,
                      size_t rows, size_t columns)
{
    for (size_t y = 0; y < rows; y += TILE) {
        for (size_t x = 0; x < columns; x += TILE) {
            const uint8_t *from = in + y * in_stride + x;
            uint8_t *to = out + x * out_stride + y;
            if (y + TILE <= rows && x + TILE <= columns)
                transpose_tile(from, in_stride, to, out_stride);
            else
                transpose_plainly(from, in_stride, to, out_stride, GN_MIN(rows - y, TILE),
                                  GN_MIN(columns - x, TILE));
        }
    }
}

/* The horizontal pass over as many rows as `out` has. */
static void blend_byte_columns(const uint8_t *in, size_t stride, const axis *plan, gn_image *out)
{
    size_t channels = (size_t)out->channels, line = channels * BAND;
    size_t wide = (size_t)(plan->end - plan->begin) * channels, narrow = gn_row_bytes(out);
    uint8_t *before = gn_alloc(wide + narrow, BAND), *after = before + wide * BAND;
    for (int y = 0; y < out->height; y += BAND) {
        size_t rows = (size_t)GN_MIN(out->height - y, BAND);
        transpose(in + (size_t)y * stride, stride, before, BAND, rows, wide);
        blend_bytes(before, line, plan, after, line);
        transpose(after, BAND, gn_image_at(out, 0, y), narrow, narrow, rows);
    }
    free(before);
}

/* As blend_bytes, for lines of uint16 or float. */
static void blend_deep(const char *in, size_t stride, const axis *plan, char *out, size_t length,
                       int depth)
{
    size_t count = length / (size_t)(depth / 8);
    for (const taps *t = plan->taps; t < plan->taps + plan->outputs; t++, out += length) {
        for (size_t i = 0; i < count; i++) {
            const char *line = in + (size_t)t->first * stride;
            double sum = 0;
            for (int k = 0; k < t->count; k++, line += stride)
                sum += t->weights[k] * (depth == 16 ? (float)((const uint16_t *)line)[i]
                                                    : ((const float *)line)[i]);
            if (depth == 16)
                ((uint16_t *)out)[i] = (uint16_t)GN_MIN(GN_MAX(sum + 0.5, 0), UINT16_MAX);
            else
                ((float *)out)[i] = (float)sum;
        }
    }
}

static void horizontal_pass(const gn_image *image, int left, int top, const axis *plan,
                            gn_image *out)
{
    size_t pixel = gn_pixel_bytes(image);
    if (image->depth == 8)
        blend_byte_columns(gn_image_at(image, left, top), gn_row_bytes(image), plan, out);
    else
        for (int y = 0; y < out->height; y++)
            blend_deep(gn_image_at(image, left, top + y), pixel, plan, gn_image_at(out, 0, y),
                       pixel, image->depth);
}

static void vertical_pass(const gn_image *image, const axis *plan, void *out)
{
    size_t row = gn_row_bytes(image);
    if (image->depth == 8)
        blend_bytes(image->pixels, row, plan, out, row);
    else
        blend_deep(image->pixels, row, plan, out, row, image->depth);
}

void gn_image_resample(const gn_image *image, const gn_resampling *how, void *out)
{
    gn_box source = how->source, window = how->window;
    GN_ASSERT(source.left >= 0 && source.left + source.width <= image->width);
    GN_ASSERT(source.top >= 0 && source.top + source.height <= image->height);
    GN_ASSERT(window.left >= 0 && window.left + window.width <= how->width);
    GN_ASSERT(window.top >= 0 && window.top + window.height <= how->height);
    if (source.width == how->width && source.height == how->height) {
        gn_image result = {window.width, window.height, image->channels, image->depth, out};
        window.left += source.left;
        window.top += source.top;
        gn_image_paste(&result, 0, 0, image, window);
        return;
    }
    axis x = plan_axis(source.width, how->width, window.left, window.width, how->filter);
    axis y = plan_axis(source.height, how->height, window.top, window.height, how->filter);
    gn_image between = gn_image_new(window.width, y.end - y.begin, image->channels, image->depth);
    horizontal_pass(image, source.left + x.begin, source.top + y.begin, &x, &between);
    vertical_pass(&between, &y, out);
    gn_image_free(&between);
    free_axis(&x);
    free_axis(&y);
}

gn_image gn_image_resize(const gn_image *image, int width, int height, gn_filter filter)
{
    gn_image result = gn_image_new(width, height, image->channels, image->depth);
    gn_resampling how = {gn_image_box(image), width, height, gn_image_box(&result), filter};
    gn_image_resample(image, &how, result.pixels);
    return result;
}
