/* A block is x + project(hidden(expand(x))), an inverted bottleneck (section 3.2). Its two 1x1
 * convolutions are most of the work, and are linear. So where one adjoins a resampling it is done
 * on the small side, and where it adjoins the picture's own 1x1 convolution their weights are
 * multiplied first. That saves a fifth of the arithmetic. */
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

static gn_val mixer(gn_net net, int out, int64_t in, double gain)
{
    return weight(gn_part(net, "Layer"), GN_DIMS(out, in, 1, 1), gain);
}

static gn_val mix(gn_val x, gn_val w)
{
    return gn_conv(x, w, (gn_conv_spec){0});
}

/* The weights that mix by `first` and then by `second`. */
static gn_val composed(gn_val first, gn_val second)
{
    int64_t out = gn_dim(second, 0), between = gn_dim(first, 0), in = gn_dim(first, 1);
    gn_val left = gn_reshape(second, gn_nhwc(1, 1, out, between));
    gn_val right = gn_reshape(first, gn_nhwc(1, 1, between, in));
    return gn_reshape(gn_matmul(left, right, (gn_matmul_attrs){0}), gn_nhwc(out, in, 1, 1));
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

static gn_val expansion(gn_net block, const gn_r3gan *nets, int s)
{
    int width = nets->widths[s];
    return mixer(gn_part(block, "LinearLayer1"), EXPANSION * width, width, fixup_gain(nets));
}

static gn_val hidden(gn_net block, const gn_r3gan *nets, int s, gn_val y, gn_r3gan_biases *biases)
{
    int wide = EXPANSION * nets->widths[s], groups = nets->groups[s];
    y = activated(gn_part(block, "NonLinearity1"), y, biases);
    gn_val w = weight(gn_part(block, "LinearLayer2.Layer"), GN_DIMS(wide, wide / groups, 3, 3),
                      fixup_gain(nets));
    y = gn_conv(y, w, (gn_conv_spec){.pad = 1, .groups = groups});
    return activated(gn_part(block, "NonLinearity2"), y, biases);
}

static gn_val projection(gn_net block, const gn_r3gan *nets, int s)
{
    int width = nets->widths[s];
    return mixer(gn_part(block, "LinearLayer3"), width, (int64_t)EXPANSION * width, 0);
}

static gn_val to_width(gn_net net, gn_val x, int width)
{
    int64_t in = gn_dim(x, GN_C);
    return in == width ? x : mix(x, mixer(gn_part(net, "LinearLayer"), width, in, 1));
}

static gn_val binomial(gn_graph *graph)
{
    return gn_table(graph, gn_nhwc(1, 1, 4, 1), (const float[]){0.125F, 0.375F, 0.375F, 0.125F});
}

/* Into stage s, and out of it. The first stage is not resampled. */

static gn_val up(gn_val x, int s)
{
    return s == 0 ? x : gn_fir(x, binomial(x.graph), (gn_fir_spec){.up = 2, .pad0 = 2, .pad1 = 1});
}

static gn_val down(gn_val x, int s)
{
    return s == 0 ? x
                  : gn_fir(x, binomial(x.graph), (gn_fir_spec){.down = 2, .pad0 = 1, .pad1 = 1});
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

/* x + mix(y, project): a stage's result, before its last sum. */
typedef struct {
    gn_val x, y, project;
} residual;

static gn_val summed(residual r)
{
    return gn_add(r.x, mix(r.y, r.project));
}

static residual generator_stage(gn_net net, const gn_r3gan *nets, int s, gn_val x)
{
    gn_net layers = gn_part(net, "Model.MainLayers.%d.Layers", s);
    x = stored_for(net, nets, s, x);
    x = (s == 0 ? from_basis : to_width)(gn_part(layers, "0"), x, nets->widths[s]);
    residual r = {0};
    for (int i = 1; i <= nets->blocks[s]; i++) {
        gn_net block = gn_part(layers, "%d", i);
        r.x = i == 1 ? up(x, s) : summed(r);
        gn_val expand = expansion(block, nets, s);
        r.y = hidden(block, nets, s, i == 1 ? up(mix(x, expand), s) : mix(r.x, expand), NULL);
        r.project = projection(block, nets, s);
    }
    return r;
}

gn_val gn_r3gan_generator(gn_net net, const gn_r3gan *nets, gn_val latent)
{
    residual r = {0};
    for (int s = 0; s < nets->stages; s++)
        r = generator_stage(net, nets, s, s == 0 ? latent : summed(r));
    gn_val w = mixer(gn_part(net, "Model.AggregationLayer"), nets->channels, gn_dim(r.x, GN_C), 1);
    gn_val direct = gn_cast(mix(r.x, w), GN_F32);
    return gn_add(direct, mix(r.y, composed(r.project, w)));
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
    gn_val w = mixer(gn_part(net, "Model.ExtractionLayer"), nets->widths[top], nets->channels, 1);
    image = stored_for(net, nets, top, image);
    gn_val x = mix(image, w);
    for (int s = top; s >= 0; s--) {
        gn_net layers = gn_part(net, "Model.MainLayers.%d.Layers", top - s);
        x = stored_for(net, nets, s, x);
        for (int i = 0; i < nets->blocks[s]; i++) {
            gn_net block = gn_part(layers, "%d", i);
            gn_val expand = expansion(block, nets, s);
            gn_val y = s == top && i == 0 ? mix(image, composed(w, expand)) : mix(x, expand);
            y = hidden(block, nets, s, y, biases);
            if (i + 1 == nets->blocks[s])
                x = down(x, s), y = down(y, s);
            x = gn_add(x, mix(y, projection(block, nets, s)));
        }
        gn_net last = gn_part(layers, "%d", nets->blocks[s]);
        x = s == 0 ? onto_basis(last, x, features) : to_width(last, x, nets->widths[s - 1]);
    }
    if (nets->classes == 0)
        return x;
    /* Projection (Miyato and Koyama 2018). */
    gn_val class = dense(gn_part(net, "Model.EmbeddingLayer"), label, features, 1 / sqrt(features));
    return gn_sum(gn_mul(x, class), GN_CHANNELS);
}
