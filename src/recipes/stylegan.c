/* StyleGAN2 and StyleGAN3: non-saturating logistic loss, lazy R1 and path length, ADA. */
#include <string.h>

#include "models/ada.h"
#include "models/stylegan.h"
#include "recipes/families.h"
#include "recipes/pictures.h"

enum { G_REG_EVERY = 4, D_REG_EVERY = 16, ADA_EVERY = 4, BLUR_REACH = 30 };

typedef struct {
    gn_stylegan nets;
    double gamma;
    bool augments, adapts, blurs, fine_tuning;
    double p, target;
    unsigned pipe;
} settings;

static const gn_option flags[] = {
    {"gamma", GN_REAL, NULL, "weight of R1; default 0.0002 x pixels / batch", .changeable = true},
    {"cond", GN_SWITCH, "0", "use the data's labels", .shapes = true},
    {"mirror", GN_SWITCH, "0", "double the data with left-right flips", .changeable = true},
    {"aug", GN_CHOICE, "ada", "augmentation", .values = "noaug|ada|fixed", .changeable = true},
    {"p", GN_REAL, "0.2", "probability for --aug=fixed", 0, 1, .changeable = true},
    {"target", GN_REAL, "0.6", "the sign of real logits that --aug=ada steers to", 0, 1,
     .changeable = true},
    {"augpipe", GN_CHOICE, "bgc", "its steps: one group, or several by their initials",
     .values = "blit|geom|color|filter|noise|cutout|bg|bgc|bgcf|bgcfn|bgcfnc", .changeable = true,
     .formerly = "bgc"},
    {"freezed", GN_INT, "0", "leave D's first N convolutions untrained", .changeable = true},
    {"cbase", GN_INT, "32768", "channels times resolution", 1, .shapes = true},
    {"cmax", GN_INT, "512", "most channels", 1, 16384, .shapes = true},
    {"z-dim", GN_INT, "512", "length of z", 1, 65536, .shapes = true},
    {"w-dim", GN_INT, "512", "length of w", 1, 65536, .shapes = true},
    {"map-depth", GN_INT, NULL, "layers of the mapping; default 8, or 2 for StyleGAN3", 1, 64,
     .shapes = true},
    {"glr", GN_REAL, NULL, "G's learning rate; default 0.002, or 0.0025 for StyleGAN3",
     .changeable = true},
    {"dlr", GN_REAL, "0.002", "D's learning rate", .changeable = true},
    {"mbstd-group", GN_INT, "4", "samples that D compares", 1, .changeable = true},
    {"conv-clamp", GN_TEXT, "256", "limit of the activations", .values = "X|none", .shapes = true},
    {"fp32", GN_SWITCH, "0", "short for --precision=fp32 --conv-clamp=none"},
    {"fine-tune", GN_SWITCH, NULL,
     "schedules for trained weights: no blur, no ramp of the average, faster ADA; default with "
     "--resume"},
    {0},
};

static const settings *settings_of(const gn_recipe *recipe)
{
    return recipe->model;
}

/* Generating. */

/* Style mixing: from a cutoff on, the layers take their w from a second z. */
static void mix_styles(gn_scope *scope, const gn_stylegan *nets, gn_val label, gn_val *ws)
{
    gn_net mapping = gn_net_of(scope, "G.mapping");
    gn_graph *graph = gn_graph_of(scope);
    int count = gn_stylegan_ws(nets);
    gn_val other =
        gn_stylegan_mapping(mapping, nets, gn_normal(scope, "mix_z", 1, 1, nets->z_dim), label);
    gn_val u = gn_pass_uniform(scope, "cutoff", 2);
    gn_val cutoff = gn_select(gn_less(gn_slice(u, GN_C, 0, 1), gn_constant(graph, 0.9)),
                              gn_floor(gn_affine(gn_slice(u, GN_C, 1, 1), count - 1, 1)),
                              gn_constant(graph, count));
    cutoff = gn_named_shared(scope, "cutoff", cutoff);
    for (int i = 0; i < count; i++)
        ws[i] = gn_select(gn_less(gn_constant(graph, i), cutoff), ws[i], other);
}

typedef struct {
    gn_val image, label, ws[GN_STYLEGAN_MAX_WS];
} fake;

