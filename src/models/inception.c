/* Inception v3 as in TensorFlow's inception-2015-12-05 graph, which defines FID (Szegedy et al.
 * 2016). The tensors have the names of pytorch-fid's copy. */
#include <math.h>
#include <string.h>

#include "models/feature_net.h"

enum { SIDE = 299 };

static float *sibling(const gn_tensors *file, const char *layer, const char *name, int64_t count)
{
    const gn_host_tensor *tensor = gn_tensors_find(file, gn_textf("%s.bn.%s", layer, name).s);
    return tensor && gn_dims_count(tensor->shape) == count ? tensor->data : NULL;
}

/* Folds each batch norm into its convolution, leaving LAYER.conv.weight and LAYER.conv.bias. */
static void adapt(gn_tensors *file)
{
    for (int t = 0, count = file->list.count; t < count; t++) {
        gn_host_tensor weight = file->list.at[t];
        if (!gn_ends_with(weight.name, ".conv.weight") || weight.shape.rank != 4)
            continue;
        gn_text layer =
            gn_textf("%.*s", (int)(strlen(weight.name) - strlen(".conv.weight")), weight.name);
        int64_t outputs = weight.shape.dim[0];
        const float *gamma = sibling(file, layer.s, "weight", outputs),
                    *beta = sibling(file, layer.s, "bias", outputs),
                    *mean = sibling(file, layer.s, "running_mean", outputs),
                    *variance = sibling(file, layer.s, "running_var", outputs);
        if (!gamma || !beta || !mean || !variance)
            continue;
        float *w = weight.data,
              *bias = gn_tensors_add(file, gn_textf("%s.conv.bias", layer.s).s, GN_STORED_F32,
                                     (gn_dims){1, {outputs}}, NULL);
        for (int64_t o = 0; o < outputs; o++) {
            double scale = gamma[o] / sqrt(variance[o] + 0.001);
            bias[o] = (float)(beta[o] - mean[o] * scale);
            for (int64_t i = gn_dims_count(weight.shape) / outputs; i > 0; i--, w++)
                *w = (float)(*w * scale);
        }
    }
}

/* TensorFlow 1's bilinear resize, with no half-pixel shift and no antialiasing. */
static void prepare(const gn_image *picture, float *input)
{
    for (int y = 0; y < SIDE; y++) {
        int top = y * picture->height / SIDE, bottom = GN_MIN(top + 1, picture->height - 1);
        float down = (float)(y * picture->height % SIDE) / SIDE;
        const uint8_t *upper = gn_image_at(picture, 0, top),
                      *lower = gn_image_at(picture, 0, bottom);
        for (int x = 0; x < SIDE; x++) {
            int left = x * picture->width / SIDE, right = GN_MIN(left + 1, picture->width - 1);
            float across = (float)(x * picture->width % SIDE) / SIDE;
            for (int l = 3 * left, r = 3 * right; l < 3 * left + 3; l++, r++) {
                float a = upper[l] + across * (upper[r] - upper[l]);
                float b = lower[l] + across * (lower[r] - lower[l]);
                *input++ = (a + down * (b - a) - 128) / 128;
            }
        }
    }
}

typedef enum { SAME, VALID, HALVE } sizing;

static gn_val conv(gn_pretrained b, gn_val x, const char *layer, sizing size)
{
    gn_val w = gn_frozen(gn_pretrained_part(b, layer), "conv.weight");
    gn_val bias = gn_frozen(gn_pretrained_part(b, layer), "conv.bias");
    gn_conv_attrs same = {1, (int)gn_dim(w, 2) / 2, (int)gn_dim(w, 3) / 2, 1};
    x = size == SAME ? gn_conv_sized(x, w, same, gn_dim(x, GN_H), gn_dim(x, GN_W))
                     : gn_conv(x, w, (gn_conv_spec){.stride = size == HALVE ? 2 : 1});
    return gn_relu(gn_add(x, bias));
}

/* The layers NAME_1 to NAME_count, the last of which has the given sizing. */
static gn_val chain(gn_pretrained b, gn_val x, const char *name, int count, sizing last)
{
    for (int i = 1; i <= count; i++)
        x = conv(b, x, gn_textf("%s_%d", name, i).s, i == count ? last : SAME);
    return x;
}

static gn_val join(gn_val x, gn_val y)
{
    return gn_concat(x, y, GN_C);
}

