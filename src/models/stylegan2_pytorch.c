#include "models/stylegan2_pytorch.h"

#include "models/attention.h"
#include "models/resampling.h"
#include "models/stylegan_layers.h"
#include "nn/layers.h"

enum { PROJECTED = 128 };

/* Layers. */

static gn_val leaky(gn_val x)
{
    return gn_lrelu(x, 0.2);
}

static gn_val conv(gn_net net, gn_val x, int64_t out, int side, int stride)
{
    int64_t in = gn_dim(x, GN_C);
    gn_val y = gn_conv(x, gn_he_kernel(net, out, in, side), (gn_conv_spec){stride, side / 2});
    return gn_biased(net, y, gn_within_fan(in * side * side), false);
}

static gn_init he_normal(int64_t fan)
{
    return GN_NORMAL(0, sqrt(2 / (double)fan));
}

static gn_val linear(gn_net net, gn_val x, int64_t out)
{
    int64_t in = gn_dim(x, GN_C);
    gn_val w = gn_weight(net, "weight", GN_DIMS(out, in), he_normal(in));
    return gn_biased(net, gn_conv(x, w, (gn_conv_spec){0}), gn_within_fan(in), false);
}

/* A transformer's block: attention, then two layers on each pixel. */
static gn_val attend(gn_net net, gn_val x)
{
    int64_t channels = gn_dim(x, GN_C);
    x = gn_attend_globally(gn_part(net, "0.fn"), x);
    gn_val h = gn_channel_norm(gn_part(net, "1.fn.norm"), x);
    h = leaky(conv(gn_part(net, "1.fn.fn.0"), h, 2 * channels, 1, 1));
    return gn_add(x, conv(gn_part(net, "1.fn.fn.2"), h, channels, 1, 1));
}

int gn_styled_blocks(const gn_styled_nets *nets)
{
    return (int)lround(log2(nets->side)) - 1;
}

/* Generator. */

gn_val gn_styled_mapping(gn_net net, const gn_styled_nets *nets, gn_val z)
{
    gn_val energy = gn_max(gn_sum(gn_square(z), GN_CHANNELS), gn_constant(z.graph, 1e-24));
    gn_val x = gn_mul(z, gn_rsqrt(energy));
    for (int j = 0; j < nets->map_depth; j++) {
        gn_net layer = gn_part(net, "net.%d", 2 * j);
        gn_val w = gn_weight(layer, "weight", GN_DIMS(nets->z_dim, nets->z_dim), GN_NORMAL(0, 1));
        x = gn_biased(layer, gn_conv(x, w, (gn_conv_spec){0}), GN_FILLED(0), false);
        x = leaky(gn_mul_const(x, nets->map_gain));
    }
    return x;
}

static int64_t generator_width(const gn_styled_nets *nets, int block)
{
    return GN_MIN(nets->capacity << (gn_styled_blocks(nets) - block), nets->most_channels);
}

static gn_val first_features(gn_net net, const gn_styled_nets *nets, const gn_val *ws)
{
    int64_t width = generator_width(nets, 0), blocks = gn_styled_blocks(nets);
    gn_net layer = gn_part(net, "initial_conv");
    if (!nets->no_const) {
        gn_val x = gn_weight(net, "initial_block", GN_DIMS(1, width, 4, 4), GN_NORMAL(0, 1));
        x = conv(layer, gn_channels_last(x), width, 3, 1);
        return gn_broadcast(x, gn_with_axis(gn_shape_of(x), GN_N, gn_dim(ws[0], GN_N)));
    }
    gn_val sum = ws[0];
    for (int i = 1; i < blocks; i++)
        sum = gn_add(sum, ws[i]);
    gn_val w = gn_weight(gn_part(net, "to_initial_block"), "weight",
                         GN_DIMS(nets->z_dim, width, 4, 4), gn_within_fan(16 * width));
    gn_val x = gn_conv_transposed(sum, w, (gn_conv_spec){.gain = 1 / (double)blocks});
    return conv(layer, x, width, 3, 1);
}

static gn_val styles_for(gn_net net, gn_val w, gn_val x)
{
    return gn_add_const(linear(net, w, gn_dim(x, GN_C)), 1);
}

typedef struct {
    gn_net net;
    gn_val w, noise;
    int64_t width;
} block;

/* Layer 1 or 2 of a block. Scaling the activations in place of the kernel lets the batch share
 * that, and scaling them ahead of the doubling saves three quarters of the work. */
