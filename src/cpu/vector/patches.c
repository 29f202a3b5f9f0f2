/* Copies patches out of x, and adds them back. A span of pixels in one row of y moves together, a
 * tap or a whole row of taps at a time, so that the inner loops have no tests. */
#include "cpu/vector/conv.h"

typedef struct {
    const convolution *conv;
    int64_t inputs, patch_row;
    float *patches; /* as if the span began at column 0 */
    float *x;       /* the row of x that the taps are on, at the first input; NULL outside */
} span;

/* The columns of y whose taps [first, end) all lie in x. */
INLINE gn_range inside(const convolution *conv, gn_range columns, int64_t first, int64_t end)
{
    while (columns.first < columns.end && columns.first * conv->stride + first < conv->pad_left)
        columns.first++;
    while (columns.first < columns.end &&
           (columns.end - 1) * conv->stride + end - conv->pad_left > conv->width)
        columns.end--;
    return columns;
}

/* A copy may spill into the taps that come after these. */
INLINE void move_taps(span s, gn_range columns, int64_t tap, int64_t taps, bool into_x)
{
    const int64_t step = s.conv->stride * s.conv->inputs, floats = taps * s.inputs;
    gn_range valid = s.x ? inside(s.conv, columns, tap, tap + taps) : (gn_range){0};
    float *patches = s.patches + tap * s.inputs;
    float *x = s.x ? s.x + (tap - s.conv->pad_left) * s.conv->inputs : s.conv->x;
    if (into_x) {
        /* A load waits long for a store that it overlaps in part, so neighbours keep apart. */
        int64_t apart = step % LANES ? gn_ceil_div(gn_round_up(floats, LANES), step) : 1;
        for (int64_t start = valid.first; start < valid.first + apart; start++)
            for (int64_t q = start; q < valid.end; q += apart)
                add_run(x + q * step, patches + q * s.patch_row, floats);
        return;
    }
    for (int64_t i = 0; i < floats; i += LANES) {
        for (int64_t q = columns.first; gn_length(valid) < gn_length(columns) && q < columns.end;
             q++)
            store(patches + q * s.patch_row + i, splat(0));
        for (int64_t q = valid.first; q < valid.end; q++)
            store(patches + q * s.patch_row + i, load(x + q * step + i));
    }
}

INLINE void move_tap_row(span s, gn_range columns, bool into_x)
{
    const int64_t taps = s.conv->kernel_columns;
    gn_range whole = {columns.end, columns.end};
    if (s.inputs == s.conv->inputs) { /* then the taps of a row adjoin in x too */
        whole = inside(s.conv, columns, 0, taps);
        move_taps(s, whole, 0, taps, into_x);
    }
    gn_range rest[] = {{columns.first, whole.first}, {whole.end, columns.end}};
    for (int side = 0; side < 2; side++)
        for (int64_t tap = 0; gn_length(rest[side]) > 0 && tap < taps; tap++)
            move_taps(s, rest[side], tap, 1, into_x);
}

INLINE void move_patches(const convolution *conv, gn_range pixels, gn_range inputs, float *patches,
                         int64_t patch_row, bool into_x)
{
    int64_t line = pixels.first / conv->columns, first = pixels.first % conv->columns;
    int64_t sample = line / conv->rows, row = line % conv->rows;
    for (int64_t left = gn_length(pixels); left > 0; first = 0) {
        gn_range columns = {first, GN_MIN(conv->columns, first + left)};
        span s = {conv, gn_length(inputs), patch_row, patches - first * patch_row};
        for (int64_t ky = 0; ky < conv->kernel_rows; ky++) {
            int64_t y = row * conv->stride + ky - conv->pad_top;
            s.x = y < 0 || y >= conv->height
                      ? NULL
                      : conv->x + (sample * conv->height + y) * conv->width * conv->inputs +
                            inputs.first;
            move_tap_row(s, columns, into_x);
            s.patches += conv->kernel_columns * s.inputs;
        }
        left -= gn_length(columns);
        patches += gn_length(columns) * patch_row;
        if (++row == conv->rows)
            row = 0, sample++;
    }
}

void gather_patches(const convolution *conv, gn_range pixels, gn_range inputs, float *patches,
                    int64_t patch_row)
{
    move_patches(conv, pixels, inputs, patches, patch_row, false);
}

void scatter_patches(const convolution *conv, gn_range pixels, gn_range inputs, float *patches,
                     int64_t patch_row)
{
    move_patches(conv, pixels, inputs, patches, patch_row, true);
}
