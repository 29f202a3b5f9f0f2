#include "models/classifier.h"

#include <string.h>

#include "models/classifier_layers.h"

static const gn_architecture architectures[] = {
    {"alexnet", gn_alexnet, .least_side = 63},
    {"alexnet-bn", gn_alexnet, .least_side = 63, .normed = true},
    {"alexnet-towers", gn_alexnet_towers, .least_side = 63},
    {"overfeat", gn_overfeat, .least_side = 71},
    {"vgg-a", gn_vgg, .least_side = 32, .convs = {1, 1, 2, 2, 2}},
    {"vgg-b", gn_vgg, .least_side = 32, .convs = {2, 2, 2, 2, 2}},
    {"vgg-d", gn_vgg, .least_side = 32, .convs = {2, 2, 3, 3, 3}},
    {"vgg-e", gn_vgg, .least_side = 32, .convs = {2, 2, 4, 4, 4}},
    {"vgg-bn", gn_vgg, .least_side = 32, .normed = true, .convs = {1, 1, 2, 2, 2}},
    {"googlenet", gn_googlenet, .least_side = 31},
    {"googlenet-bn", gn_googlenet, .least_side = 31, .normed = true},
    {"nin-bn", gn_network_in_network, .least_side = 1, .normed = true},
    {"squeezenet", gn_squeezenet, .least_side = 35},
};

const gn_architecture *gn_architecture_named(const char *name)
{
    for (size_t i = 0; i < GN_COUNT(architectures); i++)
        if (strcmp(architectures[i].name, name) == 0)
            return &architectures[i];
    return NULL;
}

gn_val gn_classify(gn_net net, const gn_classifier *config, gn_val pictures,
                   gn_statistics statistics)
{
    gn_classifier c = *config;
    c.statistics = statistics;
    return c.architecture->logits(net, &c, gn_cast(pictures, gn_half_type(net.scope)));
}

int64_t gn_scaled_width(const gn_classifier *c, int channels)
{
    return gn_ceil_div(channels * c->width, 64);
}

gn_val gn_classifier_conv(gn_net layer, const gn_classifier *c, gn_val x, int64_t out, int kernel,
                          gn_conv_spec spec)
{
    int64_t in = gn_dim(x, GN_C), taps = (int64_t)kernel * kernel;
    double variance = c->kernel_variance / (double)(out * taps);
    gn_init init = variance > 0 ? GN_NORMAL(0, sqrt(variance)) : gn_within_fan(in * taps);
    return gn_conv(x, gn_weight(layer, "weight", GN_DIMS(out, in, kernel, kernel), init), spec);
}

gn_val gn_classifier_norm(gn_net layer, const gn_classifier *c, gn_val x)
{
    int64_t values = gn_batch_size(layer.scope) * gn_dim(x, GN_H) * gn_dim(x, GN_W);
    if (c->statistics == GN_BATCH_TRACKED && values == 1)
        return gn_graph_refuse(x.graph, "%s normalises over the batch. Use --batch=2 or more.",
                               c->architecture->name);
    return gn_batch_norm(layer, x, c->statistics, 1e-3, GN_UNIFORM(0, 1));
}

gn_val gn_classifier_dropout(gn_net net, const gn_classifier *c, gn_val x, int index)
{
    return c->statistics == GN_RUNNING ? x : gn_dropout(net.scope, x, index);
}

gn_val gn_classifier_product(gn_net layer, gn_val x, int64_t out)
{
    int64_t in = gn_dim(x, GN_C);
    return gn_conv(x, gn_weight(layer, "weight", GN_DIMS(out, in), gn_within_fan(in)),
                   (gn_conv_spec){0});
}

gn_val gn_classifier_last(gn_net layer, const gn_classifier *c, gn_val x)
{
    gn_val logits = gn_cast(gn_classifier_product(layer, x, c->classes), GN_F32);
    return gn_biased(layer, logits, gn_within_fan(gn_dim(x, GN_C)), false);
}
