/* network.c: opening a network, and readying its engine. */
#include "library/network.h"

#include <omp.h>

#include "cluster/launch.h"
#include "infer/tiles.h"

const gn_values gn_picture_types[] = {
    [GANGLION_UINT8] = {.depth = 8},
    [GANGLION_UINT16] = {.depth = 16},
    [GANGLION_INT8] = {.depth = 32, .integer = GN_INT8},
    [GANGLION_INT16] = {.depth = 32, .integer = GN_INT16},
    [GANGLION_INT32] = {.depth = 32, .integer = GN_INT32},
    [GANGLION_UINT32] = {.depth = 32, .integer = GN_UINT32},
    [GANGLION_FLOAT32] = {.depth = 32},
};

static ganglion_type type_of(int depth, gn_integer integer)
{
    ganglion_type type = GANGLION_UINT8;
    while (type < GANGLION_FLOAT32 &&
           (gn_picture_types[type].depth != depth || gn_picture_types[type].integer != integer))
        type++;
    return type;
}

ganglion_picture gn_picture_for(const ganglion_network *network, const gn_image *image)
{
    ganglion_values values = network->info.input;
    values.type = type_of(image->depth, GN_NOT_INTEGER);
    return (ganglion_picture){
        .width = image->width, .height = image->height, .values = values, .pixels = image->pixels};
}

static ganglion_values values_of(const gn_recipe *recipe, int side)
{
    const gn_values *values = gn_recipe_values(recipe, side);
    return (ganglion_values){.channels = recipe->feed.channels[side],
                             .type = type_of(values->depth, values->integer),
                             .black = values->range.black,
                             .white = values->range.white};
}

/* Describes the model, and sets up the routines that it may run. */
static void take_model(ganglion_network *n)
{
    const gn_recipe *recipe = n->model->recipe;
    const gn_uses *uses = &recipe->uses;
    const ganglion_settings *settings = &n->settings;
    int slots = GN_MAX(settings->batch, 1);
    n->info = (ganglion_info){.model = recipe->name,
                              .width = recipe->feed.width,
                              .height = recipe->feed.height,
                              .classes = recipe->classes,
                              .z_dim = uses->z_dim,
                              .w_dim = uses->w_dim,
                              .layers = uses->ws};
    if (uses->synthesize) {
        const gn_noise_mode noises[] = {gn_usual_noise(recipe), GN_NOISE_CONST, GN_NOISE_RANDOM,
                                        GN_NOISE_NONE};
        n->info.kind = GANGLION_GENERATOR;
        n->info.output = values_of(recipe, 0);
        n->info.trunc = (float)recipe->psi;
        n->generator = (gn_generator){.recipe = recipe,
                                      .slots = slots,
                                      .values = *gn_recipe_values(recipe, 0),
                                      .noise = noises[settings->noise_mode],
                                      .checked = true};
    } else if (uses->translate) {
        bool backwards =
            settings->direction == GANGLION_AS_TRAINED
                ? n->model->only_backwards
                : settings->direction == (recipe->feed.swap ? GANGLION_A_TO_B : GANGLION_B_TO_A);
        n->info.kind = GANGLION_TRANSLATOR;
        n->info.input = values_of(recipe, backwards);
        n->info.output = values_of(recipe, !backwards);
        n->translator = (gn_picture_translator){.recipe = recipe,
                                                .mode = {backwards, settings->eval},
                                                .values = *gn_recipe_values(recipe, !backwards),
                                                .checked = true};
    } else {
        n->info.kind = GANGLION_CLASSIFIER;
        n->info.input = values_of(recipe, 0);
        n->scorer = (gn_class_scorer){.recipe = recipe, .slots = slots};
    }
}

ganglion_network *gn_network_of(gn_saved_model *model, const ganglion_settings *settings)
{
    ganglion_network *network = GN_NEW(ganglion_network, 1);
    *network = (ganglion_network){.model = model, .settings = *settings};
    take_model(network);
    return network;
}

static gn_device_spec device_spec(ganglion_network *n)
{
    static const gn_device_kind kinds[] = {GN_DEVICE_AUTO, GN_DEVICE_CUDA, GN_DEVICE_CPU};
    static const gn_precision precisions[] = {GN_FP32, GN_FP32, GN_TF32, GN_MIXED_F16,
                                              GN_MIXED_BF16};
    const ganglion_settings *settings = &n->settings;
    int usual = GN_MIN(omp_get_max_threads(), gn_launch_cores(&n->comm));
    return (gn_device_spec){.kind = kinds[settings->device],
                            .precision = precisions[settings->precision],
                            .precision_chosen = settings->precision != GANGLION_OWN_PRECISION,
                            .memory_bytes = settings->memory,
                            .threads = settings->threads > 0 ? settings->threads : usual};
}

bool gn_network_open(ganglion_network *n, const char *path, gn_error *err)
{
    n->comm = GN_COMM_ALONE;
    n->model = gn_saved_model_read(&n->comm, path, err);
    if (!n->model)
        return false;
    const gn_recipe *recipe = n->model->recipe;
    if (!recipe->uses.synthesize && !recipe->uses.translate && !recipe->uses.classify)
        return gn_fail(err, "%s is a %s network, which has no use outside training.", path,
                       recipe->name);
    take_model(n);
    if (n->translator.mode.backwards && !recipe->uses.both_ways)
        return gn_fail_usage(err, "a %s network goes only the way that it was trained.",
                             recipe->name);
    return gn_saved_model_place(n->model, &n->comm, device_spec(n), false, err);
}

void gn_network_release(ganglion_network *network)
{
    if (network->hosted)
        gn_saved_model_close(network->model);
}

/* Shapes are static, so a translator has a program for one size at a time. */
bool gn_network_prepare(ganglion_network *n, gn_size size, gn_error *err)
{
    gn_saved_model *model = n->model;
    gn_picture_translator *translator = &n->translator;
    if (n->info.kind == GANGLION_TRANSLATOR) {
        size = gn_padded_size(model->recipe, size);
        n->ready &= size.width == translator->width && size.height == translator->height;
        translator->width = size.width;
        translator->height = size.height;
    }
    if (n->ready)
        return true;
    if (n->info.kind == GANGLION_TRANSLATOR)
        return n->ready = gn_translator_start(translator, model, n->bands, err);
    gn_saved_model_reset(model);
    if (n->info.kind == GANGLION_GENERATOR)
        gn_generator_add(&n->generator, model->engine);
    else
        gn_class_scorer_add(&n->scorer, model->engine);
    n->ready = gn_saved_model_start(model, err);
    if (n->ready && n->info.kind == GANGLION_GENERATOR)
        gn_generator_pose(&n->generator, 0, 0, 0);
    return n->ready;
}
