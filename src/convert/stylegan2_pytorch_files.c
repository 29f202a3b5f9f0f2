/* The files of lucidrains' stylegan2-pytorch. */
#include <string.h>

#include "base/files.h"
#include "convert/export.h"

enum { MOST_BLOCKS = 10, USUAL_MOST_CHANNELS = 512 };

const gn_renaming gn_stylegan2_pytorch_names[] = {
    {"S.", "G.mapping."},
    {"SE.", "G_ema.mapping."},
    {"GE.", "G_ema."},
    {"D.to_logit.", "D_logit."},
    {0},
};

/* Block numbers count from the picture: up D, and down G. */
static void tell_blocks(gn_weight_file *file, const char *flag, const char *in_d, const char *in_g,
                        int blocks)
{
    gn_text numbers = {""};
    for (int n = 1; n <= blocks + 1; n++)
        if (gn_first_tensor(file, gn_textf("D.%s.%d.*", in_d, n - 1).s) ||
            (in_g && gn_first_tensor(file, gn_textf("G.%s.%d.*", in_g, blocks - n).s)))
            numbers = gn_textf("%s%s%d", numbers.s, numbers.s[0] ? "," : "", n);
    gn_tell_text(file, flag, numbers.s[0] ? numbers.s : "none");
}

/* G's last block has 2 capacity channels, and each one before it twice as many, up to fmap-max.
 * D's last has four times as many as G's first. */
static void tell_widths(gn_weight_file *file, int blocks)
{
    int64_t last = gn_tensor_side(file, gn_textf("G.blocks.%d.conv2.weight", blocks - 1).s, 0);
    int64_t capacity = gn_ceil_div(last, 2), of_d = gn_tensor_side(file, "D.final_conv.bias", 0);
    int64_t widest = of_d > 0 ? of_d : gn_tensor_side(file, "G.initial_conv.bias", 0);
    bool capped = widest < capacity << (blocks + (of_d > 0 ? 2 : 0));
    gn_tell_size(file, "network-capacity", capacity);
    gn_tell_size(file, "fmap-max", capped ? widest : GN_MAX(widest, USUAL_MOST_CHANNELS));
}

/* No tensor shows lr_mlp, which changes the pictures. */
static bool tell_mapping_gain(gn_weight_file *file, gn_error *err)
{
    const char *slash = strrchr(file->path, '/');
    char *path =
        gn_format("%.*s.config.json", slash ? (int)(slash + 1 - file->path) : 0, file->path);
    json_error_t fault;
    json_t *config = json_load_file(path, 0, &fault), *gain = json_object_get(config, "lr_mlp");
    if (gain)
        json_object_set(file->options, "lr-mlp", gain);
    else if (!gn_path_exists(path))
        gn_caveat(file, "no .config.json lies beside it, so --lr-mlp is 0.1 unless you give it.");
    else if (!json_is_object(config))
        gn_fail(err, "cannot read %s: %s. Mend it, or remove it and give --lr-mlp.", path,
                config ? "it holds no object" : fault.text);
    json_decref(config);
    free(path);
    return !gn_failed(err);
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    gn_rename_tensors(file, "GAN.", "");
    gn_drop_tensors(file, "@(D_aug.*|D_cl.net.*|amp.*|*.f)");
    for (const gn_renaming *name = gn_stylegan2_pytorch_names; name->theirs; name++)
        gn_rename_tensors(file, name->theirs, name->ours);
    gn_complete_generators(file);

    int blocks = gn_count_tensors(file, "G.blocks.[0-9].conv1.weight") % MOST_BLOCKS;
    gn_tell_text(file, "cfg", "stylegan2-pytorch");
    gn_tell_size(file, "resolution", 2 << blocks);
    gn_tell_size(file, "channels", gn_tensor_side(file, "G.blocks.0.to_rgb.conv.weight", 0));
    gn_tell_size(file, "latent-dim", gn_tensor_side(file, "G.blocks.0.to_style1.weight", 1));
    gn_tell_size(file, "style-depth", gn_count_tensors(file, "G.mapping.net.*.weight"));
    gn_tell_size(file, "fq-dict-size", gn_tensor_side(file, "D.*.cluster_size", 0));
    gn_tell_switch(file, "no-const", gn_first_tensor(file, "G.to_initial_block.weight"));
    gn_tell_switch(file, "cl-reg", gn_first_tensor(file, "D_cl.*"));
    tell_widths(file, blocks);
    tell_blocks(file, "attn-layers", "attn_blocks", "attns", blocks);
    tell_blocks(file, "fq-layers", "quantize_blocks", NULL, blocks);
    return tell_mapping_gain(file, err);
}

static json_t *config_of(const gn_options *model)
{
    json_t *config = json_pack(
        "{s:b, s:b, s:f}", "transparent", gn_option_int(model, "channels") == 4, "no_const",
        gn_option_on(model, "no-const"), "lr_mlp", gn_option_real(model, "lr-mlp"));
    json_object_set_new(config, "image_size",
                        json_integer(gn_option_size(model, "resolution").width));
    json_object_set_new(config, "network_capacity",
                        json_integer(gn_option_int(model, "network-capacity")));
    json_object_set_new(config, "fq_dict_size", json_integer(gn_option_int(model, "fq-dict-size")));
    json_object_set_new(config, "fq_layers", gn_json_list(model, "fq-layers"));
    json_object_set_new(config, "attn_layers", gn_json_list(model, "attn-layers"));
    if (gn_option_int(model, "fmap-max") != USUAL_MOST_CHANNELS)
        json_object_set_new(config, "fmap_max", json_integer(gn_option_int(model, "fmap-max")));
    return config;
}

/* The contrastive head stays behind: with it, the original would need --cl-reg to generate. */
static bool write_file(gn_weight_file *file, const gn_options *model, gn_error *err)
{
    int64_t channels = gn_option_int(model, "channels");
    if ((channels != 3 && channels != 4) || !gn_first_tensor(file, "D.*"))
        return gn_fail(err, "the original opens only models of 3 or 4 channels that have their D. "
                            "End the name in .onnx or .safetensors.");
    gn_drop_tensors(file, "D_cl.*");
    int blocks = gn_count_tensors(file, "G.blocks.[0-9].conv1.weight");
    gn_add_blurs(file, gn_textf("G?(_ema).blocks.[0-%d].to_rgb.conv.weight", blocks - 2).s, 2,
                 "upsample.1");
    gn_add_blurs(file, "D.blocks.*.downsample.1.weight", 2, "0");
    for (const gn_renaming *name = gn_stylegan2_pytorch_names; name->theirs; name++)
        gn_rename_tensors(file, name->ours, name->theirs);
    gn_copy_tensors(file, "D.", "D_aug.D.");
    if (gn_option_int(model, "latent-dim") != 512 || gn_option_int(model, "style-depth") != 8)
        gn_caveat(file,
                  "The original's command has no flags for its sizes: make its Trainer with "
                  "latent_dim=%s, style_depth=%s.",
                  gn_option_text(model, "latent-dim"), gn_option_text(model, "style-depth"));
    return gn_write_with_config(file, config_of(model), err);
}

const gn_original gn_stylegan2_pytorch_files = {
    .mark = "?(GAN.)G?(E|_ema).blocks.0.to_style1.weight",
    .recognise = recognise,
    .families = "stylegan2-pytorch",
    .ending = ".pt",
    .write = write_file,
};
