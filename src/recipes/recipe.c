#include "recipes/recipe.h"

#include <string.h>

#include "recipes/families.h"

const gn_option gn_recipe_options[] = {
    {"cfg", GN_CHOICE, NULL, "the model; with it, --help lists that model's flags too",
     .values = gn_family_names + 1, .aliases = GN_CFG_ALIASES, .required = true},
    {"batch", GN_INT, "32", "images per pass, over all ranks", 1, 1 << 20,
     .aliases = "batch-size|batchSize", .changeable = true},
    {"resolution", GN_SIZE, "256", "of the pictures; the data's, where that decides it", 1, 16384,
     .aliases = "crop-size|cropSize|image-size"},
    {"channels", GN_INT, "3", "of the pictures; the data's, where that decides it", 1, 4096},
    {"classes", GN_INT, "0", "width of the labels; the data's, where that decides it", 0, 1 << 20,
     .aliases = "nClasses"},
    {"depth", GN_CHOICE, "8", "bits of generated pictures; 16 for data deeper than 8",
     .values = "8|16"},
    {"seed", GN_INT, "0", "of the weights, the draws and the order of the data", 0, 4294967295.0,
     .aliases = "manualSeed"},
    {"factored", GN_SWITCH, "true",
     "keep a large gradient as its two factors, if those are smaller", .changeable = true},
    {0},
};

bool gn_recipe_declare(gn_options *options, const char *cfg, gn_error *err)
{
    gn_options_add(options, gn_recipe_options);
    if (!cfg)
        return true;
    if (!gn_option_set(options, "cfg", cfg, err))
        return false;
    const gn_family *family = gn_family_named(gn_option_text(options, "cfg"));
    if (!family)
        return gn_fail_usage(err, "this build has no --cfg=%s.", cfg);
    for (size_t i = 0; i < GN_COUNT(family->options); i++)
        gn_options_add(options, family->options[i]);
    return true;
}

gn_feed gn_recipe_wants(const gn_options *options)
{
    gn_feed feed = {0};
    gn_family_named(gn_option_text(options, "cfg"))->wants(options, &feed);
    return feed;
}

gn_recipe *gn_recipe_new(gn_options *options, const gn_data_facts *data, gn_error *err)
{
    const gn_family *family = gn_family_named(gn_option_text(options, "cfg"));
    gn_recipe *recipe = GN_NEW(gn_recipe, 1);
    *recipe = (gn_recipe){.name = family->name,
                          .data = data ? *data : (gn_data_facts){0},
                          .feed = gn_recipe_wants(options),
                          .low = -1,
                          .high = 1,
                          .psi = 1,
                          .batch = gn_option_int(options, "batch"),
                          .gpu_precision = GN_TF32,
                          .factors = gn_option_on(options, "factored")};
    json_incref(recipe->data.class_names);
    gn_values *values = recipe->data.values;
    if (!recipe->data.known)
        values[0] = values[1] = gn_plain_values(gn_option_is(options, "depth", "16") ? 16 : 8);
    if (values[0].depth > 8 || values[1].depth > 8)
        gn_option_suggest(options, "depth", "16");
    if (family->configure(recipe, options, err) && gn_recipe_check(recipe, err))
        return recipe;
    gn_recipe_free(recipe);
    return NULL;
}

void gn_recipe_free(gn_recipe *recipe)
{
    if (!recipe)
        return;
    json_decref(recipe->data.class_names);
    free(recipe->model);
    free(recipe);
}

void gn_recipe_train_in_bf16(gn_recipe *recipe)
{
    const gn_values *values = recipe->data.values;
    if (values[0].depth <= 8 && values[1].depth <= 8)
        recipe->gpu_precision = GN_MIXED_BF16;
    recipe->used_in_tf32 = true;
}

bool gn_phase_due(const gn_phase *phase, int64_t step)
{
    return !phase->due || phase->due(step);
}

