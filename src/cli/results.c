#include "cli/results.h"

#include "base/log.h"

gn_image_format gn_result_format(const gn_options *options, const gn_recipe *recipe, int side)
{
    const gn_values *values = gn_recipe_values(recipe, side);
    int channels = recipe->feed.channels[side];
    if (!gn_option_given(options, "format"))
        return gn_png_holds(channels, values) ? GN_AS_PNG : GN_AS_TIFF;
    gn_image_format format = (gn_image_format)gn_option_choice(options, "format");
    if (format == GN_AS_PNG && values->depth == 32)
        gn_info("A PNG holds no %s, so %g to %g becomes 0 to 65535.", gn_values_type_name(values),
                values->range.black, values->range.white);
    if (format == GN_AS_PNG && gn_png_strips(channels, values) > 1)
        gn_info("A PNG holds no %d bands, so they lie side by side in grey.", channels);
    return format;
}
