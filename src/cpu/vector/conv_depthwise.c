/* Convolutions in which each channel is a group of its own. The lanes are channels, so the weights
 * are first laid out as [tap][channel]. All three directions are gathers along a line of pixels. */
#include "cpu/vector/conv.h"

enum { WIDE = 4 }; /* vectors of channels whose sums are under way together */

/* Along an axis, the taps [first, end) that join the result's pixel `at` to the other tensor. At
 * `first` that has its pixel `pixel`, which moves by `step` as the tap moves by `tap_step`. */
typedef struct {
    int64_t first, end, tap_step, pixel, step;
} reach;

INLINE reach reach_into_x(int64_t at, int64_t stride, int64_t pad, int64_t taps, int64_t length)
{
    int64_t start = at * stride - pad, first = GN_MAX(0, -start);
    return (reach){.first = first,
                   .end = GN_MIN(taps, length - start),
                   .tap_step = 1,
                   .pixel = start + first,
                   .step = 1};
}

INLINE reach reach_into_y(int64_t at, int64_t stride, int64_t pad, int64_t taps, int64_t length)
{
    int64_t pixel = GN_MIN(length - 1, stride == 1 ? at + pad : gn_floor_div(at + pad, stride));
    return (reach){.first = at + pad - pixel * stride,
                   .end = GN_MIN(taps, at + pad + 1),
                   .tap_step = stride,
                   .pixel = pixel,
                   .step = -1};
}

static int64_t tap_row(const convolution *conv)
{
    return padded_row(conv->inputs);
}

/* `vectors` of one pixel's channels, of which `left` exist. `from` is the sample at that channel.
 */
INLINE void gather(const convolution *conv, float *to, const float *from, int64_t width,
                   const float *taps, const reach along[2], int vectors, int64_t left)
{
    const int64_t channels = conv->inputs, row = tap_row(conv);
    vec sum[WIDE] = {0};
    for (int64_t ky = along[0].first, line = along[0].pixel; ky < along[0].end;
         ky += along[0].tap_step, line += along[0].step) {
        const float *pixel = from + (line * width + along[1].pixel) * channels;
        for (int64_t kx = along[1].first; kx < along[1].end;
             kx += along[1].tap_step, pixel += along[1].step * channels) {
            const float *tap = taps + (ky * conv->kernel_columns + kx) * row;
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[v] += load(pixel + v * LANES) * load(tap + v * LANES);
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store_part(to + v * LANES, sum[v], left - v * LANES);
}

/* Lines of y, or for dx of x. */
static void gather_lines(const void *context, gn_range lines, int thread)
{
    (void)thread;
    const convolution *conv = context;
    const bool forward = conv->op == GN_OP_CONV;
    const convolution seen = forward ? *conv : conv_turned(conv); /* for its sizes: x gives y */
    const int64_t channels = conv->inputs, stride = conv->stride;
    float *to = seen.y + lines.first * seen.columns * channels;
    for (int64_t line = lines.first; line < lines.end; line++) {
        const float *from = seen.x + line / seen.rows * seen.height * seen.width * channels;
        int64_t row = line % seen.rows;
        reach along[2] = {
            forward ? reach_into_x(row, stride, conv->pad_top, conv->kernel_rows, seen.height)
                    : reach_into_y(row, stride, conv->pad_top, conv->kernel_rows, seen.height)};
        for (int64_t q = 0; q < seen.columns; q++, to += channels) {
            along[1] =
                forward ? reach_into_x(q, stride, conv->pad_left, conv->kernel_columns, seen.width)
                        : reach_into_y(q, stride, conv->pad_left, conv->kernel_columns, seen.width);
            int64_t c = 0;
            for (; c + WIDE * LANES <= channels; c += WIDE * LANES)
                gather(conv, to + c, from + c, seen.width, conv->scratch + c, along, WIDE,
                       WIDE * LANES);
            for (; c < channels; c += LANES)
                gather(conv, to + c, from + c, seen.width, conv->scratch + c, along, 1,
                       channels - c);
        }
    }
}

/* sums += the products of `pixels` pixels of x and y, over `vectors` of their channels. */
INLINE void add_products(const convolution *conv, float *sums, const float *x, const float *y,
                         int64_t pixels, int vectors)
{
    vec sum[WIDE] = {0};
    for (; pixels > 0; pixels--, x += conv->stride * conv->inputs, y += conv->inputs) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[v] += load(x + v * LANES) * load(y + v * LANES);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store(sums + v * LANES, load(sums + v * LANES) + sum[v]);
}

static void sum_line(const convolution *conv, float *sums, int64_t line)
{
    const int64_t channels = conv->inputs, stride = conv->stride;
    reach rows =
        reach_into_x(line % conv->rows, stride, conv->pad_top, conv->kernel_rows, conv->height);
    for (int64_t ky = rows.first; ky < rows.end; ky++) {
        int64_t x_line = line / conv->rows * conv->height + rows.pixel + ky - rows.first;
        for (int64_t kx = 0; kx < conv->kernel_columns; kx++) {
            int64_t shift = kx - conv->pad_left, first = GN_MAX(0, -gn_floor_div(shift, stride));
            int64_t pixels =
                GN_MIN(conv->columns, gn_floor_div(conv->width - 1 - shift, stride) + 1) - first;
            const float *x = conv->x + (x_line * conv->width + first * stride + shift) * channels;
            const float *y = conv->y + (line * conv->columns + first) * channels;
            float *tap = sums + (ky * conv->kernel_columns + kx) * tap_row(conv);
            int64_t c = 0;
            for (; c + WIDE * LANES <= channels; c += WIDE * LANES)
                add_products(conv, tap + c, x + c, y + c, pixels, WIDE);
            for (; c < channels; c += LANES)
                add_products(conv, tap + c, x + c, y + c, pixels, 1);
        }
    }
}

/* Each thread has sums of its own, [tap][channel]. */
static void sum_parts(const void *context, gn_range parts, int thread)
{
    (void)thread;
    const convolution *conv = context;
    int64_t floats = conv->taps * tap_row(conv);
    for (int64_t part = parts.first; part < parts.end; part++) {
        gn_range lines = gn_share(conv->samples * conv->rows, conv->threads, part);
        fill_run(conv->scratch + part * floats, 0, floats);
        for (int64_t line = lines.first; line < lines.end; line++)
            sum_line(conv, conv->scratch + part * floats, line);
    }
}

static void run_depthwise(const convolution *conv)
{
    int64_t row = tap_row(conv), floats = conv->taps * row;
    if (conv->op != GN_OP_CONV_DW) {
        transpose(conv->scratch, row, conv->w, conv->taps, conv->inputs, conv->taps, conv->gain);
        int64_t lines = conv->samples * (conv->op == GN_OP_CONV ? conv->rows : conv->height);
        gn_parallel(conv->job, lines, conv_work(conv), gather_lines, conv);
        return;
    }
    gn_parallel(conv->job, conv->threads, conv_work(conv), sum_parts, conv);
    for (int64_t part = 1; part < conv->threads; part++)
        add_run(conv->scratch, conv->scratch + part * floats, floats);
    store_gradient(conv, conv->w, conv->accumulate, conv->scratch, row, conv->inputs,
                   conv->scratch + conv->threads * floats);
}

static int64_t depthwise_scratch(const convolution *conv)
{
    return (conv->op == GN_OP_CONV_DW ? conv->threads + 1 : 1) * conv->taps * tap_row(conv) + LINE;
}

const conv_method depthwise_method = {run_depthwise, depthwise_scratch};