static int64_t count_batches(const gn_recipe *recipe, bool all)
{
    int64_t draws = 0;
    for (const gn_phase *phase = recipe->phases; phase->name; phase++)
        if (phase->takes_data && (all || !phase->uncounted) && gn_phase_due(phase, 0))
            draws += GN_MAX(phase->passes, 1);
    return draws;
}

int64_t gn_batches_per_step(const gn_recipe *recipe)
{
    return count_batches(recipe, true);
}

int64_t gn_images_per_step(const gn_recipe *recipe)
{
    return count_batches(recipe, false) * recipe->batch;
}

bool gn_option_from_data(const gn_recipe *recipe, gn_options *options, const char *name, int value,
                         gn_error *err)
{
    if (value <= 0)
        return true;
    if (gn_option_given(options, name) && gn_option_int(options, name) != value)
        return gn_fail_usage(err,
                             "--%s=%s, but %s has %d. Leave the flag out, or pack the data to "
                             "match.",
                             name, gn_option_text(options, name), recipe->data.path, value);
    gn_option_suggest(options, name, "%d", value);
    return true;
}

gn_text gn_picture_port(int side)
{
    return gn_textf("picture%d", side);
}

gn_text gn_drawn_label_port(const char *phase)
{
    return gn_textf("%s/label", phase);
}

gn_type gn_picture_type(const gn_recipe *recipe, int side)
{
    const gn_feed *feed = &recipe->feed;
    int depth = gn_recipe_values(recipe, side)->depth;
    return (gn_type){gn_nhwc(1, feed->height, feed->width, feed->channels[side]), depth == 8 ? GN_U8
                                                                                  : depth == 16
                                                                                      ? GN_U16
                                                                                      : GN_F32};
}

gn_val gn_real(gn_scope *scope, const gn_recipe *recipe, const char *name, int side)
{
    gn_val stored = gn_input(scope, gn_picture_port(side).s, gn_picture_type(recipe, side));
    gn_range range = gn_recipe_values(recipe, side)->range;
    double scale = (recipe->high - recipe->low) / (range.white - range.black);
    return gn_named(scope, name, gn_affine(stored, scale, recipe->low - scale * range.black));
}

static gn_val label_from(gn_scope *scope, const gn_recipe *recipe, const char *name,
                         const char *port)
{
    if (recipe->classes == 0)
        return GN_NONE;
    return gn_named(scope, name,
                    gn_input(scope, port, (gn_type){gn_nhwc(1, 1, 1, recipe->classes), GN_F32}));
}

gn_val gn_real_label(gn_scope *scope, const gn_recipe *recipe, const char *name)
{
    return label_from(scope, recipe, name, GN_PORT_LABEL);
}

gn_val gn_drawn_label(gn_scope *scope, const gn_recipe *recipe, const char *name)
{
    return label_from(scope, recipe, name, gn_drawn_label_port(scope->spec.name).s);
}

gn_val gn_loss_scale(gn_scope *scope, const gn_recipe *recipe)
{
    if (recipe->loss_scale > 0)
        return gn_constant(scope->graph, recipe->loss_scale);
    /* Declared in every precision, so that a run can change its precision. */
    gn_val adaptive = gn_buffer(gn_net_of(scope, ""), GN_LOSS_SCALE, GN_NO_DIMS, GN_FILLED(4096));
    return gn_half_type(scope) == GN_F16 ? adaptive : gn_constant(scope->graph, 1);
}

static double phase_weight(const gn_recipe *recipe, const char *name)
{
    for (const gn_phase *phase = recipe->phases; phase->name; phase++)
        if (strcmp(phase->name, name) == 0 && phase->weight > 0)
            return phase->weight;
    return 1;
}

/* The weight enters before the backward pass, where it keeps small gradients above fp16's least. */
void gn_add_loss(gn_scope *scope, const gn_recipe *recipe, gn_val term)
{
    gn_minimize(scope, term,
                gn_mul_const(gn_loss_scale(scope, recipe), phase_weight(recipe, scope->spec.name)));
}