/* The layers NAMEa and NAMEb, side by side. */
static gn_val split(gn_pretrained b, gn_val x, const char *name)
{
    gn_val first = conv(b, x, gn_textf("%sa", name).s, SAME);
    return join(first, conv(b, x, gn_textf("%sb", name).s, SAME));
}

static gn_val halving_pool(gn_val x)
{
    return gn_max_pool(x, (gn_pool_attrs){.size = 3, .stride = 2});
}

/* 3x3, leaving the padding out of the divisor. */
static gn_val average_pool(gn_val x)
{
    gn_val box = gn_table(x.graph, gn_nhwc(1, 1, 3, 1), (float[]){1, 1, 1});
    gn_val ones =
        gn_broadcast(gn_constant(x.graph, 1), gn_nhwc(1, gn_dim(x, GN_H), gn_dim(x, GN_W), 1));
    gn_fir_spec same = {.pad0 = 1, .pad1 = 1};
    return gn_div(gn_fir(x, box, same), gn_fir(ones, box, same));
}

/* The module of every Mixed block that keeps its size: a 1x1 branch, two deeper ones, a pool. */
static gn_val mix(gn_pretrained b, gn_val x, const gn_val deep[2], gn_val pooled)
{
    gn_val plain = conv(b, x, "branch1x1", SAME);
    return join(join(plain, deep[0]), join(deep[1], conv(b, pooled, "branch_pool", SAME)));
}

static gn_val mixed_35(gn_pretrained b, gn_val x)
{
    gn_val deep[] = {chain(b, x, "branch5x5", 2, SAME), chain(b, x, "branch3x3dbl", 3, SAME)};
    return mix(b, x, deep, average_pool(x));
}

static gn_val mixed_17(gn_pretrained b, gn_val x)
{
    gn_val deep[] = {chain(b, x, "branch7x7", 3, SAME), chain(b, x, "branch7x7dbl", 5, SAME)};
    return mix(b, x, deep, average_pool(x));
}

static gn_val mixed_8(gn_pretrained b, gn_val x, gn_val pooled)
{
    gn_val deep[] = {split(b, chain(b, x, "branch3x3", 1, SAME), "branch3x3_2"),
                     split(b, chain(b, x, "branch3x3dbl", 2, SAME), "branch3x3dbl_3")};
    return mix(b, x, deep, pooled);
}

static gn_val build(gn_pretrained net, gn_val x)
{
    gn_pretrained b = net;
    x = conv(b, x, "Conv2d_1a_3x3", HALVE);
    x = conv(b, x, "Conv2d_2a_3x3", VALID);
    x = halving_pool(conv(b, x, "Conv2d_2b_3x3", SAME));
    x = conv(b, x, "Conv2d_3b_1x1", SAME);
    x = halving_pool(conv(b, x, "Conv2d_4a_3x3", VALID));

    for (int letter = 'b'; letter <= 'd'; letter++)
        x = mixed_35(gn_pretrained_part(net, gn_textf("Mixed_5%c", letter).s), x);
    b = gn_pretrained_part(net, "Mixed_6a");
    gn_val shallow = conv(b, x, "branch3x3", HALVE);
    x = join(join(shallow, chain(b, x, "branch3x3dbl", 3, HALVE)), halving_pool(x));

    for (int letter = 'b'; letter <= 'e'; letter++)
        x = mixed_17(gn_pretrained_part(net, gn_textf("Mixed_6%c", letter).s), x);
    b = gn_pretrained_part(net, "Mixed_7a");
    shallow = chain(b, x, "branch3x3", 2, HALVE);
    x = join(join(shallow, chain(b, x, "branch7x7x3", 4, HALVE)), halving_pool(x));

    /* Unlike the paper, the graph has a max pool in its last block. */
    x = mixed_8(gn_pretrained_part(net, "Mixed_7b"), x, average_pool(x));
    x = mixed_8(gn_pretrained_part(net, "Mixed_7c"), x, gn_max_pool(x, (gn_pool_attrs){3, 1, 1}));
    return gn_mean(x, GN_PIXELS);
}

const gn_feature_net gn_inception = {
    .name = "Inception",
    .telltale = "Mixed_7c.branch_pool.conv.weight",
    .standard_file = "pt_inception-2015-12-05-6726825d.pth",
    .standard_sha256 = "6726825d",
    .side = SIDE,
    .adapt = adapt,
    .prepare = prepare,
    .build = build,
};
