/* The pickles of StyleGAN2 and StyleGAN2-ADA for TensorFlow: the networks (G, D, Gs), or one. */
#include <math.h>
#include <string.h>

#include "convert/stylegan_files.h"

/* Of the layers within a block. */
static const gn_renaming layers[] = {
    {"Conv0_up", "conv0"},   {"Conv0", "conv0"}, {"Conv1", "conv1"},
    {"Conv1_down", "conv1"}, {"ToRGB", "torgb"}, {"FromRGB", "fromrgb"},
    {"Skip", "skip"},        {"Dense0", "fc"},   {0},
};

static const gn_renaming variables[] = {
    {"weight", "weight"},
    {"bias", "bias"},
    {"noise_strength", "noise_strength"},
    {"mod_weight", "affine.weight"},
    {"mod_bias", "affine.bias"},
    {0},
};

static const char *renamed(const gn_renaming *table, const char *name)
{
    while (table->theirs && strcmp(table->theirs, name) != 0)
        table++;
    return table->ours;
}

static int number_in(const char *name)
{
    return (int)(strtol(name + strcspn(name, "0123456789"), NULL, 10) & 0xffff);
}

/* Our name for a scope such as "synthesis.8x8/Conv1", or "". */
static gn_text layer_name(const char *scope, bool generator)
{
    if (gn_matches("@(mapping.Dense|Mapping)+([0-9])", scope))
        return gn_textf("mapping.fc%d", number_in(scope));
    if (gn_matches("?(mapping.)LabelEmbed", scope))
        return gn_textf("mapping.embed");
    if (strcmp(scope, "Output") == 0)
        return gn_textf("b4.out");
    if (!gn_matches("?(synthesis.)+([0-9])x+([0-9])/*", scope))
        return (gn_text){""};
    const char *theirs = strchr(scope, '/') + 1;
    const char *ours =
        strcmp(theirs, "Conv") == 0 ? (generator ? "conv1" : "conv") : renamed(layers, theirs);
    return ours ? gn_textf("%sb%d.%s", generator ? "synthesis." : "", number_in(scope), ours)
                : (gn_text){""};
}

static gn_text variable_name(const char *name, bool generator)
{
    if (strcmp(name, "dlatent_avg") == 0)
        return gn_textf("mapping.w_avg");
    if (strcmp(name, "synthesis.4x4/Const/const") == 0)
        return gn_textf("synthesis.b4.const");
    if (gn_matches("synthesis.noise?([12])[0-9]", name)) {
        int layer = number_in(name) + 1;
        return gn_textf("synthesis.b%d.conv%d.noise_const", 4 << layer / 2, layer % 2);
    }
    const char *slash = strrchr(name, '/');
    if (!slash)
        return (gn_text){""};
    gn_text layer = layer_name(gn_textf("%.*s", (int)(slash - name), name).s, generator);
    const char *own = renamed(variables, slash + 1);
    return layer.s[0] && own ? gn_textf("%s.%s", layer.s, own) : (gn_text){""};
}

/* [KH,KW,I,O] or [I,O] becomes [O,I,KH,KW] or [O,I]. TensorFlow's transposed convolution reads its
 * kernel mirrored. */
static void reorder_kernel(gn_host_tensor *tensor, bool mirrored)
{
    gn_dims from = tensor->shape;
    int64_t count = gn_dims_count(from), in = from.dim[from.rank - 2],
            out = from.dim[from.rank - 1];
    int64_t taps = count > 0 ? count / (in * out) : 0;
    float *theirs = gn_host_tensor_floats(tensor), *ours = GN_NEW(float, count);
    for (int64_t t = 0; t < taps; t++)
        for (int64_t i = 0; i < in; i++)
            for (int64_t o = 0; o < out; o++)
                ours[(o * in + i) * taps + (mirrored ? taps - 1 - t : t)] =
                    theirs[(t * in + i) * out + o];
    free(theirs);
    tensor->data = ours;
    tensor->shape = from.rank == 2 ? (gn_dims){2, {out, in}}
                                   : (gn_dims){4, {out, in, from.dim[0], from.dim[1]}};
}

static void convert_values(gn_host_tensor *tensor, const char *ours)
{
    gn_dims shape = tensor->shape;
    if (gn_ends_with(ours, ".weight") && (shape.rank == 2 || shape.rank == 4))
        reorder_kernel(tensor, strstr(tensor->name, "_up/weight"));
    if (gn_ends_with(ours, ".const") && shape.rank == 4 && shape.dim[0] == 1)
        tensor->shape = (gn_dims){3, {shape.dim[1], shape.dim[2], shape.dim[3]}};
    if (gn_ends_with(ours, ".noise_const") && shape.rank == 4 && shape.dim[0] * shape.dim[1] == 1)
        tensor->shape = (gn_dims){2, {shape.dim[2], shape.dim[3]}};
    if (gn_ends_with(ours, ".affine.bias"))
        for (int64_t i = 0; i < gn_dims_count(shape); i++)
            gn_host_tensor_floats(tensor)[i] += 1;
}

static bool convert(gn_weight_file *file, const char *network, gn_error *err)
{
    bool generator = network[0] == 'G';
    GN_EACH (tensor, file->tensors->list) {
        if (!gn_starts_with(tensor->name, network))
            continue;
        gn_text ours = variable_name(tensor->name + strlen(network), generator);
        if (!ours.s[0])
            return gn_fail(err,
                           "it has the variable %s, which Ganglion's networks lack. Of "
                           "TensorFlow's StyleGAN2 they are config-e and config-f, and of "
                           "conditional ones those of StyleGAN2-ADA.",
                           tensor->name);
        convert_values(tensor, ours.s);
        free(tensor->name);
        tensor->name = gn_format("%s%s", network, ours.s);
    }
    double rate = gn_pickled_number(gn_module_setting(file, network, "mapping_lrmul"));
    rate = !isnan(rate) ? rate : generator ? 0.01 : 0.1;
    gn_scale_tensors(file, gn_textf("%smapping.fc*", network).s, rate / GN_MAPPING_RATE);
    return true;
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    gn_rename_tensors(file, "0.", "G.");
    gn_rename_tensors(file, "1.", "D.");
    gn_rename_tensors(file, "2.", "G_ema.");
    if (gn_first_tensor(file, "synthesis.*"))
        gn_rename_tensors(file, "", "G.");
    gn_drop_tensors(file, "@(!(@(G|D|G_ema).*)|*.lod)");
    if (gn_first_tensor(file, "*/StyleMod/*"))
        return gn_fail(err, "it is the first StyleGAN, with adaptive instance norm. Ganglion has "
                            "StyleGAN2 and StyleGAN3.");
    if (!convert(file, "G.", err) || !convert(file, "G_ema.", err))
        return false;
    gn_error reason = {0};
    convert(file, "D.", &reason);
    gn_leave_out_discriminator(file, &reason);

    if (!gn_module_setting(file, "G.", "conv_clamp") &&
        !gn_module_setting(file, "G_ema.", "conv_clamp"))
        gn_tell_text(file, "conv-clamp", "none");
    gn_tell_size(file, "mbstd-group",
                 gn_pickled_int(gn_module_setting(file, "D.", "mbstd_group_size"), 0));
    return gn_recognise_stylegan(file, err);
}

const gn_original gn_tensorflow_files = {
    .mark = "?([02G].|G_ema.)synthesis.4x4/Const/const",
    .recognise = recognise,
    .whole_modules = true,
};
