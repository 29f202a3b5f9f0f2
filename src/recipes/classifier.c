/* The classifiers: cross-entropy, and SGD on the schedule of imagenet-multiGPU.torch. */
#include "models/classifier.h"

#include <string.h>

#include "recipes/families.h"

enum { MOST_CHANNELS = 16, USUAL_CROP = 224, USUAL_LOAD = 256 };

typedef struct {
    gn_classifier net;
    float mean[MOST_CHANNELS], deviation[MOST_CHANNELS];
    int64_t epoch_steps, first_epoch;
    gn_rates rates; /* a rate of 0 stands for the table */
} settings;

static const gn_option flags[] = {
    {"batch", GN_INT, "128", "images per step, over all ranks", 1, 1 << 20,
     .aliases = "batch-size|batchSize", .changeable = true},
    {"resolution", GN_SIZE, "224", "of the crops", 1, 16384, .aliases = "crop-size|cropSize",
     .shapes = true},
    {"imageSize", GN_INT, NULL, "shorter side before the crop; default 256/224 of --resolution", 1,
     32768, .aliases = "image-size|load-size"},
    {"channels", GN_INT, "3", "of the pictures; by default the data's", 1, MOST_CHANNELS},
    {"classes", GN_INT, "1000", "the data's, where there is data", 2, 1 << 20,
     .aliases = "nClasses"},
    {"width", GN_INT, "64", "scales the channels of every convolution; 64 is the paper's", 1, 4096,
     .shapes = true},
    {"hidden", GN_INT, "4096", "units of the hidden layers of AlexNet, OverFeat and VGG", 1,
     1 << 20, .shapes = true},
    {"wInit", GN_CHOICE, "none", "how kernels start", .values = "none|xavier|kaiming"},
    {"mean", GN_TEXT, NULL, "of each channel, in [0, 1]; default: measured", .values = "X,X,X"},
    {"std", GN_TEXT, NULL, "deviation of each channel; likewise", .values = "X,X,X"},
    {"no-flip", GN_SWITCH, "0", "never flip left and right", .changeable = true},
    {"nEpochs", GN_INT, "55", "length of the run", 1, 1e6, .changeable = true},
    {"epochSize", GN_INT, "10000", "steps in an epoch", 1, 1e6},
    {"epochNumber", GN_INT, "1", "the number of the first epoch", 1, 1e6},
    {"LR", GN_REAL, "0", "a constant learning rate; 0 follows the schedule", .aliases = "lr",
     .changeable = true},
    {"momentum", GN_REAL, "0.9", "of SGD", 0, 1, .changeable = true},
    {"weightDecay", GN_REAL, "0.0005", "with --LR; the schedule has its own", .changeable = true},
    {0},
};

static const settings *settings_of(const gn_recipe *recipe)
{
    return recipe->model;
}

static gn_val normalized(const gn_recipe *recipe, gn_val picture)
{
    gn_shape row = gn_nhwc(1, 1, 1, gn_dim(picture, GN_C));
    gn_val centred = gn_sub(picture, gn_table(picture.graph, row, settings_of(recipe)->mean));
    return gn_div(centred, gn_table(picture.graph, row, settings_of(recipe)->deviation));
}

static gn_val classify(gn_scope *scope, const gn_recipe *recipe, gn_val picture)
{
    return gn_classify(gn_net_of(scope, "C"), &settings_of(recipe)->net,
                       normalized(recipe, picture), GN_RUNNING);
}

static gn_val batch_loss(gn_scope *scope, const gn_recipe *recipe, gn_statistics statistics)
{
    gn_val images =
        gn_named(scope, "images", normalized(recipe, gn_real(scope, recipe, "real", 0)));
    gn_val logits =
        gn_classify(gn_net_of(scope, "C"), &settings_of(recipe)->net, images, statistics);
    gn_show(scope, "logits", logits, 2);

    gn_val numbers = gn_iota(logits.graph, GN_C, recipe->classes);
    gn_val label = gn_sum(gn_mul(gn_real_label(scope, recipe, "one_hot"), numbers), GN_CHANNELS);
    gn_val wanted = gn_equal(numbers, gn_named(scope, "labels", label));
    gn_val own = gn_sum(gn_mul(logits, wanted), GN_CHANNELS);
    gn_report_mean(scope, "train_top1", gn_equal(own, gn_largest(logits, GN_CHANNELS)));
    return gn_cross_entropy(logits, wanted);
}