static fake generate_fake(gn_scope *scope, const gn_recipe *recipe, bool tracks)
{
    const gn_stylegan *nets = &settings_of(recipe)->nets;
    gn_net mapping = gn_net_of(scope, "G.mapping");
    fake f = {.label = gn_drawn_label(scope, recipe, "label")};
    gn_val w =
        gn_stylegan_mapping(mapping, nets, gn_normal(scope, "z", 1, 1, nets->z_dim), f.label);
    if (tracks)
        gn_track(mapping, "w_avg", gn_batch_mean_after(scope, w), 0.002);
    for (int i = 0; i < gn_stylegan_ws(nets); i++)
        f.ws[i] = w;
    if (nets->kind == GN_STYLEGAN2)
        mix_styles(scope, nets, f.label, f.ws);
    f.image = gn_stylegan_synthesis(gn_net_of(scope, "G.synthesis"), nets, f.ws,
                                    (gn_synthesis_mode){.random_noise = true, .tracks = tracks});
    return f;
}

/* Judging. */

static double blur_sigma(const void *recipe, gn_progress_point at)
{
    double batch = (double)((const gn_recipe *)recipe)->batch;
    return 10 * fmax(0, 1 - (double)at.images / (6250 * batch));
}

static double blur_reach(const void *recipe, gn_progress_point at)
{
    return floor(3 * blur_sigma(recipe, at));
}

static gn_val blurred(gn_scope *scope, const gn_recipe *recipe, gn_val image)
{
    gn_graph *graph = gn_graph_of(scope);
    gn_val sigma = gn_max(gn_scheduled(scope, "blur", blur_sigma, recipe), gn_constant(graph, 0.1));
    gn_val t = gn_abs(gn_add_const(gn_iota(graph, GN_W, 2 * BLUR_REACH + 1), -BLUR_REACH));
    gn_val bell =
        gn_select(gn_less(gn_scheduled(scope, "blur_reach", blur_reach, recipe), t),
                  gn_constant(graph, 0), gn_exp(gn_mul_const(gn_square(gn_div(t, sigma)), -M_LN2)));
    return gn_fir(image, gn_div(bell, gn_sum(bell, GN_COLUMNS)),
                  (gn_fir_spec){.pad0 = BLUR_REACH, .pad1 = BLUR_REACH});
}

static gn_val augmented(gn_scope *scope, const settings *s, const char *side, gn_val image)
{
    gn_val p = gn_buffer(gn_net_of(scope, ""), "augment_p", GN_NO_DIMS, GN_FILLED(s->p));
    return gn_ada(scope, side, image, p, s->pipe);
}

static gn_val score(gn_scope *scope, const gn_recipe *recipe, const char *side, gn_val image,
                    gn_val label)
{
    const settings *s = settings_of(recipe);
    if (s->blurs)
        image = blurred(scope, recipe, image);
    if (s->augments)
        image = augmented(scope, s, side, image);
    return gn_stylegan_discriminator(gn_net_of(scope, "D"), &s->nets, image, label);
}

/* Also tallies the signs that steer ADA. */
static gn_val score_real(gn_scope *scope, const gn_recipe *recipe, gn_val image)
{
    gn_val logits =
        score(scope, recipe, "real_", image, gn_real_label(scope, recipe, "real_label"));
    if (settings_of(recipe)->adapts) {
        gn_net top = gn_net_of(scope, "");
        gn_buffer(top, "ada_excess", GN_NO_DIMS, GN_FILLED(0));
        gn_val excess =
            gn_add_const(gn_batch_mean_after(scope, gn_sign(logits)), -settings_of(recipe)->target);
        gn_assign(top, "ada_excess", gn_add(gn_current(top, "ada_excess"), excess));
    }
    return logits;
}

/* Phases. */

static void g_main(gn_scope *scope, const gn_recipe *recipe)
{
    fake f = generate_fake(scope, recipe, false);
    gn_val logits = score(scope, recipe, "fake_", f.image, f.label);
    gn_show(scope, "image", f.image, 4);
    gn_show(scope, "logits", logits, 1);
    gn_add_loss(scope, recipe, gn_softplus(gn_neg(logits)));
}

/* Path length (Karras et al. 2020, eq. 4): a step in w should change the image by a fixed amount.
 */
