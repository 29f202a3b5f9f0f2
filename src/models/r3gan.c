#include "models/r3gan.h"

enum { EXPANSION = 2, HALF_STAGES = 4 };

static const double SLOPE = 0.2;

/* gain N(0, 1 / fan-in) */
static gn_val weight(gn_net net, gn_dims dims, double gain)
{
    double fan = (double)gn_dims_count(dims) / (double)dims.dim[0];
    return gn_weight(net, "weight", dims, gain > 0 ? GN_NORMAL(0, gain / sqrt(fan)) : GN_FILLED(0));
}

static gn_val dense(gn_net net, gn_val x, int out, double gain)
{
    return gn_conv(x, weight(net, GN_DIMS(out, gn_dim(x, GN_C)), gain), (gn_conv_spec){0});
}

static gn_val conv(gn_net net, gn_val x, int out, int side, int groups, double gain)
{
    gn_dims dims = GN_DIMS(out, gn_dim(x, GN_C) / groups, side, side);
    return gn_conv(x, weight(gn_part(net, "Layer"), dims, gain),
                   (gn_conv_spec){.pad = side / 2, .groups = groups});
}

static gn_val activated(gn_net net, gn_val x, gn_r3gan_biases *biases)
{
    gn_val bias = gn_weight(net, "Bias", GN_DIMS(gn_dim(x, GN_C)), GN_FILLED(0));
    gn_val sum = gn_add(x, bias);
    if (biases) {
        biases->bias[biases->count] = bias;
        biases->sum[biases->count++] = sum;
    }
    return gn_lrelu(sum, SLOPE);
}

/* Fixup (Zhang et al. 2019) stands in for normalisation: a block starts as the identity, and its
 * first layers shrink with the number of blocks. */
static double fixup_gain(const gn_r3gan *nets)
{
    int blocks = 0;
    for (int s = 0; s < nets->stages; s++)
        blocks += nets->blocks[s];
    return sqrt(2 / (1 + SLOPE * SLOPE)) * pow(blocks, -0.25);
}

/* An inverted bottleneck (section 3.2). */
static gn_val block(gn_net net, const gn_r3gan *nets, int s, gn_val x, gn_r3gan_biases *biases)
{
    int wide = EXPANSION * nets->widths[s];
    double gain = fixup_gain(nets);
    gn_val y = conv(gn_part(net, "LinearLayer1"), x, wide, 1, 1, gain);
    y = activated(gn_part(net, "NonLinearity1"), y, biases);
    y = conv(gn_part(net, "LinearLayer2"), y, wide, 3, nets->groups[s], gain);
    y = activated(gn_part(net, "NonLinearity2"), y, biases);
    return gn_add(x, conv(gn_part(net, "LinearLayer3"), y, nets->widths[s], 1, 1, 0));
}

static gn_val to_width(gn_net net, gn_val x, int width)
{
    return gn_dim(x, GN_C) == width ? x : conv(gn_part(net, "LinearLayer"), x, width, 1, 1, 1);
}

static gn_val resampled(gn_val x, gn_fir_spec spec)
{
    const float binomial[] = {0.125F, 0.375F, 0.375F, 0.125F};
    return gn_fir(x, gn_table(x.graph, gn_nhwc(1, 1, 4, 1), binomial), spec);
}

static gn_val stored_for(gn_net net, const gn_r3gan *nets, int s, gn_val x)
{
    bool half = s > 0 && s >= nets->stages - HALF_STAGES;
    return gn_cast(x, half ? gn_half_type(net.scope) : GN_F32);
}

gn_val gn_r3gan_latent(gn_net net, const gn_r3gan *nets, gn_val z, gn_val label)
{
    if (nets->classes == 0)
        return z;
    return gn_concat(z, dense(gn_part(net, "Model.EmbeddingLayer"), label, nets->z_dim, 1), GN_C);
}

/* Learned 4x4 maps, each scaled by a feature of the latent. */
static gn_val from_basis(gn_net net, gn_val latent, int width)
{
    gn_val basis = gn_weight(net, "Basis", GN_DIMS(width, 4, 4), GN_NORMAL(0, 1));
    return gn_mul(gn_channels_last(basis), dense(gn_part(net, "LinearLayer"), latent, width, 1));
}

gn_val gn_r3gan_generator(gn_net net, const gn_r3gan *nets, gn_val latent)
{
    gn_val x = latent;
    for (int s = 0; s < nets->stages; s++) {
        gn_net layers = gn_part(net, "Model.MainLayers.%d.Layers", s), first = gn_part(layers, "0");
        x = stored_for(net, nets, s, x);
        x = s == 0 ? from_basis(first, x, nets->widths[0])
                   : resampled(to_width(first, x, nets->widths[s]),
                               (gn_fir_spec){.up = 2, .pad0 = 2, .pad1 = 1});
        for (int i = 1; i <= nets->blocks[s]; i++)
            x = block(gn_part(layers, "%d", i), nets, s, x, NULL);
    }
    x = conv(gn_part(net, "Model.AggregationLayer"), x, nets->channels, 1, 1, 1);
    return gn_cast(x, GN_F32);
}

static gn_val onto_basis(gn_net net, gn_val x, int out)
{
    int64_t width = gn_dim(x, GN_C);
    gn_val basis = weight(gn_part(net, "Basis"), GN_DIMS(width, 1, 4, 4), 1);
    basis = gn_channels_last(gn_reshape(basis, gn_nhwc(1, width, 4, 4)));
    return dense(gn_part(net, "LinearLayer"), gn_sum(gn_mul(x, basis), GN_PIXELS), out, 1);
}

gn_val gn_r3gan_discriminator(gn_net net, const gn_r3gan *nets, gn_val image, gn_val label,
                              gn_r3gan_biases *biases)
{
    int top = nets->stages - 1, features = nets->classes > 0 ? nets->widths[0] : 1;
    gn_val x = conv(gn_part(net, "Model.ExtractionLayer"), stored_for(net, nets, top, image),
                    nets->widths[top], 1, 1, 1);
    for (int s = top; s >= 0; s--) {
        gn_net layers = gn_part(net, "Model.MainLayers.%d.Layers", top - s);
        x = stored_for(net, nets, s, x);
        for (int i = 0; i < nets->blocks[s]; i++)
            x = block(gn_part(layers, "%d", i), nets, s, x, biases);
        gn_net last = gn_part(layers, "%d", nets->blocks[s]);
        x = s == 0 ? onto_basis(last, x, features)
                   : to_width(last, resampled(x, (gn_fir_spec){.down = 2, .pad0 = 1, .pad1 = 1}),
                              nets->widths[s - 1]);
    }
    if (nets->classes == 0)
        return x;
    /* Projection (Miyato and Koyama 2018). */
    gn_val class = dense(gn_part(net, "Model.EmbeddingLayer"), label, features, 1 / sqrt(features));
    return gn_sum(gn_mul(x, class), GN_CHANNELS);
}
