/* SqueezeNet with simple bypasses (Iandola et al. 2016). */
#include "models/classifier_layers.h"

static gn_val conv(gn_net layer, const gn_classifier *c, gn_val x, int channels, int kernel,
                   gn_conv_spec spec)
{
    gn_val y = gn_classifier_conv(layer, c, x, gn_scaled_width(c, channels), kernel, spec);
    return gn_relu(gn_biased(layer, y, gn_within_fan(gn_dim(x, GN_C) * kernel * kernel), false));
}

static gn_val fire(gn_net net, const gn_classifier *c, gn_val x, int squeezed)
{
    x = conv(gn_part(net, "squeeze"), c, x, squeezed, 1, (gn_conv_spec){0});
    gn_val near = conv(gn_part(net, "expand.0"), c, x, 4 * squeezed, 1, (gn_conv_spec){0});
    gn_val far = conv(gn_part(net, "expand.1"), c, x, 4 * squeezed, 3, (gn_conv_spec){.pad = 1});
    return gn_concat(near, far, GN_C);
}

/* The original pads this 1x1 convolution, so the mean includes a border of relu(bias). */
static gn_val logits(gn_net layer, const gn_classifier *c, gn_val x)
{
    gn_val y = gn_classifier_conv(layer, c, x, c->classes, 1, (gn_conv_spec){0});
    gn_shape bordered =
        gn_nhwc(gn_dim(y, GN_N), gn_dim(y, GN_H) + 2, gn_dim(y, GN_W) + 2, c->classes);
    y = gn_cast(gn_window(y, gn_nhwc(0, -1, -1, 0), bordered), GN_F32);
    return gn_mean(gn_relu(gn_biased(layer, y, gn_within_fan(gn_dim(x, GN_C)), false)), GN_PIXELS);
}

gn_val gn_squeezenet(gn_net net, const gn_classifier *c, gn_val x)
{
    const gn_pool_attrs halving = {3, 2};
    x = gn_max_pool(conv(gn_part(net, "conv1"), c, x, 96, 7, (gn_conv_spec){.stride = 2}), halving);
    for (int i = 2; i <= 9; i++) {
        gn_val y = fire(gn_part(net, "fire%d", i), c, x, 16 * (i / 2));
        x = i % 2 == 1 ? gn_add(x, y) : y;
        if (i == 4 || i == 8)
            x = gn_max_pool(x, halving);
    }
    return logits(gn_part(net, "conv10"), c, gn_classifier_dropout(net, c, x, 0));
}
