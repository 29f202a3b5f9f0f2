#include "recipes/translation.h"

enum { USUAL_SIDE = 256, USUAL_LOAD = 286 };

const gn_option gn_translation_options[] = {
    {"batch", GN_INT, "1", "images per step, over all ranks", 1, 1 << 20, .aliases = "batch-size",
     .changeable = true},
    {"load-size", GN_SIZE, NULL, "size before the crop; default 286/256 of --resolution", 1, 32768},
    {"preprocess", GN_CHOICE, "resize_and_crop", "how a picture becomes a sample",
     .values = GN_PREPROCESSING},
    {"direction", GN_CHOICE, "AtoB", "BtoA swaps the two domains", .values = "AtoB|BtoA"},
    {"no-flip", GN_SWITCH, "0", "never flip left and right", .changeable = true},
    {"serial-batches", GN_SWITCH, "0", "take the pictures in order", .changeable = true},
    {"max-dataset-size", GN_INT, NULL, "use the first N pictures of each domain", 1},
    {"input-nc", GN_INT, NULL, "channels that G reads; default --channels, or the data's", 1, 4096},
    {"output-nc", GN_INT, NULL, "channels that G makes; likewise", 1, 4096},
    {"netD", GN_CHOICE, "basic", "the discriminator", .values = "basic|n_layers|pixel",
     .shapes = true},
    {"n-layers-D", GN_INT, "3", "halvings of --netD=n_layers", 1, 12, .shapes = true},
    {"ngf", GN_INT, "64", "channels of G's first layer", 1, 4096, .shapes = true},
    {"ndf", GN_INT, "64", "channels of D's first layer", 1, 4096, .shapes = true},
    {"init-type", GN_CHOICE, "normal", "how kernels start",
     .values = "normal|xavier|kaiming|orthogonal"},
    {"init-gain", GN_REAL, "0.02", "their scale"},
    {"lambda-gp", GN_REAL, "10", "weight of the gradient penalty of --gan-mode=wgangp",
     .changeable = true},
    {"lr", GN_REAL, "0.0002", "Adam's first learning rate", .changeable = true},
    {"beta1", GN_REAL, "0.5", "Adam's momentum", 0, 0.9999, .changeable = true},
    {"lr-policy", GN_CHOICE, "linear", "the rate's schedule",
     .values = "linear|step|cosine|plateau", .changeable = true},
    {"lr-decay-iters", GN_INT, "50", "epochs between the cuts of --lr-policy=step", 1,
     .changeable = true},
    {"n-epochs", GN_INT, "100", "epochs at the first rate", 0, 1e6, .changeable = true},
    {"n-epochs-decay", GN_INT, "100", "epochs after those", 0, 1e6, .changeable = true},
    {"epoch-count", GN_INT, "1", "the number of the first epoch", 0, 1e6},
    {0},
};

/* Networks and losses. */

static const gn_translation *settings_of(const gn_recipe *recipe)
{
    return recipe->model;
}

gn_val gn_translation_generate(gn_scope *scope, const gn_recipe *recipe, const char *network,
                               gn_val picture, int to, gn_statistics statistics)
{
    return gn_translate(gn_net_of(scope, network), &settings_of(recipe)->nets, picture,
                        recipe->feed.channels[to], statistics);
}

gn_val gn_translation_discriminate(gn_scope *scope, const gn_recipe *recipe, const char *network,
                                   gn_val picture)
{
    return gn_patch_discriminator(gn_net_of(scope, network), &settings_of(recipe)->nets, picture,
                                  GN_BATCH_TRACKED);
}

static gn_val reported(gn_scope *scope, const char *name, gn_val term)
{
    if (name)
        gn_report_mean(scope, name, term);
    return term;
}