static gn_val styled_layer(const block *b, int layer, gn_val x, bool doubles)
{
    gn_val kernel = gn_he_kernel(gn_part(b->net, "conv%d", layer), b->width, gn_dim(x, GN_C), 3);
    gn_val styles = styles_for(gn_part(b->net, "to_style%d", layer), b->w, x);
    gn_modulation m = gn_demodulated(styles, kernel, gn_dtype_of(x));
    x = gn_mul(x, m.in);
    x = gn_conv(doubles ? gn_doubled(x) : x, kernel, (gn_conv_spec){.pad = 1, .gain = m.gain});

    gn_net to_noise = gn_part(b->net, "to_noise%d", layer);
    gn_val strengths = gn_weight(to_noise, "weight", GN_DIMS(b->width, 1), GN_FILLED(0));
    gn_val noise = gn_window(b->noise, gn_nhwc(0, 0, 0, 0),
                             gn_nhwc(gn_dim(b->noise, GN_N), gn_dim(x, GN_H), gn_dim(x, GN_W), 1));
    x = gn_add(gn_mul(x, m.out), gn_mul(noise, gn_reshape(strengths, gn_nhwc(1, 1, 1, b->width))));
    return leaky(gn_biased(to_noise, x, GN_FILLED(0), false));
}

static gn_val to_rgb(const block *b, gn_val x, int channels)
{
    gn_val kernel = gn_he_kernel(gn_part(b->net, "to_rgb.conv"), channels, b->width, 1);
    x = gn_mul(x, styles_for(gn_part(b->net, "to_rgb.to_style"), b->w, x));
    return gn_cast(gn_conv(x, kernel, (gn_conv_spec){0}), GN_F32);
}

gn_val gn_styled_generator(gn_net net, const gn_styled_nets *nets, const gn_val *ws, gn_val noise)
{
    gn_val x = gn_cast(first_features(net, nets, ws), gn_half_type(net.scope)), rgb = GN_NONE;
    for (int i = 0, blocks = gn_styled_blocks(nets); i < blocks; i++) {
        block b = {gn_part(net, "blocks.%d", i), ws[i], .noise = noise,
                   .width = generator_width(nets, i)};
        if (nets->attended[blocks - 1 - i])
            x = attend(gn_part(net, "attns.%d", i), x);
        x = styled_layer(&b, 1, x, i > 0);
        x = styled_layer(&b, 2, x, false);
        gn_val own = to_rgb(&b, x, nets->channels);
        rgb = i > 0 ? gn_add(gn_blurred(gn_doubled(rgb)), own) : own;
    }
    return rgb;
}

/* Discriminator. */

static gn_val residual_block(gn_net net, gn_val x, int64_t width, bool halves)
{
    gn_val y = leaky(conv(gn_part(net, "net.0"), x, width, 3, 1));
    y = leaky(conv(gn_part(net, "net.2"), y, width, 3, 1));
    if (halves)
        y = conv(gn_part(net, "downsample.1"), gn_blurred(y), width, 3, 2);
    gn_val skip = conv(gn_part(net, "conv_res"), x, width, 1, halves ? 2 : 1);
    return gn_mul_const(gn_add(y, skip), M_SQRT1_2);
}

gn_val gn_styled_features(gn_net net, const gn_styled_nets *nets, gn_val picture,
                          gn_codebook *books, gn_val *error)
{
    gn_val x = gn_cast(picture, gn_half_type(net.scope));
    for (int i = 0, last = gn_styled_blocks(nets); i <= last; i++) {
        int64_t width = GN_MIN(4 * nets->capacity << i, nets->most_channels);
        x = residual_block(gn_part(net, "blocks.%d", i), x, width, i < last);
        if (nets->attended[i])
            x = attend(gn_part(net, "attn_blocks.%d", i), x);
        if (nets->quantized[i])
            x = gn_quantized(gn_part(net, "quantize_blocks.%d.fn", i), &books[i], nets->codes, x,
                             error);
    }
    return gn_flatten(gn_cast(conv(gn_part(net, "final_conv"), x, gn_dim(x, GN_C), 3, 1), GN_F32));
}

gn_val gn_styled_logit(gn_net net, gn_val features)
{
    return linear(net, features, 1);
}

gn_val gn_styled_projection(gn_net net, gn_val features)
{
    int64_t count = gn_dim(features, GN_C);
    gn_val first = gn_buffer(net, "0.weight", GN_DIMS(count, count), he_normal(count));
    gn_val second = gn_buffer(net, "2.weight", GN_DIMS(PROJECTED, count), he_normal(count));
    gn_val hidden = gn_lrelu(gn_conv(features, first, (gn_conv_spec){0}), 0.01);
    return gn_conv(hidden, second, (gn_conv_spec){0});
}
