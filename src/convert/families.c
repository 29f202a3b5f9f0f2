#include "convert/families.h"

#include <fnmatch.h>
#include <string.h>

enum { MOST_TENSORS = 1 << 13 };

/* Looking at tensors. Patterns are the shell's. ------------------------------------------------ */

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static const gn_host_tensor *first(const gn_weight_file *file, const char *pattern)
{
    GN_EACH (tensor, file->tensors->list)
        if (matches(pattern, tensor->name))
            return tensor;
    return NULL;
}

static int count(const gn_weight_file *file, const char *pattern)
{
    int found = 0;
    GN_EACH (tensor, file->tensors->list)
        found += matches(pattern, tensor->name);
    return found;
}

/* 0 where there is no such tensor or axis. */
static int64_t side(const gn_weight_file *file, const char *pattern, int axis)
{
    const gn_host_tensor *tensor = first(file, pattern);
    return tensor && axis < tensor->shape.rank ? GN_MIN(tensor->shape.dim[axis], INT32_MAX) : 0;
}

static void drop(gn_weight_file *file, const char *pattern)
{
    int kept = 0;
    GN_EACH (tensor, file->tensors->list) {
        if (matches(pattern, tensor->name)) {
            free(tensor->name);
            free(tensor->data);
        } else {
            file->tensors->list.at[kept++] = *tensor;
        }
    }
    file->tensors->list.count = kept;
}

static void rename_all(gn_weight_file *file, const char *from, const char *to)
{
    GN_EACH (tensor, file->tensors->list) {
        if (!gn_starts_with(tensor->name, from))
            continue;
        char *name = gn_format("%s%s", to, tensor->name + strlen(from));
        free(tensor->name);
        tensor->name = name;
    }
}

static void tell_text(gn_weight_file *file, const char *flag, const char *value)
{
    json_object_set_new(file->options, flag, json_string(value));
}

/* A size of 0 means that the file does not show it. */
static void tell_size(gn_weight_file *file, const char *flag, int64_t value)
{
    if (value > 0)
        json_object_set_new(file->options, flag, json_integer(value));
}

static void tell_switch(gn_weight_file *file, const char *flag, bool value)
{
    json_object_set_new(file->options, flag, json_boolean(value));
}

/* Where a file has a generator or its moving average alone, that one stands for both. */
static void copy_if_missing(gn_weight_file *file, const char *from, const char *to)
{
    if (first(file, gn_textf("%s*", to).s))
        return;
    for (int i = 0, before = file->tensors->list.count; i < before; i++) {
        gn_host_tensor tensor = file->tensors->list.at[i];
        if (gn_starts_with(tensor.name, from))
            gn_tensors_add(file->tensors, gn_textf("%s%s", to, tensor.name + strlen(from)).s,
                           tensor.type, tensor.shape, tensor.data);
    }
}

static void complete_generators(gn_weight_file *file)
{
    copy_if_missing(file, "G.", "G_ema.");
    copy_if_missing(file, "G_ema.", "G.");
}

/* StyleGAN ------------------------------------------------------------------------------------- */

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
    const gn_host_tensor *bias = first(file, bias_pattern);
    int layer = bias ? (int)(strlen(bias->name) - strlen(".bias")) : 0;
    const gn_pickled *clamp =
        bias ? attribute(file, gn_textf("%.*s.conv_clamp", layer, bias->name).s) : NULL;
    if (!clamp)
        return;
    double limit = clamp->kind == GN_PICKLED_REAL ? clamp->real : (double)gn_pickled_int(clamp, 0);
    tell_text(file, "conv-clamp", limit > 0 ? gn_textf("%g", limit).s : "none");
}