gn_val gn_adversarial_loss(gn_scope *scope, const gn_recipe *recipe, const char *name,
                           gn_val logits, bool real)
{
    gn_val loss = real ? gn_neg(logits) : logits;
    if (settings_of(recipe)->gan == GN_GAN_VANILLA)
        loss = gn_softplus(loss);
    else if (settings_of(recipe)->gan == GN_GAN_LSGAN)
        loss = gn_square(gn_add_const(loss, real ? 1 : 0));
    return reported(scope, name, gn_mean(loss, GN_FEATURES));
}

gn_val gn_distance_loss(gn_scope *scope, const char *name, gn_val x, gn_val y, double weight)
{
    return reported(scope, name, gn_mul_const(gn_mean(gn_abs(gn_sub(x, y)), GN_FEATURES), weight));
}

/* (|grad D| - 1)^2 at a random point between the two pictures (Gulrajani et al. 2017). */
void gn_add_gradient_penalty(gn_scope *scope, const gn_recipe *recipe, const char *network,
                             gn_val real, gn_val fake)
{
    const gn_translation *s = settings_of(recipe);
    if (s->gan != GN_GAN_WGANGP || s->lambda_gp == 0)
        return;
    gn_val x = gn_lerp(fake, real, gn_uniform(scope, gn_textf("%s.mix", network).s, 1, 1, 1));
    gn_val logits = gn_patch_discriminator(gn_net_of(scope, network), &s->nets, x, GN_BATCH);
    gn_val energy = gn_sum(gn_square(gn_grad(gn_masked(scope, logits), x)), GN_FEATURES);
    gn_val excess = gn_add_const(gn_sqrt(gn_add_const(energy, 1e-16)), -1);
    gn_val penalty = gn_mul_const(gn_square(excess), s->lambda_gp);
    gn_add_loss(scope, recipe, reported(scope, gn_textf("loss_%s_penalty", network).s, penalty));
}

/* The schedule. */

/* The original watches a constant, so it cuts the rate every sixth epoch until a cut is tiny. */
static double plateau_factor(double rate, int64_t epochs)
{
    double factor = 1;
    for (int64_t cuts = (epochs - 1) / 6; cuts > 0 && 0.8 * factor * rate > 1e-8; cuts--)
        factor *= 0.2;
    return factor;
}

static double rate_factor(const gn_translation *s, int64_t epochs)
{
    double late = fmax(0, (double)(s->first_epoch + epochs - s->steady_epochs));
    switch (s->policy) {
    case GN_LR_STEP:
        return pow(0.1, floor((double)epochs / (double)s->step_epochs));
    case GN_LR_COSINE:
        return (1 + cos(M_PI * (double)epochs / fmax((double)s->steady_epochs, 1))) / 2;
    case GN_LR_PLATEAU:
        return plateau_factor(s->rate, epochs);
    default:
        return fmax(0, 1 - late / (double)(s->decay_epochs + 1));
    }
}

static gn_rates schedule(const gn_recipe *recipe, gn_progress_point at)
{
    const gn_translation *s = settings_of(recipe);
    return (gn_rates){s->rate * rate_factor(s, at.images / s->epoch_images)};
}

static bool take_schedule(gn_recipe *recipe, const gn_options *options, gn_translation *s,
                          gn_error *err)
{
    s->policy = gn_option_choice(options, "lr-policy");
    s->rate = gn_option_real(options, "lr");
    s->first_epoch = gn_option_int(options, "epoch-count");
    s->steady_epochs = gn_option_int(options, "n-epochs");
    s->decay_epochs = gn_option_int(options, "n-epochs-decay");
    s->step_epochs = gn_option_int(options, "lr-decay-iters");
    s->epoch_images = GN_MAX(recipe->data.items, 1);
    if (recipe->feed.max_items > 0)
        s->epoch_images = GN_MIN(s->epoch_images, recipe->feed.max_items);
    recipe->length = (s->steady_epochs + s->decay_epochs - s->first_epoch + 1) * s->epoch_images;
    if (recipe->data.items == 0)
        return true;
    if (recipe->length <= 0)
        return gn_fail_usage(err,
                             "--epoch-count=%lld is past the last epoch, --n-epochs plus "
                             "--n-epochs-decay. Lower the one, or raise the others.",
                             (long long)s->first_epoch);
    if (s->policy == GN_LR_LINEAR)
        recipe->learns_until = recipe->length;
    return true;
}

