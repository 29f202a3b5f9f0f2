#include "infer/translator.h"

#include "infer/generator.h"

gn_size gn_translatable_size(const gn_recipe *recipe, gn_size size)
{
    return (gn_size){recipe->uses.nearest_side(recipe, size.width),
                     recipe->uses.nearest_side(recipe, size.height)};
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
    gn_type type = {gn_nhwc(1, t->height, t->width, t->source.channels),
                    t->depth == 8 ? GN_U8 : GN_U16};
    double white = t->depth == 8 ? 255 : 65535;
    gn_val picture = gn_affine(gn_input(scope, "translator/source", type),
                               (recipe->high - recipe->low) / white, recipe->low);
    picture = gn_translation_of(scope, recipe, picture, t->mode);
    if (t->checked)
        gn_output_non_finite(scope, "translator/faults", picture);
    gn_output(scope, "translator/result", gn_picture_levels(recipe, picture, type.dtype));
}

void gn_translator_add(gn_picture_translator *t, gn_engine *engine)
{
    const int *channels = t->recipe->feed.channels;
    t->engine = engine;
    t->source = t->result = (gn_image){.width = t->width, .height = t->height, .depth = t->depth};
    t->source.channels = channels[t->mode.backwards];
    t->result.channels = channels[!t->mode.backwards];
    t->routine =
        gn_engine_add(engine, (gn_routine){.name = "translate", .build = build, .user = t});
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