/* ch(r) = min(cbase / r, cmax), so the largest r ch(r) serves as cbase. */
static void recognise_stylegan2(gn_weight_file *file)
{
    int64_t resolution = 0, cbase = 0;
    for (int64_t r = 4; r <= 1 << 16; r *= 2) {
        int64_t width = side(file, gn_textf("G.synthesis.b%d.conv1.bias", (int)r).s, 0);
        resolution = width > 0 ? r : resolution;
        cbase = GN_MAX(cbase, r * width);
    }
    tell_text(file, "cfg", "stylegan2");
    tell_size(file, "resolution", resolution);
    tell_size(file, "channels", side(file, "G.synthesis.b4.torgb.bias", 0));
    tell_size(file, "cbase", cbase);
    tell_size(file, "cmax", side(file, "G.synthesis.b4.const", 0));
    tell_clamp(file, "G.synthesis.b4.conv1.bias");
}

/* Layers are named L<index>_<side>_<width>. Layer 12 has cbase / R channels unless cmax caps it,
 * but rounded, so the pickle's own figure is better. */
static void recognise_stylegan3(gn_weight_file *file)
{
    const char *last = "G.synthesis.L14_";
    const gn_host_tensor *to_rgb = first(file, "G.synthesis.L14_*");
    int64_t resolution = to_rgb ? strtol(to_rgb->name + strlen(last), NULL, 10) & 0xffff : 0;
    int64_t cbase = resolution * side(file, "G.synthesis.L12_+([0-9_]).bias", 0);
    if (attribute(file, "G.synthesis._init_kwargs"))
        cbase = gn_pickled_int(attribute(file, "G.synthesis._init_kwargs.channel_base"), 32768);

    bool radial = side(file, "G.synthesis.L0_+([0-9_]).weight", 2) == 1; /* and twice as wide */
    tell_text(file, "cfg", radial ? "stylegan3-r" : "stylegan3-t");
    tell_size(file, "resolution", resolution);
    tell_size(file, "channels", side(file, "G.synthesis.L14_+([0-9_]).bias", 0));
    tell_size(file, "cbase", cbase / (radial ? 2 : 1));
    tell_size(file, "cmax", side(file, "G.synthesis.input.phases", 0) / (radial ? 2 : 1));
    tell_clamp(file, "G.synthesis.L0_+([0-9_]).bias");
}

static bool recognise_stylegan(gn_weight_file *file, gn_error *err)
{
    if (first(file, "synthesis.*"))
        rename_all(file, "", "G.");
    drop(file, "@(augment_pipe.*|*.@(resample|up|down)_filter)");
    complete_generators(file);
    if (differs(attribute(file, "G_ema.synthesis.b4.architecture"), "skip"))
        return gn_fail(err, "its generator's architecture is not \"skip\", the only one we have.");
    if (differs(attribute(file, "D.b4.architecture"), "resnet")) {
        file->caveat = "its discriminator's architecture is not \"resnet\", the only one we have. "
                       "Only the generator is taken.";
        drop(file, "D.*");
    }

    int64_t w_dim = side(file, "G.mapping.fc0.weight", 0);
    int64_t classes = side(file, "G.mapping.embed.weight", 1);
    tell_size(file, "w-dim", w_dim);
    tell_size(file, "z-dim", side(file, "G.mapping.fc0.weight", 1) - (classes > 0 ? w_dim : 0));
    tell_size(file, "classes", classes);
    tell_switch(file, "cond", classes > 0);
    tell_size(file, "map-depth", count(file, "G.mapping.fc+([0-9]).weight"));
    tell_size(file, "mbstd-group", gn_pickled_int(attribute(file, "D.b4.mbstd.group_size"), 0));
    if (first(file, "G.synthesis.input.freqs"))
        recognise_stylegan3(file);
    else
        recognise_stylegan2(file);
    return true;
}

/* pix2pix and CycleGAN ------------------------------------------------------------------------- */

