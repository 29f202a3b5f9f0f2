/* R3GAN (Huang et al. 2024): the relativistic loss, with R1 and R2 in every step. */
#include "recipes/r3gan.h"

#include "models/ada.h"
#include "recipes/families.h"
#include "recipes/pictures.h"

static const gn_r3gan_settings *settings_of(const gn_recipe *recipe)
{
    return recipe->model;
}

/* Schedules. */

static double ramp_at(const gn_recipe *recipe, gn_ramp ramp, gn_progress_point at)
{
    double length = settings_of(recipe)->decay_images;
    double done = (double)at.images < length ? (double)at.images / length : 1;
    return ramp.start + (ramp.end - ramp.start) * (1 - cos(M_PI * done)) / 2;
}

static double gamma_at(const void *recipe, gn_progress_point at)
{
    return ramp_at(recipe, settings_of(recipe)->gamma, at);
}

static double p_at(const void *recipe, gn_progress_point at)
{
    return ramp_at(recipe, settings_of(recipe)->p, at);
}

static gn_rates rates_at(const gn_recipe *recipe, gn_progress_point at)
{
    return (gn_rates){.rate = ramp_at(recipe, settings_of(recipe)->rate, at),
                      .beta2 = ramp_at(recipe, settings_of(recipe)->beta2, at)};
}

static double average_keep(const gn_recipe *recipe, gn_progress_point at)
{
    double half_life = ramp_at(recipe, settings_of(recipe)->half_life, at);
    return pow(0.5, (double)recipe->batch / fmax(half_life, 1e-8));
}

/* Phases. A generated image has the label of the real one that it is compared with. */

static gn_val generated(gn_scope *scope, const gn_recipe *recipe, gn_val label)
{
    const gn_r3gan *nets = &settings_of(recipe)->nets;
    gn_net g = gn_net_of(scope, "G");
    gn_val z = gn_normal(scope, "z", 1, 1, nets->z_dim);
    return gn_r3gan_generator(g, nets, gn_r3gan_latent(g, nets, z, label));
}

static gn_val augmented(gn_scope *scope, const gn_recipe *recipe, const char *side, gn_val image)
{
    if (!settings_of(recipe)->augments)
        return image;
    return gn_ada_with_cutout(scope, side, image, gn_scheduled(scope, "augment_p", p_at, recipe));
}

typedef struct {
    gn_val image, seen, logits; /* D sees the image augmented */
    gn_r3gan_biases biases;
} verdict;

static void judge(gn_scope *scope, const gn_recipe *recipe, const char *side, gn_val image,
                  gn_val label, verdict *v)
{
    v->image = image;
    v->seen = augmented(scope, recipe, side, image);
    v->biases.count = 0;
    v->logits = gn_r3gan_discriminator(gn_net_of(scope, "D"), &settings_of(recipe)->nets, v->seen,
                                       label, &v->biases);
    gn_show(scope, gn_textf("%slogits", side).s, v->logits, 1);
}

static void g_main(gn_scope *scope, const gn_recipe *recipe)
{
    verdict real, fake;
    gn_val label = gn_real_label(scope, recipe, "label");
    judge(scope, recipe, "real_", gn_real(scope, recipe, "real", 0), label, &real);
    judge(scope, recipe, "fake_", generated(scope, recipe, label), label, &fake);
    gn_show(scope, "image", fake.image, 4);
    gn_add_loss(scope, recipe, gn_softplus(gn_sub(real.logits, fake.logits)));
}

/* A piecewise linear function is its own tangent (Euler), so
 *
 *     logit = <d logit / d seen, seen> + sum over the biases of <d logit / d bias, bias>.
 *
 * In this form the logit, like the penalty, is a function of the slopes, and one pass back through
 * the slopes' graph serves both. D's own graph needs none, which saves two passes in six. */
typedef struct {
    gn_val logit;                        /* with the biases held constant */
    gn_val penalty;                      /* |d logit / d image|^2 */
    gn_val by_bias[GN_R3GAN_MAX_BIASES]; /* in the last stage, for each pixel */
} tangent;

static void take_tangent(const verdict *v, tangent *t)
{
    enum { IMAGE, SEEN, SUMS };
    gn_val at[SUMS + GN_R3GAN_MAX_BIASES] = {[IMAGE] = v->image, [SEEN] = v->seen};
    gn_val slopes[SUMS + GN_R3GAN_MAX_BIASES];
    for (int i = 0; i < v->biases.count; i++)
        at[SUMS + i] = v->biases.sum[i];
    gn_grads(v->logits, SUMS + v->biases.count, at, slopes);

    t->penalty = gn_sum(gn_square(slopes[IMAGE]), GN_FEATURES);
    t->logit = gn_sum(gn_mul(slopes[SEEN], v->seen), GN_FEATURES);
    for (int i = 0; i < v->biases.count; i++) {
        gn_val slope = slopes[SUMS + i], summed = gn_sum(slope, GN_PIXELS);
        t->by_bias[i] = gn_dim(slope, GN_H) > 4 ? summed : slope;
        gn_val share = gn_mul(summed, gn_detach(v->biases.bias[i]));
        t->logit = gn_add(t->logit, gn_sum(share, GN_CHANNELS));
    }
}

/* Has the gradient of D(fake) - D(real) by the biases. One of the last stage may move both alike.
 * Subtracting first gives it exactly zero, and not rounding noise, which Adam would blow up. */
