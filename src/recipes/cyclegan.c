/* CycleGAN (Zhu et al. 2017). Networks are named after the side that their generator reads: G_A
 * maps A to B, and D_A judges B pictures. */
#include "recipes/families.h"
#include "recipes/translation.h"

static const gn_option flags[] = {
    GN_NET_G_FLAG("resnet_9blocks"),
    GN_NORM_FLAG("instance"),
    GN_GAN_MODE_FLAG("lsgan"),
    GN_DATASET_MODE_FLAG("unaligned"),
    {"no-dropout", GN_SWITCH, "1", "CycleGAN never has dropout"},
    {"lambda-A", GN_REAL, "10", "weight of the cycle from A to A", .changeable = true},
    {"lambda-B", GN_REAL, "10", "weight of the cycle from B to B", .changeable = true},
    {"lambda-identity", GN_REAL, "0.5", "weight of leaving a target alone, relative to those",
     .changeable = true},
    {"pool-size", GN_INT, "50", "earlier fakes that D sees again", 0, 1 << 20},
    {0},
};

enum { MOST_JOINED = 2 }; /* samples */

static const char *const generators[] = {"G_A", "G_B"}, *const discriminators[] = {"D_A", "D_B"};

static gn_text named(const char *stem, int side)
{
    return gn_textf("%s_%c", stem, "AB"[side]);
}

static gn_val real_of(gn_scope *scope, const gn_recipe *recipe, int side)
{
    return gn_real(scope, recipe, named("real", side).s, side);
}

static gn_val generate(gn_scope *scope, const gn_recipe *recipe, int from, gn_val picture)
{
    return gn_translation_generate(scope, recipe, generators[from], picture, !from,
                                   GN_BATCH_TRACKED);
}

/* Only a batch norm would notice. */
static bool joins_passes(const gn_scope *scope, const gn_recipe *recipe)
{
    const gn_translation *s = recipe->model;
    return gn_joins_passes(scope, MOST_JOINED) && s->nets.norm != GN_NORM_BATCH;
}

static gn_val joined(gn_val first, gn_val second)
{
    return gn_concat(first, second, GN_N);
}

static gn_val part_of(const gn_scope *scope, gn_val all, int index)
{
    return gn_slice(all, GN_N, index * gn_slots(scope), gn_slots(scope));
}

static gn_val cycle_loss(gn_scope *scope, const gn_recipe *recipe, int side, gn_val fake,
                         gn_val back)
{
    const gn_translation *s = recipe->model;
    gn_output(scope, named("fake", !side).s, fake);
    gn_val distance = gn_distance_loss(scope, named("loss_cycle", side).s, back,
                                       real_of(scope, recipe, side), s->lambda[side]);
    gn_val logits = gn_translation_discriminate(scope, recipe, discriminators[side], fake);
    gn_val fooling = gn_adversarial_loss(scope, recipe, named("loss_G", side).s, logits, true);
    gn_show(scope, named("fake", !side).s, fake, 4);
    gn_show(scope, named("rec", side).s, back, 4);
    return gn_add(distance, fooling);
}

static gn_val identity_loss(gn_scope *scope, const gn_recipe *recipe, int side, gn_val kept)
{
    const gn_translation *s = recipe->model;
    return gn_distance_loss(scope, named("loss_idt", side).s, kept, real_of(scope, recipe, !side),
                            s->lambda_identity * s->lambda[!side]);
}