/* The original writes a file per network, <epoch>_net_<G, D, G_A ...>.pth. */
static void name_lone_network(gn_weight_file *file)
{
    bool discriminator = first(file, "@(model|net).0.weight");
    bool second = matches("*_[GD]_B.+([a-z])", file->path);
    bool usual_cyclegan = first(file, "model.10.conv_block.5.bias");
    bool cyclegan = file->cfg ? strcmp(file->cfg, "cyclegan") == 0
                              : matches("*_[GD]_[AB].+([a-z])", file->path) || usual_cyclegan;
    const char *domain = second ? "_B" : "_A";
    rename_all(file, "", gn_textf("%c%s.", discriminator ? 'D' : 'G', cyclegan ? domain : "").s);
}

static const char *norm_of(const gn_weight_file *file, const char *scale, const char *bias)
{
    if (first(file, scale))
        return "batch";
    return first(file, bias) ? "instance" : "none";
}

static void tell_ends(gn_weight_file *file, const char *first_kernel, int64_t outputs)
{
    bool backwards = gn_starts_with(first(file, first_kernel)->name, "G_B.");
    tell_size(file, "ngf", side(file, first_kernel, 0));
    tell_size(file, backwards ? "output-nc" : "input-nc", side(file, first_kernel, 1));
    tell_size(file, backwards ? "input-nc" : "output-nc", outputs);
}

#define ANY_G "G?(_[AB])."
#define ANY_D "D?(_[AB])."

static void recognise_translator(gn_weight_file *file)
{
    if (first(file, ANY_G "model.1.weight")) {
        int blocks = first(file, ANY_G "model.18.conv_block.*") ? 9 : 6;
        tell_text(file, "netG", gn_textf("resnet_%dblocks", blocks).s);
        tell_text(file, "norm", norm_of(file, ANY_G "model.2.weight", ANY_G "model.1.bias"));
        tell_switch(file, "no-dropout", first(file, ANY_G "model.10.conv_block.5.weight"));
        tell_ends(file, ANY_G "model.1.weight",
                  side(file, gn_textf(ANY_G "model.%d.bias", 17 + blocks).s, 0));
    } else if (first(file, ANY_G "model.model.0.weight")) {
        const char *eighth_level = "*.3.model.3.model.3.model.3.model.3.model.3.model.*";
        tell_text(file, "netG", first(file, eighth_level) ? "unet_256" : "unet_128");
        tell_text(file, "norm",
                  norm_of(file, ANY_G "model.model.1.model.2.weight", ANY_G "model.model.0.bias"));
        tell_ends(file, ANY_G "model.model.0.weight", side(file, ANY_G "model.model.3.bias", 0));
    }
}

static void recognise_patch_discriminator(gn_weight_file *file)
{
    int layers = 0;
    while (first(file, gn_textf(ANY_D "model.%d.weight", 3 * layers + 5).s))
        layers++;
    tell_size(file, "ndf", side(file, ANY_D "@(model|net).0.weight", 0));
    if (first(file, ANY_D "net.0.weight")) {
        tell_text(file, "netD", "pixel");
    } else if (layers > 0 && layers != 3) {
        tell_text(file, "netD", "n_layers");
        tell_size(file, "n-layers-D", layers);
    }
}

static bool recognise_translation(gn_weight_file *file, gn_error *err)
{
    (void)err;
    if (first(file, "@(model|net).*"))
        name_lone_network(file);
    /* Old files keep running statistics for instance norms, which have no scale. */
    if (!first(file, "@(" ANY_G "model?(.model.1.model).2|" ANY_D "@(model|net).3).weight"))
        drop(file, "*.running_@(mean|var)");
    tell_text(file, "cfg", first(file, "[GD]_[AB].*") ? "cyclegan" : "pix2pix");
    recognise_translator(file);
    recognise_patch_discriminator(file);
    return true;
}

/* Lightweight GAN ------------------------------------------------------------------------------ */

