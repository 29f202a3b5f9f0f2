#include "nn/layers.h"

typedef struct {
    gn_val mean, variance;
} moments;

gn_val gn_he_kernel(gn_net net, int64_t out, int64_t in, int side)
{
    gn_init init = GN_NORMAL(0, sqrt(2 / (double)(in * side * side)));
    return gn_weight(net, "weight", GN_DIMS(out, in, side, side), init);
}

gn_init gn_within_fan(int64_t fan)
{
    return GN_UNIFORM(-1 / sqrt((double)fan), 1 / sqrt((double)fan));
}

gn_val gn_biased(gn_net net, gn_val x, gn_init init, bool cancelled)
{
    gn_val bias = gn_weight(net, "bias", GN_DIMS(gn_dim(x, GN_C)), init);
    return gn_cast(gn_add(x, cancelled ? gn_detach(bias) : bias), gn_dtype_of(x));
}

/* The variance is E (x - c)^2 - (mean - c)^2 for any constant c. With the mean's own value as c
 * nothing cancels, and the backward pass is spared a sum over x that comes to zero. */
static moments moments_over(gn_val x, int axes)
{
    gn_val mean = gn_mean(x, axes), c = gn_detach(mean);
    return (moments){mean,
                     gn_sub(gn_mean(gn_square(gn_sub(x, c)), axes), gn_square(gn_sub(mean, c)))};
}

gn_val gn_standardized(gn_val x, int axes)
{
    gn_val wide = gn_cast(x, GN_F32);
    moments m = moments_over(wide, axes);
    gn_val y = gn_mul(gn_sub(wide, m.mean), gn_rsqrt(gn_add_const(m.variance, 1e-5)));
    return gn_cast(y, gn_dtype_of(x));
}

/* Merges the samples' moments in the batch's order, so that the rank count does not matter. */
static moments merged(gn_scope *scope, moments own)
{
    int64_t channels = gn_dim(own.mean, GN_C);
    gn_val all = gn_whole_batch(scope, gn_concat(own.mean, own.variance, GN_C));
    gn_val means = gn_slice(all, GN_C, 0, channels), mean = gn_mean(means, GN_SAMPLES);
    gn_val spread = gn_add(gn_slice(all, GN_C, channels, channels), gn_square(gn_sub(means, mean)));
    return (moments){mean, gn_mean(spread, GN_SAMPLES)};
}

static void track(gn_net net, moments m, double count)
{
    gn_val unbiased = gn_mul_const(m.variance, count / fmax(count - 1, 1));
    gn_track(net, "running_mean", gn_after(net.scope, m.mean), 0.1);
    gn_track(net, "running_var", gn_after(net.scope, unbiased), 0.1);
}

gn_val gn_batch_norm(gn_net net, gn_val x, gn_statistics statistics, double epsilon, gn_init scale)
{
    gn_dims channels = GN_DIMS(gn_dim(x, GN_C));
    gn_val wide = gn_cast(x, GN_F32), weight = gn_weight(net, "weight", channels, scale);
    moments m;
    m.mean = gn_buffer(net, "running_mean", channels, GN_FILLED(0));
    m.variance = gn_buffer(net, "running_var", channels, GN_FILLED(1));
    if (statistics != GN_RUNNING)
        m = moments_over(wide, GN_PIXELS);
    if (statistics == GN_BATCH || statistics == GN_BATCH_TRACKED)
        m = merged(net.scope, m);
    if (statistics == GN_BATCH_TRACKED)
        track(net, m, (double)(gn_batch_size(net.scope) * gn_dim(x, GN_H) * gn_dim(x, GN_W)));

    gn_val gain = gn_mul(weight, gn_rsqrt(gn_add_const(m.variance, epsilon)));
    gn_val y = gn_biased(net, gn_mul(gn_sub(wide, m.mean), gain), GN_FILLED(0), false);
    return gn_cast(y, gn_dtype_of(x));
}

gn_val gn_dropout(gn_scope *scope, gn_val x, int index)
{
    gn_val u = gn_uniform(scope, gn_textf("dropout.%d", index).s, gn_dim(x, GN_H), gn_dim(x, GN_W),
                          gn_dim(x, GN_C));
    return gn_mul(x, gn_affine(gn_less(u, gn_constant(x.graph, 0.5)), -2, 2));
}

gn_val gn_cross_entropy(gn_val logits, gn_val one_hot)
{
    gn_val shifted = gn_sub(logits, gn_largest(logits, GN_CHANNELS));
    return gn_sub(gn_log(gn_sum(gn_exp(shifted), GN_CHANNELS)),
                  gn_sum(gn_mul(shifted, one_hot), GN_CHANNELS));
}

gn_val gn_gelu(gn_val x)
{
    return gn_mul(x, gn_affine(gn_erf(gn_mul_const(x, M_SQRT1_2)), 0.5, 0.5));
}
