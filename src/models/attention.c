#include "models/attention.h"

#include "nn/layers.h"

enum { HEADS = 8, DEPTH = 64, WIDTH = HEADS * DEPTH };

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

static gn_val depthwise(gn_net net, gn_val x)
{
    int channels = (int)gn_dim(x, GN_C);
    return gn_conv(x, gn_he_kernel(net, channels, 1, 3),
                   (gn_conv_spec){.pad = 1, .groups = channels});
}

/* M = softmax(k)'v for each head, [N,HEADS,DEPTH,DEPTH]. As v is a projection of x, the sum over
 * the pixels can come first, and v is never made. So can the softmax's division wait for that sum.
 */
static gn_val context_of(gn_net net, gn_val x)
{
    int64_t n = gn_dim(x, GN_N), pixels = gn_dim(x, GN_H) * gn_dim(x, GN_W), c = gn_dim(x, GN_C);
    gn_val k = project(net, x, 0, 2);
    k = gn_exp(gn_sub(gn_cast(k, GN_F32), gn_largest(k, GN_PIXELS)));
    gn_val pooled =
        gn_matmul(gn_reshape(k, gn_nhwc(n, 1, pixels, WIDTH)),
                  gn_reshape(x, gn_nhwc(n, 1, pixels, c)), (gn_matmul_attrs){.transpose_a = true});
    pooled = gn_div(pooled, gn_reshape(gn_sum(k, GN_PIXELS), gn_nhwc(n, 1, WIDTH, 1)));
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
    gn_val a = gn_transpose(gn_matmul(by_head, context, (gn_matmul_attrs){0}), 0, 2, 1, 3);
    return gn_mul_const(gn_reshape(a, gn_shape_of(q)), 1 / TEMPERATURE);
}

static gn_val local_part(gn_net net, gn_val h)
{
    gn_val q = project(gn_part(net, "to_q"), h, 0, 1);
    gn_val k = project(gn_part(net, "to_kv"), h, 0, 2), v = project(gn_part(net, "to_kv"), h, 1, 2);
    gn_val scores = gn_mul_const(gn_neighbour_scores(q, k, HEADS), 1 / TEMPERATURE);
    return gn_neighbour_sum(gn_softmax(scores, GN_CHANNELS), v);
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