/* Three passes in place of six: G_A on [A, B], G_B on [B, fake B, A], and G_A on fake A. */
static void joined_g_main(gn_scope *scope, const gn_recipe *recipe)
{
    bool identity = ((const gn_translation *)recipe->model)->lambda_identity > 0;
    gn_val a = real_of(scope, recipe, 0), b = real_of(scope, recipe, 1);
    gn_val first = generate(scope, recipe, 0, identity ? joined(a, b) : a);
    gn_val fake_b = part_of(scope, first, 0), both = joined(b, fake_b);
    gn_val second = generate(scope, recipe, 1, identity ? joined(both, a) : both);
    gn_val fake_a = part_of(scope, second, 0), back_b = generate(scope, recipe, 0, fake_a);

    gn_val loss = cycle_loss(scope, recipe, 0, fake_b, part_of(scope, second, 1));
    loss = gn_add(loss, cycle_loss(scope, recipe, 1, fake_a, back_b));
    if (identity) {
        loss = gn_add(loss, identity_loss(scope, recipe, 0, part_of(scope, first, 1)));
        loss = gn_add(loss, identity_loss(scope, recipe, 1, part_of(scope, second, 2)));
    }
    gn_add_loss(scope, recipe, loss);
}

static void g_main(gn_scope *scope, const gn_recipe *recipe)
{
    const gn_translation *s = recipe->model;
    if (joins_passes(scope, recipe)) {
        joined_g_main(scope, recipe);
        return;
    }
    for (int side = 0; side < 2; side++) {
        gn_val fake = generate(scope, recipe, side, real_of(scope, recipe, side));
        gn_val back = generate(scope, recipe, !side, fake);
        gn_add_loss(scope, recipe, cycle_loss(scope, recipe, side, fake, back));
    }
    for (int side = 0; side < 2 && s->lambda_identity > 0; side++) {
        gn_val kept = generate(scope, recipe, side, real_of(scope, recipe, !side));
        gn_add_loss(scope, recipe, identity_loss(scope, recipe, side, kept));
    }
}

/* Every step adds one fake to each place's pool, until that is full. */
static double pool_fill(const void *settings, gn_progress_point at)
{
    return (double)GN_MIN(at.step, ((const gn_translation *)settings)->pool);
}

/* The history of Shrivastava et al. 2017: a full pool swaps half of the fakes for earlier ones. */
static gn_val through_pool(gn_scope *scope, const gn_translation *s, const char *name, gn_val fake)
{
    gn_graph *graph = fake.graph;
    int64_t slots = gn_dim(fake, GN_N), size = gn_elements(gn_shape_of(fake)) / slots;
    gn_val zero = gn_constant(graph, 0), u = gn_uniform(scope, name, 1, 1, 2);
    gn_val fill = gn_scheduled(scope, "pool_fill", pool_fill, s);
    gn_val filling = gn_less(fill, gn_constant(graph, (double)s->pool));
    gn_val heads = gn_less(gn_slice(u, GN_C, 0, 1), gn_constant(graph, 0.5));
    gn_val drawn = gn_floor(gn_mul_const(gn_slice(u, GN_C, 1, 1), (double)s->pool));
    gn_val entry = gn_select(filling, fill, gn_select(heads, drawn, gn_constant(graph, -1)));
    gn_val chosen = gn_equal(gn_iota(graph, GN_H, s->pool), entry);

    gn_val pool =
        gn_sample_buffer(scope, name, gn_nhwc(slots, s->pool, 1, size), gn_dim(fake, GN_H));
    gn_val earlier = gn_sum(gn_select(chosen, pool, zero), GN_ROWS);
    gn_val latest = gn_clean(gn_reshape(fake, gn_nhwc(slots, 1, 1, size)), 1);
    gn_set_sample_buffer(scope, name, gn_select(chosen, latest, pool), gn_dim(fake, GN_H));
    return gn_select(gn_select(filling, zero, heads), gn_reshape(earlier, gn_shape_of(fake)), fake);
}

static gn_val half_loss(gn_scope *scope, const gn_recipe *recipe, gn_val logits, bool real)
{
    return gn_mul_const(gn_adversarial_loss(scope, recipe, NULL, logits, real), 0.5);
}

