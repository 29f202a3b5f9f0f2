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
                       int64_t lanes, const fir_term *terms, int64_t count, lookahead *ahead)
{
    int64_t v = 0;
    UNROLL
    for (int size = 8; size; size /= 2)
        for (; v + size <= vectors; v += size) {
            if (ahead)
                look_ahead(ahead);
            filter_vectors(to + v * to_step, to_step, at + v * from_step, from_step, size, lanes,
                           terms, count);
        }
}

void filter_line(float *to, line_shape line, const fir_term *terms, int64_t count)
{
    if (line.from_step == line.floats && line.to_step == line.floats)
        line = (line_shape){.pixels = 1, .floats = line.pixels * line.floats, .ahead = line.ahead};
    int64_t done = 0;
    if (line.pixels == 1 || line.floats >= 8 * LANES) {
        done = line.floats / LANES * LANES;
        for (int64_t p = 0; p < line.pixels; p++)
            filter_run(to + p * line.to_step, LANES, p * line.from_step, LANES, done / LANES, LANES,
                       terms, count, line.ahead);
    }
    for (; done < line.floats; done += LANES)
        filter_run(to + done, line.to_step, done, line.from_step, line.pixels, line.floats - done,
                   terms, count, line.ahead);
}

/* StyleGAN3's filters and ADA's have six taps for each input that neighbouring outputs share. Then
 * a term stands for six, `tap_step` apart, and each vector is loaded once for all of them. */
enum { SHARED = 6 };

typedef struct {
    const fir_term *terms;
    int64_t count, tap_step;
    const float *taps;
} shared_terms;

INLINE void slide_vectors(float *to, int64_t to_step, int64_t at, int64_t from_step, int vectors,
                          int64_t lanes, shared_terms s)
{
    vec sum[8];
    UNROLL
    for (int v = 0; v < vectors; v++)
        sum[v] = splat(0);
    const fir_term *term = s.terms;
    do {
        vec weight[SHARED];
        const float *tap = s.taps + term->tap, *from = term->from + at;
        UNROLL
        for (int k = 0; k < SHARED; k++, tap += s.tap_step)
            weight[k] = splat(*tap);
        UNROLL
        for (int i = 0; i < vectors + SHARED - 1; i++, from = stepped(from, from_step)) {
            vec x = in_register(load(from));
            UNROLL
            for (int v = 0; v < vectors; v++)
                if (v <= i && i < v + SHARED)
                    sum[v] += weight[(i - v) % SHARED] * x;
        }
    } while (++term < s.terms + s.count);
    UNROLL
    for (int v = 0; v < vectors; v++, to = stepped(to, to_step))
        store_part(to, sum[v], lanes);
}

INLINE void slide_lines(float *to, const line_shape *shape, int64_t lanes, shared_terms s)
{
    const line_shape line = *shape;
    for (int64_t l = 0; l <= line.more; l++, to += line.to_line) {
        int64_t p = 0;
        UNROLL
        for (int size = 8; size; size /= 2)
            for (; p + size <= line.pixels; p += size)
                slide_vectors(to + p * line.to_step, line.to_step,
                              l * line.from_line + p * line.from_step, line.from_step, size, lanes,
                              s);
    }
}

static void slide(float *to, const line_shape *line, shared_terms s)
{
    if (line->floats == LANES)
        slide_lines(to, line, LANES, s);
    else
        slide_lines(to, line, line->floats, s);
}

static void filter_lines(float *to, line_shape line, fir_term *terms, int64_t count)
{
    for (int64_t l = 0; l <= line.more; l++, to += line.to_line) {
        for (int64_t t = 0; l > 0 && t < count; t++)
            terms[t].from += line.from_line;
        filter_line(to, line, terms, count);
    }
}

/* Outputs that are `up` apart use the same taps. */
void filter_columns(const fir_filter *f, fir_reach vertical, const fir_term *rows, int64_t origin,
                    gn_range outputs, line_shape pixel, float *to, fir_term *terms)
{
    const int64_t up = f->attrs.up, down = f->attrs.down;
    const float gain = f->separable ? 1 : f->attrs.gain;
    for (int64_t phase = 0; phase < GN_MIN(up, gn_length(outputs)); phase++) {
        fir_reach reach = reach_of(f, outputs.first + phase);
        bool slides = reach.count == SHARED * down && pixel.floats <= LANES && gain == 1;
        int64_t count = 0;
        for (int64_t r = 0; r < (f->separable ? 1 : vertical.count); r++) {
            int64_t tap = reach.tap + (f->separable ? 0 : (vertical.tap + r * up) * f->count);
            for (int64_t i = 0; i < (slides ? down : reach.count); i++, tap += up)
                terms[count++] =
                    (fir_term){rows[r].from + (reach.first + i - origin) * pixel.from_step,
                               f->taps[tap_index(f, tap)] * gain, (int32_t)tap_index(f, tap)};
        }
        line_shape line = pixel;
        line.pixels = gn_ceil_div(gn_length(outputs) - phase, up);
        line.from_step *= down, line.to_step *= up;
        if (slides)
            slide(to + phase * pixel.to_step, &line,
                  (shared_terms){terms, count, (f->attrs.flip ? -up : up) * down, f->taps});
        else
            filter_lines(to + phase * pixel.to_step, line, terms, count);
    }
}
