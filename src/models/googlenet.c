/* GoogLeNet as in Ioffe and Szegedy 2015, without its second head, and Network in Network (Lin et
 * al. 2014). A maximum here always follows a relu, so its padding may be left out. */
#include "models/classifier_layers.h"
#include "models/resampling.h"

typedef struct {
    int64_t out;
    int kernel, stride;
    bool mixed;    /* inside a mix, where a relu stands on both sides of the norm */
    bool averaged; /* it reads the means of 3x3 windows */
    bool linear;   /* no relu, unless there is a norm */
} unit_spec;

static gn_val unit(gn_net net, const gn_classifier *c, gn_val x, unit_spec u)
{
    gn_net conv = gn_part(net, "conv");
    bool normed = c->architecture->normed;
    int64_t fan = gn_dim(x, GN_C) * u.kernel * u.kernel;
    x = gn_classifier_conv(conv, c, x, u.out, u.kernel,
                           (gn_conv_spec){u.stride, (u.kernel - 1) / 2});
    if (u.averaged) /* the 1x1 kernel can go first, and leaves fewer channels */
        x = gn_averaged(x, (gn_pool_attrs){.size = 3, .stride = 1, .pad = 1});
    x = gn_biased(conv, x, gn_within_fan(fan), normed && !u.mixed);
    if (normed)
        x = gn_classifier_norm(gn_part(net, "bn"), c, u.mixed ? gn_relu(x) : x);
    return u.linear && !normed ? x : gn_relu(x);
}

static gn_val head(gn_net net, const gn_classifier *c, gn_val x)
{
    return gn_classifier_last(gn_part(net, "classifier"), c, gn_mean(x, GN_PIXELS));
}

/* The channels of a mix's four branches. One without `a` and `d` leads to a smaller side. */
typedef struct {
    const char *name;
    int a, b[2], c[2], d;
    bool maximum; /* of the fourth branch's windows; else their mean */
} mix_spec;

static gn_val branch(gn_net net, const gn_classifier *c, gn_val x, const int *channels, int units)
{
    for (int i = 0; i < units; i++) {
        int64_t out = gn_scaled_width(c, channels[GN_MIN(i, 1)]);
        x = unit(gn_part(net, "%d", i), c, x, (unit_spec){out, i == 0 ? 1 : 3, .mixed = true});
    }
    return x;
}

static gn_val mix(gn_net net, const gn_classifier *c, gn_val x, const mix_spec *m)
{
    gn_val branches[4];
    int count = 0;
    if (m->a > 0)
        branches[count++] = branch(gn_part(net, "a"), c, x, &m->a, 1);
    branches[count++] = branch(gn_part(net, "b"), c, x, m->b, 2);
    branches[count++] = branch(gn_part(net, "c"), c, x, m->c, 3);
    if (m->maximum)
        x = gn_max_pool(x, (gn_pool_attrs){.size = 3, .stride = 1, .pad = 1});
    if (m->d > 0)
        x = unit(gn_part(net, "d.0"), c, x,
                 (unit_spec){gn_scaled_width(c, m->d), 1, .mixed = true, .averaged = !m->maximum});
    branches[count++] = x;
    return gn_concat_all(count, branches, GN_C);
}

gn_val gn_googlenet(gn_net net, const gn_classifier *c, gn_val x)
{
    static const mix_spec mixes[] = {
        {"3a", 64, {64, 64}, {64, 96}, 32},
        {"3b", 64, {64, 96}, {64, 96}, 64},
        {"3c", 0, {128, 160}, {64, 96}, 0, .maximum = true},
        {"4a", 224, {64, 96}, {96, 128}, 128},
        {"4b", 192, {96, 128}, {96, 128}, 128},
        {"4c", 160, {128, 160}, {128, 160}, 96},
        {"4d", 96, {128, 192}, {160, 192}, 96},
        {"4e", 0, {128, 192}, {192, 256}, 0, .maximum = true},
        {"5a", 352, {192, 320}, {160, 224}, 128},
        {"5b", 352, {192, 320}, {192, 224}, 128, .maximum = true},
    };
    const gn_pool_attrs halving = {3, 2};
    x = unit(gn_part(net, "stem0"), c, x, (unit_spec){gn_scaled_width(c, 64), 7, .stride = 2});
    x = gn_max_pool_ceil(x, halving);
    x = unit(gn_part(net, "stem1"), c, x, (unit_spec){gn_scaled_width(c, 64), 1});
    x = unit(gn_part(net, "stem2"), c, x, (unit_spec){gn_scaled_width(c, 192), 3});
    x = gn_max_pool_ceil(x, halving);
    for (const mix_spec *m = mixes; m < mixes + GN_COUNT(mixes); m++) {
        x = mix(gn_part(net, "mix%s", m->name), c, x, m);
        if (m->d == 0)
            x = unit(gn_part(net, "down%c", m->name[0]), c, x,
                     (unit_spec){gn_dim(x, GN_C), 2, .stride = 2, .linear = true});
    }
    return head(net, c, x);
}

gn_val gn_network_in_network(gn_net net, const gn_classifier *c, gn_val x)
{
    static const struct {
        int channels, kernel, stride;
    } blocks[] = {{96, 11, 4}, {256, 5, 1}, {384, 3, 1}, {1024, 3, 1}};
    for (int b = 0; b < (int)GN_COUNT(blocks); b++) {
        int64_t out = gn_scaled_width(c, blocks[b].channels);
        if (b > 0)
            x = gn_max_pool(x, (gn_pool_attrs){.size = 3, .stride = 2, .pad = 1});
        x = unit(gn_part(net, "block%d.0", b), c, x,
                 (unit_spec){out, blocks[b].kernel, .stride = blocks[b].stride});
        for (int i = 1; i < 3; i++)
            x = unit(gn_part(net, "block%d.%d", b, i), c, x, (unit_spec){out, 1});
    }
    return head(net, c, x);
}
