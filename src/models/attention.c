#include "models/attention.h"

#include "nn/layers.h"

enum { HEADS = 8, DEPTH = 64, WIDTH = HEADS * DEPTH, NEIGHBOURS = 9 };

static const double TEMPERATURE = 8; /* sqrt(DEPTH) */

/* Part `index` of a projection to `parts` x WIDTH channels. Cutting the weights, and not the
 * result, saves a copy. */
static gn_val projection(gn_net net, int64_t in, int index, int parts)
{
    gn_val w = gn_he_kernel(net, (int64_t)parts * WIDTH, in, 1);
    return gn_slice(w, 0, (int64_t)index * WIDTH, WIDTH);
}

static gn_val project(gn_net net, gn_val x, int index, int parts)
{
    return gn_conv(x, projection(net, gn_dim(x, GN_C), index, parts), (gn_conv_spec){0});
}

/* x at each pixel's neighbour j, or 0 outside. A pixel takes up `columns` of x's. */
static gn_val neighbour(gn_val x, int j, int64_t columns)
{
    return gn_window(x, gn_nhwc(0, j / 3 - 1, (j % 3 - 1) * columns, 0), gn_shape_of(x));
}

static gn_val depthwise(gn_net net, gn_val x)
{
    int channels = (int)gn_dim(x, GN_C);
    return gn_conv(x, gn_he_kernel(net, channels, 1, 3),
                   (gn_conv_spec){.pad = 1, .groups = channels});
}

/* M = k'v for each head, [N,HEADS,DEPTH,DEPTH]. As v is a projection of x, the sum over the pixels
 * can come first, and v is never made. */
static gn_val context_of(gn_net net, gn_val x)
{
    int64_t n = gn_dim(x, GN_N), pixels = gn_dim(x, GN_H) * gn_dim(x, GN_W), c = gn_dim(x, GN_C);
    gn_val k =
        gn_reshape(gn_softmax(project(net, x, 0, 2), GN_PIXELS), gn_nhwc(n, 1, pixels, WIDTH));
    gn_val pooled = gn_matmul(k, gn_reshape(x, gn_nhwc(n, 1, pixels, c)),
                              (gn_matmul_attrs){.transpose_a = true});
    gn_shape heads = gn_nhwc(n, HEADS, DEPTH, c);
    gn_val to_v = gn_reshape(projection(net, c, 1, 2), gn_with_axis(heads, GN_N, 1));
    return gn_matmul(gn_reshape(pooled, heads), gn_broadcast(to_v, heads),
                     (gn_matmul_attrs){.transpose_b = true});
}

static gn_val global_part(gn_net to_q, gn_net to_kv, gn_val h)
{
    gn_val smooth = depthwise(gn_part(to_kv, "net.0"), h);
    gn_val context = context_of(gn_part(to_kv, "net.1"), smooth);
    gn_val q = project(to_q, h, 0, 1);
    gn_shape split = gn_nhwc(gn_dim(h, GN_N), gn_dim(h, GN_H) * gn_dim(h, GN_W), HEADS, DEPTH);
    gn_val by_head = gn_softmax(gn_transpose(gn_reshape(q, split), 0, 2, 1, 3), GN_CHANNELS);
    gn_val a = gn_matmul(by_head, gn_mul_const(context, 1 / TEMPERATURE), (gn_matmul_attrs){0});
    return gn_reshape(gn_transpose(a, 0, 2, 1, 3), gn_shape_of(q));
}

/* Each head is a column of its own, [N,H,W HEADS,DEPTH], so that a score is a sum over channels. */
static gn_val local_part(gn_net net, gn_val h)
{
    gn_shape merged = gn_with_axis(gn_shape_of(h), GN_C, WIDTH);
    gn_shape split = gn_nhwc(merged.d[GN_N], merged.d[GN_H], merged.d[GN_W] * HEADS, DEPTH);
    gn_val q = gn_reshape(project(gn_part(net, "to_q"), h, 0, 1), split);
    gn_val k = gn_reshape(project(gn_part(net, "to_kv"), h, 0, 2), split);
    gn_val v = gn_reshape(project(gn_part(net, "to_kv"), h, 1, 2), split);

    gn_val weights[NEIGHBOURS], top = GN_NONE, total = gn_constant(h.graph, 0), b = total;
    for (int j = 0; j < NEIGHBOURS; j++) {
        weights[j] = gn_sum(gn_mul(q, neighbour(k, j, HEADS)), GN_CHANNELS);
        top = j == 0 ? weights[j] : gn_max(top, weights[j]);
    }
    for (int j = 0; j < NEIGHBOURS; j++) {
        weights[j] = gn_exp(gn_mul_const(gn_sub(weights[j], gn_detach(top)), 1 / TEMPERATURE));
        total = gn_add(total, weights[j]);
    }
    for (int j = 0; j < NEIGHBOURS; j++)
        weights[j] = gn_div(weights[j], total);
    for (int j = 0; j < NEIGHBOURS; j++)
        b = gn_add(b, gn_mul(neighbour(v, j, HEADS), weights[j]));
    return gn_reshape(b, merged);
}

gn_val gn_channel_norm(gn_net net, gn_val x)
{
    int64_t channels = gn_dim(x, GN_C);
    gn_shape row = gn_nhwc(1, 1, 1, channels);
    gn_val g = gn_reshape(gn_weight(net, "g", GN_DIMS(1, channels, 1, 1), GN_FILLED(1)), row);
    gn_val b = gn_reshape(gn_weight(net, "b", GN_DIMS(1, channels, 1, 1), GN_FILLED(0)), row);
    return gn_add(gn_mul(gn_standardized(x, GN_CHANNELS), g), b);
}

gn_val gn_attend_globally(gn_net net, gn_val x)
{
    gn_net fn = gn_part(net, "fn"), out = gn_part(fn, "to_out");
    gn_val h = gn_channel_norm(gn_part(net, "norm"), x);
    gn_val a = gn_gelu(global_part(gn_part(fn, "to_q"), gn_part(fn, "to_kv"), h));
    gn_val y = gn_conv(gn_cast(a, gn_dtype_of(x)), gn_he_kernel(out, gn_dim(x, GN_C), WIDTH, 1),
                       (gn_conv_spec){0});
    return gn_add(x, gn_biased(out, y, gn_within_fan(WIDTH), false));
}

gn_val gn_attend(gn_net net, gn_val x)
{
    int64_t channels = gn_dim(x, GN_C);
    gn_net fn = gn_part(net, "fn"), out = gn_part(fn, "to_out");
    gn_val h = gn_channel_norm(gn_part(net, "norm"), x);
    gn_val far = gn_gelu(global_part(gn_part(fn, "to_lin_q"), gn_part(fn, "to_lin_kv"), h));
    far = gn_cast(far, gn_dtype_of(x));
    gn_val near = local_part(fn, h);
    gn_val w = gn_he_kernel(out, channels, 2L * WIDTH, 1);
    gn_val y = gn_conv(far, gn_slice(w, 1, 0, WIDTH), (gn_conv_spec){0});
    y = gn_add(y, gn_conv(near, gn_slice(w, 1, WIDTH, WIDTH), (gn_conv_spec){0}));
    return gn_add(x, gn_biased(out, y, gn_within_fan(2L * WIDTH), false));
}
