#include "cpu/vector/transforms.h"

/* The points are 0 (if there are six), A, -A, B, -B and infinity. These round several times less
 * than the customary 1 and 2. */
#define A 0.625F
#define B 1.5F

enum { MOST = 6 };

static const int phase_row[] = {1, 0, 0, 1}, phase_column[] = {0, 0, 1, 1};

INLINE float power(float x, int n)
{
    return n == 0 ? 1 : n == 1 ? x : n == 2 ? x * x : x * x * x;
}

/* A polynomial of 2 to 4 coefficients at the points. */
INLINE void evaluate(int points, int count, const vec *c, vec *v)
{
    v[0] = c[0];
    UNROLL
    for (int pair = 0; pair < 2; pair++) {
        float p = pair ? B : A;
        vec even = count > 2 ? c[0] + p * p * c[2] : c[0];
        vec odd = count > 3 ? c[1] + p * p * c[3] : c[1];
        v[points - 5 + 2 * pair] = even + p * odd;
        v[points - 4 + 2 * pair] = even - p * odd;
    }
    v[points - 1] = c[count - 1];
}

INLINE void evaluate_adjoint(int points, int count, const vec *v, vec *c)
{
    const vec *pairs = v + points - 5;
    vec a[2] = {pairs[0] + pairs[1], pairs[0] - pairs[1]};
    vec b[2] = {pairs[2] + pairs[3], pairs[2] - pairs[3]};
    UNROLL
    for (int j = 0; j < count; j++)
        c[j] = j + 1 < count ? power(A, j) * a[j % 2] + power(B, j) * b[j % 2]
                             : pairs[4] + power(A, j) * a[j % 2] + power(B, j) * b[j % 2];
    if (points == 6)
        c[0] += v[0];
}

/* Lagrange's polynomial for p is (x + p)(x^2 - q^2) times this, and times x if 0 is a point. */
INLINE float lagrange_scale(int points, float p, float q)
{
    return 1 / (2 * p * (p * p - q * q) * (points == 6 ? p : 1));
}

/* From values at the points to coefficients. */
INLINE void interpolate(int points, const vec *v, vec *c)
{
    const vec *pairs = v + points - 5;
    vec odd[2], even[2], *shifted = c + points - 5, top = pairs[4];
    UNROLL
    for (int pair = 0; pair < 2; pair++) {
        float p = pair ? B : A, scale = lagrange_scale(points, p, pair ? A : B);
        vec sum = pairs[2 * pair] + pairs[2 * pair + 1],
            gap = pairs[2 * pair] - pairs[2 * pair + 1];
        odd[pair] = (points == 6 ? sum : gap) * scale;
        even[pair] = (points == 6 ? gap : sum) * (scale * p);
    }
    shifted[0] = A * A * B * B * top - B * B * even[0] - A * A * even[1];
    shifted[1] = -B * B * odd[0] - A * A * odd[1];
    shifted[2] = even[0] + even[1] - (A * A + B * B) * top;
    shifted[3] = odd[0] + odd[1];
    shifted[4] = top;
    if (points == 6) {
        c[0] = v[0];
        c[2] -= (A * A + B * B) / (A * A * B * B) * v[0];
        c[4] += 1 / (A * A * B * B) * v[0];
    }
}

INLINE void interpolate_adjoint(int points, const vec *c, vec *v)
{
    const vec *shifted = c + points - 5;
    if (points == 6)
        v[0] = c[0] - (A * A + B * B) / (A * A * B * B) * c[2] + 1 / (A * A * B * B) * c[4];
    UNROLL
    for (int pair = 0; pair < 2; pair++) {
        float p = pair ? B : A, q = pair ? A : B, scale = lagrange_scale(points, p, q);
        vec odd = (shifted[3] - q * q * shifted[1]) * scale, even = shifted[2] - q * q * shifted[0];
        v[points - 5 + 2 * pair] = odd + scale * p * even;
        v[points - 4 + 2 * pair] = points == 6 ? odd - scale * p * even : scale * p * even - odd;
    }
    v[points - 1] = shifted[4] - (A * A + B * B) * shifted[2] + A * A * B * B * shifted[0];
}

/* A square of vectors in memory, of which only some rows and columns exist. */
typedef struct {
    float *corner;
    int64_t row, column;    /* distances */
    unsigned rows, columns; /* a bit each */
} square;

static const unsigned every = (1U << MOST) - 1;

/* Which of first, first + step ... lie in [0, length). */
INLINE unsigned existing(int64_t first, int64_t step, int count, int64_t length)
{
    if (first >= 0 && first + (count - 1) * step < length)
        return every;
    unsigned bits = 0;
    for (int i = 0; i < count; i++)
        bits |= (unsigned)(first + i * step >= 0 && first + i * step < length) << i;
    return bits;
}

