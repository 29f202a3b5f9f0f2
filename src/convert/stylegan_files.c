/* The files of NVIDIA's StyleGAN2-ADA and StyleGAN3 for PyTorch. */
#include "convert/stylegan_files.h"

#include <string.h>

#include "base/random.h"

enum { MOST_SIDE = 1 << 14, USUAL_CBASE = 32768 };

static int64_t told(const gn_weight_file *file, const char *flag)
{
    return json_integer_value(json_object_get(file->options, flag));
}

static bool expect_size(const char *setting, int64_t found, int64_t ours, gn_error *err)
{
    return found == ours || gn_fail_setting(setting, gn_textf("%lld", (long long)found).s,
                                            gn_textf("%lld", (long long)ours).s, err);
}

static bool recognise_mapping(gn_weight_file *file, gn_error *err)
{
    int depth = gn_count_tensors(file, "G.mapping.fc+([0-9]).weight");
    if (depth == 0)
        return gn_fail(err, "its generator has no mapping network: num_layers is 0, or only the "
                            "synthesis network was saved.");
    int64_t w_dim = gn_tensor_side(file, gn_textf("G.mapping.fc%d.weight", depth - 1).s, 0);
    int64_t classes = gn_tensor_side(file, "G.mapping.embed.weight", 1);
    int64_t embedded = gn_tensor_side(file, "G.mapping.embed.weight", 0);
    int64_t z_dim = gn_tensor_side(file, "G.mapping.fc0.weight", 1) - embedded;
    gn_tell_size(file, "w-dim", w_dim);
    gn_tell_size(file, "z-dim", z_dim);
    gn_tell_size(file, "classes", classes);
    gn_tell_switch(file, "cond", classes > 0);
    gn_tell_size(file, "map-depth", depth);
    if (classes == 0 && !gn_first_tensor(file, "*.w_avg"))
        gn_estimate_w_avg(file);
    return expect_size("layer_features", gn_tensor_side(file, "G.mapping.fc0.weight", 0), w_dim,
                       err) &&
           (classes == 0 || expect_size("embed_features", embedded, w_dim, err)) &&
           (z_dim > 0 || gn_fail_setting("z_dim", "0", "1 or more", err));
}

/* StyleGAN2 ------------------------------------------------------------------------------------ */

/* A network made with use_noise=False has no strengths, and some keep no constant noise. */
static void complete_noise(gn_weight_file *file, int64_t height, int64_t width)
{
    bool strengths = gn_first_tensor(file, "*.noise_strength");
    bool constants = gn_first_tensor(file, "*.noise_const");
    for (int layer = 1; layer < 2 * 13 && !constants; layer++) {
        int doublings = layer / 2;
        gn_text name = gn_textf(".synthesis.b%d.conv%d", 4 << doublings, layer % 2);
        gn_dims shape = {2, {height << doublings, width << doublings}};
        if (!gn_first_tensor(file, gn_textf("G%s.bias", name.s).s) ||
            GN_MAX(shape.dim[0], shape.dim[1]) > MOST_SIDE / 8)
            return;
        for (int average = 0; average < 2; average++) {
            gn_text full = gn_textf("%s%s", average ? "G_ema" : "G", name.s);
            gn_fill_normal(gn_tensors_add(file->tensors, gn_textf("%s.noise_const", full.s).s,
                                          GN_STORED_F32, shape, NULL),
                           gn_dims_count(shape), gn_random_key(0, name.s), 0, 1);
            if (!strengths)
                gn_tensors_add(file->tensors, gn_textf("%s.noise_strength", full.s).s,
                               GN_STORED_F32, (gn_dims){0}, NULL);
        }
    }
}

/* ch(r) = min(cbase / r, cmax), so the largest r ch(r) serves as cbase. */
static bool recognise_stylegan2(gn_weight_file *file, gn_error *err)
{
    int64_t top = 0, cbase = 0;
    for (int64_t r = 4; r <= MOST_SIDE; r *= 2) {
        int64_t width = gn_tensor_side(file, gn_textf("G.synthesis.b%d.conv1.bias", (int)r).s, 0);
        top = width > 0 ? r : top;
        cbase = GN_MAX(cbase, r * width);
    }
    if (top > 4 && !gn_first_tensor(file, "G.synthesis.b4.torgb.*"))
        return gn_fail_setting("generator's architecture", "orig or resnet", "skip", err);
    int64_t height = gn_tensor_side(file, "G.synthesis.b4.const", 1);
    int64_t width = gn_tensor_side(file, "G.synthesis.b4.const", 2);
    complete_noise(file, height, width);
    gn_tell_text(file, "cfg", "stylegan2");
    if (height == width)
        gn_tell_size(file, "resolution", top * width / 4);
    else
        gn_tell_text(
            file, "resolution",
            gn_textf("%lldx%lld", (long long)top * width / 4, (long long)top * height / 4).s);
    gn_tell_size(file, "channels", gn_tensor_side(file, "G.synthesis.b4.torgb.bias", 0));
    gn_tell_size(file, "cbase", cbase);
    gn_tell_size(file, "cmax", gn_tensor_side(file, "G.synthesis.b4.const", 0));
    return true;
}

/* StyleGAN3 ------------------------------------------------------------------------------------ */

#define LAYER(index) "G.synthesis.L" index "_+([0-9_])."

