/* StyleGAN3's alias-free synthesis network (Karras et al. 2021, section 3 and appendix C). */
#include "base/random.h"
#include "models/stylegan_layers.h"

enum { LAYERS = 15, MARGIN = 10, TAPS = 6, MOST_TAPS = 4 * TAPS };

/* The signal that a layer puts out. Frequencies are per image side. */
typedef struct {
    double cutoff, half_width;
    int rate, side;
    int64_t channels;
} band;

static band band_of(const gn_stylegan *nets, int i)
{
    double side = nets->width, progress = fmin(i / 12.0, 1);
    double scale = nets->kind == GN_STYLEGAN3_R ? 2 : 1;
    double stop = exp2(2.1) * pow(exp2(0.3) * side / 2 / exp2(2.1), progress);
    band b = {.cutoff = 2 * pow(side / 4, progress),
              .rate = 1 << (int)ceil(log2(fmin(2 * stop, side)) - 1e-9)};
    b.half_width = fmax(stop, b.rate / 2.0) - b.cutoff;
    b.side = i >= LAYERS - 2 ? nets->width : b.rate + 2 * MARGIN;
    b.channels =
        i == LAYERS - 1
            ? nets->channels
            : llrint(scale * fmin((double)nets->cbase / (2 * b.cutoff), (double)nets->cmax));
    return b;
}

