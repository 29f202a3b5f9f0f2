#include "infer/class_scorer.h"

#include "infer/units.h"

static void build(gn_scope *scope, const void *user)
{
    const gn_recipe *recipe = ((const gn_class_scorer *)user)->recipe;
    gn_val logits = recipe->uses.classify(scope, recipe, gn_real(scope, recipe, "real", 0));
    gn_output(scope, "classify/probabilities", gn_softmax(gn_cast(logits, GN_F32), GN_CHANNELS));
}

void gn_class_scorer_add(gn_class_scorer *s, gn_engine *engine)
{
    const gn_feed *feed = &s->recipe->feed;
    s->engine = engine;
    s->shape = (gn_image){.width = feed->width,
                          .height = feed->height,
                          .channels = feed->channels[0],
                          .depth = gn_recipe_values(s->recipe, 0)->depth};
    s->routine = gn_engine_add(
        engine,
        (gn_routine){.name = "classify", .build = build, .user = s, .split = {s->slots, s->slots}});
}

void gn_class_scorer_crop(const gn_class_scorer *s, const gn_image *picture, void *crop)
{
    gn_feed feed = s->recipe->feed;
    feed.crop = GN_CROP_CENTER;
    gn_resampling how =
        gn_central_sample(&feed, gn_image_box(picture), gn_recipe_values(s->recipe, 0));
    gn_image_resample(picture, &how, crop);
}

gn_image gn_class_scorer_shrink(const gn_class_scorer *s, const gn_image *picture)
{
    gn_feed feed = s->recipe->feed;
    int side = feed.load_width; /* which a second resizing leaves alone */
    if (feed.resize != GN_RESIZE_SHORTER || GN_MAX(feed.width, feed.height) > side)
        return gn_image_crop(picture, gn_image_box(picture));
    feed.crop = GN_CROP_CENTER;
    gn_resampling how =
        gn_central_sample(&feed, gn_image_box(picture), gn_recipe_values(s->recipe, 0));
    how.window = (gn_box){.left = how.window.left - (side - feed.width + 1) / 2,
                          .top = how.window.top - (side - feed.height + 1) / 2,
                          .width = side,
                          .height = side};
    gn_image square = gn_image_new(side, side, picture->channels, picture->depth);
    gn_image_resample(picture, &how, square.pixels);
    return square;
}

bool gn_class_scorer_run(const gn_class_scorer *s, const void *crops, int count,
                         float *probabilities)
{
    gn_engine_put(s->engine, gn_picture_port(0).s, crops);
    gn_engine_run(s->engine, s->routine);
    gn_engine_get(s->engine, "classify/probabilities", probabilities);
    bool finite = true;
    for (int64_t i = 0; i < (int64_t)count * s->recipe->classes; i++)
        finite &= isfinite(probabilities[i]) != 0;
    return finite;
}
