/* Tensors are named by their place in a PyTorch Sequential, which counts activations too. */
#include "models/translator.h"

#include "nn/orthogonal.h"

typedef struct {
    const gn_translator *nets;
    gn_statistics statistics;
    int dropouts;
} pass;

typedef struct {
    int64_t out;
    int kernel, stride, pad;
    bool up;     /* transposed, doubling the size */
    bool normed; /* the next place holds a norm */
    bool biased; /* whatever the norm; else only where that is an instance norm */
} layer;

static gn_init kernel_start(const gn_translator *nets, gn_dims dims)
{
    double taps = (double)(dims.dim[2] * dims.dim[3]);
    double fan_in = (double)dims.dim[1] * taps, fan_out = (double)dims.dim[0] * taps;
    switch (nets->start) {
    case GN_START_XAVIER:
        return GN_NORMAL(0, nets->gain * sqrt(2 / (fan_in + fan_out)));
    case GN_START_KAIMING:
        return GN_NORMAL(0, sqrt(2 / fan_in));
    case GN_START_ORTHOGONAL:
        return gn_orthogonal(nets->gain);
    default:
        return GN_NORMAL(0, nets->gain);
    }
}

static gn_val conv(const pass *p, gn_net parent, int place, gn_val x, layer l)
{
    const gn_translator *nets = p->nets;
    gn_net net = gn_part(parent, "%d", place);
    int64_t in = gn_dim(x, GN_C);
    gn_dims dims = GN_DIMS(l.up ? in : l.out, l.up ? l.out : in, l.kernel, l.kernel);
    gn_val w = gn_weight(net, "weight", dims, kernel_start(nets, dims));
    x = l.up ? gn_conv_transposed(x, w, (gn_conv_spec){2, .pad = 1, .more = l.kernel % 2})
             : gn_conv(x, w, (gn_conv_spec){l.stride, l.pad});
    if (l.biased || nets->norm == GN_NORM_INSTANCE)
        x = gn_biased(net, x, GN_FILLED(0), l.normed);
    if (!l.normed || nets->norm == GN_NORM_NONE)
        return x;
    if (nets->norm == GN_NORM_INSTANCE)
        return gn_standardized(x, GN_PIXELS);
    return gn_batch_norm(gn_part(parent, "%d", place + 1), x, p->statistics, 1e-5,
                         GN_NORMAL(1, nets->gain));
}

static gn_val dropped(pass *p, gn_net net, gn_val x)
{
    bool active = p->nets->dropout && p->statistics != GN_RUNNING;
    return active ? gn_dropout(net.scope, x, p->dropouts++) : x;
}

static gn_val leaky(gn_val x)
{
    return gn_lrelu(x, 0.2);
}

static int64_t width_at(int64_t first, int level)
{
    return first << GN_MIN(level, 3);
}

/* The ResNet of Johnson et al. 2016. */

static gn_val residual_block(pass *p, gn_net net, gn_val x)
{
    layer same = {gn_dim(x, GN_C), 3, .normed = true};
    gn_val y = dropped(p, net, gn_relu(conv(p, net, 1, gn_reflect(x, 1), same)));
    return gn_add(x, conv(p, net, p->nets->dropout ? 6 : 5, gn_reflect(y, 1), same));
}

static gn_val resnet(pass *p, gn_net net, gn_val x, int64_t channels)
{
    int64_t g = p->nets->g_width;
    int n = p->nets->blocks;
    x = gn_relu(conv(p, net, 1, gn_reflect(x, 3), (layer){g, 7, .normed = true}));
    x = gn_relu(conv(p, net, 4, x, (layer){2 * g, 3, 2, 1, .normed = true}));
    x = gn_relu(conv(p, net, 7, x, (layer){4 * g, 3, 2, 1, .normed = true}));
    for (int j = 0; j < n; j++)
        x = residual_block(p, gn_part(net, "%d.conv_block", 10 + j), x);
    x = gn_relu(conv(p, net, 10 + n, x, (layer){2 * g, 3, .up = true, .normed = true}));
    x = gn_relu(conv(p, net, 13 + n, x, (layer){g, 3, .up = true, .normed = true}));
    return conv(p, net, 17 + n, gn_reflect(x, 3), (layer){channels, 7, .biased = true});
}

