#include "cpu/vector/taps.h"

/* Sums `vectors` vectors side by side, enough to hide the latency of a multiply-add. */
INLINE void filter_vectors(float *to, int64_t to_step, int64_t at, int64_t from_step, int vectors,
                           int64_t lanes, const fir_term *terms, int64_t count)
{
    vec sum[8];
    UNROLL
    for (int v = 0; v < vectors; v++)
        sum[v] = splat(0);
    for (int64_t t = 0; t < count; t++) {
        const float *from = terms[t].from + at;
        vec weight = splat(terms[t].weight);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[v] += weight * load(from + v * from_step);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store_part(to + v * to_step, sum[v], lanes);
}

INLINE void filter_run(float *to, int64_t to_step, int64_t at, int64_t from_step, int64_t vectors,
                       int64_t lanes, const fir_term *terms, int64_t count)
{
    int64_t v = 0;
    UNROLL
    for (int size = 8; size; size /= 2)
        for (; v + size <= vectors; v += size)
            filter_vectors(to + v * to_step, to_step, at + v * from_step, from_step, size, lanes,
                           terms, count);
}

void filter_line(float *to, line_shape line, const fir_term *terms, int64_t count)
{
    if (line.from_step == line.floats && line.to_step == line.floats)
        line = (line_shape){.pixels = 1, .floats = line.pixels * line.floats};
    int64_t done = 0;
    if (line.pixels == 1 || line.floats >= 8 * LANES) {
        done = line.floats / LANES * LANES;
        for (int64_t p = 0; p < line.pixels; p++)
            filter_run(to + p * line.to_step, LANES, p * line.from_step, LANES, done / LANES, LANES,
                       terms, count);
    }
    for (; done < line.floats; done += LANES)
        filter_run(to + done, line.to_step, done, line.from_step, line.pixels, line.floats - done,
                   terms, count);
}

/* Outputs that are `up` apart use the same taps. */
void filter_columns(const fir_filter *f, fir_reach vertical, const fir_term *rows, int64_t origin,
                    gn_range outputs, line_shape pixel, float *to, fir_term *terms)
{
    int64_t up = f->attrs.up;
    for (int64_t phase = 0; phase < GN_MIN(up, gn_length(outputs)); phase++) {
        fir_reach reach = reach_of(f, outputs.first + phase);
        int64_t count = 0;
        for (int64_t r = 0; r < (f->separable ? 1 : vertical.count); r++) {
            int64_t tap = reach.tap + (f->separable ? 0 : (vertical.tap + r * up) * f->count);
            for (int64_t i = 0; i < reach.count; i++, tap += up)
                terms[count++] =
                    (fir_term){rows[r].from + (reach.first + i - origin) * pixel.from_step,
                               tap_at(f, tap) * (f->separable ? 1 : f->attrs.gain)};
        }
        line_shape line = {gn_ceil_div(gn_length(outputs) - phase, up), pixel.floats,
                           f->attrs.down * pixel.from_step, up * pixel.to_step};
        filter_line(to + phase * pixel.to_step, line, terms, count);
    }
}
