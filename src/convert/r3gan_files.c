/* The pickles of R3GAN. They show the networks, but neither the preset nor the schedules. */
#include "convert/export.h"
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

static bool check_filters(gn_weight_file *file, gn_error *err)
{
    static const float taps[] = {1, 3, 3, 1}; /* [1, 2, 1] convolved with [1, 1] */
    GN_EACH (tensor, file->tensors->list)
        if (gn_ends_with(tensor->name, ".Resampler.Kernel") && !gn_is_filter(tensor, taps, 4))
            return gn_fail(err, "its ResamplingFilter is not [1, 2, 1], Ganglion's only filter.");
    return true;
}

static bool recognise(gn_weight_file *file, gn_error *err)
{
    if (!check_filters(file, err))
        return false;
    if (gn_first_tensor(file, "Model.*"))
        gn_rename_tensors(file, "", "G.");
    gn_drop_tensors(file, "*.Resampler.Kernel");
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

/* One number stands for all stages. D goes through them backwards. */
static json_t *per_stage(const gn_options *model, const char *flag, int stages, bool backwards)
{
    json_t *given = gn_json_list(model, flag), *list = json_array();
    for (int s = 0; s < stages; s++)
        json_array_append(list, json_array_get(given, (size_t)(backwards ? stages - 1 - s : s) %
                                                          json_array_size(given)));
    json_decref(given);
    return list;
}

/* All stages are in float32, which gives our pictures. */
static json_t *arguments_of(const gn_weight_file *file, const gn_options *model, bool of_d)
{
    int side = gn_option_size(model, "resolution").width,
        stages = __builtin_ctz((unsigned)side) - 1;
    int classes = gn_option_on(model, "cond") ? (int)gn_option_int(model, "classes") : 0;
    int64_t embedded = of_d ? gn_tensor_side(file, "G.Model.MainLayers.0.Layers.0.Basis", 0)
                            : gn_option_int(model, "z-dim");
    json_t *arguments = json_pack("{s:i, s:i, s:i, s:[]}", "img_resolution", side, "c_dim", classes,
                                  "ExpansionFactor", 2, "FP16Stages");
    json_object_set_new(arguments, "WidthPerStage", per_stage(model, "widths", stages, of_d));
    json_object_set_new(arguments, "BlocksPerStage", per_stage(model, "blocks", stages, of_d));
    json_object_set_new(arguments, "CardinalityPerStage",
                        per_stage(model, "cardinality", stages, of_d));
    if (!of_d)
        json_object_set_new(arguments, "NoiseDimension", json_integer(embedded));
    if (classes > 0)
        json_object_set_new(arguments, "ConditionEmbeddingDimension", json_integer(embedded));
    return arguments;
}

static bool write_file(gn_weight_file *file, const gn_options *model, gn_error *err)
{
    if (gn_option_int(model, "channels") != 3)
        return gn_fail(err, "the original makes only 3 channels. End the name in .onnx or "
                            ".safetensors.");
    json_t *g = arguments_of(file, model, false), *d = arguments_of(file, model, true);
    return gn_write_snapshot(file, "training.networks", g, "training.networks", d, err);
}

const gn_original gn_r3gan_files = {
    .mark = "?(G.|G_ema.)Model.MainLayers.0.Layers.0.Basis",
    .recognise = recognise,
    .whole_modules = true,
    .families = "r3gan",
    .ending = ".pkl",
    .write = write_file,
};
