/* Lightweight GAN: hinge loss, a discriminator that must also decode its features, a gradient
 * penalty every fourth step. Mind the signs: D pushes real logits down and fake ones up. */
#include "models/lightweight.h"

#include <string.h>

#include "models/diffaugment.h"
#include "recipes/families.h"

enum { PENALTY_EVERY = 4, USUAL_SIDE = 256, LEAST_SIDE = 32, MOST_SIDE = 1024 };

typedef struct {
    gn_lightweight nets;
    gn_diffaugment augment;
} settings;

static const gn_option flags[] = {
    {"batch", GN_INT, "10", "images per pass, over all ranks", 1, 1 << 20, .aliases = "batch-size",
     .changeable = true},
    {"resolution", GN_SIZE, "256", "of the pictures; by default no more than the data's", 1, 16384,
     .aliases = "crop-size|cropSize|image-size", .shapes = true},
    {"gradient-accumulate-every", GN_INT, "4", "passes per update", 1, 1024, .changeable = true},
    {"num-train-steps", GN_INT, "150000", "length of the run", 1, .changeable = true},
    {"learning-rate", GN_REAL, "0.0002", "of both networks", .changeable = true},
    {"greyscale", GN_SWITCH, "0", "short for --channels=1"},
    {"transparent", GN_SWITCH, "0", "short for --channels=4"},
    {"fmap-max", GN_INT, "512", "most channels, a multiple of 8", 8, 16384, .shapes = true},
    {"attn-res-layers", GN_TEXT, "32", "sides that get attention", .values = "N,N|none",
     .shapes = true},
    {"disc-output-size", GN_CHOICE, "1", "side of D's map of logits", .values = "1|5",
     .shapes = true},
    {"antialias", GN_SWITCH, "0", "blur around every change of size", .shapes = true},
    {"aug-prob", GN_REAL, NULL, "share of augmented passes; default up to 0.3, by the data's size",
     0, 1, .changeable = true},
    {"aug-types", GN_TEXT, "cutout,translation",
     "in order, of cutout, translation, color, offset, offset_h, offset_v", .values = "A,B|none",
     .changeable = true},
    {"dataset-aug-prob", GN_REAL, "0", "share of pictures that are cropped at random", 0, 1,
     .changeable = true},
    {0},
};

static const settings *settings_of(const gn_recipe *recipe)
{
    return recipe->model;
}

/* Phases. */

static gn_val generated(gn_scope *scope, const gn_recipe *recipe, gn_statistics statistics)
{
    gn_val z = gn_normal(scope, "z", 1, 1, GN_LIGHTWEIGHT_Z);
    gn_val image = gn_lightweight_generator(gn_net_of(scope, "G"), &settings_of(recipe)->nets, z,
                                            statistics, GN_NOISE_RANDOM);
    gn_show(scope, "image", image, 4);
    return image;
}

typedef struct {
    gn_val seen; /* the picture after augmentation */
    gn_verdicts verdicts;
} discriminated;

static discriminated discriminate(gn_scope *scope, const gn_recipe *recipe, const char *side,
                                  gn_val image)
{
    const settings *s = settings_of(recipe);
    discriminated j = {gn_diffaugmented(scope, &s->augment, side, image)};
    j.verdicts = gn_lightweight_discriminator(gn_net_of(scope, "D"), &s->nets, j.seen);
    gn_show(scope, gn_textf("logits_%s", side).s, j.verdicts.logits, 2);
    gn_show(scope, gn_textf("logits32_%s", side).s, j.verdicts.logits32, 2);
    return j;
}

static void g_main(gn_scope *scope, const gn_recipe *recipe)
{
    gn_val image = generated(scope, recipe, GN_BATCH_TRACKED);
    gn_verdicts v = discriminate(scope, recipe, "fake", image).verdicts;
    gn_add_loss(scope, recipe, gn_add(gn_mean(v.logits, GN_CHANNELS), v.logits32));
}

static gn_val hinge(gn_verdicts v, double sign)
{
    return gn_add(gn_mean(gn_relu(gn_affine(v.logits, sign, 1)), GN_CHANNELS),
                  gn_relu(gn_affine(v.logits32, sign, 1)));
}

/* Half of 10 |grad_x D|^2, as the mean runs over the real and the fake pictures. */
static gn_val half_penalty(gn_verdicts v, gn_val x)
{
    gn_val total = gn_add(gn_sum(v.logits, GN_CHANNELS), v.logits32);
    return gn_mul_const(gn_sum(gn_square(gn_grad(total, x)), GN_FEATURES), 5);
}

