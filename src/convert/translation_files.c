/* The files of pytorch-CycleGAN-and-pix2pix. */
#include <string.h>

#include "convert/export.h"

/* The original writes a file per network, <epoch>_net_<G, D, G_A ...>.pth. */
static void name_lone_network(gn_weight_file *file)
{
    bool discriminator = gn_first_tensor(file, "@(model|net).0.weight");
    bool second = gn_matches("*_[GD]_B.+([a-z])", file->path);
    bool usual_cyclegan = gn_first_tensor(file, "model.10.conv_block.5.bias");
    bool cyclegan = file->cfg ? strcmp(file->cfg, "cyclegan") == 0
                              : gn_matches("*_[GD]_[AB].+([a-z])", file->path) || usual_cyclegan;
    const char *domain = second ? "_B" : "_A";
    gn_rename_tensors(file, "",
                      gn_textf("%c%s.", discriminator ? 'D' : 'G', cyclegan ? domain : "").s);
}

static const char *norm_of(const gn_weight_file *file, const char *scale, const char *bias)
{
    if (gn_first_tensor(file, scale))
        return "batch";
    return gn_first_tensor(file, bias) ? "instance" : "none";
}

static bool colorizes(const gn_weight_file *file)
{
    return file->cfg && strcmp(file->cfg, "colorization") == 0;
}

static void tell_ends(gn_weight_file *file, const char *first_kernel, int64_t outputs)
{
    bool backwards = gn_starts_with(gn_first_tensor(file, first_kernel)->name, "G_B.");
    gn_tell_size(file, "ngf", gn_tensor_side(file, first_kernel, 0));
    if (colorizes(file)) /* whose flags count the picture's channels, not G's */
        return;
    gn_tell_size(file, backwards ? "output-nc" : "input-nc", gn_tensor_side(file, first_kernel, 1));
    gn_tell_size(file, backwards ? "input-nc" : "output-nc", outputs);
    if (outputs != gn_tensor_side(file, first_kernel, 1) && gn_first_tensor(file, "G_[AB].*"))
        gn_tell_text(file, "lambda-identity", "0"); /* that loss needs equal channels */
}

#define ANY_G "G?(_[AB])."
#define ANY_D "D?(_[AB])."

static void recognise_translator(gn_weight_file *file)
{
    if (gn_first_tensor(file, ANY_G "model.1.weight")) {
        int blocks = gn_first_tensor(file, ANY_G "model.18.conv_block.*") ? 9 : 6;
        gn_tell_text(file, "netG", gn_textf("resnet_%dblocks", blocks).s);
        gn_tell_text(file, "norm", norm_of(file, ANY_G "model.2.weight", ANY_G "model.1.bias"));
        gn_tell_switch(file, "no-dropout",
                       gn_first_tensor(file, ANY_G "model.10.conv_block.5.weight"));
        tell_ends(file, ANY_G "model.1.weight",
                  gn_tensor_side(file, gn_textf(ANY_G "model.%d.bias", 17 + blocks).s, 0));
    } else if (gn_first_tensor(file, ANY_G "model.model.0.weight")) {
        const char *eighth_level = "*.3.model.3.model.3.model.3.model.3.model.3.model.*";
        gn_tell_text(file, "netG", gn_first_tensor(file, eighth_level) ? "unet_256" : "unet_128");
        gn_tell_text(
            file, "norm",
            norm_of(file, ANY_G "model.model.1.model.2.weight", ANY_G "model.model.0.bias"));
        tell_ends(file, ANY_G "model.model.0.weight",
                  gn_tensor_side(file, ANY_G "model.model.3.bias", 0));
    }
}