static void c_main(gn_scope *scope, const gn_recipe *recipe)
{
    gn_add_loss(scope, recipe, batch_loss(scope, recipe, GN_BATCH_TRACKED));
}

static void probe_classify(gn_scope *scope, const gn_recipe *recipe)
{
    gn_add_loss(scope, recipe, batch_loss(scope, recipe, GN_RUNNING));
}

/* The velocity starts again from 0 with each row of the table. */
static gn_rates schedule(const gn_recipe *recipe, gn_progress_point at)
{
    static const struct {
        int64_t from_epoch;
        double rate, decay;
    } table[] = {{53, 1e-4, 0}, {44, 5e-4, 0}, {30, 1e-3, 0}, {19, 5e-3, 5e-4}, {1, 1e-2, 5e-4}};
    const settings *s = settings_of(recipe);
    if (s->rates.rate > 0)
        return s->rates;
    int64_t step = at.step + (s->first_epoch - 1) * s->epoch_steps, row = 0;
    while (step < (table[row].from_epoch - 1) * s->epoch_steps)
        row++;
    bool begins = step == (table[row].from_epoch - 1) * s->epoch_steps;
    return (gn_rates){table[row].rate, begins ? 0 : s->rates.momentum, table[row].decay};
}

/* Configuring. */

static void wants(const gn_options *options, gn_feed *feed)
{
    *feed = (gn_feed){.labels = true,
                      .validates = true,
                      .order = GN_ORDER_BALANCED,
                      .flip = gn_option_on(options, "no-flip") ? GN_FLIP_NEVER : GN_FLIP_RANDOM,
                      .resize = GN_RESIZE_SHORTER,
                      .crop = GN_CROP_INNER};
}

static bool take_size(gn_recipe *recipe, gn_options *options, const gn_classifier *net,
                      gn_error *err)
{
    gn_size size = gn_option_size(options, "resolution");
    int least = net->architecture->least_side, shorter = GN_MIN(size.width, size.height);
    if (shorter < least)
        return gn_fail_usage(err,
                             "%s leaves nothing of %dx%d. The nearest size that works is "
                             "--resolution=%dx%d.",
                             recipe->name, size.width, size.height, GN_MAX(size.width, least),
                             GN_MAX(size.height, least));
    gn_option_suggest(options, "imageSize", "%d", shorter * USUAL_LOAD / USUAL_CROP);
    if (recipe->data.channels[0] > 0 && recipe->data.channels[0] <= MOST_CHANNELS)
        gn_option_suggest(options, "channels", "%d", recipe->data.channels[0]);
    gn_feed *feed = &recipe->feed;
    feed->width = size.width;
    feed->height = size.height;
    feed->load_width = (int)gn_option_int(options, "imageSize");
    feed->channels[0] = (int)gn_option_int(options, "channels");
    if (feed->load_width < shorter)
        return gn_fail_usage(err,
                             "--imageSize=%d leaves no room for a crop of %dx%d. Raise it, or "
                             "lower --resolution.",
                             feed->load_width, size.width, size.height);
    return true;
}

static bool take_network(gn_recipe *recipe, gn_options *options, gn_classifier *net, gn_error *err)
{
    const gn_data_facts *data = &recipe->data;
    if (data->items > 0 && data->classes < 2)
        return gn_fail_usage(err,
                             "a classifier needs two classes or more, and %s has %d. Pack it with "
                             "--labels=folders, a folder for each class.",
                             data->path, data->classes);
    if (!gn_option_from_data(recipe, options, "classes", data->classes, err))
        return false;
    net->architecture = gn_architecture_named(recipe->name);
    net->width = gn_option_int(options, "width");
    net->hidden = gn_option_int(options, "hidden");
    net->classes = recipe->classes = (int)gn_option_int(options, "classes");
    net->kernel_variance = gn_option_choice(options, "wInit");
    return take_size(recipe, options, net, err);
}

