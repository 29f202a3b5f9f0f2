/* DINOv2's vision transformer without registers (Oquab et al. 2023), as FD-DINOv2 uses it (Stein et
 * al. 2023). The tensors have the names of the transformers library. */
#include <math.h>
#include <string.h>

#include "models/feature_net.h"
#include "nn/layers.h"

enum { SIDE = 224, PATCH = 14, GRID = SIDE / PATCH, TOKENS = 1 + GRID * GRID, HEAD_WIDTH = 64 };

/* PyTorch's bicubic kernel, whose a is -0.75. */
static double cubic(double t)
{
    t = fabs(t);
    return t <= 1 ? (1.25 * t - 2.25) * t * t + 1 : -0.75 * (((t - 5) * t + 8) * t - 4);
}

/* Adds cell `cell` of the GRID x GRID resampling of `stored` [side, side, width] to `out`. */
static void resample_position(const float *stored, int side, int64_t width, int cell, float *out)
{
    double scale = side / (GRID + 0.1); /* the offset is the authors' */
    int row = cell / GRID, column = cell % GRID;
    double y = (row + 0.5) * scale - 0.5, x = (column + 0.5) * scale - 0.5;
    for (int v = (int)floor(y) - 1; v <= (int)floor(y) + 2; v++)
        for (int u = (int)floor(x) - 1; u <= (int)floor(x) + 2; u++) {
            int from = GN_MIN(GN_MAX(v, 0), side - 1) * side + GN_MIN(GN_MAX(u, 0), side - 1);
            for (int64_t i = 0; i < width; i++)
                out[i] += (float)(cubic(y - v) * cubic(x - u) * stored[from * width + i]);
        }
}

/* Resizes the position embeddings to our grid of patches. */
static void adapt(gn_tensors *file)
{
    gn_host_tensor *positions = gn_tensors_find(file, "embeddings.position_embeddings");
    if (!positions || positions->shape.rank != 3 || gn_dims_count(positions->shape) <= 0)
        return;
    int64_t tokens = positions->shape.dim[1], width = positions->shape.dim[2];
    int side = (int)sqrt((double)tokens);
    if (tokens == TOKENS || tokens != 1 + (int64_t)side * side)
        return;
    float *stored = positions->data, *resized = gn_alloc(TOKENS * width, sizeof(float));
    memcpy(resized, stored, width * sizeof *resized);
    for (int cell = 0; cell < GRID * GRID; cell++)
        resample_position(stored + width, side, width, cell, resized + (1 + cell) * width);
    free(stored);
    positions->data = resized;
    positions->shape = (gn_dims){3, {1, TOKENS, width}};
}

static void prepare(const gn_image *picture, float *input)
{
    static const float mean[] = {0.485F, 0.456F, 0.406F}, deviation[] = {0.229F, 0.224F, 0.225F};
    gn_image resized = gn_image_resize(picture, SIDE, SIDE, GN_BICUBIC);
    for (int i = 0; i < SIDE * SIDE * 3; i++)
        input[i] = (((uint8_t *)resized.pixels)[i] / 255.F - mean[i % 3]) / deviation[i % 3];
    gn_image_free(&resized);
}

/* Tokens are [N, 1, TOKENS, width], so a dense layer is a 1x1 convolution. */
static gn_val dense(gn_pretrained block, const char *name, gn_val x)
{
    gn_pretrained layer = gn_pretrained_part(block, name);
    x = gn_conv(x, gn_frozen(layer, "weight"), (gn_conv_spec){0});
    return gn_add(x, gn_frozen(layer, "bias"));
}

static gn_val layer_norm(gn_pretrained block, const char *name, gn_val x)
{
    gn_pretrained layer = gn_pretrained_part(block, name);
    x = gn_sub(x, gn_mean(x, GN_CHANNELS));
    x = gn_mul(x, gn_rsqrt(gn_add_const(gn_mean(gn_square(x), GN_CHANNELS), 1e-6)));
    x = gn_mul(x, gn_frozen(layer, "weight"));
    return gn_add(x, gn_frozen(layer, "bias"));
}

/* To [N, heads, TOKENS, HEAD_WIDTH]. */
static gn_val split_heads(gn_val x)
{
    gn_shape split = gn_nhwc(gn_dim(x, GN_N), TOKENS, gn_dim(x, GN_C) / HEAD_WIDTH, HEAD_WIDTH);
    return gn_transpose(gn_reshape(x, split), 0, 2, 1, 3);
}

static gn_val attention(gn_pretrained block, gn_val x)
{
    gn_val q = gn_mul_const(dense(block, "attention.attention.query", x), 1 / sqrt(HEAD_WIDTH));
    gn_val k = dense(block, "attention.attention.key", x);
    gn_val v = dense(block, "attention.attention.value", x);
    gn_val scores = gn_matmul(split_heads(q), split_heads(k), (gn_matmul_attrs){.transpose_b = 1});
    gn_val heads = gn_matmul(gn_softmax(scores, GN_CHANNELS), split_heads(v), (gn_matmul_attrs){0});
    x = gn_reshape(gn_transpose(heads, 0, 2, 1, 3), gn_shape_of(x));
    return dense(block, "attention.output.dense", x);
}

static gn_val transformer_block(gn_pretrained block, gn_val x)
{
    gn_val y = attention(block, layer_norm(block, "norm1", x));
    x = gn_add(x, gn_mul(y, gn_frozen(block, "layer_scale1.lambda1")));
    y = gn_gelu(dense(block, "mlp.fc1", layer_norm(block, "norm2", x)));
    y = dense(block, "mlp.fc2", y);
    return gn_add(x, gn_mul(y, gn_frozen(block, "layer_scale2.lambda1")));
}

static gn_val build(gn_pretrained net, gn_val x)
{
    gn_pretrained projection = gn_pretrained_part(net, "embeddings.patch_embeddings.projection");
    x = gn_conv(x, gn_frozen(projection, "weight"), (gn_conv_spec){.stride = PATCH});
    x = gn_add(x, gn_frozen(projection, "bias"));
    gn_shape one = gn_nhwc(gn_dim(x, GN_N), 1, 1, gn_dim(x, GN_C));
    x = gn_reshape(x, gn_with_axis(one, GN_W, TOKENS - 1));
    x = gn_concat(gn_broadcast(gn_frozen(net, "embeddings.cls_token"), one), x, GN_W);
    x = gn_add(x, gn_frozen(net, "embeddings.position_embeddings"));
    for (int i = 0; gn_tensors_find(net.file, gn_textf("encoder.layer.%d.norm1.bias", i).s); i++)
        x = transformer_block(gn_pretrained_part(net, gn_textf("encoder.layer.%d", i).s), x);
    return layer_norm(net, "layernorm", gn_slice(x, GN_W, 0, 1));
}

const gn_feature_net gn_dinov2 = {
    .name = "DINOv2",
    .telltale = "encoder.layer.0.layer_scale1.lambda1",
    .standard_file = "facebook/dinov2-large's model.safetensors",
    .standard_sha256 = "399fba97a95f22c3",
    .side = SIDE,
    .adapt = adapt,
    .prepare = prepare,
    .build = build,
};