static void recognise_patch_discriminator(gn_weight_file *file)
{
    int layers = 0;
    while (gn_first_tensor(file, gn_textf(ANY_D "model.%d.weight", 3 * layers + 5).s))
        layers++;
    gn_tell_size(file, "ndf", gn_tensor_side(file, ANY_D "@(model|net).0.weight", 0));
    if (gn_first_tensor(file, ANY_D "net.0.weight")) {
        gn_tell_text(file, "netD", "pixel");
    } else if (layers > 0 && layers != 3) {
        gn_tell_text(file, "netD", "n_layers");
        gn_tell_size(file, "n-layers-D", layers);
    }
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    (void)err;
    if (gn_first_tensor(file, "@(model|net).*"))
        name_lone_network(file);
    if (gn_first_tensor(file, "G_ema.*")) { /* a fork's; the original has no average */
        gn_drop_tensors(file, "G.*");
        gn_rename_tensors(file, "G_ema.", "G.");
    }
    /* Old files keep running statistics for instance norms, which have no scale. */
    if (!gn_first_tensor(file,
                         "@(" ANY_G "model?(.model.1.model).2|" ANY_D "@(model|net).3).weight"))
        gn_drop_tensors(file, "*.running_@(mean|var)");
    gn_tell_text(file, "cfg",
                 colorizes(file)                        ? "colorization"
                 : gn_first_tensor(file, "[GD]_[AB].*") ? "cyclegan"
                                                        : "pix2pix");
    recognise_translator(file);
    recognise_patch_discriminator(file);
    return true;
}

/* The one that the name's ending asks for; else the first generator, or whatever there is. */
static const char *network_to_write(const gn_weight_file *file)
{
    static const char *const networks[] = {"G", "G_A", "G_B", "D", "D_A", "D_B"};
    for (size_t i = 0; i < GN_COUNT(networks); i++)
        if (gn_matches(gn_textf("?(*[_/])%s.+([a-z])", networks[i]).s, file->path) &&
            (i > 0 || gn_first_tensor(file, "G.*")))
            return networks[i];
    for (size_t i = 0; i < GN_COUNT(networks); i++)
        if (gn_first_tensor(file, gn_textf("%s.*", networks[i]).s))
            return networks[i];
    return networks[0];
}

static void tell_test_flags(gn_weight_file *file, const gn_options *model, const char *network)
{
    bool backwards = strcmp(network, "G_B") == 0;
    gn_text ends = gn_option_is(model, "cfg", "colorization")
                       ? gn_textf("--model colorization")
                       : gn_textf("--input_nc %s --output_nc %s",
                                  gn_option_text(model, backwards ? "output-nc" : "input-nc"),
                                  gn_option_text(model, backwards ? "input-nc" : "output-nc"));
    gn_caveat(file, "It holds %s. Give test.py --netG %s --ngf %s --norm %s %s%s.", network,
              gn_option_text(model, "netG"), gn_option_text(model, "ngf"),
              gn_option_text(model, "norm"), ends.s,
              gn_option_on(model, "no-dropout") ? " --no_dropout" : "");
}

static bool write_file(gn_weight_file *file, const gn_options *model, gn_error *err)
{
    const char *network = network_to_write(file);
    gn_drop_tensors(file, gn_textf("!(%s.*)", network).s);
    if (file->tensors->list.count == 0)
        return gn_fail_usage(err,
                             "the name %s asks for the network %s, which this %s model lacks. End "
                             "it in %s.",
                             file->path, network, gn_option_text(model, "cfg"),
                             gn_option_is(model, "cfg", "cyclegan")
                                 ? "_G_A.pth, _G_B.pth, _D_A.pth or _D_B.pth"
                                 : "_G.pth or _D.pth");
    gn_rename_tensors(file, gn_textf("%s.", network).s, "");
    gn_add_batch_counts(file);
    if (network[0] == 'G')
        tell_test_flags(file, model, network);
    return gn_torch_write_state(file->path, file->tensors, NULL, NULL, err);
}

const gn_original gn_translation_files = {
    .mark = "?([GD]?(_[AB]).|G_ema.)@(model.[01]|model.model.0|net.0).weight",
    .recognise = recognise,
    .families = "@(pix2pix|cyclegan|colorization)",
    .ending = ".pth",
    .write = write_file,
};
