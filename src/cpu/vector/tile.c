#include "cpu/vector/tile.h"

#include "cpu/vector/half.h"

typedef uint8_t bytes __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef uint16_t words __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE vec load_as(gn_dtype dtype, const void *input, int64_t at)
{
    if (dtype == GN_F32)
        return load((const float *)input + at);
    if (dtype <= GN_BF16)
        return from_half(
            dtype, __builtin_convertvector(*(const words *)((const uint16_t *)input + at), uvec));
    words narrow = dtype == GN_U16
                       ? *(const words *)((const uint16_t *)input + at)
                       : __builtin_convertvector(*(const bytes *)((const char *)input + at), words);
    return __builtin_convertvector(__builtin_convertvector(narrow, ivec), vec);
}

/* The runs of a gather go in rising order, so each may spill into the next. */

INLINE float *spill_fill(float *to, vec value, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store(to + i, value);
    return to + count;
}

INLINE float *spill_copy(float *to, gn_dtype dtype, const void *input, int64_t at, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store(to + i, load_as(dtype, input, at + i));
    return to + count;
}

/* Along one axis of the box: `inside` positions after `before` lie in the input, from `start`. */
typedef struct {
    int64_t before, inside, after, start, step;
} overlap;

static overlap overlap_along(int axis, const tile_box *box, gn_shape shape, const gn_map_input *how)
{
    int64_t size = box->size[axis], at = box->at[axis] + how->offset[axis];
    if (!how->windowed)
        return shape.d[axis] == 1 ? (overlap){.inside = size}
                                  : (overlap){.inside = size, .start = box->at[axis], .step = 1};
    int64_t before = GN_MIN(size, GN_MAX(0, -at));
    int64_t inside = GN_MAX(0, GN_MIN(size, shape.d[axis] - at) - before);
    return (overlap){before, inside, size - before - inside, at + before, 1};
}

INLINE float *gather_pixels(float *to, gn_dtype dtype, const void *input, int64_t at,
                            int64_t channels, overlap w, overlap c)
{
    if (w.step && c.inside == channels && !c.before && !c.after)
        return spill_copy(to, dtype, input, at, w.inside * channels);
    for (int64_t x = 0; x < w.inside; x++, at += w.step * channels) {
        if (!c.step) {
            to = spill_fill(to, splat(load_as(dtype, input, at)[0]), c.inside);
            continue;
        }
        to = spill_fill(to, splat(0), c.before);
        to = spill_copy(to, dtype, input, at, c.inside);
        to = spill_fill(to, splat(0), c.after);
    }
    return to;
}

INLINE void gather_as(gn_dtype dtype, float *to, const tile_box *box, const void *input,
                      gn_shape shape, const gn_map_input *how)
{
    overlap n = overlap_along(GN_N, box, shape, how), h = overlap_along(GN_H, box, shape, how);
    overlap w = overlap_along(GN_W, box, shape, how), c = overlap_along(GN_C, box, shape, how);
    int64_t pixel = box->size[GN_C], row = box->size[GN_W] * pixel, sample = box->size[GN_H] * row;
    to = spill_fill(to, splat(0), n.before * sample);
    for (int64_t i = 0; i < n.inside; i++) {
        to = spill_fill(to, splat(0), h.before * row);
        for (int64_t y = 0; y < h.inside; y++) {
            int64_t line = (n.start + i * n.step) * shape.d[GN_H] + h.start + y * h.step;
            int64_t at = (line * shape.d[GN_W] + w.start) * shape.d[GN_C] + c.start;
            to = spill_fill(to, splat(0), w.before * pixel);
            to = gather_pixels(to, dtype, input, at, shape.d[GN_C], w, c);
            to = spill_fill(to, splat(0), w.after * pixel);
        }
        to = spill_fill(to, splat(0), h.after * row);
    }
    spill_fill(to, splat(0), n.after * sample);
}

