#include "eval/generated_set.h"

#include <string.h>

#include "base/random.h"

void gn_generated_set_add(gn_generated_set *s, const gn_recipe *recipe, gn_engine *engine,
                          int slots)
{
    *s = (gn_generated_set){recipe,
                            engine,
                            {recipe, slots, .values = gn_plain_values(8), .noise = GN_NOISE_RANDOM,
                             .untruncated = true}};
    s->translator = (gn_picture_translator){.recipe = recipe,
                                            .width = recipe->feed.width,
                                            .height = recipe->feed.height,
                                            .values = gn_plain_values(8)};
    if (recipe->uses.synthesize)
        gn_generator_add(&s->generator, engine);
    else
        gn_translator_add(&s->translator, engine);
}

static void draw_label(const gn_generated_set *s, int64_t item, float *label)
{
    uint64_t key = gn_random_key(0, "metrics.label");
    if (gn_dataset_about(s->data)->label_width == s->recipe->classes)
        gn_dataset_label(s->data, gn_random_below(key, item, s->real.count), label);
    else
        label[gn_random_below(key, item, s->recipe->classes)] = 1;
}

static bool generate(const gn_pictures *made, const int64_t *items, int count, uint8_t *pixels,
                     gn_error *err)
{
    (void)err;
    const gn_generated_set *s = made->context;
    const gn_uses *uses = &s->recipe->uses;
    size_t slots = s->generator.slots, classes = s->recipe->classes,
           size = gn_image_bytes(&made->shape);
    float *z = gn_alloc(slots * uses->z_dim, sizeof *z),
          *labels = gn_alloc(slots * classes, sizeof *z);
    uint32_t *seeds = GN_NEW(uint32_t, slots);
    uint8_t *all = gn_alloc(slots, size);
    for (int i = 0; i < count; i++) {
        seeds[i] = (uint32_t)items[i];
        gn_numpy_randn(z + i * uses->z_dim, uses->z_dim, seeds[i]);
        if (classes > 0)
            draw_label(s, items[i], labels + i * classes);
    }
    float *ws = gn_alloc(slots * uses->ws * uses->w_dim, sizeof *ws);
    gn_engine_enter(s->engine);
    gn_generator_map(&s->generator, z, labels, 1, ws);
    gn_generator_draw(&s->generator, ws, seeds, all);
    memcpy(pixels, all, count * size);
    free(ws);
    free(all);
    free(seeds);
    free(labels);
    free(z);
    return true;
}

static bool translate(const gn_pictures *made, const int64_t *items, int count, uint8_t *pixels,
                      gn_error *err)
{
    const gn_generated_set *s = made->context;
    GN_ASSERT(count == 1);
    /* The network reads the input with all its bits, though scores are taken of eight. */
    const gn_sampler *sampler = s->inputs.context;
    const gn_values *has = gn_sampler_values(sampler, 0);
    const gn_image *shape = &s->translator.source;
    gn_samples samples = gn_samples_new(sampler, 1);
    void *input = gn_alloc(gn_image_bytes(shape), 1);
    if (gn_sampler_make(sampler, items[0], &samples, 0, err)) {
        gn_values_rescale(samples.images[0], has->depth, has->range, gn_image_values(shape),
                          gn_recipe_values(s->recipe, 0), input);
        gn_engine_enter(s->engine);
        gn_translator_run(&s->translator, (uint64_t)items[0], input, pixels);
    }
    free(input);
    gn_samples_free(&samples);
    return !gn_failed(err);
}

bool gn_generated_set_open(gn_generated_set *s, const gn_dataset *data, gn_error *err)
{
    gn_feed feed = s->recipe->feed;
    bool translates = s->recipe->uses.translate != NULL;
    s->data = data;
    if ((translates && !gn_pictures_open(&s->inputs, data, feed, 0, err)) ||
        !gn_pictures_open(&s->real, data, feed, translates ? gn_feed_sides(&feed) - 1 : 0, err))
        return false;
    s->made = (gn_pictures){s->real.shape, s->inputs.count, translates ? 1 : s->generator.slots,
                            .read = translates ? translate : generate, .context = s};
    return true;
}

void gn_generated_set_close(gn_generated_set *s)
{
    gn_pictures_close(&s->inputs);
    gn_pictures_close(&s->real);
}
