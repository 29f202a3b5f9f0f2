/* The residual discriminator of StyleGAN2 and StyleGAN3 (Karras et al. 2020, fig. 7c). */
#include "models/stylegan_layers.h"

typedef struct {
    int64_t out;
    int kernel, stride;
    double gain; /* after the activation, if there is one */
    bool linear, frozen;
} conv_spec;

static gn_val conv_layer(gn_net layer, const gn_stylegan *nets, gn_val x, conv_spec spec)
{
    gn_val (*tensor)(gn_net, const char *, gn_dims, gn_init) = spec.frozen ? gn_buffer : gn_weight;
    int64_t in = gn_dim(x, GN_C);
    int k = spec.kernel;
    gn_val weight = tensor(layer, "weight", GN_DIMS(spec.out, in, k, k), GN_NORMAL(0, 1));
    x = gn_conv(x, weight,
                (gn_conv_spec){.stride = spec.stride,
                               .pad = spec.stride == 1 ? k / 2 : 0,
                               .gain = (spec.linear ? spec.gain : 1) / sqrt((double)(in * k * k))});
    if (spec.linear)
        return x;
    gn_activation act = gn_stylegan_act(nets->clamp * spec.gain);
    act.gain *= spec.gain;
    return gn_act(gn_add(x, tensor(layer, "bias", GN_DIMS(spec.out), GN_FILLED(0))), act);
}

/* `frozen` counts down the convolutions that do not train. */
static gn_val residual_block(gn_net block, const gn_stylegan *nets, gn_val x, int64_t out,
                             int frozen)
{
    gn_val taps = gn_stylegan_binomial(block);
    gn_val skip = gn_fir(x, taps, (gn_fir_spec){.down = 2, .pad0 = 1, .pad1 = 1});
    x = conv_layer(gn_part(block, "conv0"), nets, x,
                   (conv_spec){gn_dim(x, GN_C), 3, 1, 1, .frozen = frozen > 0});
    x = gn_fir(x, taps, (gn_fir_spec){.pad0 = 2, .pad1 = 2});
    x = conv_layer(gn_part(block, "conv1"), nets, x,
                   (conv_spec){out, 3, 2, M_SQRT1_2, .frozen = frozen > 1});
    skip = conv_layer(gn_part(block, "skip"), nets, skip,
                      (conv_spec){out, 1, 1, M_SQRT1_2, .linear = true, .frozen = frozen > 2});
    return gn_add(x, skip);
}

/* One more channel, holding how much the samples of a group differ (Karras et al. 2018). */
static gn_val with_stddev_plane(gn_scope *scope, gn_val x, int size)
{
    gn_val groups = gn_groups_of(scope, x, size); /* [groups, size, 1, features] */
    gn_val variance = gn_mean(gn_square(gn_sub(groups, gn_mean(groups, GN_ROWS))), GN_ROWS);
    gn_val spread = gn_mean(gn_sqrt(gn_add_const(variance, 1e-8)), GN_CHANNELS);
    gn_val plane = gn_to_members(scope, spread, size);
    return gn_concat(x, gn_broadcast(plane, gn_with_axis(gn_shape_of(x), GN_C, 1)), GN_C);
}

gn_val gn_stylegan_discriminator(gn_net net, const gn_stylegan *nets, gn_val image, gn_val label)
{
    int top = gn_stylegan_top(nets), frozen = nets->frozen;
    gn_val x = conv_layer(gn_part(net, "b%d.fromrgb", top), nets,
                          gn_cast(image, gn_stylegan_block_type(net, nets, top)),
                          (conv_spec){gn_stylegan_width(nets, top), 1, 1, 1, .frozen = frozen > 0});
    frozen--;
    for (int r = top; r > 4; r /= 2, frozen -= 3)
        x = residual_block(gn_part(net, "b%d", r), nets,
                           gn_cast(x, gn_stylegan_block_type(net, nets, r)),
                           gn_stylegan_width(nets, r / 2), frozen);

    int64_t width = gn_stylegan_width(nets, 4);
    x = with_stddev_plane(net.scope, gn_cast(x, GN_F32), nets->group);
    x = conv_layer(gn_part(net, "b4.conv"), nets, x, (conv_spec){width, 3, 1, 1});
    x = gn_act(gn_equalized_dense(gn_part(net, "b4.fc"), gn_flatten(x), width, 1, 0),
               gn_stylegan_act(INFINITY));
    x = gn_equalized_dense(gn_part(net, "b4.out"), x, nets->classes > 0 ? width : 1, 1, 0);
    if (nets->classes == 0)
        return x;

    /* Projection onto the label's embedding (Miyato and Koyama 2018). */
    gn_net mapping = gn_part(net, "mapping");
    gn_val embedding =
        gn_unit_length(gn_equalized_dense(gn_part(mapping, "embed"), label, width, 1, 0));
    embedding = gn_mapping_layers(mapping, embedding, 8, width);
    return gn_mul_const(gn_sum(gn_mul(x, embedding), GN_CHANNELS), 1 / sqrt((double)width));
}
