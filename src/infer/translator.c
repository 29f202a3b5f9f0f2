#include "infer/translator.h"

#include <string.h>

#include "infer/generator.h"
#include "infer/units.h"

gn_size gn_translatable_size(const gn_recipe *recipe, gn_size size)
{
    return (gn_size){recipe->uses.nearest_side(recipe, size.width),
                     recipe->uses.nearest_side(recipe, size.height)};
}

static int covering_side(const gn_recipe *recipe, int side)
{
    int wish = side;
    while (recipe->uses.nearest_side(recipe, wish) < side && wish < 2 * GN_IMAGE_MAX_SIDE)
        wish++;
    return recipe->uses.nearest_side(recipe, wish);
}

gn_size gn_padded_size(const gn_recipe *recipe, gn_size size)
{
    return (gn_size){covering_side(recipe, size.width), covering_side(recipe, size.height)};
}

gn_val gn_translation_of(gn_scope *scope, const gn_recipe *recipe, gn_val picture,
                         gn_translate_mode mode)
{
    if (mode.backwards && !recipe->uses.both_ways)
        return gn_graph_refuse(picture.graph, "a %s network goes only the way that it was trained.",
                               recipe->name);
    gn_size size = {(int)gn_dim(picture, GN_W), (int)gn_dim(picture, GN_H)};
    gn_size near = gn_translatable_size(recipe, size);
    if (near.width != size.width || near.height != size.height)
        return gn_graph_refuse(
            picture.graph, "the network cannot take %dx%d. The nearest size that works is %dx%d.",
            size.width, size.height, near.width, near.height);
    return recipe->uses.translate(scope, recipe, picture, mode.backwards, mode.eval);
}

static void build(gn_scope *scope, const void *user)
{
    const gn_picture_translator *t = user;
    const gn_recipe *recipe = t->recipe;
    const gn_values *from = gn_recipe_values(recipe, t->mode.backwards);
    gn_type type = {gn_nhwc(1, t->height, t->width, t->source.channels), gn_values_dtype(from)};
    gn_val picture = gn_from_units(recipe, gn_input(scope, "translator/source", type), from->range);
    picture = gn_translation_of(scope, recipe, picture, t->mode);
    if (t->checked)
        gn_output_non_finite(scope, "translator/faults", picture);
    gn_output(scope, "translator/result", gn_stored_picture(recipe, picture, &t->values));
}

void gn_translator_add(gn_picture_translator *t, gn_engine *engine)
{
    const int *channels = t->recipe->feed.channels;
    t->engine = engine;
    t->source = t->result = (gn_image){.width = t->width, .height = t->height};
    t->source.depth = gn_recipe_values(t->recipe, t->mode.backwards)->depth;
    t->result.depth = t->values.depth;
    t->source.channels = channels[t->mode.backwards];
    t->result.channels = channels[!t->mode.backwards];
    t->routine = gn_engine_add(engine, (gn_routine){.name = "translate",
                                                    .build = build,
                                                    .user = t,
                                                    .split = gn_engine_split(engine, 1, 0)});
}

bool gn_translator_run(const gn_picture_translator *t, uint64_t seed, const void *source,
                       void *result)
{
    gn_seed_draws(t->engine, 1, (uint32_t[]){0}); /* the same on every rank */
    gn_engine_set_progress(t->engine, seed, (gn_progress_point){0}, 0);
    gn_engine_put(t->engine, "translator/source", source);
    gn_engine_run(t->engine, t->routine);
    gn_engine_get(t->engine, "translator/result", result);
    return !t->checked || gn_all_were_finite(t->engine, "translator/faults", 1);
}

/* 0 1 2 1 0 1 2 ... for a side of 3. */
static int mirrored(int at, int side)
{
    int period = GN_MAX(2 * side - 2, 1);
    return GN_MIN(at % period, period - at % period);
}

/* A mirror image keeps the picture's statistics, which its normalisation depends on. */
static gn_image padded(const gn_image *image, int width, int height)
{
    gn_image whole = gn_image_new(width, height, image->channels, image->depth);
    for (int y = 0; y < height; y++) {
        int row = mirrored(y, image->height);
        memcpy(gn_image_at(&whole, 0, y), gn_image_at(image, 0, row), gn_row_bytes(image));
        for (int x = image->width; x < width; x++)
            memcpy(gn_image_at(&whole, x, y), gn_image_at(image, mirrored(x, image->width), row),
                   gn_pixel_bytes(image));
    }
    return whole;
}

bool gn_translator_apply(const gn_picture_translator *t, uint64_t seed, const gn_image *source,
                         gn_image *result)
{
    GN_ASSERT(source->width <= t->width && source->height <= t->height);
    gn_image in = padded(source, t->width, t->height);
    gn_image out = gn_image_new(t->width, t->height, t->result.channels, t->result.depth);
    bool finite = gn_translator_run(t, seed, in.pixels, out.pixels);
    gn_image_free(&in);
    *result = gn_image_crop(&out, gn_image_box(source));
    gn_image_free(&out);
    return finite;
}
