/* The files of lucidrains' stylegan2-pytorch. */
#include <string.h>

#include "base/files.h"
#include "convert/originals.h"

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
        file->caveat = "no .config.json lies beside it, so --lr-mlp is 0.1 unless you give it.";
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

const gn_original gn_stylegan2_pytorch_files = {
    .mark = "?(GAN.)G?(E|_ema).blocks.0.to_style1.weight",
    .recognise = recognise,
};