static void update_d(gn_scope *scope, const gn_recipe *recipe, bool penalized)
{
    gn_val none = gn_constant(gn_graph_of(scope), 0);
    discriminated fake =
        discriminate(scope, recipe, "fake", generated(scope, recipe, GN_BATCH_TRACKED));
    gn_val fake_penalty = penalized ? half_penalty(fake.verdicts, fake.seen) : none;
    gn_add_loss(scope, recipe, gn_add(hinge(fake.verdicts, -1), fake_penalty));

    gn_val image = gn_real(scope, recipe, "real", 0);
    discriminated real = discriminate(scope, recipe, "real", image);
    gn_val real_penalty = penalized ? half_penalty(real.verdicts, image) : none;
    gn_val error = gn_lightweight_reconstruction(gn_net_of(scope, "D"), &settings_of(recipe)->nets,
                                                 real.seen, real.verdicts);
    gn_add_loss(scope, recipe, gn_add(gn_add(hinge(real.verdicts, 1), error), real_penalty));

    gn_report_mean(scope, "loss_recon", error);
    if (penalized)
        gn_report_mean(scope, "loss_penalty", gn_add(fake_penalty, real_penalty));
}

static void d_main(gn_scope *scope, const gn_recipe *recipe)
{
    update_d(scope, recipe, false);
}

static void d_reg(gn_scope *scope, const gn_recipe *recipe)
{
    update_d(scope, recipe, true);
}

static bool d_reg_due(int64_t step)
{
    return step % PENALTY_EVERY == 0;
}

static bool d_main_due(int64_t step)
{
    return !d_reg_due(step);
}

/* Until averaging starts, the original refreshes its copy only every 1000 steps. Doing so every
 * step lets a short run show what it has learnt, and makes no difference from step 20002 on. */
static double average_keep(const gn_recipe *recipe, gn_progress_point at)
{
    (void)recipe;
    if (at.step <= 20002 || (at.step <= 25000 && at.step % 1000 == 2))
        return 0;
    return at.step % 10 == 0 ? 0.995 : 1;
}

/* Using it. */

static gn_val map(gn_scope *scope, const gn_recipe *recipe, gn_val z, gn_val label, gn_val psi)
{
    (void)scope, (void)recipe, (void)label;
    return gn_mul(z, psi);
}

static gn_val synthesize(gn_scope *scope, const gn_recipe *recipe, const gn_val *ws,
                         gn_noise_mode noise)
{
    return gn_lightweight_generator(gn_net_of(scope, "G_ema"), &settings_of(recipe)->nets, ws[0],
                                    GN_RUNNING, noise);
}

static void probe_generate(gn_scope *scope, const gn_recipe *recipe)
{
    generated(scope, recipe, GN_RUNNING);
}

/* Configuring. */

static void wants(const gn_options *options, gn_feed *feed)
{
    feed->resize = GN_RESIZE_SHORTER;
    feed->crop = GN_CROP_CENTER;
    feed->zoom_probability = gn_option_real(options, "dataset-aug-prob");
}

/* The next item of a list, which may be written as in Python; false at its end. */
static bool next_item(const char **list, gn_text *item)
{
    static const char separators[] = ",[]()'\" ";
    *list += strspn(*list, separators);
    *item = gn_textf("%.*s", (int)strcspn(*list, separators), *list);
    *list += strcspn(*list, separators);
    return item->s[0] && (**list || strcmp(item->s, "none") != 0);
}

static int nearest_side(double side)
{
    return 1 << (int)lround(log2(fmin(fmax(side, LEAST_SIDE), MOST_SIDE)));
}

static bool take_attention(const gn_options *options, gn_lightweight *nets, gn_error *err)
{
    gn_text item;
    for (const char *list = gn_option_text(options, "attn-res-layers"); next_item(&list, &item);) {
        char *end = NULL;
        long side = strtol(item.s, &end, 10);
        if (*end || side < 4 || side > MOST_SIDE || (side & (side - 1)) != 0)
            return gn_fail_usage(err,
                                 "--attn-res-layers takes powers of two from 4 to %d, such as "
                                 "32,64, or none; not '%s'.",
                                 MOST_SIDE, item.s);
        nets->attended |= (int)side;
    }
    return true;
}