static gn_val teach(gn_scope *scope, const gn_recipe *recipe, int side, gn_val real, gn_val fake)
{
    const char *network = discriminators[side];
    if (joins_passes(scope, recipe)) {
        gn_val logits = gn_translation_discriminate(scope, recipe, network, joined(real, fake));
        gn_val loss = half_loss(scope, recipe, part_of(scope, logits, 0), true);
        loss = gn_add(loss, half_loss(scope, recipe, part_of(scope, logits, 1), false));
        gn_add_loss(scope, recipe, loss);
        return loss;
    }
    gn_val losses[2];
    for (int i = 0; i < 2; i++) {
        gn_val logits = gn_translation_discriminate(scope, recipe, network, i == 0 ? real : fake);
        losses[i] = half_loss(scope, recipe, logits, i == 0);
        gn_add_loss(scope, recipe, losses[i]);
    }
    return gn_add(losses[0], losses[1]);
}

static void d_main(gn_scope *scope, const gn_recipe *recipe)
{
    const gn_translation *s = recipe->model;
    for (int side = 0; side < 2; side++) {
        gn_val real = real_of(scope, recipe, !side);
        gn_val fake = gn_input(scope, named("fake", !side).s, (gn_type){gn_shape_of(real), GN_F32});
        if (s->pool > 0)
            fake = through_pool(scope, s, named("pool", !side).s, fake);
        fake = gn_named(scope, named("fake", !side).s, fake);
        gn_report_mean(scope, named("loss_D", side).s, teach(scope, recipe, side, real, fake));
        gn_add_gradient_penalty(scope, recipe, discriminators[side], real, fake);
    }
}

static gn_val translate(gn_scope *scope, const gn_recipe *recipe, gn_val picture, bool backwards,
                        bool eval)
{
    return gn_translation_generate(scope, recipe, generators[backwards], picture, !backwards,
                                   eval ? GN_RUNNING : GN_EACH_ALONE);
}

static void probe_generate(gn_scope *scope, const gn_recipe *recipe)
{
    for (int side = 0; side < 2; side++) {
        gn_val real = real_of(scope, recipe, side);
        gn_text name = named("fake", !side);
        gn_show(scope, name.s, translate(scope, recipe, real, side, false), 4);
        gn_show(scope, gn_textf("%s_eval", name.s).s, translate(scope, recipe, real, side, true),
                4);
    }
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    if (!gn_option_on(options, "no-dropout"))
        return gn_fail_usage(err, "CycleGAN has no dropout. Leave --no-dropout out.");
    gn_translation *s = gn_translation_configure(
        recipe, options, (const char *[]){"G_A", "G_B", "D_A", "D_B", NULL}, err);
    if (!s)
        return false;
    s->lambda[0] = gn_option_real(options, "lambda-A");
    s->lambda[1] = gn_option_real(options, "lambda-B");
    s->lambda_identity = gn_option_real(options, "lambda-identity");
    s->pool = gn_ceil_div(gn_option_int(options, "pool-size"), recipe->batch);
    const int *channels = recipe->feed.channels;
    if (s->lambda_identity > 0 && channels[0] != channels[1])
        return gn_fail_usage(err,
                             "the identity loss needs equal channels, and the domains have %d and "
                             "%d. Use --lambda-identity=0, or --channels=%d.",
                             channels[0], channels[1], GN_MAX(channels[0], channels[1]));
    recipe->phases[0] = (gn_phase){"g_main", g_main, {"G_A", "G_B"}, .takes_data = true};
    recipe->phases[1] = (gn_phase){"d_main", d_main, {"D_A", "D_B"}};
    recipe->probes[0] = (gn_phase){"generate", probe_generate};
    recipe->uses.translate = translate;
    recipe->uses.both_ways = true;
    return true;
}

static const gn_typical_run typical[] = {
    {"", 1, true},
    {"--batch=4", 1},
    {"--bands=2", 2},
    {0},
};

const gn_family gn_cyclegan_family = {.name = "cyclegan",
                                      .options = {gn_translation_options, flags},
                                      .wants = gn_translation_wants,
                                      .configure = configure,
                                      .typical = typical};
