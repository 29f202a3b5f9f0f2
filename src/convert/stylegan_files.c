/* The files of NVIDIA's StyleGAN2-ADA and StyleGAN3 for PyTorch. */
#include <string.h>

#include "convert/originals.h"

static const gn_pickled *attribute(const gn_weight_file *file, const char *path)
{
    return gn_torch_find(file->pickle, path);
}

static bool differs(const gn_pickled *value, const char *expected)
{
    return value && !gn_pickled_says(value, expected);
}

static void tell_clamp(gn_weight_file *file, const char *bias_pattern)
{
    const gn_host_tensor *bias = gn_first_tensor(file, bias_pattern);
    int layer = bias ? (int)(strlen(bias->name) - strlen(".bias")) : 0;
    const gn_pickled *clamp =
        bias ? attribute(file, gn_textf("%.*s.conv_clamp", layer, bias->name).s) : NULL;
    if (!clamp)
        return;
    double limit = clamp->kind == GN_PICKLED_REAL ? clamp->real : (double)gn_pickled_int(clamp, 0);
    gn_tell_text(file, "conv-clamp", limit > 0 ? gn_textf("%g", limit).s : "none");
}

/* ch(r) = min(cbase / r, cmax), so the largest r ch(r) serves as cbase. */
static void recognise_stylegan2(gn_weight_file *file)
{
    int64_t resolution = 0, cbase = 0;
    for (int64_t r = 4; r <= 1 << 16; r *= 2) {
        int64_t width = gn_tensor_side(file, gn_textf("G.synthesis.b%d.conv1.bias", (int)r).s, 0);
        resolution = width > 0 ? r : resolution;
        cbase = GN_MAX(cbase, r * width);
    }
    gn_tell_text(file, "cfg", "stylegan2");
    gn_tell_size(file, "resolution", resolution);
    gn_tell_size(file, "channels", gn_tensor_side(file, "G.synthesis.b4.torgb.bias", 0));
    gn_tell_size(file, "cbase", cbase);
    gn_tell_size(file, "cmax", gn_tensor_side(file, "G.synthesis.b4.const", 0));
    tell_clamp(file, "G.synthesis.b4.conv1.bias");
}

/* Layers are named L<index>_<side>_<width>. Layer 12 has cbase / R channels unless cmax caps it,
 * but rounded, so the pickle's own figure is better. */
static void recognise_stylegan3(gn_weight_file *file)
{
    const char *last = "G.synthesis.L14_";
    const gn_host_tensor *to_rgb = gn_first_tensor(file, "G.synthesis.L14_*");
    int64_t resolution = to_rgb ? strtol(to_rgb->name + strlen(last), NULL, 10) & 0xffff : 0;
    int64_t cbase = resolution * gn_tensor_side(file, "G.synthesis.L12_+([0-9_]).bias", 0);
    if (attribute(file, "G.synthesis._init_kwargs"))
        cbase = gn_pickled_int(attribute(file, "G.synthesis._init_kwargs.channel_base"), 32768);

    bool radial =
        gn_tensor_side(file, "G.synthesis.L0_+([0-9_]).weight", 2) == 1; /* and twice as wide */
    gn_tell_text(file, "cfg", radial ? "stylegan3-r" : "stylegan3-t");
    gn_tell_size(file, "resolution", resolution);
    gn_tell_size(file, "channels", gn_tensor_side(file, "G.synthesis.L14_+([0-9_]).bias", 0));
    gn_tell_size(file, "cbase", cbase / (radial ? 2 : 1));
    gn_tell_size(file, "cmax",
                 gn_tensor_side(file, "G.synthesis.input.phases", 0) / (radial ? 2 : 1));
    tell_clamp(file, "G.synthesis.L0_+([0-9_]).bias");
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    if (gn_first_tensor(file, "synthesis.*"))
        gn_rename_tensors(file, "", "G.");
    gn_drop_tensors(file, "@(augment_pipe.*|*.@(resample|up|down)_filter)");
    gn_complete_generators(file);
    if (differs(attribute(file, "G_ema.synthesis.b4.architecture"), "skip"))
        return gn_fail(err, "its generator's architecture is not \"skip\", the only one we have.");
    if (differs(attribute(file, "D.b4.architecture"), "resnet")) {
        file->caveat = "its discriminator's architecture is not \"resnet\", the only one we have. "
                       "Only the generator is taken.";
        gn_drop_tensors(file, "D.*");
    }

    int64_t w_dim = gn_tensor_side(file, "G.mapping.fc0.weight", 0);
    int64_t classes = gn_tensor_side(file, "G.mapping.embed.weight", 1);
    gn_tell_size(file, "w-dim", w_dim);
    gn_tell_size(file, "z-dim",
                 gn_tensor_side(file, "G.mapping.fc0.weight", 1) - (classes > 0 ? w_dim : 0));
    gn_tell_size(file, "classes", classes);
    gn_tell_switch(file, "cond", classes > 0);
    gn_tell_size(file, "map-depth", gn_count_tensors(file, "G.mapping.fc+([0-9]).weight"));
    gn_tell_size(file, "mbstd-group", gn_pickled_int(attribute(file, "D.b4.mbstd.group_size"), 0));
    if (gn_first_tensor(file, "G.synthesis.input.freqs"))
        recognise_stylegan3(file);
    else
        recognise_stylegan2(file);
    return true;
}

const gn_original gn_stylegan_files = {
    .mark = "?(G.|G_ema.)synthesis.@(b4.const|input.freqs)",
    .recognise = recognise,
};
