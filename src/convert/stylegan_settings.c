/* A StyleGAN pickle shows the arguments of its networks and the attributes of their layers. Each
 * is followed here, or shown by the tensors, or without effect on what a network computes, or
 * refused by name. */
#include <math.h>
#include <string.h>

#include "convert/stylegan_files.h"

/* Under PyTorch's names and TensorFlow's. */
static const char *const passed[] = {
    /* The tensors show these, and are checked. */
    "@([zcw]_dim|cmap_dim|img_@(resolution|channels)|channel_@(base|max)|num_@(ws|layers))",
    "@(@(embed|layer)_features|conv_kernel|use_radial_filters|use_noise|mapping_layers)",
    "@(?(d)latent_size|label_size|resolution|num_channels|fmap_@(base|max)|@(label|mapping)_fmaps)",
    /* A layer's gains show the first, and tensorflow_files.c follows the second. */
    "@(lr_multiplier|mapping_lrmul)",
    /* How it is computed, trained or drawn from, which our own flags decide. */
    "@(num_fp16_res|fp16_channels_last|fused_modconv?(_default)|impl|dtype|structure)",
    "@(@(magnitude_ema|?(d)@(w|latent)_avg)_beta|freeze_layers|mbstd_group_size|conditioning)",
    "@(truncation_@(psi|cutoff)?(_val)|style_mixing_prob|randomize_noise)",
};

static const struct {
    const char *name;
    double ours;
} numbers[] = {
    {"num_critical", 2},
    {"first_cutoff", 2},
    {"first_stopband", 4.2870938501451725},    /* 2^2.1 */
    {"last_stopband_rel", 1.2311444133449163}, /* 2^0.3 */
    {"margin_size", 10},
    {"output_scale", 0.25},
    {"filter_size", 6},
    {"lrelu_upsampling", 2},
    {"mbstd_num_channels", 1},
    {"mbstd_num_features", 1},
    {"normalize_latents", 1},
    {"fmap_decay", 1},
    {"fmap_min", 1},
};

bool gn_fail_setting(const char *setting, const char *found, const char *ours, gn_error *err)
{
    return gn_fail(err, "its %s is %s, and Ganglion's networks have only %s.", setting, found,
                   ours);
}

void gn_leave_out_discriminator(gn_weight_file *file, const gn_error *reason)
{
    if (!gn_failed(reason))
        return;
    gn_caveat(file, "%s Only the generator is taken.", reason->message);
    gn_drop_tensors(file, "D.*");
}

typedef struct {
    gn_weight_file *file;
    const char *module, *name;
    const gn_pickled *value;
} setting;

static bool expect(setting s, bool holds, const char *ours, gn_error *err)
{
    return holds || gn_fail_setting(gn_textf("%s%s", s.module, s.name).s,
                                    gn_pickled_text(s.value).s, ours, err);
}

static bool expect_text(setting s, const char *ours, gn_error *err)
{
    return expect(s, strcmp(gn_pickled_text(s.value).s, ours) == 0, ours, err);
}

static bool is_near(double a, double b)
{
    return fabs(a - b) <= 1e-6 * fabs(b);
}

/* We have one limit for all layers of both networks. */
static bool follow_clamp(setting s, gn_error *err)
{
    double limit = gn_pickled_number(s.value);
    gn_text text = limit > 0 ? gn_textf("%g", limit) : gn_textf("none");
    const char *told = json_string_value(json_object_get(s.file->options, "conv-clamp"));
    if (!told)
        gn_tell_text(s.file, "conv-clamp", text.s);
    return !told || strcmp(told, text.s) == 0 ||
           expect(s, false, gn_textf("one for all layers, here %s", told).s, err);
}

/* A dense layer multiplies its weight and its bias by lr_multiplier, which it keeps as bias_gain.
 */
static bool follow_gain(setting s, gn_error *err)
{
    double ours = gn_matches("*.mapping.fc+([0-9]).", s.module) ? GN_MAPPING_RATE : 1;
    double gain = gn_pickled_number(s.value);
    if (isfinite(gain) && !is_near(gain, ours))
        gn_scale_tensors(s.file, gn_textf("%s@(weight|bias)", s.module).s, gain / ours);
    return expect(s, isfinite(gain), "numbers", err);
}