/* The U-Net of Ronneberger et al. 2015. Level k goes down from e, and back up to join it. */

static gn_val unet_level(pass *p, gn_net net, int k, gn_val e)
{
    bool innermost = k == p->nets->levels - 1;
    layer down = {width_at(p->nets->g_width, k), 4, 2, 1, .normed = !innermost};
    layer up = {gn_dim(e, GN_C), 4, .up = true, .normed = true};
    gn_val x = conv(p, net, 1, leaky(e), down);
    if (innermost)
        return gn_concat(e, conv(p, net, 3, gn_relu(x), up), GN_C);
    x = unet_level(p, gn_part(net, "3.model"), k + 1, x);
    x = conv(p, net, 5, gn_relu(x), up);
    return gn_concat(e, k >= 4 ? dropped(p, net, x) : x, GN_C);
}

static gn_val unet(pass *p, gn_net net, gn_val x, int64_t channels)
{
    x = conv(p, net, 0, x, (layer){p->nets->g_width, 4, 2, 1});
    x = unet_level(p, gn_part(net, "1.model"), 1, x);
    return conv(p, net, 3, gn_relu(x), (layer){channels, 4, .up = true, .biased = true});
}

int gn_translator_nearest_side(const gn_translator *nets, int side)
{
    int multiple = nets->levels > 0 ? 1 << nets->levels : 4;
    return GN_MAX(multiple * (int)nearbyint((double)side / multiple), GN_MAX(multiple, 8));
}

gn_val gn_translate(gn_net net, const gn_translator *nets, gn_val picture, int64_t channels,
                    gn_statistics statistics)
{
    pass p = {nets, statistics};
    gn_val x = gn_cast(picture, gn_half_type(net.scope));
    x = nets->levels > 0 ? unet(&p, gn_part(net, "model.model"), x, channels)
                         : resnet(&p, gn_part(net, "model"), x, channels);
    return gn_tanh(gn_cast(x, GN_F32));
}

/* Discriminators. */

static gn_val patch_gan(const pass *p, gn_net net, gn_val x)
{
    int64_t d = p->nets->d_width;
    int m = p->nets->layers;
    x = leaky(conv(p, net, 0, x, (layer){d, 4, 2, 1, .biased = true}));
    for (int k = 1; k <= m; k++)
        x = leaky(conv(p, net, 3 * k - 1, x,
                       (layer){width_at(d, k), 4, k < m ? 2 : 1, 1, .normed = true}));
    return conv(p, net, 3 * m + 2, x, (layer){1, 4, 1, 1, .biased = true});
}

static gn_val pixel_gan(const pass *p, gn_net net, gn_val x)
{
    int64_t d = p->nets->d_width;
    x = leaky(conv(p, net, 0, x, (layer){d, 1, .biased = true}));
    x = leaky(conv(p, net, 2, x, (layer){2 * d, 1, .normed = true}));
    return conv(p, net, 5, x, (layer){1, 1});
}

int gn_patch_discriminator_least_side(const gn_translator *nets)
{
    return nets->layers > 0 ? 3 << nets->layers : 1;
}

gn_val gn_patch_discriminator(gn_net net, const gn_translator *nets, gn_val picture,
                              gn_statistics statistics)
{
    pass p = {nets, statistics};
    gn_val x = gn_cast(picture, gn_half_type(net.scope));
    x = nets->layers > 0 ? patch_gan(&p, gn_part(net, "model"), x)
                         : pixel_gan(&p, gn_part(net, "net"), x);
    return gn_cast(x, GN_F32);
}