/* A side of x's tile has a pixel for each point; w's and y's have `count`. */
INLINE void line_to_points(int points, int count, const vec *from, vec *to)
{
    if (count == points)
        interpolate_adjoint(points, from, to);
    else
        evaluate(points, count, from, to);
}

INLINE void line_from_points(int points, int count, const vec *from, vec *to)
{
    if (count == points)
        interpolate(points, from, to);
    else
        evaluate_adjoint(points, count, from, to);
}

INLINE void square_to_points(int points, int count, square from, float *to, int64_t point)
{
    vec half[MOST][MOST], line[MOST], result[MOST];
    UNROLL
    for (int r = 0; r < count; r++) {
        unsigned columns = from.rows >> r & 1 ? from.columns : 0;
        UNROLL
        for (int c = 0; c < count; c++)
            line[c] = __builtin_expect(columns >> c & 1, 1)
                          ? load(from.corner + r * from.row + c * from.column)
                          : splat(0);
        line_to_points(points, count, line, half[r]);
    }
    UNROLL
    for (int c = 0; c < points; c++, to += point) {
        UNROLL
        for (int r = 0; r < count; r++)
            line[r] = half[r][c];
        line_to_points(points, count, line, result);
        UNROLL
        for (int r = 0; r < points; r++)
            store(to + r * points * point, result[r]);
    }
}

INLINE void square_from_points(int points, int count, const float *from, int64_t point, square to,
                               int64_t lanes, bool add)
{
    vec half[MOST][MOST], line[MOST], result[MOST];
    UNROLL
    for (int c = 0; c < points; c++, from += point) {
        UNROLL
        for (int r = 0; r < points; r++)
            line[r] = load(from + r * points * point);
        line_from_points(points, count, line, half[c]);
    }
    for (int r = 0; r < count; r++) {
        if (!(to.rows >> r & 1))
            continue;
        UNROLL
        for (int c = 0; c < points; c++)
            line[c] = half[c][r];
        line_from_points(points, count, line, result);
        UNROLL
        for (int c = 0; c < count; c++) {
            float *at = to.corner + r * to.row + c * to.column;
            if (__builtin_expect(to.columns >> c & 1, 1))
                store_part(at, add ? load(at) + result[c] : result[c], lanes);
        }
    }
}

/* The pixels of x or y, as the tiles see them. */
typedef struct {
    float *data;
    int64_t height, width, channels, stride, pad_top, pad_left;
    int phases;
} tiled_images;

INLINE square square_at(tiled_images im, int side, int64_t sample, int64_t top, int64_t left)
{
    return (square){im.data + ((sample * im.height + top) * im.width + left) * im.channels,
                    im.stride * im.width * im.channels, im.stride * im.channels,
                    existing(top, im.stride, side, im.height),
                    existing(left, im.stride, side, im.width)};
}

/* Fetches a later square of the same row, but for the columns that it shares with its neighbour. */
INLINE void prefetch_square(square s, int side, int64_t distance)
{
    UNROLL
    for (int r = 0; r < side; r++) {
        UNROLL
        for (int c = side > 4 ? side - 4 : 0; c < side; c++)
            __builtin_prefetch(s.corner + distance + r * s.row + c * s.column);
    }
}

INLINE void move_tiles(const tiling *t, int points, int side, bool to_points, tiled_images im,
                       gn_range tiles, gn_range channels, matrices m)
{
    const int64_t count = gn_length(channels), step = t->tile * im.stride;
    int64_t line = tiles.first / t->tile_columns, column = tiles.first % t->tile_columns;
    int64_t sample = line / t->tile_rows, row = line % t->tile_rows;
    for (int64_t tile = tiles.first; tile < tiles.end; tile++, m.data += m.row) {
        for (int phase = 0; phase < im.phases; phase++) {
            square s = square_at(im, side, sample,
                                 row * step - im.pad_top + (im.phases > 1 && phase_row[phase]),
                                 column * step - im.pad_left + phase_column[phase]);
            s.corner += channels.first;
            for (int64_t c = 0; c < count; c += LANES, s.corner += LANES) {
                float *entry = m.data + phase * count + c;
                if (c % LINE == 0)
                    prefetch_square(s, side, 2 * step * im.channels);
                if (to_points)
                    square_to_points(points, side, s, entry, m.point);
                else
                    square_from_points(points, side, entry, m.point, s, count - c, side == points);
            }
        }
        if (++column == t->tile_columns && (column = 0, ++row == t->tile_rows))
            row = 0, sample++;
    }
}

INLINE void move_x(const tiling *t, bool to_points, gn_range tiles, gn_range inputs, matrices m)
{
    const convolution *conv = t->conv;
    tiled_images x = {conv->x,      conv->height,  conv->width,    conv->inputs,
                      conv->stride, conv->pad_top, conv->pad_left, t->phases};
    if (t->points == 6)
        move_tiles(t, 6, 6, to_points, x, tiles, inputs, m);
    else
        move_tiles(t, 5, 5, to_points, x, tiles, inputs, m);
}

