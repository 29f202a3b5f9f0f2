#include "nn/layers.h"

#include "nn/scope.h"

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

/* With c = 0, one pass gives both. What then cancels in float32 is about as much as x has lost
 * already, if it is stored in 16 bits. */
static moments from_sums(gn_val sum, gn_val squares, int64_t count)
{
    gn_val mean = gn_mul_const(sum, 1 / (double)count);
    gn_val variance = gn_sub(gn_mul_const(squares, 1 / (double)count), gn_square(mean));
    return (moments){mean, gn_max(variance, gn_constant(sum.graph, 0))};
}

static moments own_moments(gn_val x, int axes)
{
    gn_val wide = gn_cast(x, GN_F32);
    if (gn_dtype_of(x) == GN_F32)
        return moments_over(wide, axes);
    gn_val sum = gn_sum(wide, axes);
    return from_sums(sum, gn_sum(gn_square(wide), axes),
                     gn_elements(gn_shape_of(x)) / gn_elements(gn_shape_of(sum)));
}

gn_val gn_standardized(gn_val x, int axes)
{
    moments m = own_moments(x, axes);
    return gn_mul(gn_sub(x, m.mean), gn_rsqrt(gn_add_const(m.variance, 1e-5)));
}

/* Replaces two rows for each own sample by those of the whole batch, in one collective. */
static void gather_both(gn_scope *scope, gn_val *first, gn_val *second)
{
    if (scope->spec.ranks == 1) {
        *first = gn_whole_batch(scope, *first);
        *second = gn_whole_batch(scope, *second);
        return;
    }
    int64_t channels = gn_dim(*first, GN_C);
    gn_val all = gn_whole_batch(scope, gn_concat(*first, *second, GN_C));
    *first = gn_slice(all, GN_C, 0, channels);
    *second = gn_slice(all, GN_C, channels, channels);
}

/* Merges the samples' moments in the batch's order, so that the rank count does not matter. */
static moments batch_moments(gn_scope *scope, gn_val x)
{
    if (gn_dtype_of(x) != GN_F32) {
        gn_val wide = gn_cast(x, GN_F32), sums = gn_sum(wide, GN_PIXELS);
        gn_val squares = gn_sum(gn_square(wide), GN_PIXELS);
        gather_both(scope, &sums, &squares);
        gn_val sum = gn_sum(sums, GN_SAMPLES);
        return from_sums(sum, gn_sum(squares, GN_SAMPLES),
                         gn_batch_size(scope) * gn_dim(x, GN_H) * gn_dim(x, GN_W));
    }
    moments all = moments_over(x, GN_PIXELS);
    gather_both(scope, &all.mean, &all.variance);
    if (gn_batch_size(scope) == 1)
        return all;
    gn_val mean = gn_mean(all.mean, GN_SAMPLES);
    gn_val spread = gn_add(all.variance, gn_square(gn_sub(all.mean, mean)));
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
    gn_val weight = gn_weight(net, "weight", channels, scale);
    moments m;
    m.mean = gn_buffer(net, "running_mean", channels, GN_FILLED(0));
    m.variance = gn_buffer(net, "running_var", channels, GN_FILLED(1));
    if (statistics == GN_EACH_ALONE)
        m = own_moments(x, GN_PIXELS);
    else if (statistics != GN_RUNNING)
        m = batch_moments(net.scope, x);
    if (statistics == GN_BATCH_TRACKED)
        track(net, m, (double)(gn_batch_size(net.scope) * gn_dim(x, GN_H) * gn_dim(x, GN_W)));

    gn_val gain = gn_mul(weight, gn_rsqrt(gn_add_const(m.variance, epsilon)));
    return gn_biased(net, gn_mul(gn_sub(x, m.mean), gain), GN_FILLED(0), false);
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