/* False if there is no such setting. */
static bool follow(setting s, gn_error *err)
{
    bool linear = gn_matches("*.@(affine|embed|skip|out).", s.module);
    if (gn_matches("@(activation|?(mapping_)nonlinearity)", s.name))
        expect_text(s, linear ? "linear" : "lrelu", err);
    else if (strcmp(s.name, "architecture") == 0)
        expect_text(s, s.module[0] == 'D' ? "resnet" : "skip", err);
    else if (gn_matches("resample_@(filter|kernel)", s.name))
        expect_text(s, "[1, 3, 3, 1]", err);
    else if (strcmp(s.name, "conv_clamp") == 0)
        return linear || follow_clamp(s, err);
    else if (strcmp(s.name, "bias_gain") == 0)
        follow_gain(s, err);
    else if (strcmp(s.name, "use_noise") == 0 && gn_pickled_number(s.value) == 0)
        gn_scale_tensors(s.file, gn_textf("%s*noise_strength", s.module).s, 0);
    else
        return false;
    return true;
}

static bool check_number(setting s, gn_error *err)
{
    for (size_t i = 0; i < GN_COUNT(numbers); i++)
        if (strcmp(s.name, numbers[i].name) == 0)
            return expect(s, is_near(gn_pickled_number(s.value), numbers[i].ours),
                          gn_textf("%g", numbers[i].ours).s, err);
    return false;
}

static bool is_passed(setting s)
{
    for (size_t i = 0; i < GN_COUNT(passed); i++)
        if (gn_matches(passed[i], s.name))
            return true;
    return gn_pickled_is(s.value, GN_PICKLED_NONE);
}

static setting attribute(gn_weight_file *file, const gn_torch_module *module, const char *name)
{
    return (setting){.file = file,
                     .module = module->name.s,
                     .name = name,
                     .value = gn_pickled_get(module->attributes, name)};
}

/* These may have been changed since the layer was made. The rest follow from them and the shapes.
 */
static void follow_attributes(gn_weight_file *file, const gn_torch_module *module, gn_error *err)
{
    static const char *const names[] = {"activation", "architecture", "conv_clamp", "bias_gain",
                                        "use_noise"};
    if (strpbrk(module->name.s, "(*?[\\")) /* the name goes into patterns */
        gn_fail(err, "it has a layer %s, which Ganglion's networks lack.", module->name.s);
    for (size_t i = 0; i < GN_COUNT(names) && !gn_failed(err); i++)
        if (attribute(file, module, names[i]).value)
            follow(attribute(file, module, names[i]), err);
    for (size_t i = 0; i < GN_COUNT(numbers); i++)
        if (attribute(file, module, numbers[i].name).value)
            check_number(attribute(file, module, numbers[i].name), err);
}

/* A network hands dicts such as mapping_kwargs on to its parts. */
/* NOLINTNEXTLINE(misc-no-recursion): one level */
static void follow_arguments(gn_weight_file *file, const char *network, const gn_pickled *dict,
                             bool nested, gn_error *err)
{
    enum { MOST_ARGUMENTS = 100 };
    for (int i = 0; gn_pickled_item(dict, i + 1) && !gn_failed(err); i += 2) {
        gn_text name = gn_pickled_text(dict->items.at[i]);
        setting s = {
            .file = file, .module = network, .name = name.s, .value = dict->items.at[i + 1]};
        if (i > 2 * MOST_ARGUMENTS)
            gn_fail(err, "it has far more arguments than any network does.");
        else if (!nested && gn_ends_with(name.s, "_kwargs"))
            follow_arguments(file, network, s.value, true, err);
        else if (!follow(s, err) && !check_number(s, err) && !is_passed(s))
            gn_fail(err,
                    "its %.*s was made with %s=%s, which Ganglion's networks do not have. If that "
                    "changes no picture, save the network's state_dict() and use that.",
                    (int)strlen(network) - 1, network, name.s, gn_pickled_text(s.value).s);
    }
}

bool gn_follow_stylegan_settings(gn_weight_file *file, const char *networks, gn_error *err)
{
    gn_text whole = gn_textf("%s.", networks), parts = gn_textf("%s.*", networks);
    GN_EACH (module, file->modules) {
        if (gn_matches(whole.s, module->name.s))
            follow_arguments(file, module->name.s, module->arguments, false, err);
        if (gn_matches(parts.s, module->name.s))
            follow_attributes(file, module, err);
    }
    static const float taps[] = {1, 3, 3, 1}; /* a state dict shows these too */
    GN_EACH (tensor, file->tensors->list)
        if (gn_ends_with(tensor->name, ".resample_filter") && gn_matches(parts.s, tensor->name) &&
            !gn_is_filter(tensor, taps, 4))
            gn_fail_setting(tensor->name, "another filter", "[1, 3, 3, 1]", err);
    return !gn_failed(err);
}