/* Reads a flag that has a number for each channel, or one for all. `usual` is its default. */
static bool take_numbers(gn_options *options, const char *name, const double *usual, int count,
                         float *numbers, gn_error *err)
{
    gn_text list = {0};
    for (int c = 0; c < count; c++)
        list = gn_textf("%s%s%.4g", list.s, c > 0 ? "," : "", usual[c]);
    gn_option_suggest(options, name, "%s", list.s);

    const char *text = gn_option_text(options, name), *rest = text;
    for (int c = 0; c < count; c++) {
        char *end = NULL;
        numbers[c] = strtof(rest, &end);
        bool more = c + 1 < count && strchr(text, ',');
        if (end == rest || !isfinite(numbers[c]) || *end != (more ? ',' : '\0'))
            return gn_fail_usage(err, "--%s takes one number, or %d with commas, not '%s'.", name,
                                 count, text);
        rest = more ? end + 1 : rest;
    }
    return true;
}

/* Without data, as for imported weights, colours are taken to be ImageNet's. */
static bool take_normalization(const gn_recipe *recipe, gn_options *options, settings *s,
                               gn_error *err)
{
    int channels = recipe->feed.channels[0];
    double mean[MOST_CHANNELS] = {0.485, 0.456, 0.406};
    double deviation[MOST_CHANNELS] = {0.229, 0.224, 0.225};
    bool given = gn_option_given(options, "mean") && gn_option_given(options, "std");
    if (!given && recipe->data.measure && !recipe->data.measure(recipe, mean, deviation, err))
        return false;
    for (int c = 0; c < channels; c++)
        deviation[c] = deviation[c] > 1e-4 ? deviation[c] : 1;
    if (!take_numbers(options, "mean", mean, channels, s->mean, err) ||
        !take_numbers(options, "std", deviation, channels, s->deviation, err))
        return false;
    for (int c = 0; c < channels; c++)
        if (s->deviation[c] <= 0)
            return gn_fail_usage(err, "--std takes numbers above 0, not '%s'.",
                                 gn_option_text(options, "std"));
    return true;
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    settings *s = recipe->model = GN_NEW(settings, 1);
    recipe->low = 0;
    if (!take_network(recipe, options, &s->net, err) ||
        !take_normalization(recipe, options, s, err))
        return false;
    s->epoch_steps = gn_option_int(options, "epochSize");
    s->first_epoch = gn_option_int(options, "epochNumber");
    s->rates = (gn_rates){gn_option_real(options, "LR"), gn_option_real(options, "momentum"),
                          gn_option_real(options, "weightDecay")};
    recipe->phases[0] = (gn_phase){"c_main", c_main, {"C"}, .takes_data = true};
    recipe->probes[0] = (gn_phase){"classify", probe_classify};
    recipe->optimizers[0] = (gn_optimizer){"C", GN_SGD, .schedule = schedule};
    recipe->uses.classify = classify;
    recipe->steps = gn_option_int(options, "nEpochs") * s->epoch_steps;
    recipe->length = recipe->steps * recipe->batch;
    gn_recipe_train_in_bf16(recipe);
    return true;
}

static const gn_typical_run typical[] = {
    {"--classes=1000", 1, true},
    {0},
};

#define FAMILY(id, cfg)                                                                            \
    const gn_family gn_##id##_family = {.name = (cfg),                                             \
                                        .options = {flags},                                        \
                                        .wants = wants,                                            \
                                        .configure = configure,                                    \
                                        .typical = typical};
GN_CLASSIFIER_FAMILIES(FAMILY)