static void g_reg(gn_scope *scope, const gn_recipe *recipe)
{
    const gn_stylegan *nets = &settings_of(recipe)->nets;
    fake f = generate_fake(scope, recipe, false);
    gn_val noise = gn_normal(scope, "pl_noise", nets->height, nets->width, nets->channels);
    gn_val direction = gn_mul_const(noise, 1 / sqrt((double)nets->height * nets->width));
    int count = gn_stylegan_ws(nets);
    gn_val slopes[GN_STYLEGAN_MAX_WS], energy = gn_constant(gn_graph_of(scope), 0);
    gn_grads(gn_mul(f.image, direction), count, f.ws, slopes);
    for (int i = 0; i < count; i++)
        energy = gn_add(energy, gn_square(slopes[i]));
    gn_val length = gn_sqrt(gn_mul_const(gn_sum(energy, GN_CHANNELS), 1.0 / count));

    gn_net top = gn_net_of(scope, "");
    gn_val penalty = gn_square(gn_sub(length, gn_buffer(top, "pl_mean", GN_NO_DIMS, GN_FILLED(0))));
    gn_track(top, "pl_mean", gn_batch_mean_after(scope, length), 0.01);
    gn_show(scope, "penalty", penalty, 1);
    gn_add_loss(scope, recipe, gn_mul_const(penalty, 2));
}

static void d_main(gn_scope *scope, const gn_recipe *recipe)
{
    fake f = generate_fake(scope, recipe, true);
    gn_val fake_logits = score(scope, recipe, "fake_", f.image, f.label);
    gn_add_loss(scope, recipe, gn_softplus(fake_logits));
    gn_val real_logits = score_real(scope, recipe, gn_real(scope, recipe, "real", 0));
    gn_add_loss(scope, recipe, gn_softplus(gn_neg(real_logits)));

    gn_show(scope, "fake_logits", fake_logits, 1);
    gn_show(scope, "real_logits", real_logits, 1);
    gn_report_mean(scope, "score_fake", fake_logits);
    gn_report_mean(scope, "score_real", real_logits);
    gn_report_mean(scope, "sign_real", gn_sign(real_logits));
}

/* R1 = gamma/2 E |grad_x D(x)|^2 on real images (Mescheder et al. 2018). */
static void d_reg(gn_scope *scope, const gn_recipe *recipe)
{
    gn_val real = gn_real(scope, recipe, "real", 0);
    gn_val logits = score_real(scope, recipe, real);
    gn_val penalty = gn_sum(gn_square(gn_grad(gn_masked(scope, logits), real)), GN_FEATURES);
    gn_show(scope, "logits", logits, 1);
    gn_show(scope, "penalty", penalty, 1);
    gn_add_loss(scope, recipe, gn_mul_const(penalty, settings_of(recipe)->gamma / 2));
}

/* ADA's p rises while D is too sure of the real images (Karras et al. 2020b, section 3). */
static void steer_ada(gn_scope *scope, const gn_recipe *recipe)
{
    gn_net top = gn_net_of(scope, "");
    gn_val zero = gn_constant(gn_graph_after(scope), 0);
    double images_to_one = settings_of(recipe)->fine_tuning ? 100000 : 500000;
    gn_val change = gn_mul_const(gn_sign(gn_current(top, "ada_excess")),
                                 ADA_EVERY * (double)recipe->batch / images_to_one);
    gn_assign(top, "augment_p", gn_max(gn_add(gn_current(top, "augment_p"), change), zero));
    gn_assign(top, "ada_excess", zero);
}

static bool g_reg_due(int64_t step)
{
    return step % G_REG_EVERY == 0;
}

static bool d_reg_due(int64_t step)
{
    return step % D_REG_EVERY == 0;
}

static bool ada_due(int64_t step)
{
    return (step + 1) % ADA_EVERY == 0;
}

static double average_keep(const gn_recipe *recipe, gn_progress_point at)
{
    double half_life = 312.5 * (double)recipe->batch;
    if (!settings_of(recipe)->fine_tuning)
        half_life = fmin(half_life, 0.05 * (double)at.images);
    return pow(0.5, (double)recipe->batch / fmax(half_life, 1e-8));
}

/* Using it. */

static gn_val truncated_w(gn_net mapping, const gn_stylegan *nets, gn_val z, gn_val label,
                          gn_val psi)
{
    gn_val w = gn_stylegan_mapping(mapping, nets, z, label);
    return gn_lerp(gn_stylegan_w_avg(mapping, nets), w, psi);
}

static gn_val map(gn_scope *scope, const gn_recipe *recipe, gn_val z, gn_val label, gn_val psi)
{
    return truncated_w(gn_net_of(scope, "G_ema.mapping"), &settings_of(recipe)->nets, z, label,
                       psi);
}