static bool check_stylegan3_layers(const gn_weight_file *file, int64_t kernel, gn_error *err)
{
    const gn_host_tensor *filter = gn_first_tensor(file, LAYER("0") "down_filter");
    if (kernel != 1 && kernel != 3)
        return gn_fail_setting("conv_kernel", gn_textf("%d", (int)kernel).s, "3 or 1", err);
    if (filter && (filter->shape.rank == 2) != (kernel == 1))
        return gn_fail_setting("use_radial_filters", kernel == 1 ? "False" : "True",
                               "radial filters with conv_kernel=1, and others with 3", err);
    if (filter && filter->shape.dim[0] != 12)
        return gn_fail_setting("filter_size or lrelu_upsampling", "another", "6 and 2", err);
    return expect_size("num_layers", gn_count_tensors(file, LAYER("+([0-9])") "bias") - 1, 14, err);
}

/* Layers are named L<index>_<side>_<width>. Layer 12 has cbase / R channels unless cmax caps it,
 * but rounded, so the pickle's own figure is better. */
static bool recognise_stylegan3(gn_weight_file *file, gn_error *err)
{
    const gn_host_tensor *to_rgb = gn_first_tensor(file, LAYER("14") "bias");
    int64_t resolution = to_rgb ? strtol(strchr(to_rgb->name, '_') + 1, NULL, 10) & 0xffff : 0;
    int64_t cbase = resolution * gn_tensor_side(file, LAYER("12") "bias", 0);
    GN_EACH (module, file->modules)
        if (module->arguments && gn_matches("G?(_ema).", module->name.s))
            cbase = gn_pickled_int(gn_pickled_get(module->arguments, "channel_base"), USUAL_CBASE);

    int64_t kernel = gn_tensor_side(file, LAYER("0") "weight", 2);
    int64_t wider = kernel == 1 ? 2 : 1; /* than the flags say */
    gn_tell_text(file, "cfg", kernel == 1 ? "stylegan3-r" : "stylegan3-t");
    gn_tell_size(file, "resolution", resolution);
    gn_tell_size(file, "channels", gn_tensor_side(file, LAYER("14") "bias", 0));
    gn_tell_size(file, "cbase", cbase / wider);
    gn_tell_size(file, "cmax", gn_tensor_side(file, "G.synthesis.input.phases", 0) / wider);
    return check_stylegan3_layers(file, kernel, err);
}

/* The discriminator ---------------------------------------------------------------------------- */

static bool check_discriminator_widths(const gn_weight_file *file, gn_error *err)
{
    for (int64_t r = 8; r <= MOST_SIDE; r *= 2) {
        int64_t width = gn_tensor_side(file, gn_textf("D.b%d.conv0.bias", (int)r).s, 0);
        if (width > 0 && width != GN_MIN(told(file, "cbase") / r, told(file, "cmax")))
            return gn_fail_setting("discriminator's channel_base or channel_max", "its own",
                                   "the generator's", err);
    }
    return true;
}

static bool check_discriminator(gn_weight_file *file, bool widths_known, gn_error *err)
{
    int64_t width = gn_tensor_side(file, "D.b4.conv.weight", 0);
    if (!gn_follow_stylegan_settings(file, "D", err))
        return false;
    if (width == 0)
        return gn_fail(err, "its discriminator is not StyleGAN2's.");
    if (!gn_first_tensor(file, "D.b8.skip.weight"))
        return gn_fail_setting("discriminator's architecture", "orig or skip", "resnet", err);
    if (told(file, "classes") > 0) {
        expect_size("D.mapping.num_layers", gn_count_tensors(file, "D.mapping.fc*.weight"), 8, err);
        expect_size("D.cmap_dim", gn_tensor_side(file, "D.b4.out.weight", 0), width, err);
    }
    return expect_size("mbstd_num_channels", gn_tensor_side(file, "D.b4.conv.weight", 1) - width, 1,
                       err) &&
           (!widths_known || check_discriminator_widths(file, err)) && !gn_failed(err);
}

bool gn_recognise_stylegan(gn_weight_file *file, gn_error *err)
{
    gn_drop_tensors(file, "latent_avg");
    if (gn_first_tensor(file, "synthesis.*"))
        gn_rename_tensors(file, "", "G.");
    if (!gn_follow_stylegan_settings(file, "G?(_ema)", err))
        return false;
    gn_complete_generators(file);
    bool third = gn_first_tensor(file, "G.synthesis.input.freqs");
    if (!recognise_mapping(file, err) ||
        !(third ? recognise_stylegan3(file, err) : recognise_stylegan2(file, err)))
        return false;

    gn_error reason = {0};
    if (gn_first_tensor(file, "D.*"))
        check_discriminator(file, !third || file->modules.count > 0, &reason);
    gn_leave_out_discriminator(file, &reason);
    gn_tell_size(file, "mbstd-group",
                 gn_pickled_int(gn_module_setting(file, "D.b4.mbstd.", "group_size"), 0));
    gn_drop_tensors(file, "*.@(resample|up|down)_filter");
    return true;
}

const gn_original gn_stylegan_files = {
    .mark = "?(G.|G_ema.)synthesis.@(b4.const|input.freqs)",
    .recognise = gn_recognise_stylegan,
    .whole_modules = true,
    .families = "stylegan@(2|3-[tr])",
    .ending = ".pkl",
    .write = gn_write_stylegan,
};