/* Sizes and channels. */

void gn_take_preprocessing(const gn_options *options, gn_feed *feed)
{
    static const struct {
        gn_feed_resize resize;
        gn_feed_crop crop;
    } ways[] = {
        {GN_RESIZE_EXACT, GN_CROP_RANDOM}, {GN_RESIZE_NONE, GN_CROP_RANDOM},
        {GN_RESIZE_WIDTH, GN_CROP_NONE},   {GN_RESIZE_WIDTH, GN_CROP_RANDOM},
        {GN_RESIZE_EXACT, GN_CROP_NONE},
    };
    feed->resize = ways[gn_option_choice(options, "preprocess")].resize;
    feed->crop = ways[gn_option_choice(options, "preprocess")].crop;
    feed->bicubic = true;
}

int gn_whole_side(int side)
{
    return 4 * (int)nearbyint(side / 4.0);
}

void gn_translation_wants(const gn_options *options, gn_feed *feed)
{
    bool aligned = gn_option_is(options, "dataset-mode", "aligned");
    *feed = (gn_feed){
        .pairing = aligned ? GN_FEED_PAIRED : GN_FEED_UNPAIRED,
        .validates = true,
        .swap = gn_option_is(options, "direction", "BtoA"),
        .order = gn_option_on(options, "serial-batches") ? GN_ORDER_SERIAL : GN_ORDER_SHUFFLED,
        .max_items = gn_option_int(options, "max-dataset-size"),
        .flip = gn_option_on(options, "no-flip") ? GN_FLIP_NEVER : GN_FLIP_RANDOM,
    };
    gn_take_preprocessing(options, feed);
}

static int trainable_side(const gn_translator *nets, int side)
{
    while (gn_translator_nearest_side(nets, side) < gn_patch_discriminator_least_side(nets))
        side++;
    return gn_translator_nearest_side(nets, side);
}

static gn_size trainable_size(const gn_translator *nets, gn_size size)
{
    return (gn_size){trainable_side(nets, size.width), trainable_side(nets, size.height)};
}

static bool same_size(gn_size a, gn_size b)
{
    return a.width == b.width && a.height == b.height;
}

static bool check_size(const gn_options *options, const gn_translator *nets, gn_size size,
                       gn_error *err)
{
    gn_size near = trainable_size(nets, size);
    if (same_size(near, size))
        return true;
    return gn_fail_usage(err,
                         "--netG=%s with --netD=%s cannot train on %dx%d. The nearest size that "
                         "works is --resolution=%dx%d%s.",
                         gn_option_text(options, "netG"), gn_option_text(options, "netD"),
                         size.width, size.height, near.width, near.height,
                         nets->levels > 0 ? "; a ResNet takes multiples of 4" : "");
}

static bool take_crop(gn_recipe *recipe, gn_options *options, const gn_translator *nets,
                      gn_error *err)
{
    gn_feed *feed = &recipe->feed;
    gn_size stored = {recipe->data.width, recipe->data.height};
    if (GN_MIN(stored.width, stored.height) < USUAL_SIDE &&
        !gn_option_given(options, "load-size") && same_size(stored, trainable_size(nets, stored)))
        gn_option_suggest(options, "resolution", "%dx%d", stored.width, stored.height);
    gn_size size = gn_option_size(options, "resolution");
    gn_option_suggest(options, "load-size", "%dx%d", size.width * USUAL_LOAD / USUAL_SIDE,
                      size.height * USUAL_LOAD / USUAL_SIDE);
    gn_size load = gn_option_size(options, "load-size");
    if ((feed->resize != GN_RESIZE_NONE && load.width < size.width) ||
        (feed->resize == GN_RESIZE_EXACT && load.height < size.height))
        return gn_fail_usage(err,
                             "--load-size=%dx%d leaves no room for a crop of %dx%d. Raise it, or "
                             "lower --resolution.",
                             load.width, load.height, size.width, size.height);
    feed->width = size.width;
    feed->height = size.height;
    feed->load_width = load.width;
    feed->load_height = load.height;
    return true;
}