static gn_val lead_by_biases(const gn_r3gan_biases *biases, const tangent *fake,
                             const tangent *real)
{
    gn_val zero = gn_constant(fake->logit.graph, 0), lead = zero;
    for (int i = 0; i < biases->count; i++) {
        gn_val a = fake->by_bias[i], b = real->by_bias[i];
        gn_val gap =
            gn_select(gn_equal(a, b), zero, gn_sub(a, b)); /* even if a multiply is fused */
        gn_val slope = gn_detach(gn_sum(gap, GN_PIXELS));
        lead = gn_add(lead, gn_sum(gn_mul(slope, biases->bias[i]), GN_CHANNELS));
    }
    return lead;
}

/* softplus(D(fake) - D(real)) + gamma/2 (R1 + R2): equations 2 and 3. */
static void d_main(gn_scope *scope, const gn_recipe *recipe)
{
    verdict real, fake;
    gn_val label = gn_real_label(scope, recipe, "label"), scale = gn_loss_scale(scope, recipe);
    judge(scope, recipe, "fake_", generated(scope, recipe, label), label, &fake);
    judge(scope, recipe, "real_", gn_real(scope, recipe, "real", 0), label, &real);
    gn_val lead = gn_sub(fake.logits, real.logits);
    gn_val pull = gn_detach(gn_sigmoid(lead)); /* the slope of softplus */
    gn_val weight = gn_mul_const(gn_scheduled(scope, "gamma", gamma_at, recipe), 0.5);

    tangent r1, r2;
    take_tangent(&real, &r1);
    gn_add_gradient(scope, gn_sub(gn_mul(r1.penalty, weight), gn_mul(r1.logit, pull)), scale);
    take_tangent(&fake, &r2);
    gn_val rest = gn_add(r2.logit, lead_by_biases(&fake.biases, &r2, &r1));
    gn_add_gradient(scope, gn_add(gn_mul(r2.penalty, weight), gn_mul(rest, pull)), scale);
    gn_val loss = gn_add(gn_softplus(lead), gn_mul(gn_add(r1.penalty, r2.penalty), weight));
    gn_add_loss(scope, recipe, gn_detach(loss)); /* for the record: its gradient is in */

    gn_show(scope, "r1", r1.penalty, 1);
    gn_show(scope, "r2", r2.penalty, 1);
    gn_report_mean(scope, "penalty_real", r1.penalty);
    gn_report_mean(scope, "penalty_fake", r2.penalty);
    gn_report_mean(scope, "score_real", real.logits);
    gn_report_mean(scope, "score_fake", fake.logits);
}

/* Using it. */

static gn_val map(gn_scope *scope, const gn_recipe *recipe, gn_val z, gn_val label, gn_val psi)
{
    return gn_r3gan_latent(gn_net_of(scope, "G_ema"), &settings_of(recipe)->nets, gn_mul(z, psi),
                           label);
}

static gn_val synthesize(gn_scope *scope, const gn_recipe *recipe, const gn_val *ws,
                         gn_noise_mode noise)
{
    (void)noise;
    return gn_r3gan_generator(gn_net_of(scope, "G_ema"), &settings_of(recipe)->nets, ws[0]);
}

static void probe_generate(gn_scope *scope, const gn_recipe *recipe)
{
    gn_show(scope, "image", generated(scope, recipe, gn_drawn_label(scope, recipe, "label")), 4);
}

static void probe_augment(gn_scope *scope, const gn_recipe *recipe)
{
    const gn_feed *feed = &recipe->feed;
    gn_val image = gn_real(scope, recipe, "image", 0), output = augmented(scope, recipe, "", image);
    gn_val weights = gn_normal(scope, "output_grad", feed->height, feed->width, feed->channels[0]);
    gn_show(scope, "output", output, 4);
    gn_show(scope, "image_grad", gn_grad(gn_mul(output, weights), image), 4);
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    gn_r3gan_settings *s = recipe->model = GN_NEW(gn_r3gan_settings, 1);
    if (!gn_r3gan_configure(recipe, options, s, err))
        return false;
    recipe->phases[0] = (gn_phase){"d_main", d_main, {"D"}, .takes_data = true};
    recipe->phases[1] = (gn_phase){"g_main", g_main, {"G"}, .takes_data = true, .uncounted = true};
    recipe->probes[0] = (gn_phase){"generate", probe_generate};
    recipe->probes[1] = (gn_phase){"augment", probe_augment};
    recipe->optimizers[0] =
        (gn_optimizer){"G", GN_ADAM, .beta2 = GN_SCHEDULED, .schedule = rates_at};
    recipe->optimizers[1] =
        (gn_optimizer){"D", GN_ADAM, .beta2 = GN_SCHEDULED, .schedule = rates_at};
    recipe->average = (gn_average){.network = "G", .name = "G_ema", .keep = average_keep};
    recipe->uses = (gn_uses){.z_dim = s->nets.z_dim,
                             .w_dim = s->nets.z_dim * (recipe->classes > 0 ? 2 : 1),
                             .ws = 1,
                             .map = map,
                             .synthesize = synthesize};
    recipe->gpu_precision =
        GN_MIXED_BF16; /* nothing bounds the activations, so fp16 may overflow */
    return true;
}

static const gn_typical_run typical[] = {
    {"--preset=FFHQ-256", 8, true},
    {"--preset=FFHQ-256 --batch=32 --memory=12G", 1},
    {"--preset=CIFAR10 --cond --classes=10", 8},
    {"--resolution=64 --aug=0", 1},
    {0},
};

const gn_family gn_r3gan_family = {.name = "r3gan",
                                   .options = {gn_r3gan_flags},
                                   .wants = gn_wants_pictures,
                                   .configure = configure,
                                   .typical = typical};
