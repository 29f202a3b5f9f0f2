#include "recipes/losses.h"

static gn_val batch_mean(gn_scope *scope, gn_val x)
{
    return gn_mean(gn_whole_batch(scope, x), GN_SAMPLES);
}

/* The whole batch's values along the channels, where each sample can look at them. */
static gn_val in_a_row(gn_scope *scope, gn_val x)
{
    return gn_reshape(gn_whole_batch(scope, x), gn_nhwc(1, 1, 1, gn_batch_size(scope)));
}

/* log sum weights exp(x), over the channels. */
static gn_val log_sum_exp(gn_val x, gn_val weights)
{
    gn_val top = gn_largest(x, GN_CHANNELS), e = gn_exp(gn_sub(x, top));
    return gn_add(top, gn_log(gn_sum(weights.graph ? gn_mul(e, weights) : e, GN_CHANNELS)));
}

gn_val gn_relativistic(gn_scope *scope, gn_val logits, gn_val others)
{
    return gn_sub(logits, batch_mean(scope, others));
}

gn_val gn_lowest(gn_scope *scope, gn_val logits, gn_val k)
{
    gn_val own = gn_detach(logits), all = in_a_row(scope, own);
    gn_val below = gn_sum(gn_less(all, own), GN_CHANNELS);
    gn_val equal = gn_max(gn_sum(gn_equal(all, own), GN_CHANNELS), gn_constant(own.graph, 1));
    return gn_detach(gn_clamp(gn_div(gn_sub(k, below), equal), 0, 1));
}

gn_val gn_among(gn_scope *scope, gn_val x, gn_val counted)
{
    return counted.graph ? gn_mul(x, gn_div(counted, batch_mean(scope, counted))) : x;
}

/* log(1 + sum_j exp(b_j - a)) = softplus(log sum_j exp(b_j) - a) */
gn_val gn_dual_contrast(gn_scope *scope, gn_val high, gn_val low, gn_val counted)
{
    gn_val highest_low = log_sum_exp(in_a_row(scope, low), GN_NONE);
    gn_val lowest_high = gn_neg(log_sum_exp(gn_neg(in_a_row(scope, high)),
                                            counted.graph ? in_a_row(scope, counted) : GN_NONE));
    return gn_add(gn_among(scope, gn_softplus(gn_sub(highest_low, high)), counted),
                  gn_softplus(gn_sub(low, lowest_high)));
}

gn_val gn_contrastive(gn_scope *scope, gn_val views, gn_val others, double sharpness)
{
    int64_t count = gn_batch_size(scope) * gn_dim(others, GN_W);
    gn_val all =
        gn_reshape(gn_whole_batch(scope, others), gn_nhwc(count, gn_dim(others, GN_C), 1, 1));
    gn_val scores = gn_conv(views, all, (gn_conv_spec){.gain = sharpness});
    gn_val own = gn_mul_const(gn_sum(gn_mul(views, others), GN_CHANNELS), sharpness);
    return gn_mean(gn_sub(log_sum_exp(scores, GN_NONE), own), GN_COLUMNS);
}