/* Without a crop, samples have the data's shape. */
static bool take_whole(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    const gn_data_facts *data = &recipe->data;
    gn_size size = gn_option_size(options, "resolution");
    if (data->items > 0 && data->width == 0)
        return gn_fail_usage(err,
                             "the pictures of %s differ in size, and a step takes one size. Use a "
                             "--preprocess that crops, or pack them with --resolution.",
                             data->path);
    if (recipe->feed.resize == GN_RESIZE_WIDTH) {
        gn_option_suggest(options, "load-size", "%d", size.width);
        size.width = gn_option_size(options, "load-size").width;
        if (data->items > 0)
            size.height = GN_MAX(size.width * data->height / data->width, size.height);
    } else if (data->items > 0) {
        size = (gn_size){gn_whole_side(data->width), gn_whole_side(data->height)};
    }
    gn_option_suggest(options, "resolution", "%dx%d", size.width, size.height);
    recipe->feed.width = recipe->feed.load_width = size.width;
    recipe->feed.height = recipe->feed.load_height = size.height;
    return true;
}

static void take_channels(gn_recipe *recipe, gn_options *options)
{
    static const char *const names[] = {"input-nc", "output-nc"};
    for (int side = 0; side < 2; side++) {
        int channels = recipe->data.channels[side != recipe->feed.swap];
        if (channels == 0 || gn_option_given(options, "channels"))
            channels = (int)gn_option_int(options, "channels");
        gn_option_suggest(options, names[side], "%d", channels);
        recipe->feed.channels[side] = (int)gn_option_int(options, names[side]);
    }
}

static gn_translator take_networks(const gn_options *options)
{
    static const gn_translator generators[] = {{8}, {7}, {.blocks = 9}, {.blocks = 6}};
    gn_translator nets = generators[gn_option_choice(options, "netG")];
    nets.layers = gn_option_is(options, "netD", "pixel") ? 0
                  : gn_option_is(options, "netD", "basic")
                      ? 3
                      : (int)gn_option_int(options, "n-layers-D");
    nets.g_width = gn_option_int(options, "ngf");
    nets.d_width = gn_option_int(options, "ndf");
    nets.norm = GN_MIN(gn_option_choice(options, "norm"), GN_NORM_BATCH);
    nets.dropout = !gn_option_on(options, "no-dropout");
    nets.start = gn_option_choice(options, "init-type");
    nets.gain = gn_option_real(options, "init-gain");
    return nets;
}

int gn_translation_nearest_side(const gn_recipe *recipe, int side)
{
    const gn_translation *s = recipe->model;
    return gn_translator_nearest_side(&s->nets, side);
}

gn_translation *gn_translation_configure(gn_recipe *recipe, gn_options *options,
                                         const char *const *networks, gn_error *err)
{
    gn_translation *s = recipe->model = GN_NEW(gn_translation, 1);
    s->nets = take_networks(options);
    recipe->uses.nearest_side = gn_translation_nearest_side;
    gn_recipe_train_in_bf16(recipe);
    s->gan = gn_option_choice(options, "gan-mode");
    s->lambda_gp = gn_option_real(options, "lambda-gp");
    take_channels(recipe, options);
    bool sized = recipe->feed.crop == GN_CROP_NONE ? take_whole(recipe, options, err)
                                                   : take_crop(recipe, options, &s->nets, err);
    gn_size size = {recipe->feed.width, recipe->feed.height};
    if (!sized || !check_size(options, &s->nets, size, err) ||
        !take_schedule(recipe, options, s, err))
        return NULL;
    for (int i = 0; networks[i]; i++)
        recipe->optimizers[i] = (gn_optimizer){
            networks[i], GN_ADAM, gn_option_real(options, "beta1"), 0.999, .schedule = schedule};
    return s;
}