static gn_val synthesize(gn_scope *scope, const gn_recipe *recipe, const gn_val *ws,
                         gn_noise_mode noise)
{
    gn_synthesis_mode mode = {.random_noise = noise == GN_NOISE_RANDOM,
                              .const_noise = noise == GN_NOISE_CONST};
    return gn_stylegan_synthesis(gn_net_of(scope, "G_ema.synthesis"), &settings_of(recipe)->nets,
                                 ws, mode);
}

static void probe_generate(gn_scope *scope, const gn_recipe *recipe)
{
    const gn_stylegan *nets = &settings_of(recipe)->nets;
    gn_val z = gn_normal(scope, "z", 1, 1, nets->z_dim), ws[GN_STYLEGAN_MAX_WS];
    gn_val label = gn_drawn_label(scope, recipe, "label");
    gn_val psi = gn_named_shared(scope, "psi", gn_constant(gn_graph_of(scope), 1));
    gn_val w = truncated_w(gn_net_of(scope, "G.mapping"), nets, z, label, psi);
    for (int i = 0; i < GN_STYLEGAN_MAX_WS; i++)
        ws[i] = w;
    gn_show(scope, "w", w, 2);
    gn_show(scope, "image",
            gn_stylegan_synthesis(gn_net_of(scope, "G.synthesis"), nets, ws,
                                  (gn_synthesis_mode){.const_noise = true}),
            4);
}

static void probe_augment(gn_scope *scope, const gn_recipe *recipe)
{
    const settings *s = settings_of(recipe);
    gn_val image = gn_real(scope, recipe, "image", 0), output = augmented(scope, s, "", image);
    gn_val weights =
        gn_normal(scope, "output_grad", s->nets.height, s->nets.width, s->nets.channels);
    gn_show(scope, "output", output, 4);
    gn_show(scope, "image_grad", gn_grad(gn_mul(output, weights), image), 4);
}

/* Configuring. */

static bool take_clamp(gn_options *options, double *clamp, gn_error *err)
{
    if (gn_option_on(options, "fp32") && !gn_option_given(options, "conv-clamp"))
        gn_option_set(options, "conv-clamp", "none", err);
    const char *text = gn_option_text(options, "conv-clamp");
    char *end = NULL;
    *clamp = strcmp(text, "none") == 0 ? INFINITY : strtod(text, &end);
    if ((end && *end) || !(*clamp > 0))
        return gn_fail_usage(err, "--conv-clamp takes a number above 0 or none, not '%s'.", text);
    return true;
}

static bool take_networks(gn_recipe *recipe, gn_options *options, gn_stylegan *nets, gn_error *err)
{
    if (!gn_take_pictures(recipe, options, err) || !take_clamp(options, &nets->clamp, err))
        return false;
    gn_option_suggest(options, "map-depth", nets->kind == GN_STYLEGAN2 ? "8" : "2");
    nets->width = recipe->feed.width;
    nets->height = recipe->feed.height;
    nets->channels = recipe->feed.channels[0];
    nets->classes = recipe->classes;
    nets->z_dim = (int)gn_option_int(options, "z-dim");
    nets->w_dim = (int)gn_option_int(options, "w-dim");
    nets->map_depth = (int)gn_option_int(options, "map-depth");
    nets->cbase = gn_option_int(options, "cbase");
    nets->cmax = gn_option_int(options, "cmax");
    nets->frozen = (int)gn_option_int(options, "freezed");
    nets->group = (int)GN_MIN(gn_option_int(options, "mbstd-group"), recipe->batch);
    if (recipe->batch % nets->group != 0)
        return gn_fail_usage(err,
                             "--batch=%lld is no multiple of --mbstd-group=%d. Use --batch=%lld, "
                             "or another group.",
                             (long long)recipe->batch, nets->group,
                             (long long)gn_round_up(recipe->batch, nets->group));
    return gn_stylegan_check_size(nets, err);
}

/* A lazy regulariser takes one of every `every` + 1 updates, so Adam is slowed to match. */
static gn_optimizer lazy_adam(const char *network, double rate, int every)
{
    double share = every > 0 ? every / (every + 1.0) : 1;
    return (gn_optimizer){network, GN_ADAM, .beta2 = pow(0.99, share), .rates = {rate * share}};
}