INLINE void move_y(const tiling *t, bool to_points, gn_range tiles, gn_range outputs, matrices m)
{
    const convolution *conv = t->conv;
    tiled_images y = {conv->y, conv->rows, conv->columns, conv->outputs, .stride = 1, .phases = 1};
    if (t->points == 5)
        move_tiles(t, 5, 4, to_points, y, tiles, outputs, m);
    else if (t->tile == 4)
        move_tiles(t, 6, 4, to_points, y, tiles, outputs, m);
    else
        move_tiles(t, 6, 3, to_points, y, tiles, outputs, m);
}

void x_to_points(const tiling *t, gn_range tiles, gn_range inputs, matrices to)
{
    move_x(t, true, tiles, inputs, to);
}

void x_from_points(const tiling *t, gn_range tiles, gn_range inputs, matrices from)
{
    move_x(t, false, tiles, inputs, from);
}

void y_to_points(const tiling *t, gn_range tiles, gn_range outputs, matrices to)
{
    move_y(t, true, tiles, outputs, to);
}

void y_from_points(const tiling *t, gn_range tiles, gn_range outputs, matrices from)
{
    move_y(t, false, tiles, outputs, from);
}

/* One phase of a kernel whose taps are `tap` floats apart. */
INLINE square kernel_phase(const tiling *t, int phase, float *kernel, int64_t tap)
{
    int64_t size = t->conv->kernel_rows;
    if (t->phases == 1)
        return (square){kernel, size * tap, tap, every, every};
    int row = phase_row[phase], column = phase_column[phase];
    return (square){kernel + (row * size + column) * tap, 2 * size * tap, 2 * tap,
                    row + 2 < size ? every : 1, column + 2 < size ? every : 1};
}

/* Kernel i of `count` is at kernels + i kernel_step, and its entries at m.data + i entry_step. */
typedef struct {
    float *kernels;
    int64_t count, kernel_step, tap, entry_step, phase_step;
} kernel_run;

INLINE void move_kernels(const tiling *t, int points, int taps, bool to_points, kernel_run run,
                         matrices m)
{
    for (int phase = 0; phase < (taps == 2 ? 4 : 1); phase++) {
        square s = kernel_phase(t, phase, run.kernels, run.tap);
        if (taps > 2)
            s.rows = s.columns = every;
        float *entry = m.data + phase * run.phase_step;
        for (int64_t i = 0; i < run.count;
             i++, s.corner += run.kernel_step, entry += run.entry_step)
            if (to_points)
                square_to_points(points, taps, s, entry, m.point);
            else
                square_from_points(points, taps, entry, m.point, s, LANES, false);
    }
}

INLINE void move_w(const tiling *t, bool to_points, kernel_run run, matrices m)
{
    if (t->taps == 2)
        move_kernels(t, 5, 2, to_points, run, m);
    else if (t->taps == 3)
        move_kernels(t, 6, 3, to_points, run, m);
    else
        move_kernels(t, 6, 4, to_points, run, m);
}

/* A vector of inputs in each kernel, from spare[tap][input]. */
INLINE kernel_run across_inputs(float *spare, int64_t count)
{
    int64_t vectors = gn_ceil_div(count, LANES);
    return (kernel_run){spare, vectors, LANES, vectors * LANES, LANES, count};
}

void w_to_points(const tiling *t, gn_range outputs, gn_range inputs, matrices to, float *spare)
{
    const convolution *conv = t->conv;
    const int64_t count = gn_length(inputs), taps = conv->taps;
    const bool across_outputs = conv->op == GN_OP_CONV;
    kernel_run run = across_outputs
                         ? (kernel_run){spare, count, taps * LANES, LANES, to.row, count * to.row}
                         : across_inputs(spare, count);
    for (int64_t o = outputs.first; o < outputs.end; o += across_outputs ? LANES : 1) {
        const float *w = conv->w + kernel_at(conv, o, inputs.first);
        if (across_outputs)
            transpose(spare, LANES, w, conv->inputs * taps, GN_MIN(LANES, outputs.end - o),
                      count * taps, conv->gain);
        else
            transpose(spare, run.tap, w, taps, count, taps, conv->gain);
        move_w(t, true, run, to);
        to.data += across_outputs ? LANES : to.row;
    }
}

void w_from_points(const tiling *t, gn_range outputs, gn_range inputs, matrices from, float *spare,
                   float *dw, bool add)
{
    const convolution *conv = t->conv;
    kernel_run run = across_inputs(spare, gn_length(inputs));
    for (int64_t o = outputs.first; o < outputs.end; o++, from.data += from.row) {
        move_w(t, false, run, from);
        store_gradient(conv, dw + kernel_at(conv, o, inputs.first), add, spare, run.tap,
                       gn_length(inputs), spare + conv->taps * run.tap);
    }
}