static double bessel_i0(double x)
{
    double sum = 1, term = 1;
    for (int k = 1; term > 1e-17 * sum; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

/* A Kaiser-windowed sinc, or its radially symmetric kin, for a signal sampled at `rate`. */
static gn_val lowpass(gn_graph *graph, int taps, band b, int rate, bool radial)
{
    double a = 2.285 * (taps - 1) * M_PI * (4 * b.half_width / rate) + 7.95;
    double beta = a > 50   ? 0.1102 * (a - 8.7)
                  : a > 21 ? 0.5842 * pow(a - 21, 0.4) + 0.07886 * (a - 21)
                           : 0;
    double window[MOST_TAPS], exact[MOST_TAPS * MOST_TAPS], centre = (taps - 1) / 2.0, sum = 0;
    for (int t = 0; t < taps; t++)
        window[t] = bessel_i0(beta * sqrt(1 - pow((t - centre) / centre, 2)));

    int rows = radial ? taps : 1;
    for (int row = 0; row < rows; row++) {
        for (int t = 0; t < taps; t++) {
            double distance = radial ? hypot(t - centre, row - centre) : t - centre;
            double angle = 2 * M_PI * b.cutoff * distance / rate;
            sum += exact[row * taps + t] =
                window[t] * (radial ? window[row] * j1(angle) : sin(angle)) / distance;
        }
    }
    float values[MOST_TAPS * MOST_TAPS];
    for (int i = 0; i < rows * taps; i++)
        values[i] = (float)(exact[i] / sum);
    return gn_table(graph, gn_nhwc(1, rows, taps, 1), values);
}

/* Initial values. */

static void fill_disc(float *values, gn_dims dims, uint64_t key, const gn_init *init)
{
    gn_fill_normal(values, 2 * dims.dim[0], key, 0, 1);
    for (float *v = values; v < values + 2 * dims.dim[0]; v += 2) {
        float length = hypotf(v[0], v[1]);
        float scale = (float)init->a * expf(-length * length / 4) / length;
        v[0] *= scale;
        v[1] *= scale;
    }
}

/* The identity matrix; for a vector, its first row. */
static void fill_identity(float *values, gn_dims dims, uint64_t key, const gn_init *init)
{
    (void)key;
    (void)init;
    for (int64_t i = 0; i < gn_dims_count(dims); i++)
        values[i] = i % (dims.dim[0] + 1) == 0;
}

static gn_val element(gn_val x, int index)
{
    return gn_slice(x, GN_C, index, 1);
}

static gn_val dot(gn_val a0, gn_val b0, gn_val a1, gn_val b1)
{
    gn_val first = gn_mul(a0, b0);
    return gn_add(first, gn_mul(a1, b1));
}

/* Layers run at a width that suits the device. The extra channels have zero weights. */
static gn_val widened(gn_val x, int axis, int64_t length)
{
    return gn_slice(x, axis, 0, length);
}

/* Plane waves, turned and moved first by w and then by the user's `transform`. */
static gn_val fourier_input(gn_net net, band b, gn_val w)
{
    gn_graph *graph = gn_graph_of(net.scope);
    int64_t c = b.channels, w_dim = gn_dim(w, GN_C);
    gn_val mix = gn_weight(net, "weight", GN_DIMS(c, c), GN_NORMAL(0, 1));
    gn_val pose = gn_conv(w, gn_weight(net, "affine.weight", GN_DIMS(4, w_dim), GN_FILLED(0)),
                          (gn_conv_spec){.gain = 1 / sqrt((double)w_dim)});
    pose =
        gn_add(pose, gn_weight(net, "affine.bias", GN_DIMS(4), (gn_init){.fill = fill_identity}));
    pose = gn_mul(pose, gn_rsqrt(gn_sum(gn_square(gn_slice(pose, GN_C, 0, 2)), GN_CHANNELS)));
    gn_val cos = element(pose, 0), sin = element(pose, 1);

    gn_val user = gn_buffer(net, "transform", GN_DIMS(3, 3), (gn_init){.fill = fill_identity});
    gn_val freqs = gn_buffer(net, "freqs", GN_DIMS(c, 2), (gn_init){.a = 2, .fill = fill_disc});
    gn_val phases = gn_buffer(net, "phases", GN_DIMS(c), GN_UNIFORM(-0.5, 0.5));
    user = gn_reshape(user, gn_nhwc(1, 1, 1, 9));
    gn_val f0 = gn_reshape(gn_slice(freqs, 1, 0, 1), gn_nhwc(1, 1, 1, c));
    gn_val f1 = gn_reshape(gn_slice(freqs, 1, 1, 1), gn_nhwc(1, 1, 1, c));

    /* The row (f0, f1, 0) times rotation, translation and transform, in turn. */
    gn_val r0 = dot(f0, cos, f1, sin), r1 = dot(f1, cos, f0, gn_neg(sin));
    gn_val r2 = gn_neg(dot(r0, element(pose, 2), r1, element(pose, 3))), wave[3];
    for (int j = 0; j < 3; j++) {
        wave[j] = dot(r0, element(user, j), r1, element(user, 3 + j));
        wave[j] = gn_add(wave[j], gn_mul(r2, element(user, 6 + j)));
    }
    double fade = 1 / (b.rate / 2.0 - 2);
    gn_val frequency = gn_sqrt(dot(wave[0], wave[0], wave[1], wave[1]));
    gn_val amplitude = gn_clamp(gn_affine(frequency, -fade, 1 + 2 * fade), 0, 1);

    double step = 1.0 / b.rate, start = (0.5 - b.side / 2.0) * step;
    gn_val across = gn_mul(wave[0], gn_affine(gn_iota(graph, GN_W, b.side), step, start));
    gn_val down = gn_mul(wave[1], gn_affine(gn_iota(graph, GN_H, b.side), step, start));
    gn_val turns = gn_add(gn_add(across, gn_add(wave[2], phases)), down);
    gn_val features = gn_mul(gn_sin(gn_mul_const(turns, 2 * M_PI)), amplitude);
    return gn_conv(features, widened(mix, 0, gn_padded_width(net.scope, c)),
                   (gn_conv_spec){.gain = 1 / sqrt((double)c)});
}

/* A layer's variables, and its modulation. `in` has the input's gain too. */
typedef struct {
    gn_net net;
    gn_val weight, bias;
    gn_modulation m;
    gn_dtype dtype;
} layer;

/* The filtered activation divides by its factors in the backward pass. This moves those that would
 * vanish in `dtype`, by less than the rounding of a factor of 1. */
static gn_val off_zero(gn_val factors, gn_dtype dtype)
{
    double least = dtype == GN_F16 ? 0x1p-15 : 0x1p-40;
    gn_val vanishes = gn_less(gn_abs(factors), gn_constant(factors.graph, least));
    return gn_add(factors, gn_mul_const(vanishes, 2 * least));
}

/* Layer i, for an input like x. */
static layer layer_of(gn_net net, const gn_stylegan *nets, int i, gn_val x, gn_val w)
{
    band in = band_of(nets, GN_MAX(i - 1, 0)), out = band_of(nets, i);
    bool last = i == LAYERS - 1;
    int k = last || nets->kind == GN_STYLEGAN3_R ? 1 : 3;
    layer l = {.net = gn_part(net, "L%d_%d_%lld", i, out.side, (long long)out.channels),
               .dtype = 16 * out.rate > nets->width ? gn_half_type(net.scope) : GN_F32};
    gn_val styles = gn_equalized_dense(gn_part(l.net, "affine"), w, in.channels, 1, 1);
    l.weight =
        gn_weight(l.net, "weight", GN_DIMS(out.channels, in.channels, k, k), GN_NORMAL(0, 1));
    l.bias = gn_weight(l.net, "bias", GN_DIMS(out.channels), GN_FILLED(0));
    l.m = last ? (gn_modulation){styles, .gain = 1 / sqrt((double)in.channels)}
               : gn_demodulated(styles, l.weight, l.dtype);

    /* A running mean of the input's square brings it to unit magnitude. */
    gn_val gain = gn_rsqrt(gn_buffer(l.net, "magnitude_ema", GN_NO_DIMS, GN_FILLED(1)));
    l.m.in = gn_mul(off_zero(widened(l.m.in, GN_C, gn_dim(x, GN_C)), gn_dtype_of(x)), gain);
    return l;
}

static void track_magnitude(const layer *l, gn_val modulated, band in)
{
    gn_scope *scope = l->net.scope;
    gn_val squares = gn_div(gn_sum(gn_square(modulated), GN_PIXELS), gn_square(l->m.in));
    gn_val power =
        gn_mul_const(gn_sum(squares, GN_CHANNELS), 1 / ((double)in.channels * in.side * in.side));
    gn_track(l->net, "magnitude_ema", gn_batch_mean_after(scope, power),
             -expm1(-M_LN2 * (double)gn_batch_size(scope) / 20000));
}

static gn_val convolve(const layer *l, gn_val x, int64_t width)
{
    int64_t k = gn_dim(l->weight, 2);
    gn_val weight = gn_window(l->weight, (gn_shape){{0}}, gn_nhwc(width, gn_dim(x, GN_C), k, k));
    return gn_conv(gn_cast(x, l->dtype), weight,
                   (gn_conv_spec){.pad = (int)k - 1, .gain = l->m.gain});
}

/* The activation runs at twice the higher of the two rates, between two low-pass filters. */
static gn_val filtered_act(gn_val x, gn_scaling scaling, band in, band out, double clamp,
                           bool radial)
{
    int rate = 2 * GN_MAX(in.rate, out.rate), up = rate / in.rate, down = rate / out.rate;
    int pad = (out.side - 1) * down + 1 - (int)gn_dim(x, GN_W) * up + TAPS * (up + down) - 2;
    int before = (int)floor((pad + up) / 2.0);
    gn_val up_taps = lowpass(x.graph, TAPS * up, in, rate, false);
    return gn_scaled_filtered_act(
        x, scaling, up_taps, (gn_fir_spec){.up = up, .pad0 = before, .pad1 = pad - before},
        gn_stylegan_act(clamp), lowpass(x.graph, TAPS * down, out, rate, radial),
        (gn_fir_spec){.down = down});
}

/* Each activation also demodulates and biases its input, and modulates its output for the next
 * layer. So between two convolutions the picture passes through memory once. */
gn_val gn_stylegan3_synthesis(gn_net net, const gn_stylegan *nets, const gn_val *ws,
                              gn_synthesis_mode mode)
{
    gn_val x = fourier_input(gn_part(net, "input"), band_of(nets, 0), ws[0]);
    layer l = layer_of(net, nets, 0, x, ws[1]);
    x = gn_mul(x, l.m.in);
    for (int i = 0;; i++) {
        band in = band_of(nets, GN_MAX(i - 1, 0)), out = band_of(nets, i);
        if (mode.tracks)
            track_magnitude(&l, x, in);
        if (i == LAYERS - 1)
            break;
        int64_t width = gn_padded_width(net.scope, out.channels);
        x = convolve(&l, x, width);
        gn_scaling scaling = {.before = off_zero(widened(l.m.out, GN_C, width), GN_F32),
                              .bias = widened(l.bias, GN_C, width)};
        l = layer_of(net, nets, i + 1, x, ws[i + 2]);
        scaling.after = l.m.in;
        x = filtered_act(x, scaling, in, out, nets->clamp, nets->kind == GN_STYLEGAN3_R && i < 12);
    }
    x = gn_cast(convolve(&l, x, nets->channels), GN_F32);
    return gn_act(gn_add(x, l.bias), (gn_activation){1, 0.25, nets->clamp / 4});
}
