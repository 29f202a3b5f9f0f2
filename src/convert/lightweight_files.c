/* The files of lightweight-gan. */
#include "convert/export.h"
#include "models/lightweight.h"

/* G's stage i starts at side 2^(i+2), and D's layer l at 2^(min(log2 R, 8) - l). */
static void tell_attention(gn_weight_file *file, int log2_side)
{
    gn_text sides = {""};
    for (int j = 2; j <= log2_side; j++)
        if (gn_first_tensor(file, gn_textf("G.layers.%d.2.*", j - 2).s) ||
            gn_first_tensor(file, gn_textf("D.residual_layers.%d.1.*", GN_MIN(log2_side, 8) - j).s))
            sides = gn_textf("%s%s%d", sides.s, sides.s[0] ? "," : "", 1 << j);
    gn_tell_text(file, "attn-res-layers", sides.s[0] ? sides.s : "none");
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    const gn_pickled *version = gn_pickled_get(file->pickle, "version");
    if (!gn_first_tensor(file, "*.layers.0.0.0.*") || !gn_first_tensor(file, "*.layers.0.0.2.1.*"))
        return gn_fail(err,
                       "it is from an older lightweight-gan (%s), whose networks differ from those "
                       "of 1.2, which are Ganglion's. Use it with that version of the package.",
                       version ? gn_pickled_text(version).s : "of unknown version");
    gn_rename_tensors(file, "GAN.", "");
    gn_rename_tensors(file, "GE.", "G_ema.");
    gn_tell_switch(file, "antialias", gn_first_tensor(file, "*.f"));
    gn_drop_tensors(file, "@(D_aug.*|*.f|*.dct_weights)");
    gn_complete_generators(file);

    int log2_side = 2 + gn_count_tensors(file, "G.layers.[0-9].0.2.1.weight") % 16;
    gn_tell_text(file, "cfg", "lightweight");
    gn_tell_size(file, "resolution", 1 << log2_side);
    gn_tell_size(file, "channels", gn_tensor_side(file, "G.out_conv.bias", 0));
    gn_tell_size(file, "fmap-max", gn_tensor_side(file, "G.layers.0.0.2.1.bias", 0) / 2);
    gn_tell_text(file, "disc-output-size",
                 gn_first_tensor(file, "D.to_logits.0.weight") ? "5" : "1");
    gn_tell_switch(file, "freq-chan-attn",
                   gn_first_tensor(file, "G.layers.1.1.*") &&
                       !gn_first_tensor(file, "G.layers.1.1.to_k.*"));
    tell_attention(file, log2_side);
    return true;
}

static void add_cosine_planes(gn_weight_file *file, int stage)
{
    gn_text gate = gn_textf("G.layers.%d.1", stage);
    int64_t channels = gn_tensor_side(file, gn_textf("%s.net.0.weight", gate.s).s, 1);
    int64_t side = 8 << stage;
    for (int average = 0; average < 2 && channels > 0; average++) {
        gn_text name = gn_textf("G%s%s.dct_weights", average ? "_ema" : "", gate.s + 1);
        float *values = gn_tensors_add(file->tensors, name.s, GN_STORED_F32,
                                       (gn_dims){4, {1, channels, side, side}}, NULL);
        for (int64_t c = 0; c < channels; c++)
            for (int64_t i = 0; i < side * side; i++)
                *values++ = gn_lightweight_cosine(side, channels, GN_H, c, i / side) *
                            gn_lightweight_cosine(side, channels, GN_W, c, i % side);
    }
}

static void add_constants(gn_weight_file *file, const gn_options *model)
{
    for (int stage = 0; stage < 8 && gn_option_on(model, "freq-chan-attn"); stage++)
        add_cosine_planes(file, stage);
    if (gn_option_on(model, "antialias")) {
        gn_add_blurs(file, "G?(_ema).layers.[0-9].0.2.1.weight", 3, "1");
        gn_add_blurs(file, "D.@(non_residual_layers.[0-9]|to_logits).1.weight", 2, "0");
        gn_add_blurs(file, "D.*.branches.@(0.3|1.2).weight", 2, "0");
        gn_caveat(file, "Give lightweight_gan --antialias.");
    }
    gn_add_batch_counts(file);
}

static bool write_file(gn_weight_file *file, const gn_options *model, gn_error *err)
{
    int64_t channels = gn_option_int(model, "channels");
    if (channels != 1 && channels != 3 && channels != 4)
        return gn_fail(err,
                       "the original makes 1, 3 or 4 channels, not %d. End the name in .onnx or "
                       ".safetensors.",
                       (int)channels);
    if (!gn_first_tensor(file, "D.*"))
        gn_caveat(file, "It has no D, so give lightweight_gan --load_strict=False.");
    add_constants(file, model);
    gn_rename_tensors(file, "G_ema.", "GE.");
    gn_copy_tensors(file, "D.", "D_aug.D.");

    json_t *config = json_pack("{s:b, s:b, s:b}", "transparent", channels == 4, "greyscale",
                               channels == 1, "syncbatchnorm", false);
    json_object_set_new(config, "image_size",
                        json_integer(gn_option_size(model, "resolution").width));
    json_object_set_new(config, "disc_output_size",
                        json_integer(gn_option_is(model, "disc-output-size", "5") ? 5 : 1));
    json_object_set_new(config, "attn_res_layers", gn_json_list(model, "attn-res-layers"));
    json_object_set_new(config, "freq_chan_attn",
                        json_boolean(gn_option_on(model, "freq-chan-attn")));
    if (gn_option_int(model, "fmap-max") != 512)
        json_object_set_new(config, "fmap_max", json_integer(gn_option_int(model, "fmap-max")));
    return gn_write_with_config(file, config, err);
}

const gn_original gn_lightweight_files = {
    .mark = "?(GAN.)G?(E|_ema).initial_conv.0.weight",
    .recognise = recognise,
    .families = "lightweight",
    .ending = ".pt",
    .write = write_file,
};
