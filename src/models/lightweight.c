#include "models/lightweight.h"

#include "models/attention.h"
#include "models/resampling.h"

enum { MOST_STAGES = 8, GATE_SPAN = 3, DECODED_SIDE = 128, FREQUENCIES = 8 };

/* Layers. */

static gn_val conv_as(gn_net net, gn_val x, int64_t out, int side, gn_conv_spec spec,
                      bool cancelled)
{
    int64_t in = gn_dim(x, GN_C);
    gn_val y = gn_conv(x, gn_he_kernel(net, out, in, side), spec);
    return gn_biased(net, y, gn_within_fan(in * side * side), cancelled);
}

static gn_val conv(gn_net net, gn_val x, int64_t out, int side)
{
    return conv_as(net, x, out, side, (gn_conv_spec){.pad = side == 3}, false);
}

static gn_val leaky(gn_val x)
{
    return gn_lrelu(x, 0.1);
}

static gn_val glu(gn_val x)
{
    int64_t half = gn_dim(x, GN_C) / 2;
    return gn_mul(gn_slice(x, GN_C, 0, half), gn_sigmoid(gn_slice(x, GN_C, half, half)));
}

static gn_val averaged(gn_val x, int side)
{
    return gn_averaged(x, (gn_pool_attrs){side, side});
}

static gn_val blurred(const gn_lightweight *nets, gn_val x)
{
    return nets->antialias ? gn_blurred(x) : x;
}

/* Doubles the side by a pixel shuffle. */
static gn_val grow(gn_net parent, gn_val x)
{
    gn_net net = gn_part(parent, "net.0");
    int64_t n = gn_dim(x, GN_N), h = gn_dim(x, GN_H), w = gn_dim(x, GN_W), c = gn_dim(x, GN_C);
    x = gn_conv(x, gn_he_kernel(net, 4 * c, c, 1), (gn_conv_spec){0});
    x = gn_biased(net, x, GN_FILLED(0), false);
    return gn_permute(gn_mul(x, gn_sigmoid(x)),
                      (gn_permute_attrs){{n, h, w, c, 2, 2}, {0, 1, 4, 2, 5, 3}},
                      gn_nhwc(n, 2 * h, 2 * w, c));
}

static bool attends(const gn_lightweight *nets, gn_val x)
{
    return nets->attended & gn_dim(x, GN_H);
}

/* Generator. */

static int64_t stage_width(const gn_lightweight *nets, int stage)
{
    return stage >= 6 ? 3 : GN_MIN(1024 >> stage, nets->most_channels);
}

static gn_val normed_glu(gn_net net, gn_val x, gn_statistics statistics)
{
    return glu(gn_batch_norm(net, x, statistics, 1e-5, GN_FILLED(1)));
}

static gn_val first_features(gn_net net, gn_val z, gn_statistics statistics)
{
    gn_net dense = gn_part(net, "0");
    gn_init init = gn_within_fan(2L * GN_LIGHTWEIGHT_Z * 16);
    gn_val w =
        gn_weight(dense, "weight", GN_DIMS(GN_LIGHTWEIGHT_Z, 2L * GN_LIGHTWEIGHT_Z, 4, 4), init);
    gn_val x = gn_biased(dense, gn_conv_transposed(z, w, (gn_conv_spec){0}), init, true);
    x = normed_glu(gn_part(net, "1"), x, statistics);
    gn_val energy = gn_max(gn_sum(gn_square(x), GN_CHANNELS), gn_constant(z.graph, 1e-24));
    return gn_mul(x, gn_rsqrt(energy));
}

static gn_val noisy(gn_net net, gn_val x, int stage, gn_noise_mode mode)
{
    gn_val strength = gn_weight(net, "weight", GN_DIMS(1), GN_FILLED(0));
    if (mode == GN_NOISE_NONE)
        return x;
    gn_text name = gn_textf("noise.%d", stage);
    int64_t side = gn_dim(x, GN_H);
    gn_val noise = mode == GN_NOISE_CONST ? gn_fixed_normal(net.scope, name.s, side, side, 1)
                                          : gn_normal(net.scope, name.s, side, side, 1);
    return gn_add(x, gn_mul(noise, strength));
}

/* The sum of the pixels, weighed by how much a learnt key likes each (Cao et al. 2019). */
static gn_val attended_context(gn_net net, gn_val x)
{
    gn_val scores = conv_as(gn_part(net, "to_k"), x, 1, 1, (gn_conv_spec){0}, true);
    return gn_sum(gn_mul(x, gn_softmax(gn_cast(scores, GN_F32), GN_PIXELS)), GN_PIXELS);
}

