/* Lightweight GAN: hinge loss, a discriminator that must also decode its features, a gradient
 * penalty every fourth step. Mind the signs: D pushes real logits down and fake ones up. */
#include "models/lightweight.h"

#include "recipes/families.h"
#include "recipes/losses.h"
#include "recipes/lucidrains.h"

enum { LEAST_SIDE = 32, MOST_JOINED = 16 /* samples */ };

typedef struct {
    gn_lightweight nets;
    gn_diffaugment augment;
    bool dual;
} settings;

static const gn_option flags[] = {
    {"batch", GN_INT, "10", "images per pass, over all ranks", 1, 1 << 20, .aliases = "batch-size",
     .changeable = true},
    {"resolution", GN_SIZE, "256", "of the pictures; by default no more than the data's", 1, 16384,
     .aliases = "crop-size|cropSize|image-size", .shapes = true},
    {"gradient-accumulate-every", GN_INT, "4", "passes per update", 1, 1024, .changeable = true},
    {"learning-rate", GN_REAL, "0.0002", "of both networks", .changeable = true},
    {"fmap-max", GN_INT, "512", "most channels, a multiple of 8", 8, 16384, .shapes = true},
    {"attn-res-layers", GN_TEXT, "32", "sides that get attention", .values = "N,N|none",
     .shapes = true},
    {"disc-output-size", GN_CHOICE, "1", "side of D's map of logits", .values = "1|5",
     .shapes = true},
    {"antialias", GN_SWITCH, "0", "blur around every change of size", .shapes = true},
    {"freq-chan-attn", GN_SWITCH, "0", "G's gates pool by a cosine transform", .shapes = true},
    {"optimizer", GN_CHOICE, "adam", "of both networks", .values = "adam|adabelief"},
    {"aug-prob", GN_REAL, NULL, "share of augmented passes; default up to 0.3, by the data's size",
     0, 1, .changeable = true},
    {"aug-types", GN_TEXT, "cutout,translation",
     "in order, of cutout, translation, color, offset, offset_h, offset_v", .values = "A,B|none",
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

static gn_val augmented(gn_scope *scope, const gn_recipe *recipe, const char *side, gn_val image)
{
    return gn_diffaugmented(scope, &settings_of(recipe)->augment, side, image);
}

static gn_verdicts verdicts_on(gn_scope *scope, const gn_recipe *recipe, gn_val seen)
{
    return gn_lightweight_discriminator(gn_net_of(scope, "D"), &settings_of(recipe)->nets, seen);
}

static void show_logits(gn_scope *scope, const char *side, gn_verdicts v)
{
    gn_show(scope, gn_textf("logits_%s", side).s, v.logits, 2);
    gn_show(scope, gn_textf("logits32_%s", side).s, v.logits32, 2);
}

static discriminated discriminate(gn_scope *scope, const gn_recipe *recipe, const char *side,
                                  gn_val image)
{
    discriminated j = {augmented(scope, recipe, side, image)};
    j.verdicts = verdicts_on(scope, recipe, j.seen);
    show_logits(scope, side, j.verdicts);
    return j;
}

static gn_val dual_contrast(gn_scope *scope, gn_verdicts high, gn_verdicts low)
{
    return gn_add(gn_dual_contrast(scope, high.logits, low.logits, GN_NONE),
                  gn_dual_contrast(scope, high.logits32, low.logits32, GN_NONE));
}

static void g_main(gn_scope *scope, const gn_recipe *recipe)
{
    gn_val image = generated(scope, recipe, GN_BATCH_TRACKED);
    gn_verdicts v = discriminate(scope, recipe, "fake", image).verdicts;
    if (settings_of(recipe)->dual) {
        gn_val real = gn_real(scope, recipe, "real", 0);
        gn_add_loss(scope, recipe,
                    dual_contrast(scope, v, discriminate(scope, recipe, "real", real).verdicts));
    } else {
        gn_add_loss(scope, recipe, gn_add(gn_mean(v.logits, GN_CHANNELS), v.logits32));
    }
}

static gn_val hinge(gn_verdicts v, double sign)
{
    return gn_add(gn_mean(gn_relu(gn_affine(v.logits, sign, 1)), GN_CHANNELS),
                  gn_relu(gn_affine(v.logits32, sign, 1)));
}

static gn_val total_of(gn_verdicts v)
{
    return gn_add(gn_sum(v.logits, GN_CHANNELS), v.logits32);
}

/* Half of 10 |grad_x D|^2, as the mean runs over the real and the fake pictures. */
static gn_val half_penalty(gn_val slope)
{
    return gn_mul_const(gn_sum(gn_square(slope), GN_FEATURES), 5);
}

/* Adds the terms that need the real pictures, with `rest`. */
static void teach_reals(gn_scope *scope, const gn_recipe *recipe, discriminated real,
                        gn_verdicts fake, gn_val rest)
{
    const settings *s = settings_of(recipe);
    gn_val error =
        gn_lightweight_reconstruction(gn_net_of(scope, "D"), &s->nets, real.seen, real.verdicts);
    gn_val loss = s->dual ? dual_contrast(scope, real.verdicts, fake) : hinge(real.verdicts, 1);
    gn_add_loss(scope, recipe, gn_add(gn_add(loss, error), rest));
    gn_report_mean(scope, "loss_recon", error);
}

/* The fakes' backward pass comes first where it can, so that their activations are gone. */
static gn_val teach_in_turn(gn_scope *scope, const gn_recipe *recipe, gn_val made, bool penalized)
{
    gn_val none = gn_constant(gn_graph_of(scope), 0);
    discriminated fake = discriminate(scope, recipe, "fake", made);
    gn_val first = penalized ? half_penalty(gn_grad(total_of(fake.verdicts), fake.seen)) : none;
    bool dual = settings_of(recipe)->dual;
    if (!dual)
        gn_add_loss(scope, recipe, gn_add(hinge(fake.verdicts, -1), first));

    gn_val image = gn_real(scope, recipe, "real", 0);
    discriminated real = discriminate(scope, recipe, "real", image);
    gn_val second = penalized ? half_penalty(gn_grad(total_of(real.verdicts), image)) : none;
    teach_reals(scope, recipe, real, fake.verdicts, dual ? gn_add(first, second) : second);
    return gn_add(first, second);
}

static gn_verdicts half_of(gn_scope *scope, const char *side, gn_verdicts both, int index)
{
    int64_t slots = gn_slots(scope), first = index * slots;
    gn_verdicts v = {.logits = gn_slice(both.logits, GN_N, first, slots),
                     .logits32 = gn_slice(both.logits32, GN_N, first, slots),
                     .f8 = gn_slice(both.f8, GN_N, first, slots),
                     .f16 = gn_slice(both.f16, GN_N, first, slots)};
    show_logits(scope, side, v);
    return v;
}

/* D has no batch norm, so one pass can take the fakes and the reals. */
static gn_val teach_at_once(gn_scope *scope, const gn_recipe *recipe, gn_val made, bool penalized)
{
    gn_val inputs[] = {augmented(scope, recipe, "fake", made), gn_real(scope, recipe, "real", 0)};
    discriminated real = {augmented(scope, recipe, "real", inputs[1])};
    gn_verdicts both = verdicts_on(scope, recipe, gn_concat(inputs[0], real.seen, GN_N));
    gn_verdicts fake = half_of(scope, "fake", both, 0);
    real.verdicts = half_of(scope, "real", both, 1);

    gn_val penalty = gn_constant(gn_graph_of(scope), 0), slopes[2];
    if (penalized) {
        gn_grads(total_of(both), 2, inputs, slopes);
        penalty = gn_add(half_penalty(slopes[0]), half_penalty(slopes[1]));
    }
    teach_reals(scope, recipe, real, fake,
                settings_of(recipe)->dual ? penalty : gn_add(hinge(fake, -1), penalty));
    return penalty;
}

static void update_d(gn_scope *scope, const gn_recipe *recipe, bool penalized)
{
    gn_val made = generated(scope, recipe, GN_BATCH_TRACKED);
    gn_val penalty = gn_joins_passes(scope, MOST_JOINED)
                         ? teach_at_once(scope, recipe, made, penalized)
                         : teach_in_turn(scope, recipe, made, penalized);
    if (penalized)
        gn_report_mean(scope, "loss_penalty", penalty);
}

static void d_main(gn_scope *scope, const gn_recipe *recipe)
{
    update_d(scope, recipe, false);
}

static void d_reg(gn_scope *scope, const gn_recipe *recipe)
{
    update_d(scope, recipe, true);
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

static bool take_attention(const gn_options *options, gn_lightweight *nets, gn_error *err)
{
    gn_text item;
    for (const char *list = gn_option_text(options, "attn-res-layers");
         gn_next_listed(&list, &item);) {
        char *end = NULL;
        long side = strtol(item.s, &end, 10);
        if (*end || side < 4 || side > GN_LUCIDRAINS_MOST_SIDE || (side & (side - 1)) != 0)
            return gn_fail_usage(err,
                                 "--attn-res-layers takes powers of two from 4 to %d, such as "
                                 "32,64, or none; not '%s'.",
                                 GN_LUCIDRAINS_MOST_SIDE, item.s);
        nets->attended |= (int)side;
    }
    return true;
}

static bool take_networks(gn_recipe *recipe, gn_options *options, gn_lightweight *nets,
                          gn_error *err)
{
    if (!gn_lucidrains_pictures(recipe, options, LEAST_SIDE, err))
        return false;
    nets->side = recipe->feed.width;
    nets->channels = recipe->feed.channels[0];
    nets->most_channels = gn_option_int(options, "fmap-max");
    if (nets->most_channels % 8 != 0)
        return gn_fail_usage(err, "--fmap-max must be a multiple of 8, such as %lld.",
                             (long long)gn_round_up(nets->most_channels, 8));
    nets->antialias = gn_option_on(options, "antialias");
    nets->patch_logits = gn_option_is(options, "disc-output-size", "5");
    nets->frequency_gates = gn_option_on(options, "freq-chan-attn");
    return take_attention(options, nets, err);
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    settings *s = recipe->model = GN_NEW(settings, 1);
    if (!take_networks(recipe, options, &s->nets, err) ||
        !gn_lucidrains_aug_types(options, &s->augment, err))
        return false;
    gn_option_suggest(options, "aug-prob", "%.6g", gn_lucidrains_aug_prob(recipe));
    s->augment.probability = gn_option_real(options, "aug-prob");
    s->dual = gn_option_on(options, "dual-contrast-loss");
    if (s->dual && s->nets.patch_logits)
        return gn_fail_usage(
            err, "--dual-contrast-loss compares single logits. Use --disc-output-size=1.");

    int passes = (int)gn_option_int(options, "gradient-accumulate-every");
    recipe->phases[0] = (gn_phase){"d_reg",          d_reg,
                                   .trains = {"D"},  .due = gn_penalty_due,
                                   .passes = passes, .takes_data = true};
    recipe->phases[1] = (gn_phase){"d_main",         d_main,
                                   .trains = {"D"},  .due = gn_no_penalty_due,
                                   .passes = passes, .takes_data = true};
    recipe->phases[2] = (gn_phase){
        "g_main",         g_main, .trains = {"G"}, .passes = passes, .takes_data = s->dual,
        .uncounted = true};
    recipe->probes[0] = (gn_phase){"generate", probe_generate};
    for (int i = 0; i < 2; i++) {
        recipe->optimizers[i] =
            gn_lucidrains_adam(i == 0 ? "G" : "D", gn_option_real(options, "learning-rate"));
        if (gn_option_is(options, "optimizer", "adabelief"))
            recipe->optimizers[i].rule = GN_ADABELIEF;
    }
    recipe->uses = (gn_uses){.z_dim = GN_LIGHTWEIGHT_Z,
                             .w_dim = GN_LIGHTWEIGHT_Z,
                             .ws = 1,
                             .map = map,
                             .synthesize = synthesize};
    gn_lucidrains_schedule(recipe, options);
    return true;
}

static const gn_typical_run typical[] = {
    {"", 1, true},
    {0},
};

const gn_family gn_lightweight_family = {.name = "lightweight",
                                         .options = {flags, gn_lucidrains_options},
                                         .wants = gn_lucidrains_wants,
                                         .configure = configure,
                                         .typical = typical};
