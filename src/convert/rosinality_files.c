/* StyleGAN2 in the layout of rosinality's stylegan2-pytorch, which encoders and editors use too. */
#include <string.h>

#include "convert/stylegan_files.h"

enum { MOST_BLOCKS = 12, MOST_MAPPING_LAYERS = 64 };

static const gn_renaming in_layer[] = {
    {"conv.weight", "weight"},
    {"conv.modulation.", "affine."},
    {"conv.blur.kernel", "resample_filter"},
    {"noise.weight", "noise_strength"},
    {"activate.bias", "bias"},
    {0},
};

/* D's layers are sequences of a blur, a convolution and an activation with the bias. */
static const gn_renaming in_block[] = {
    {"conv1.0.", "conv0."},
    {"conv1.1.", "conv0."},
    {"conv2.0.kernel", "conv1.resample_filter"},
    {"conv2.1.", "conv1."},
    {"conv2.2.", "conv1."},
    {"skip.0.kernel", "skip.resample_filter"},
    {"skip.1.", "skip."},
    {0},
};

static const gn_renaming at_the_end[] = {
    {"final_conv.0.", "conv."},
    {"final_conv.1.", "conv."},
    {"final_linear.0.", "fc."},
    {"final_linear.1.", "out."},
    {0},
};

static void move(gn_weight_file *file, const char *network, gn_text from, gn_text to)
{
    gn_rename_tensors(file, gn_textf("%s%s", network, from.s).s, gn_textf("%s%s", network, to.s).s);
}

static void move_layer(gn_weight_file *file, const char *network, gn_text from, gn_text to,
                       const gn_renaming *names)
{
    for (; names->theirs; names++)
        move(file, network, gn_textf("%s%s", from.s, names->theirs),
             gn_textf("%s%s", to.s, names->ours));
}

/* Its convolutions, and their noise, are numbered through all blocks. */
static void rename_generator(gn_weight_file *file, const char *g)
{
    for (int i = 0; i < MOST_MAPPING_LAYERS; i++)
        move(file, g, gn_textf("style.%d.", i + 1), gn_textf("mapping.fc%d.", i));
    move(file, g, gn_textf("input.input"), gn_textf("synthesis.b4.const"));
    for (int i = 2 * MOST_BLOCKS; i >= 0; i--) { /* downwards, as noise_1 begins noise_10 */
        gn_text ours = gn_textf("synthesis.b%d.conv%d.", 4 << (i + 1) / 2, (i + 1) % 2);
        move_layer(file, g, i == 0 ? gn_textf("conv1.") : gn_textf("convs.%d.", i - 1), ours,
                   in_layer);
        move(file, g, gn_textf("noises.noise_%d", i), gn_textf("%snoise_const", ours.s));
    }
    for (int i = 0; i <= MOST_BLOCKS; i++) {
        gn_text theirs = i == 0 ? gn_textf("to_rgb1.") : gn_textf("to_rgbs.%d.", i - 1);
        gn_text ours = gn_textf("synthesis.b%d.torgb.", 4 << i);
        move(file, g, gn_textf("%supsample.kernel", theirs.s),
             gn_textf("%sresample_filter", ours.s));
        move_layer(file, g, theirs, ours, in_layer);
        move(file, g, theirs, ours);
    }
}

static void rename_discriminator(gn_weight_file *file)
{
    int blocks = GN_MIN(gn_count_tensors(file, "D.convs.*.conv1.0.weight"), MOST_BLOCKS);
    for (int i = 0; i < 2; i++)
        move(file, "D.", gn_textf("convs.0.%d.", i), gn_textf("b%d.fromrgb.", 4 << blocks));
    for (int i = 1; i <= blocks; i++)
        move_layer(file, "D.", gn_textf("convs.%d.", i), gn_textf("b%d.", 8 << (blocks - i)),
                   in_block);
    move_layer(file, "D.", (gn_text){""}, gn_textf("b4."), at_the_end);
}

/* Its tensors have axes of length 1, for the batch and for broadcasting. */
static void drop_axes(gn_host_tensor *tensor)
{
    gn_dims *shape = &tensor->shape;
    int rank = gn_matches("*.noise_strength", tensor->name) ? 0
               : gn_matches("*.noise_const", tensor->name)  ? 2
               : gn_matches("*.const", tensor->name)        ? 3
                                                            : 4;
    if (gn_ends_with(tensor->name, ".torgb.bias"))
        *shape = (gn_dims){1, {gn_dims_count(*shape)}};
    while (shape->rank > rank && shape->dim[0] == 1)
        memmove(shape->dim, shape->dim + 1, (size_t)--shape->rank * sizeof *shape->dim);
}

/* Encoders repeat the mean for every layer. */
static void take_mean_latent(gn_weight_file *file, const char *g)
{
    gn_host_tensor *mean = gn_tensors_find(file->tensors, "latent_avg");
    if (mean && mean->shape.rank > 0 && gn_dims_count(mean->shape) > 0 &&
        gn_first_tensor(file, gn_textf("%s*", g).s))
        gn_tensors_add(file->tensors, gn_textf("%smapping.w_avg", g).s, mean->type,
                       (gn_dims){1, {mean->shape.dim[mean->shape.rank - 1]}}, mean->data);
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    if (gn_first_tensor(file, "input.input")) {
        gn_rename_tensors(file, "", "G.");
        gn_rename_tensors(file, "G.latent_avg", "latent_avg");
    }
    if (gn_first_tensor(file, "*iwt.*"))
        return gn_fail_setting("arch", "swagan", "stylegan2", err);
    const gn_pickled *arguments = gn_pickled_get(file->pickle, "args");
    double rate = gn_pickled_number(gn_pickled_get(arguments ? arguments->state : NULL, "lr_mlp"));
    if (rate > 0)
        gn_scale_tensors(file, "G?(_ema).style.*", rate / GN_MAPPING_RATE);

    for (int average = 0; average < 2; average++) {
        rename_generator(file, average ? "G_ema." : "G.");
        take_mean_latent(file, average ? "G_ema." : "G.");
    }
    rename_discriminator(file);
    GN_EACH (tensor, file->tensors->list)
        drop_axes(tensor);
    gn_tell_text(file, "conv-clamp", "none");
    return gn_recognise_stylegan(file, err);
}

const gn_original gn_rosinality_files = {
    .mark = "?(G.|G_ema.)input.input",
    .recognise = recognise,
};