/* The channels form 16 groups: eight whose waves run across, and eight whose waves run down.
 * Channels that are left over get zeros. */
float gn_lightweight_cosine(int64_t side, int64_t channels, int axis, int64_t channel, int64_t at)
{
    int64_t members = channels / (2L * FREQUENCIES);
    if (channel >= 2L * FREQUENCIES * members)
        return 0;
    int64_t group = channel / members;
    int64_t u = (group >= FREQUENCIES) == (axis == GN_H) ? group % FREQUENCIES : 0;
    return (float)(sqrt((u > 0 ? 2 : 1) / (double)side) *
                   cos(M_PI * (double)u * ((double)at + 0.5) / (double)side));
}

static gn_val cosines(gn_val x, int axis)
{
    int64_t side = gn_dim(x, axis), channels = gn_dim(x, GN_C);
    float *values = GN_NEW(float, side *channels);
    for (int64_t i = 0; i < side * channels; i++)
        values[i] = gn_lightweight_cosine(side, channels, axis, i % channels, i / channels);
    gn_val table = gn_table(x.graph, gn_with_axis(gn_nhwc(1, 1, 1, channels), axis, side), values);
    free(values);
    return table;
}

/* One coefficient of each channel's cosine transform (Qin et al. 2021). */
static gn_val frequency_context(gn_val x)
{
    return gn_sum(gn_mul(gn_mul(gn_cast(x, GN_F32), cosines(x, GN_H)), cosines(x, GN_W)),
                  GN_PIXELS);
}

/* Skip-layer excitation: a gate for the `out` channels of a later stage, from all of x. */
static gn_val gate(gn_net net, const gn_lightweight *nets, gn_val x, int64_t out)
{
    gn_val context = nets->frequency_gates ? frequency_context(x) : attended_context(net, x);
    int64_t hidden = GN_MAX(3, out / (nets->frequency_gates ? 4 : 2));
    context = leaky(conv(gn_part(net, "net.0"), context, hidden, 1));
    return gn_sigmoid(conv(gn_part(net, "net.2"), context, out, 1));
}

gn_val gn_lightweight_generator(gn_net net, const gn_lightweight *nets, gn_val z,
                                gn_statistics statistics, gn_noise_mode noise)
{
    gn_val gates[MOST_STAGES] = {{0}};
    gn_val x = first_features(gn_part(net, "initial_conv"), z, statistics);
    x = gn_cast(x, gn_half_type(net.scope));
    for (int i = 0; 8 << i <= nets->side; i++) {
        gn_net stage = gn_part(net, "layers.%d", i);
        if (attends(nets, x))
            x = gn_attend(gn_part(stage, "2"), x);
        x = blurred(nets, grow(gn_part(stage, "0.0"), x));
        x = conv_as(gn_part(stage, "0.2.1"), x, 2 * stage_width(nets, i), 4,
                    (gn_conv_spec){.pad = 2, .more = -1}, true);
        x = noisy(gn_part(stage, "0.3"), x, i, noise);
        x = normed_glu(gn_part(stage, "0.4"), x, statistics);
        if (i >= 1 && 8 << (i + GATE_SPAN) <= nets->side)
            gates[i + GATE_SPAN] =
                gate(gn_part(stage, "1"), nets, x, stage_width(nets, i + GATE_SPAN));
        if (gates[i].graph)
            x = gn_mul(x, gates[i]);
    }
    return gn_cast(conv(gn_part(net, "out_conv"), x, nets->channels, 3), GN_F32);
}

/* Discriminator. */

static int64_t width_at(const gn_lightweight *nets, int64_t side)
{
    return GN_MIN(4096 / side, nets->most_channels);
}

/* Halves the side. Folding 2x2 pixels into channels for a 1x1 kernel is a 2x2 kernel at stride 2,
 * with the same weights in the same order. */
static gn_val shrink(gn_net net, const gn_lightweight *nets, gn_val x, int64_t out)
{
    gn_net folded = gn_part(net, "branches.0.1.1");
    int64_t in = gn_dim(x, GN_C);
    x = blurred(nets, x);
    gn_val w = gn_reshape(gn_he_kernel(folded, out, 4 * in, 1), gn_nhwc(out, in, 2, 2));
    gn_val y = gn_conv(x, w, (gn_conv_spec){.stride = 2});
    y = leaky(gn_biased(folded, y, gn_within_fan(4 * in), false));
    y = leaky(conv(gn_part(net, "branches.0.3"), y, out, 3));
    return gn_add(y, leaky(conv(gn_part(net, "branches.1.2"), averaged(x, 2), out, 1)));
}

