/* What the hot kernels execute on an H100, at StyleGAN's sizes for 1024 pixels and 4 images:
 *
 *     bench_counts [PATTERN]
 *
 * prints a line of JSON for each case whose name matches. Figures are for one element of the larger
 * of input and output, or for ADA, of the picture. `instructions` counts every lane of a warp. */
#include <fnmatch.h>

#include <cmath>
#include <functional>

#include "counts.h"
#include "cuda/kernels/launch.h"

namespace
{

enum { N = 4, SIDE = 1024, ADA_SIDE = 2 * SIDE + 12 };

void *fresh()
{
    static uintptr_t next;
    return (void *)(next += (uintptr_t)1 << 36);
}

gn_view picture(int side, int channels, gn_dtype dtype)
{
    return {fresh(), gn_nhwc(N, side, side, channels), dtype};
}

gn_view table(gn_shape shape, std::vector<float> values = {1})
{
    gn_view view = {fresh(), shape, GN_F32};
    tables[(uintptr_t)view.at] = values;
    return view;
}

gn_view taps(int count, bool radial = false)
{
    return table(gn_nhwc(1, radial ? count : 1, count, 1));
}

double larger(gn_view x, gn_view y)
{
    return (double)std::max(gn_elements(x.shape), gn_elements(y.shape));
}

enum Pass { FORWARD, WITH_SIGNS, BACKWARD };

/* Each case launches its kernels, and gives its number of elements. */

double filtered(Pass pass, int in, int up, int channels, bool radial, bool mma = true)
{
    const int out = 1044, middle = 2 * out + 10, pad = up == 2 ? 11 : -2;
    auto *row = (const float *)fresh();
    gn_filtered op = {.x = picture(in, channels, GN_F16),
                      .first = taps(6 * up),
                      .second = taps(12, radial),
                      .y = picture(out, channels, GN_F16),
                      .signs = pass == FORWARD ? nullptr : (uint8_t *)fresh(),
                      .masks = pass == BACKWARD,
                      .attrs = {{up, 1, pad, 1, 1}, {1, 2, 0, 1, 1}, middle, middle, 0.2F, 1, 256},
                      .scaling = {row, row, row}};
    if (pass == BACKWARD) {
        std::swap(op.x, op.y);
        std::swap(op.first, op.second);
        op.attrs.first = {2, 1, 11, 0, 1};
        op.attrs.second = {1, up, 6 * up - 1 - pad, 0, 1};
    }
    (mma ? gn_launch_filtered_mma : gn_launch_filtered_streaming)(nullptr, &op);
    return larger(op.x, op.y);
}

double sliding(int in, int out, gn_fir_attrs fir, gn_fir_form form = GN_FIR_ALONE)
{
    auto *row = (float *)fresh();
    gn_fir_operands op = {.x = picture(in, 32, GN_F16),
                          .taps = taps(4),
                          .y = picture(out, 32, GN_F16),
                          .attrs = {fir, form, true, {GN_FN_ACT, 0.2F, 1, 256}},
                          .extras = {row, row, (float *)fresh(), row, row, fresh()}};
    op.extras.sums = (float *)fresh();
    gn_launch_fir_sliding(nullptr, &op);
    return larger(op.x, op.y);
}

double tiled(gn_view x, gn_view f, gn_fir_attrs fir, gn_view y)
{
    gn_fir_operands op = {.x = x, .taps = f, .y = y, .attrs = {fir}};
    gn_launch_fir_tiled(nullptr, &op, fresh());
    return (double)N * SIDE * SIDE * 3;
}

double blur(bool faded)
{
    std::vector<float> bell(61, faded ? 0 : 1);
    bell[30] = 1;
    return tiled(picture(SIDE, 3, GN_F32), table(gn_nhwc(1, 1, 61, 1), bell), {1, 1, 30, 1, 1},
                 picture(SIDE, 3, GN_F32));
}

/* A turn about the centre, with the filter that follows it. */
double ada(Pass pass, float angle)
{
    float cos = cosf(angle), sin = sinf(angle), centre = SIDE - 1, reach = SIDE + 5;
    std::vector<float> turn = {cos, -sin, centre - reach * (cos - sin),
                               sin, cos,  centre - reach * (sin + cos)};
    gn_view x = picture(SIDE, 3, GN_F32), y = picture(ADA_SIDE, 3, GN_F32), f = taps(12);
    gn_operands op = {.in = {x, table(gn_nhwc(N, 1, 1, 6), turn), f}, .out = y};
    if (pass == FORWARD) {
        gn_launch_warp_tiled(nullptr, &op);
        return tiled(y, f, {1, 2, -1, 0, 1}, x);
    }
    std::swap(op.in[0], op.out);
    gn_launch_unwarp_tiled(nullptr, &op);
    return tiled(x, f, {2, 1, 12, 1, 1}, y);
}

// clang-format off
const std::pair<const char *, std::function<double()>> cases[] = {
    {"filtered up 2",                  [] { return filtered(FORWARD, 1044, 2, 64, false); }},
    {"filtered up 2 signs",            [] { return filtered(WITH_SIGNS, 1044, 2, 64, false); }},
    {"filtered up 2 backward",         [] { return filtered(BACKWARD, 1044, 2, 64, false); }},
    {"filtered up 2 radial signs",     [] { return filtered(WITH_SIGNS, 1044, 2, 104, true); }},
    {"filtered up 2 radial backward",  [] { return filtered(BACKWARD, 1044, 2, 104, true); }},
    {"filtered up 4 radial signs",     [] { return filtered(WITH_SIGNS, 532, 4, 168, true); }},
    {"filtered up 4 radial backward",  [] { return filtered(BACKWARD, 532, 4, 168, true); }},
    {"streaming up 2 signs",           [] { return filtered(WITH_SIGNS, 1044, 2, 64, false, false); }},
    {"fir blur",                       [] { return sliding(1025, 1024, {1, 1, 1, 1, 1}); }},
    {"fir down",                       [] { return sliding(1024, 512, {1, 2, 1, 1, 1}); }},
    {"fir up",                         [] { return sliding(512, 1024, {2, 1, 2, 0, 1}); }},
    {"fused fir of activation",        [] { return sliding(1024, 1025, {1, 1, 2, 1, 1}, GN_FIR_OF_ACT); }},
    {"fused fir with style",           [] { return sliding(1025, 1024, {1, 1, 1, 1, 1}, GN_FIR_STYLED); }},
    {"fused fir with slope",           [] { return sliding(1025, 1024, {1, 1, 1, 0, 1}, GN_FIR_SLOPED); }},
    {"warp",                           [] { return ada(FORWARD, 0.3F); }},
    {"diagonal warp",             [] { return ada(FORWARD, M_PI_4); }},
    {"unwarp",                         [] { return ada(BACKWARD, 0.3F); }},
    {"diagonal unwarp",           [] { return ada(BACKWARD, M_PI_4); }},
    {"blur of 61 taps",                     [] { return blur(false); }},
    {"blur faded",                     [] { return blur(true); }},
};
// clang-format on

} // namespace

int main(int argc, char **argv)
{
    for (const auto &[name, run] : cases) {
        if (argc > 1 && fnmatch(argv[1], name, 0) != 0)
            continue;
        tally = {};
        double elements = run();
        const Counts &c = tally.counts;
        printf(
            "{\"name\": \"%s\", \"instructions\": %.1f, \"products\": %.3f, \"conflicts\": %.3f, "
            "\"sector_bytes\": %.1f, \"launches\": %d, \"registers\": %d}\n",
            name, LANES * c.instructions / elements, c.products / elements, c.conflicts / elements,
            32 * c.sectors / elements, tally.launches, tally.registers);
    }
}
