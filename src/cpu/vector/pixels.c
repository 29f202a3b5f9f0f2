/* Ops that move whole pixels: reflection, pooling, shifts and their adjoints. Each fills its result
 * a line (one row of one sample) at a time. */
#include "cpu/vector/ops.h"

typedef struct {
    float *data;
    int64_t height, width, channels;
} images;

static images images_of(void *data, gn_type type)
{
    return (images){data, type.shape.d[GN_H], type.shape.d[GN_W], type.shape.d[GN_C]};
}

static float *pixel_at(images x, int64_t sample, int64_t row, int64_t column)
{
    return x.data + ((sample * x.height + row) * x.width + column) * x.channels;
}

typedef void line_filler(const gn_job *job, images x, images y, int64_t sample, int64_t row);

typedef struct {
    const gn_job *job;
    line_filler *fill;
} line_job;

static void fill_lines(const void *context, gn_range lines, int thread)
{
    (void)thread;
    const line_job *work = context;
    const gn_job *job = work->job;
    images x = images_of(job->in[0], job->kernel->in[0]);
    images y = images_of(job->out[0], job->kernel->out[0]);
    for (int64_t line = lines.first; line < lines.end; line++)
        work->fill(job, x, y, line / y.height, line % y.height);
}

static void run_lines(const gn_job *job, line_filler *fill)
{
    gn_shape y = job->kernel->out[0].shape;
    gn_parallel(job, y.d[GN_N] * y.d[GN_H], gn_elements(y), fill_lines, &(line_job){job, fill});
}

static int64_t reflected(int64_t i, int64_t length)
{
    return i < 0 ? -i : i < length ? i : 2 * (length - 1) - i;
}

static void reflect_line(const gn_job *job, images x, images y, int64_t sample, int64_t row)
{
    (void)job;
    int64_t source = reflected(row - (y.height - x.height) / 2, x.height);
    int64_t margin = (y.width - x.width) / 2;
    for (int64_t column = 0, run; column < y.width; column += run) {
        run = column == margin ? x.width : 1;
        copy_run(pixel_at(y, sample, row, column),
                 pixel_at(x, sample, source, reflected(column - margin, x.width)),
                 run * x.channels);
    }
}

static void fold_line(const gn_job *job, images x, images y, int64_t sample, int64_t row)
{
    (void)job;
    int64_t top = (x.height - y.height) / 2, margin = (x.width - y.width) / 2;
    fill_run(pixel_at(y, sample, row, 0), 0, y.width * y.channels);
    for (int64_t source = 0; source < x.height; source++) {
        if (reflected(source - top, y.height) != row)
            continue;
        for (int64_t column = 0, run; column < x.width; column += run) {
            run = column == margin ? y.width : 1;
            add_run(pixel_at(y, sample, row, reflected(column - margin, y.width)),
                    pixel_at(x, sample, source, column), run * x.channels);
        }
    }
}

static gn_range window_of(gn_pool_attrs pool, int64_t output, int64_t length)
{
    int64_t first = output * pool.stride - pool.pad;
    return (gn_range){GN_MAX(0, first), GN_MIN(length, first + pool.size)};
}

/* The values at the first largest key of a window. Without values, that key's row * width +
 * column, as the bits of integers. */
INLINE vec pick_largest(images key, const float *values, int64_t sample, gn_range rows,
                        gn_range columns, int64_t channel)
{
    vec best = splat(0), picked = splat(0);
    ivec first = LANE_NUMBERS >= 0;
    for (int64_t row = rows.first; row < rows.end; row++)
        for (int64_t column = columns.first; column < columns.end; column++) {
            const float *at = pixel_at(key, sample, row, column) + channel;
            ivec better = first | (load(at) > best);
            vec place = (vec)((ivec){0} + (int32_t)(row * key.width + column));
            best = choose(better, load(at), best);
            picked = choose(better, values ? load(values + (at - key.data)) : place, picked);
            first = (ivec){0};
        }
    return picked;
}

static void pool_line(const gn_job *job, images x, images y, int64_t sample, int64_t row)
{
    gn_pool_attrs pool = job->kernel->attrs.pool;
    images key = images_of(job->in[1], job->kernel->in[1]);
    gn_range rows = window_of(pool, row, key.height);
    for (int64_t column = 0; column < y.width; column++) {
        gn_range columns = window_of(pool, column, key.width);
        for (int64_t c = 0; c < y.channels; c += LANES)
            store_part(pixel_at(y, sample, row, column) + c,
                       pick_largest(key, x.data, sample, rows, columns, c), y.channels - c);
    }
}

static void unpool_line(const gn_job *job, images x, images y, int64_t sample, int64_t row)
{
    gn_pool_attrs pool = job->kernel->attrs.pool;
    images key = images_of(job->in[1], job->kernel->in[1]);
    fill_run(pixel_at(y, sample, row, 0), 0, y.width * y.channels);
    int64_t last = GN_MIN(x.height - 1, (row + pool.pad) / pool.stride);
    for (int64_t p = last; p >= 0 && window_of(pool, p, y.height).end > row; p--)
        for (int64_t q = 0; q < x.width; q++) {
            gn_range rows = window_of(pool, p, y.height), columns = window_of(pool, q, y.width);
            for (int64_t c = 0; c < y.channels; c += LANES) {
                ivec place = (ivec)pick_largest(key, NULL, sample, rows, columns, c);
                ivec value = (ivec)load(pixel_at(x, sample, p, q) + c);
                for (int64_t column = columns.first; column < columns.end; column++) {
                    float *to = pixel_at(y, sample, row, column) + c;
                    ivec here = place == (int32_t)(row * y.width + column);
                    store_part(to, load(to) + (vec)(value & here), y.channels - c);
                }
            }
        }
}

/* Where `i` falls in [0, length), or -1. */
static int64_t shifted(int64_t i, int64_t length, bool wrap)
{
    return wrap ? i - gn_floor_div(i, length) * length : i >= 0 && i < length ? i : -1;
}

static void shift_line(const gn_job *job, images x, images y, int64_t sample, int64_t row)
{
    const float *moves = (const float *)job->in[1] + 3 * sample;
    int64_t down = (int32_t)moves[0], right = (int32_t)moves[1], sign = (int32_t)moves[2];
    bool wrap = job->kernel->attrs.shift.wrap;
    int64_t source = shifted(row + down, x.height, wrap);
    for (int64_t column = 0, run; column < y.width; column += run) {
        int64_t from = source < 0 ? -1 : shifted(sign * column + right, x.width, wrap);
        run = from >= 0 && sign == 1 ? GN_MIN(y.width - column, x.width - from) : 1;
        if (from < 0)
            fill_run(pixel_at(y, sample, row, column), 0, y.channels);
        else
            copy_run(pixel_at(y, sample, row, column), pixel_at(x, sample, source, from),
                     run * y.channels);
    }
}

#define LINE_OP(name)                                                                              \
    static void run_##name(const gn_job *job)                                                      \
    {                                                                                              \
        run_lines(job, name##_line);                                                               \
    }                                                                                              \
    const gn_cpu_op PER_ISA(gn_cpu_##name) = {run_##name, NULL}

LINE_OP(reflect);
LINE_OP(fold);
LINE_OP(pool);
LINE_OP(unpool);
LINE_OP(shift);