/* G's stage i starts at side 2^(i+2), and D's layer l at 2^(min(log2 R, 8) - l). */
static void tell_attention(gn_weight_file *file, int log2_side)
{
    gn_text sides = {""};
    for (int j = 2; j <= log2_side; j++)
        if (first(file, gn_textf("G.layers.%d.2.*", j - 2).s) ||
            first(file, gn_textf("D.residual_layers.%d.1.*", GN_MIN(log2_side, 8) - j).s))
            sides = gn_textf("%s%s%d", sides.s, sides.s[0] ? "," : "", 1 << j);
    tell_text(file, "attn-res-layers", sides.s[0] ? sides.s : "none");
}

static bool recognise_lightweight(gn_weight_file *file, gn_error *err)
{
    (void)err;
    rename_all(file, "GAN.", "");
    rename_all(file, "GE.", "G_ema.");
    tell_switch(file, "antialias", first(file, "*.f"));
    drop(file, "@(D_aug.*|*.f)");
    complete_generators(file);

    int log2_side = 2 + count(file, "G.layers.[0-9].0.2.1.weight") % 16;
    tell_text(file, "cfg", "lightweight");
    tell_size(file, "resolution", 1 << log2_side);
    tell_size(file, "channels", side(file, "G.out_conv.bias", 0));
    tell_size(file, "fmap-max", side(file, "G.layers.0.0.2.1.bias", 0) / 2);
    tell_text(file, "disc-output-size", first(file, "D.to_logits.0.weight") ? "5" : "1");
    tell_attention(file, log2_side);
    return true;
}

/* AlexNet and VGG ------------------------------------------------------------------------------ */

static bool recognise_classifier(gn_weight_file *file, gn_error *err)
{
    (void)err;
    if (first(file, "features.*"))
        rename_all(file, "", "C.");
    bool normed = first(file, "C.classifier.8.weight");
    if (side(file, "C.features.0.weight", 2) == 11)
        tell_text(file, "cfg", normed ? "alexnet-bn" : "alexnet");
    else
        tell_text(file, "cfg", first(file, "C.features.2.weight") ? "vgg-d" : "vgg-a");
    const char *last = normed ? "C.classifier.8.weight" : "C.classifier.6.weight";
    tell_size(file, "channels", side(file, "C.features.0.weight", 1));
    tell_size(file, "width", side(file, "C.features.0.weight", 0));
    tell_size(file, "classes", side(file, last, 0));
    tell_size(file, "hidden", side(file, last, 1));
    return true;
}

/* Any ------------------------------------------------------------------------------------------ */

bool gn_recognise(gn_weight_file *file, gn_error *err)
{
    static const struct {
        const char *mark;
        bool (*recognise)(gn_weight_file *, gn_error *);
    } families[] = {
        {"?(G.|G_ema.)synthesis.@(b4.const|input.freqs)", recognise_stylegan},
        {"?(GAN.)G?(E|_ema).initial_conv.0.weight", recognise_lightweight},
        {"?([GD]?(_[AB]).)@(model.[01]|model.model.0|net.0).weight", recognise_translation},
        {"?(C.)features.0.weight", recognise_classifier},
    };
    GN_EACH (tensor, file->tensors->list)
        if (strlen(tensor->name) >= sizeof(gn_text) || file->tensors->list.count > MOST_TENSORS)
            return gn_fail(err, "it has more tensors, or longer names, than any model of ours.");
    if (first(file, "state_dict.*")) { /* beside an optimiser's state, perhaps */
        drop(file, "!(state_dict.*)");
        rename_all(file, "state_dict.", "");
    }
    rename_all(file, "module.", ""); /* PyTorch's data-parallel wrappers add it */
    drop(file, "*.num_batches_tracked");
    for (size_t i = 0; i < GN_COUNT(families); i++)
        if (first(file, families[i].mark))
            return families[i].recognise(file, err);
    if (file->tensors->list.count == 0)
        return gn_fail(err, "it holds no tensors.");
    return gn_fail(err,
                   "its tensors, such as %.150s, are not those of a model that Ganglion has. "
                   "docs/importing.md lists the trainers whose files it reads.",
                   file->tensors->list.at[0].name);
}
