/* The files of lightweight-gan. */
#include "convert/originals.h"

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
    (void)err;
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

const gn_original gn_lightweight_files = {
    .mark = "?(GAN.)G?(E|_ema).initial_conv.0.weight",
    .recognise = recognise,
};
