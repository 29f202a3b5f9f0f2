/* pix2pix (Isola et al. 2017): G maps A to B, and D judges the pair. In colourisation A is
 * a picture's lightness, and B its two channels of colour. */
#include "models/lab.h"
#include "recipes/families.h"
#include "recipes/translation.h"

static const gn_option flags[] = {
    GN_NET_G_FLAG("unet_256"),
    GN_NORM_FLAG("batch"),
    GN_GAN_MODE_FLAG("vanilla"),
    GN_DATASET_MODE_FLAG("aligned"),
    {"no-dropout", GN_SWITCH, "0", "leave the dropout out of G", .shapes = true},
    {"lambda-L1", GN_REAL, "100", "weight of the distance to the target", .changeable = true},
    {"pool-size", GN_INT, "0", "without effect: pix2pix has no pool"},
    {0},
};

typedef struct {
    gn_val real_a, real_b, fake_b;
} pictures;

static bool colorizes(const gn_recipe *recipe)
{
    return recipe->feed.pairing == GN_FEED_SINGLE;
}

static pictures colorized(gn_scope *scope, const gn_recipe *recipe, gn_val rgb,
                          gn_statistics statistics)
{
    const gn_translation *s = recipe->model;
    gn_val lab = gn_lab_of_rgb(rgb);
    pictures p;
    p.real_a = gn_slice(lab, GN_C, 0, 1);
    p.real_b = gn_slice(lab, GN_C, 1, 2);
    p.fake_b = gn_translate(gn_net_of(scope, "G"), &s->nets, p.real_a, 2, statistics);
    return p;
}

static pictures translated(gn_scope *scope, const gn_recipe *recipe, gn_statistics statistics)
{
    if (colorizes(recipe))
        return colorized(scope, recipe, gn_real(scope, recipe, "real_A", 0), statistics);
    pictures p;
    p.real_a = gn_real(scope, recipe, "real_A", 0);
    p.real_b = gn_real(scope, recipe, "real_B", 1);
    p.fake_b = gn_translation_generate(scope, recipe, "G", p.real_a, 1, statistics);
    return p;
}

static void teach(gn_scope *scope, const gn_recipe *recipe, gn_val pair, bool real)
{
    const char *kind = real ? "real" : "fake";
    gn_val logits = gn_translation_discriminate(scope, recipe, "D", pair);
    gn_val loss = gn_adversarial_loss(scope, recipe, gn_textf("loss_D_%s", kind).s, logits, real);
    gn_show(scope, gn_textf("logits_%s", kind).s, logits, 4);
    gn_add_loss(scope, recipe, gn_mul_const(loss, 0.5));
}

static void d_main(gn_scope *scope, const gn_recipe *recipe)
{
    int mark = gn_scope_mark(scope);
    pictures p = translated(scope, recipe, GN_BATCH);
    if (recipe->hands_on)
        gn_hand_on(scope, mark);
    gn_val fake = gn_concat(p.real_a, p.fake_b, GN_C);
    teach(scope, recipe, fake, false);
    gn_val real = gn_concat(p.real_a, p.real_b, GN_C);
    teach(scope, recipe, real, true);
    gn_add_gradient_penalty(scope, recipe, "D", real, fake);
}

/* The same pass of G as in d_main: taken over from there, or run again with the same draws. */
static void g_main(gn_scope *scope, const gn_recipe *recipe)
{
    const gn_translation *s = recipe->model;
    int mark = gn_scope_mark(scope);
    pictures p = translated(scope, recipe, GN_BATCH_TRACKED);
    if (recipe->hands_on)
        gn_take_over(scope, mark);
    gn_val logits =
        gn_translation_discriminate(scope, recipe, "D", gn_concat(p.real_a, p.fake_b, GN_C));
    gn_val fooling = gn_adversarial_loss(scope, recipe, "loss_G_GAN", logits, true);
    gn_val distance = gn_distance_loss(scope, "loss_G_L1", p.fake_b, p.real_b, s->lambda_l1);
    gn_show(scope, "fake_B", p.fake_b, 4);
    gn_add_loss(scope, recipe, gn_add(fooling, distance));
}

static gn_val translate(gn_scope *scope, const gn_recipe *recipe, gn_val picture, bool backwards,
                        bool eval)
{
    GN_ASSERT(!backwards);
    gn_statistics statistics = eval ? GN_RUNNING : GN_EACH_ALONE;
    if (!colorizes(recipe))
        return gn_translation_generate(scope, recipe, "G", picture, 1, statistics);
    pictures p = colorized(scope, recipe, picture, statistics);
    return gn_rgb_of_lab(gn_concat(p.real_a, p.fake_b, GN_C));
}

static void probe_generate(gn_scope *scope, const gn_recipe *recipe)
{
    gn_val real_a = gn_real(scope, recipe, "real_A", 0);
    gn_show(scope, "fake_B", translate(scope, recipe, real_a, false, false), 4);
    gn_show(scope, "fake_B_eval", translate(scope, recipe, real_a, false, true), 4);
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    gn_translation *s =
        gn_translation_configure(recipe, options, (const char *[]){"G", "D", NULL}, err);
    if (!s)
        return false;
    s->lambda_l1 = gn_option_real(options, "lambda-L1");
    recipe->phases[0] = (gn_phase){"d_main", d_main, {"D"}, .takes_data = true};
    recipe->phases[1] = (gn_phase){"g_main", g_main, {"G"}, .draws = "d_main"};
    recipe->probes[0] = (gn_phase){"generate", probe_generate};
    recipe->can_hand_on = true;
    recipe->uses.translate = translate;
    return true;
}

static const gn_typical_run typical[] = {
    {"", 1, true},
    {"--batch=16", 4},
    {"--bands=2", 2},
    {0},
};

const gn_family gn_pix2pix_family = {.name = "pix2pix",
                                     .options = {gn_translation_options, flags},
                                     .wants = gn_translation_wants,
                                     .configure = configure,
                                     .typical = typical};

static void wants_one_domain(const gn_options *options, gn_feed *feed)
{
    gn_translation_wants(options, feed);
    feed->pairing = GN_FEED_SINGLE;
}

static bool configure_colorization(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    recipe->data.channels[1] = recipe->data.channels[0];
    if (!configure(recipe, options, err))
        return false;
    return (recipe->feed.channels[0] == 3 && recipe->feed.channels[1] == 3 && !recipe->feed.swap) ||
           gn_fail_usage(err,
                         "colorization learns from RGB pictures, and splits them itself. Give "
                         "it those, without --channels, --input-nc, --output-nc or --direction.");
}

static const gn_typical_run typical_colorization[] = {{"", 1}, {0}};

const gn_family gn_colorization_family = {.name = "colorization",
                                          .options = {gn_translation_options, flags},
                                          .wants = wants_one_domain,
                                          .configure = configure_colorization,
                                          .typical = typical_colorization};