static void list_phases(gn_recipe *recipe, const settings *s)
{
    gn_phase *phase = recipe->phases;
    *phase++ = (gn_phase){"g_main", g_main, {"G"}};
    if (s->nets.kind == GN_STYLEGAN2)
        *phase++ = (gn_phase){"g_reg",
                              g_reg,
                              {"G"},
                              g_reg_due,
                              .samples = GN_MAX(recipe->batch / 2, 1),
                              .weight = G_REG_EVERY};
    *phase++ = (gn_phase){"d_main", d_main, {"D"}, .takes_data = true};
    if (s->gamma > 0)
        *phase++ = (gn_phase){"d_reg", d_reg, {"D"}, d_reg_due, .weight = D_REG_EVERY};
    if (s->adapts)
        *phase = (gn_phase){"ada", steer_ada, .due = ada_due};
    recipe->probes[0] = (gn_phase){"generate", probe_generate};
    recipe->probes[1] = (gn_phase){"augment", probe_augment};
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    settings *s = recipe->model = GN_NEW(settings, 1);
    gn_stylegan *nets = &s->nets;
    nets->kind = strcmp(recipe->name, "stylegan2") == 0     ? GN_STYLEGAN2
                 : strcmp(recipe->name, "stylegan3-t") == 0 ? GN_STYLEGAN3_T
                                                            : GN_STYLEGAN3_R;
    if (!take_networks(recipe, options, nets, err))
        return false;

    bool second = nets->kind == GN_STYLEGAN2;
    gn_option_suggest(options, "gamma", "%.4g",
                      0.0002 * nets->width * nets->height / (double)recipe->batch);
    gn_option_suggest(options, "glr", second ? "0.002" : "0.0025");
    gn_option_suggest(options, "fine-tune", "%d", recipe->data.pretrained);
    s->gamma = gn_option_real(options, "gamma");
    s->fine_tuning = gn_option_on(options, "fine-tune");
    s->blurs = nets->kind == GN_STYLEGAN3_R && !s->fine_tuning;
    s->adapts = gn_option_is(options, "aug", "ada");
    s->p = gn_option_is(options, "aug", "fixed") ? gn_option_real(options, "p") : 0;
    s->augments = s->adapts || s->p > 0;
    int pipe = gn_option_choice(options, "augpipe"); /* six groups alone, then the first 2, 3 ... */
    s->pipe = pipe < 6 ? 1U << pipe : (1U << (pipe - 4)) - 1;
    s->target = gn_option_real(options, "target");

    list_phases(recipe, s);
    recipe->optimizers[0] =
        lazy_adam("G", gn_option_real(options, "glr"), second ? G_REG_EVERY : 0);
    recipe->optimizers[1] = lazy_adam("D", gn_option_real(options, "dlr"), D_REG_EVERY);
    recipe->average = (gn_average){"G", "G_ema", average_keep};
    recipe->gauges[0] = s->augments ? "augment_p" : NULL;
    recipe->preset = s->augments && !s->adapts ? "augment_p" : NULL;
    recipe->uses = (gn_uses){nets->z_dim, nets->w_dim, gn_stylegan_ws(nets), map, synthesize};
    recipe->uses.pose = second ? NULL : "G_ema.synthesis.input.transform";
    recipe->group = nets->group;
    recipe->length = 25000000;
    recipe->cycle = D_REG_EVERY;
    /* Without the clamp fp16 may overflow, and the original runs such networks in float32. */
    bool half = isfinite(nets->clamp) && !gn_option_on(options, "fp32");
    recipe->gpu_precision = half ? GN_MIXED_F16 : GN_FP32;
    recipe->loss_scale = 0.25;
    return true;
}

static const gn_typical_run typical2[] = {
    {"--resolution=1024", 1, true},
    {"--resolution=1024", 8, true},
    {"--resolution=256", 1, true},
    {"--resolution=512 --aug=noaug --cond --classes=10", 4},
    {0},
};

static const gn_typical_run typical3[] = {
    {"--resolution=1024", 1, true},
    {"--resolution=1024", 8, true},
    {"--resolution=256", 1, true},
    {"--resolution=1024 --memory=5G", 8},
    {0},
};

const gn_family gn_stylegan2_family = {.name = "stylegan2",
                                       .options = {flags},
                                       .wants = gn_wants_pictures,
                                       .configure = configure,
                                       .typical = typical2};
const gn_family gn_stylegan3_t_family = {.name = "stylegan3-t",
                                         .options = {flags},
                                         .wants = gn_wants_pictures,
                                         .configure = configure,
                                         .typical = typical3};
const gn_family gn_stylegan3_r_family = {.name = "stylegan3-r",
                                         .options = {flags},
                                         .wants = gn_wants_pictures,
                                         .configure = configure,
                                         .typical = typical3};