/* The element at which the box lies in the input as it is, or -1. */
static int64_t find_box(const tile_box *box, gn_shape shape, const gn_map_input *how)
{
    int64_t element = 0;
    bool wide = false;
    for (int axis = 0; axis < GN_RANK; axis++) {
        int64_t length = shape.d[axis], size = box->size[axis];
        int64_t at = how->windowed ? box->at[axis] + how->offset[axis]
                     : length > 1  ? box->at[axis]
                                   : 0;
        if (at < 0 || at + size > length || (wide && size < length))
            return -1;
        wide |= size > 1;
        element = element * length + at;
    }
    return element;
}

float *tile_gather(float *buffer, const tile_box *box, void *input, const gn_type *type,
                   const gn_map_input *how)
{
    if (type->dtype != GN_F32) {
        GN_ASSERT(type->dtype != GN_U32);
        gather_as(type->dtype, buffer, box, input, type->shape, how);
        return buffer;
    }
    int64_t element = find_box(box, type->shape, how);
    if (element >= 0)
        return (float *)input + element;
    gather_as(GN_F32, buffer, box, input, type->shape, how);
    return buffer;
}

void tile_store(void *output, gn_dtype dtype, bool add, int64_t first, const float *from,
                int64_t count)
{
    if (dtype == GN_F32) {
        if (add)
            add_run((float *)output + first, from, count);
        else
            copy_run((float *)output + first, from, count);
        return;
    }
    GN_ASSERT(dtype != GN_U32);
    for (int64_t i = 0; i < count; i += LANES) {
        vec x = load(from + i);
        ivec bits = dtype <= GN_BF16 ? (ivec)to_half(dtype, x) : __builtin_convertvector(x, ivec);
        words wide = __builtin_convertvector(bits, words);
        bytes narrow = __builtin_convertvector(wide, bytes);
        int64_t size = gn_dtype_bytes(dtype);
        memcpy((char *)output + (first + i) * size, dtype == GN_U8 ? (void *)&narrow : &wide,
               (size_t)(GN_MIN(LANES, count - i) * size));
    }
}

INLINE vec combined(bool maximum, vec x, vec y)
{
    return maximum ? greater(x, y) : x + y;
}

void tile_combine(bool maximum, float *to, const float *from, int64_t count)
{
    if (!maximum)
        add_run(to, from, count);
    for (int64_t i = 0; maximum && i < count; i += LANES)
        store_part(to + i, greater(load(to + i), load(from + i)), count - i);
}

void tile_fold_rows(bool maximum, float *matrix, int64_t rows, int64_t columns)
{
    for (; rows > 1; rows -= rows / 2)
        tile_combine(maximum, matrix, matrix + (rows - rows / 2) * columns, rows / 2 * columns);
}

INLINE void fold_columns(bool maximum, float *to, const float *matrix, int64_t rows,
                         int64_t columns)
{
    vec neutral = splat(maximum ? -INFINITY : 0), lanes[LANES];
    int64_t last = (columns - 1) / LANES * LANES;
    for (int64_t first = 0; first < rows; first += LANES) {
        for (int r = 0; r < LANES; r++) {
            lanes[r] = neutral;
            if (first + r >= rows)
                continue;
            const float *row = matrix + (first + r) * columns;
            vec sum = choose(first_lanes(columns - last), load(row + last), neutral);
            for (int64_t i = 0; i < last; i += LANES)
                sum = combined(maximum, sum, load(row + i));
            lanes[r] = sum;
        }
        transpose_square(lanes);
        vec sum = lanes[0];
        UNROLL
        for (int r = 1; r < LANES; r++)
            sum = combined(maximum, sum, lanes[r]);
        store_part(to + first, sum, rows - first);
    }
}

void tile_fold_columns(bool maximum, float *to, const float *matrix, int64_t rows, int64_t columns)
{
    if (maximum)
        fold_columns(true, to, matrix, rows, columns);
    else
        fold_columns(false, to, matrix, rows, columns);
}
