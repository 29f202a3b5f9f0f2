#include "models/stylegan_layers.h"

static int floor_log2(int n)
{
    return n <= 1 ? 0 : 1 + floor_log2(n / 2);
}

/* The base's longer side is 4 to 7, unless the shorter one would vanish. */
static int doublings(const gn_stylegan *nets)
{
    int longer = GN_MAX(nets->width, nets->height), shorter = GN_MIN(nets->width, nets->height);
    int by_longer = floor_log2(longer) - 2, by_shorter = floor_log2(shorter);
    int count = GN_MIN(by_longer, by_shorter);
    return GN_MAX(count, 1);
}

int gn_stylegan_top(const gn_stylegan *nets)
{
    return 4 << doublings(nets);
}

int gn_stylegan_ws(const gn_stylegan *nets)
{
    return nets->kind == GN_STYLEGAN2 ? 2 * doublings(nets) + 2 : 16;
}

static gn_stylegan nearest_size(gn_stylegan nets)
{
    if (nets.kind != GN_STYLEGAN2) {
        double side = exp2(round(log2((double)nets.width * nets.height) / 2));
        nets.width = nets.height = (int)fmax(side, 8);
        return nets;
    }
    for (int round = 0; round < 3; round++) { /* rounding up may add a doubling */
        int unit = 1 << doublings(&nets), *longer = &nets.width;
        nets.width = GN_MAX((nets.width + unit / 2) / unit, 1) * unit;
        nets.height = GN_MAX((nets.height + unit / 2) / unit, 1) * unit;
        if (nets.height > nets.width)
            longer = &nets.height;
        *longer = GN_MAX(*longer, 8);
    }
    return nets;
}

bool gn_stylegan_check_size(const gn_stylegan *nets, gn_error *err)
{
    gn_stylegan near = nearest_size(*nets);
    if (near.width != nets->width || near.height != nets->height)
        return gn_fail_usage(
            err,
            "%s, and cannot make %dx%d. The nearest size that works is %dx%d: "
            "give --resolution=%dx%d, here with a folder or archive, or else to `pack`.",
            nets->kind == GN_STYLEGAN2 ? "StyleGAN2 doubles a small picture again and again"
                                       : "StyleGAN3 makes squares whose side is a power of two",
            nets->width, nets->height, near.width, near.height, near.width, near.height);
    if (nets->cbase < gn_stylegan_top(nets))
        return gn_fail_usage(err, "--cbase=%lld leaves no channels at %dx%d. Use at least %d.",
                             (long long)nets->cbase, nets->width, nets->height,
                             gn_stylegan_top(nets));
    return true;
}

int64_t gn_stylegan_width(const gn_stylegan *nets, int r)
{
    return GN_MIN(nets->cbase / r, nets->cmax);
}

gn_dtype gn_stylegan_block_type(gn_net net, const gn_stylegan *nets, int r)
{
    return r >= GN_MAX(gn_stylegan_top(nets) / 8, 8) ? gn_half_type(net.scope) : GN_F32;
}

gn_activation gn_stylegan_act(double clamp)
{
    return (gn_activation){0.2, M_SQRT2, clamp};
}

gn_val gn_stylegan_binomial(gn_net net)
{
    return gn_table(gn_graph_of(net.scope), gn_nhwc(1, 1, 4, 1),
                    (float[]){0.125F, 0.375F, 0.375F, 0.125F});
}

gn_val gn_unit_length(gn_val x)
{
    return gn_mul(x, gn_rsqrt(gn_add_const(gn_mean(gn_square(x), GN_CHANNELS), 1e-8)));
}

gn_val gn_equalized_dense(gn_net net, gn_val x, int64_t out, double lr, double initial_bias)
{
    int64_t in = gn_dim(x, GN_C);
    gn_val weight = gn_weight(net, "weight", GN_DIMS(out, in), GN_NORMAL(0, 1 / lr));
    gn_val bias = gn_weight(net, "bias", GN_DIMS(out), GN_FILLED(initial_bias));
    gn_val product = gn_conv(x, weight, (gn_conv_spec){.gain = 1 / sqrt((double)in)});
    return gn_mul_const(gn_add(product, bias), lr);
}

gn_val gn_mapping_layers(gn_net net, gn_val x, int depth, int64_t width)
{
    for (int i = 0; i < depth; i++)
        x = gn_act(gn_equalized_dense(gn_part(net, "fc%d", i), x, width, 0.01, 0),
                   gn_stylegan_act(INFINITY));
    return x;
}

gn_val gn_stylegan_w_avg(gn_net net, const gn_stylegan *nets)
{
    return gn_buffer(net, "w_avg", GN_DIMS(nets->w_dim), GN_FILLED(0));
}

gn_val gn_stylegan_mapping(gn_net net, const gn_stylegan *nets, gn_val z, gn_val label)
{
    gn_stylegan_w_avg(net, nets);
    gn_val x = gn_unit_length(z);
    if (nets->classes > 0) {
        gn_val embedding = gn_equalized_dense(gn_part(net, "embed"), label, nets->w_dim, 1, 0);
        x = gn_concat(x, gn_unit_length(embedding), GN_C);
    }
    return gn_mapping_layers(net, x, nets->map_depth, nets->w_dim);
}

gn_modulation gn_demodulated(gn_val styles, gn_val weight, gn_dtype dtype)
{
    /* The gain and the division by the largest style cancel in `out`. They keep the products
     * within half precision's range. */
    double fan_in = (double)gn_elements(gn_shape_of(weight)) / (double)gn_dim(weight, 0);
    if (dtype == GN_F16)
        styles = gn_div(styles, gn_add_const(gn_largest(gn_abs(styles), GN_CHANNELS), 1e-12));
    gn_shape s = gn_shape_of(weight);
    gn_val kernels = gn_reshape(weight, gn_nhwc(s.d[0], s.d[1], 1, s.d[2] * s.d[3]));
    gn_val energy = gn_sum(gn_square(kernels), GN_CHANNELS);                 /* [O,I,1,1] */
    gn_val variance = gn_conv(gn_square(styles), energy, (gn_conv_spec){0}); /* [N,1,1,O] */
    return (gn_modulation){styles,
                           gn_mul_const(gn_rsqrt(gn_add_const(variance, 1e-8)), sqrt(fan_in)),
                           1 / sqrt(fan_in)};
}

gn_val gn_stylegan_synthesis(gn_net net, const gn_stylegan *nets, const gn_val *ws,
                             gn_synthesis_mode mode)
{
    return nets->kind == GN_STYLEGAN2 ? gn_stylegan2_synthesis(net, nets, ws, mode)
                                      : gn_stylegan3_synthesis(net, nets, ws, mode);
}