static bool take_augmentation(const gn_recipe *recipe, gn_options *options, gn_diffaugment *plan,
                              gn_error *err)
{
    gn_option_suggest(options, "aug-prob", "%.6g",
                      fmax(0, 3e-6 * (double)(100000 - recipe->data.items)));
    plan->probability = gn_option_real(options, "aug-prob");
    gn_text item;
    for (const char *list = gn_option_text(options, "aug-types"); next_item(&list, &item);) {
        int kind = 0;
        while (gn_augmentation_name(kind) && strcmp(gn_augmentation_name(kind), item.s) != 0)
            kind++;
        if (!gn_augmentation_name(kind) || plan->count == GN_MAX_AUGMENTATIONS)
            return gn_fail_usage(err,
                                 "--aug-types takes up to %d of cutout, translation, color, "
                                 "offset, offset_h and offset_v, or none; not '%s'.",
                                 GN_MAX_AUGMENTATIONS, item.s);
        plan->steps[plan->count++] = kind;
    }
    return true;
}

static bool take_channels(const gn_recipe *recipe, gn_options *options, int *channels,
                          gn_error *err)
{
    bool grey = gn_option_on(options, "greyscale"), alpha = gn_option_on(options, "transparent");
    int wanted = grey ? 1 : alpha ? 4 : recipe->data.channels[0];
    if (wanted > 0)
        gn_option_suggest(options, "channels", "%d", wanted);
    *channels = (int)gn_option_int(options, "channels");
    if ((grey && *channels != 1) || (alpha && *channels != 4))
        return gn_fail_usage(err, "--greyscale, --transparent and --channels disagree. Give one.");
    return true;
}

static bool take_networks(const gn_recipe *recipe, gn_options *options, gn_lightweight *nets,
                          gn_error *err)
{
    int shorter = GN_MIN(recipe->data.width, recipe->data.height);
    if (shorter > 0 && shorter < USUAL_SIDE)
        gn_option_suggest(options, "resolution", "%d", nearest_side(shorter));
    gn_size size = gn_option_size(options, "resolution");
    nets->side = nearest_side(sqrt((double)size.width * size.height));
    if (size.width != nets->side || size.height != nets->side)
        return gn_fail_usage(err,
                             "lightweight makes squares whose side is a power of two from %d to "
                             "%d, not %dx%d. The nearest size that works is --resolution=%d.",
                             LEAST_SIDE, MOST_SIDE, size.width, size.height, nets->side);
    nets->most_channels = gn_option_int(options, "fmap-max");
    if (nets->most_channels % 8 != 0)
        return gn_fail_usage(err, "--fmap-max must be a multiple of 8, such as %lld.",
                             (long long)gn_round_up(nets->most_channels, 8));
    nets->antialias = gn_option_on(options, "antialias");
    nets->patch_logits = gn_option_is(options, "disc-output-size", "5");
    return take_channels(recipe, options, &nets->channels, err) &&
           take_attention(options, nets, err);
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    settings *s = recipe->model = GN_NEW(settings, 1);
    if (!take_networks(recipe, options, &s->nets, err) ||
        !take_augmentation(recipe, options, &s->augment, err))
        return false;
    gn_feed *feed = &recipe->feed;
    feed->width = feed->height = feed->load_width = s->nets.side;
    feed->channels[0] = s->nets.channels;
    recipe->low = 0;

    int passes = (int)gn_option_int(options, "gradient-accumulate-every");
    recipe->phases[0] = (gn_phase){"d_reg", d_reg, {"D"}, d_reg_due, passes, .takes_data = true};
    recipe->phases[1] = (gn_phase){"d_main", d_main, {"D"}, d_main_due, passes, .takes_data = true};
    recipe->phases[2] = (gn_phase){"g_main", g_main, {"G"}, .passes = passes};
    recipe->probes[0] = (gn_phase){"generate", probe_generate};
    gn_rates rates = {gn_option_real(options, "learning-rate")};
    recipe->optimizers[0] = (gn_optimizer){"G", GN_ADAM, 0.5, 0.9, rates};
    recipe->optimizers[1] = (gn_optimizer){"D", GN_ADAM, 0.5, 0.9, rates};
    recipe->average = (gn_average){"G", "G_ema", average_keep, .with_buffers = true};
    recipe->uses = (gn_uses){GN_LIGHTWEIGHT_Z, GN_LIGHTWEIGHT_Z, 1, map, synthesize};
    recipe->steps = gn_option_int(options, "num-train-steps");
    recipe->length = recipe->steps * gn_images_per_step(recipe);
    recipe->cycle = PENALTY_EVERY;
    return true;
}

static const gn_typical_run typical[] = {
    {"", 1},
    {0},
};

const gn_family gn_lightweight_family = {.name = "lightweight",
                                         .options = {flags},
                                         .wants = wants,
                                         .configure = configure,
                                         .typical = typical};