static gn_val main_logits(gn_net net, const gn_lightweight *nets, gn_val f8)
{
    int64_t width = gn_dim(f8, GN_C);
    if (nets->patch_logits)
        return conv(gn_part(net, "2"), leaky(conv(gn_part(net, "0"), f8, width, 1)), 1, 4);
    gn_val x = conv_as(gn_part(net, "1"), blurred(nets, f8), width, 3, (gn_conv_spec){2, 1}, false);
    return conv(gn_part(net, "3"), leaky(x), 1, 4);
}

static gn_val shape_logits(gn_net net, const gn_lightweight *nets, gn_val picture)
{
    gn_val x = conv(gn_part(net, "0"), gn_nearest(picture, 32), 64, 3);
    x = shrink(gn_part(net, "2"), nets, gn_attend(gn_part(net, "1.fn"), x), 32);
    return conv(gn_part(net, "5"), averaged(gn_attend(gn_part(net, "3.fn"), x), 4), 1, 4);
}

gn_verdicts gn_lightweight_discriminator(gn_net net, const gn_lightweight *nets, gn_val picture)
{
    picture = gn_cast(picture, gn_half_type(net.scope));
    gn_verdicts v = {.f8 = picture};
    int side = nets->side;
    for (int l = 0; side > 256; l++, side /= 2) {
        int64_t out = side == 512 ? width_at(nets, 256) : nets->channels;
        v.f8 = leaky(conv_as(gn_part(net, "non_residual_layers.%d.1", l), blurred(nets, v.f8), out,
                             4, (gn_conv_spec){2, 1}, false));
    }
    for (int l = 0; side > 8; l++, side /= 2) {
        gn_net block = gn_part(net, "residual_layers.%d", l);
        v.f16 = v.f8;
        gn_val x = attends(nets, v.f16) ? gn_attend(gn_part(block, "1"), v.f16) : v.f16;
        v.f8 = shrink(gn_part(block, "0"), nets, x, width_at(nets, side / 2));
    }
    v.logits = gn_cast(gn_flatten(main_logits(gn_part(net, "to_logits"), nets, v.f8)), GN_F32);
    v.logits32 = gn_cast(shape_logits(gn_part(net, "to_shape_disc_out"), nets, picture), GN_F32);
    return v;
}

static gn_val decoding_error(gn_net net, gn_val x, gn_val picture)
{
    for (int l = 0; l < 4; l++) {
        x = grow(gn_part(net, "layers.%d.0", l), x);
        int64_t out = l < 3 ? gn_dim(x, GN_C) : 2 * gn_dim(picture, GN_C);
        x = glu(conv(gn_part(net, "layers.%d.1", l), x, out, 3));
    }
    gn_val miss = gn_sub(gn_cast(x, GN_F32), gn_nearest(picture, DECODED_SIDE));
    return gn_mean(gn_square(miss), GN_FEATURES);
}

/* Quadrants count along the top row, then along the bottom. */
static gn_val quadrant_of(gn_val x, gn_val quadrant)
{
    int64_t half = gn_dim(x, GN_H) / 2;
    gn_val row = gn_floor(gn_mul_const(quadrant, 0.5));
    gn_val column = gn_sub(quadrant, gn_mul_const(row, 2));
    gn_val corner = gn_mul_const(gn_concat(row, column, GN_C), (double)half);
    return gn_shift(x, gn_concat(corner, gn_constant(x.graph, 1), GN_C), false, half, half);
}

gn_val gn_lightweight_reconstruction(gn_net net, const gn_lightweight *nets, gn_val picture,
                                     gn_verdicts seen)
{
    gn_val error = decoding_error(gn_part(net, "decoder1"), seen.f8, picture);
    if (nets->side < 512)
        return error;
    gn_val quadrant = gn_floor(gn_mul_const(gn_pass_uniform(net.scope, "quadrant", 1), 4));
    quadrant = gn_named_shared(net.scope, "quadrant", quadrant);
    gn_val features = quadrant_of(seen.f16, quadrant), part = quadrant_of(picture, quadrant);
    return gn_add(error, decoding_error(gn_part(net, "decoder2"), features, part));
}
