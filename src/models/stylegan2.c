/* StyleGAN2's synthesis network, with skip connections (Karras et al. 2020, fig. 2d and 7b). */
#include <string.h>

#include "models/stylegan_layers.h"

typedef struct {
    const gn_stylegan *nets;
    gn_synthesis_mode mode;
    int64_t width; /* channels */
    gn_dtype dtype;
} block;

static gn_val styles_for(gn_net layer, gn_val x, gn_val w)
{
    return gn_equalized_dense(gn_part(layer, "affine"), w, gn_dim(x, GN_C), 1, 1);
}

static gn_val with_noise(gn_net layer, gn_synthesis_mode mode, gn_val x)
{
    int64_t h = gn_dim(x, GN_H), w = gn_dim(x, GN_W);
    gn_val strength = gn_weight(layer, "noise_strength", GN_NO_DIMS, GN_FILLED(0));
    gn_val noise = gn_buffer(layer, "noise_const", GN_DIMS(h, w), GN_NORMAL(0, 1));
    if (!mode.random_noise && !mode.const_noise)
        return x;
    const char *name = strstr(layer.path.s, ".b") + 1;
    noise = mode.const_noise ? gn_reshape(noise, gn_nhwc(1, h, w, 1))
                             : gn_normal(layer.scope, gn_textf("noise/%s", name).s, h, w, 1);
    /* As one product per pixel and channel, the strength's gradient is a sum like the bias's. */
    return gn_add(x, gn_mul(noise, gn_broadcast(strength, gn_nhwc(1, 1, 1, gn_dim(x, GN_C)))));
}

static gn_val conv_layer(gn_net layer, const block *b, gn_val x, gn_val w, bool doubles)
{
    gn_val weight =
        gn_weight(layer, "weight", GN_DIMS(b->width, gn_dim(x, GN_C), 3, 3), GN_NORMAL(0, 1));
    gn_modulation m = gn_demodulated(styles_for(layer, x, w), weight, b->dtype);
    x = gn_cast(gn_mul(x, m.in), b->dtype);
    if (doubles) {
        x = gn_conv_transposed(x, gn_transpose(weight, 1, 0, 2, 3),
                               (gn_conv_spec){.stride = 2, .gain = m.gain});
        x = gn_fir(x, gn_stylegan_binomial(layer), (gn_fir_spec){.pad0 = 1, .pad1 = 1, .gain = 4});
    } else {
        x = gn_conv(x, weight, (gn_conv_spec){.pad = 1, .gain = m.gain});
    }
    x = with_noise(layer, b->mode, gn_mul(x, m.out));
    x = gn_add(x, gn_weight(layer, "bias", GN_DIMS(b->width), GN_FILLED(0)));
    return gn_act(x, gn_stylegan_act(b->nets->clamp));
}

static gn_val to_rgb(gn_net layer, const block *b, gn_val x, gn_val w)
{
    int channels = b->nets->channels;
    gn_val weight = gn_weight(layer, "weight", GN_DIMS(channels, b->width, 1, 1), GN_NORMAL(0, 1));
    gn_val styles = gn_mul_const(styles_for(layer, x, w), 1 / sqrt((double)b->width));
    x = gn_cast(gn_conv(gn_mul(x, styles), weight, (gn_conv_spec){0}), GN_F32);
    x = gn_add(x, gn_weight(layer, "bias", GN_DIMS(channels), GN_FILLED(0)));
    return gn_act(x, (gn_activation){1, 1, b->nets->clamp});
}

gn_val gn_stylegan2_synthesis(gn_net net, const gn_stylegan *nets, const gn_val *ws,
                              gn_synthesis_mode mode)
{
    int top = gn_stylegan_top(nets);
    gn_dims base =
        GN_DIMS(gn_stylegan_width(nets, 4), 4 * nets->height / top, 4 * nets->width / top);
    gn_val x = gn_channels_last(gn_weight(gn_part(net, "b4"), "const", base, GN_NORMAL(0, 1)));
    gn_val image = GN_NONE;
    for (int r = 4; r <= top; r *= 2) {
        gn_net part = gn_part(net, "b%d", r);
        block b = {nets, mode, gn_stylegan_width(nets, r), gn_stylegan_block_type(net, nets, r)};
        if (r > 4)
            x = conv_layer(gn_part(part, "conv0"), &b, x, *ws++, true);
        x = conv_layer(gn_part(part, "conv1"), &b, x, *ws++, false);
        gn_val rgb = to_rgb(gn_part(part, "torgb"), &b, x, *ws); /* the next conv0's w too */
        image = r == 4 ? rgb
                       : gn_add(gn_fir(image, gn_stylegan_binomial(net),
                                       (gn_fir_spec){.up = 2, .pad0 = 2, .pad1 = 1}),
                                rgb);
    }
    return image;
}
