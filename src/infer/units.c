#include "infer/units.h"

#include "data/sampler.h"

bool gn_in_trained_units(const gn_recipe *recipe, int side, const gn_image *header)
{
    const gn_values *trained = gn_recipe_values(recipe, side);
    if (!recipe->data.known)
        return header->depth == trained->depth && !header->meaning.bits;
    return trained->label_map || gn_values_share_units(trained, header->depth);
}

gn_range gn_assumed_range(const gn_recipe *recipe, int side, const gn_image *header)
{
    if (gn_in_trained_units(recipe, side, header))
        return gn_recipe_values(recipe, side)->range;
    int bits = header->meaning.bits ? header->meaning.bits : header->depth;
    return (gn_range){0, header->depth < 32 ? exp2(bits) - 1 : 0};
}

/* Grey, RGB and RGBA turn into each other. Bands have no such relation. */
bool gn_check_channels(const gn_recipe *recipe, int side, const gn_image *header, gn_error *err)
{
    int has = header->channels, wanted = recipe->feed.channels[side];
    bool has_bands = gn_image_has_bands(header);
    bool converts = wanted == 1 || wanted == 3
                        ? has == 1 || has == 3 || !has_bands
                        : wanted == 4 && !has_bands && !gn_recipe_values(recipe, side)->bands;
    return has == wanted || converts ||
           gn_fail_usage(err, "it has %d channel%s, and the network reads %d", has,
                         has > 1 ? "s" : "", wanted);
}

void gn_conform_picture(const gn_recipe *recipe, int side, gn_image *image, gn_range range)
{
    const gn_values *values = gn_recipe_values(recipe, side);
    gn_image_fill_missing(image, NULL, (float)range.black);
    gn_image_convert(image, recipe->feed.channels[side], image->depth);
    if (image->depth != values->depth || !gn_range_equal(range, values->range))
        gn_image_rescale(image, range, values);
    image->meaning = (gn_meaning){.integer = values->integer, .bands = values->bands};
}

gn_resampling gn_central_sample(const gn_feed *feed, gn_box part, const gn_values *values)
{
    gn_filter filter = values->label_map ? GN_NEAREST : feed->bicubic ? GN_BICUBIC : GN_BILINEAR;
    gn_resampling how = {
        .source = part, .width = part.width, .height = part.height, .filter = filter};
    gn_feed_resized(feed, &how.width, &how.height);
    how.window = (gn_box){.width = how.width, .height = how.height};
    if (feed->crop != GN_CROP_NONE)
        how.window = (gn_box){.left = (how.width - feed->width + 1) / 2,
                              .top = (how.height - feed->height + 1) / 2,
                              .width = feed->width,
                              .height = feed->height};
    return how;
}

gn_dtype gn_values_dtype(const gn_values *values)
{
    return values->depth == 8 ? GN_U8 : values->depth == 16 ? GN_U16 : GN_F32;
}

gn_val gn_from_units(const gn_recipe *recipe, gn_val picture, gn_range range)
{
    double scale = (recipe->high - recipe->low) / (range.white - range.black);
    return gn_affine(picture, scale, recipe->low - scale * range.black);
}

gn_val gn_to_units(const gn_recipe *recipe, gn_val picture, gn_range range)
{
    double scale = (range.white - range.black) / (recipe->high - recipe->low);
    return gn_affine(gn_cast(picture, GN_F32), scale, range.black - scale * recipe->low);
}

gn_val gn_stored_picture(const gn_recipe *recipe, gn_val picture, const gn_values *values)
{
    gn_range range = values->range;
    if (values->depth == 32)
        return gn_clamp(gn_to_units(recipe, picture, range), range.black, range.white);
    range = (gn_range){range.black + 0.5, range.white + 0.5}; /* as the cast rounds down */
    gn_val levels = gn_clamp(gn_to_units(recipe, picture, range), fmax(floor(range.black), 0),
                             fmin(floor(range.white), exp2(values->depth) - 1));
    return gn_cast(levels, gn_values_dtype(values));
}
