/* A .pkl for NVIDIA's StyleGAN3 repository, which has StyleGAN2's networks too. */
#include "convert/export.h"
#include "convert/stylegan_files.h"

/* Those of both networks. Without the clamp, fp16 may overflow. */
static json_t *common_arguments(const gn_options *model, int64_t wider)
{
    double clamp = strtod(gn_option_text(model, "conv-clamp"), NULL);
    json_int_t classes = gn_option_on(model, "cond") ? gn_option_int(model, "classes") : 0;
    bool half = clamp > 0 && !gn_option_on(model, "fp32");
    json_t *arguments = json_object();
    json_object_set_new(arguments, "c_dim", json_integer(classes));
    json_object_set_new(arguments, "img_resolution",
                        json_integer(gn_option_size(model, "resolution").width));
    json_object_set_new(arguments, "img_channels", json_integer(gn_option_int(model, "channels")));
    json_object_set_new(arguments, "channel_base",
                        json_integer(wider * gn_option_int(model, "cbase")));
    json_object_set_new(arguments, "channel_max",
                        json_integer(wider * gn_option_int(model, "cmax")));
    json_object_set_new(arguments, "num_fp16_res", json_integer(half ? 4 : 0));
    json_object_set_new(arguments, "conv_clamp", clamp > 0 ? json_real(clamp) : json_null());
    return arguments;
}

static json_t *generator_arguments(const gn_options *model)
{
    bool radial = gn_option_is(model, "cfg", "stylegan3-r");
    json_t *arguments = common_arguments(model, radial ? 2 : 1);
    json_object_set_new(arguments, "z_dim", json_integer(gn_option_int(model, "z-dim")));
    json_object_set_new(arguments, "w_dim", json_integer(gn_option_int(model, "w-dim")));
    json_object_set_new(arguments, "mapping_kwargs",
                        json_pack("{s:i}", "num_layers", (int)gn_option_int(model, "map-depth")));
    if (radial) {
        json_object_set_new(arguments, "conv_kernel", json_integer(1));
        json_object_set_new(arguments, "use_radial_filters", json_true());
    }
    return arguments;
}

bool gn_write_stylegan(gn_weight_file *file, const gn_options *model, gn_error *err)
{
    gn_size size = gn_option_size(model, "resolution");
    if (size.width != size.height || (size.width & (size.width - 1)) != 0)
        return gn_fail(err,
                       "the original makes only squares whose side is a power of two, not %dx%d. "
                       "End the name in .onnx or .safetensors.",
                       size.width, size.height);
    const char *second = "training.networks_stylegan2";
    const char *source =
        gn_option_is(model, "cfg", "stylegan2") ? second : "training.networks_stylegan3";
    json_t *g = generator_arguments(model), *d = common_arguments(model, 1);
    json_object_set_new(
        d, "epilogue_kwargs",
        json_pack("{s:i}", "mbstd_group_size", (int)gn_option_int(model, "mbstd-group")));
    return gn_write_snapshot(file, source, g, second, d, err);
}
