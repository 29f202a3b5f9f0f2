/* The pickles of R3GAN. They show the networks, but neither the preset nor the schedules. */
#include "convert/originals.h"
#include "models/r3gan.h"

#define STAGE "G.Model.MainLayers.%d.Layers."

static gn_text appended(gn_text list, int64_t number)
{
    return gn_textf("%s%s%lld", list.s, list.s[0] ? "," : "", (long long)number);
}

static void tell_stages(gn_weight_file *file)
{
    gn_text widths = {""}, blocks = {""}, groups = {""};
    int s = 0;
    for (; s < GN_R3GAN_MAX_STAGES; s++) {
        gn_text grouped = gn_textf(STAGE "+([0-9]).LinearLayer2.Layer.weight", s);
        int64_t wide = gn_tensor_side(file, grouped.s, 0),
                each = gn_tensor_side(file, grouped.s, 1);
        if (each == 0)
            break;
        widths = appended(widths, wide / 2);
        blocks = appended(blocks, gn_count_tensors(file, grouped.s));
        groups = appended(groups, wide / each);
    }
    if (s == 0)
        return;
    gn_tell_size(file, "resolution", 2 << s);
    gn_tell_text(file, "widths", widths.s);
    gn_tell_text(file, "blocks", blocks.s);
    gn_tell_text(file, "cardinality", groups.s);
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    (void)err;
    if (gn_first_tensor(file, "Model.*"))
        gn_rename_tensors(file, "", "G.");
    gn_drop_tensors(file, "@(*.Resampler.Kernel|[GD]_opt_state.*)");
    gn_complete_generators(file);

    int64_t classes = gn_tensor_side(file, "G.Model.EmbeddingLayer.weight", 1);
    int64_t latent = gn_tensor_side(file, gn_textf(STAGE "0.LinearLayer.weight", 0).s, 1);
    gn_tell_text(file, "cfg", "r3gan");
    gn_tell_size(file, "channels", gn_tensor_side(file, "G.Model.AggregationLayer.*", 0));
    gn_tell_size(file, "classes", classes);
    gn_tell_switch(file, "cond", classes > 0);
    gn_tell_size(file, "z-dim", classes > 0 ? latent / 2 : latent);
    tell_stages(file);
    return true;
}

const gn_original gn_r3gan_files = {
    .mark = "?(G.|G_ema.)Model.MainLayers.0.Layers.0.Basis",
    .recognise = recognise,
};
