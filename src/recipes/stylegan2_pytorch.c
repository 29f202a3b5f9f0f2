/* lucidrains' StyleGAN2: hinge loss, a gradient penalty every fourth step, and path lengths every
 * 32nd. Its mapping S is "G.mapping", so that one average covers both. D's last layer is a network
 * of its own, "D_logit", since the contrastive update leaves it and its Adam alone. */
#include "recipes/stylegan2_pytorch.h"

#include "base/random.h"
#include "models/views.h"
#include "recipes/families.h"
#include "recipes/losses.h"

enum {
    PATH_EVERY = 32,
    PATH_AFTER = 5000,
    FAKE_VIEWS_AFTER = 20000,
    SETTLED = 25120, /* past every change of the schedule, and all of it is due */
    MEAN_W_SEEDS = 2000,
};

static const gn_styled_settings *settings_of(const gn_recipe *recipe)
{
    return recipe->model;
}

/* One pass. Each run of D meets the codebooks that the one before it left. */
typedef struct {
    gn_scope *scope;
    const gn_recipe *recipe;
    const gn_styled_settings *s;
    gn_codebook books[GN_STYLED_MOST_BLOCKS];
} pass;

static pass begin(gn_scope *scope, const gn_recipe *recipe)
{
    return (pass){.scope = scope, .recipe = recipe, .s = settings_of(recipe)};
}

static void end(const pass *p)
{
    for (size_t i = 0; i < GN_COUNT(p->books); i++)
        gn_codebook_keep(&p->books[i]);
}

/* The name of a draw. Only the contrastive update has more than one batch in a pass. */
static gn_text in_batch(int batch, const char *name)
{
    return batch > 0 ? gn_textf("%d/%s", batch, name) : gn_textf("%s", name);
}

/* Generating and judging. */

typedef struct {
    gn_val image, ws[GN_STYLED_MOST_BLOCKS];
} fake;

/* From a cutoff on, the blocks take their w from a second z. */
static fake generated(const pass *p, int batch)
{
    gn_scope *scope = p->scope;
    gn_graph *graph = gn_graph_of(scope);
    const gn_styled_nets *nets = &p->s->nets;
    int blocks = gn_styled_blocks(nets);
    gn_val z = gn_normal(scope, in_batch(batch, "z").s, 1, 1, nets->z_dim);
    gn_val mix_z = gn_normal(scope, in_batch(batch, "mix_z").s, 1, 1, nets->z_dim);
    gn_val w = gn_styled_mapping(gn_net_of(scope, "G.mapping"), nets, gn_concat(z, mix_z, GN_W));

    gn_val u = gn_pass_uniform(scope, in_batch(batch, "cutoff").s, 2);
    gn_val cutoff = gn_select(gn_less(gn_slice(u, GN_C, 0, 1), gn_constant(graph, p->s->mixing)),
                              gn_floor(gn_mul_const(gn_slice(u, GN_C, 1, 1), blocks)),
                              gn_constant(graph, blocks));
    cutoff = gn_named_shared(scope, in_batch(batch, "cutoff").s, cutoff);
    fake f = {0};
    for (int i = 0; i < blocks; i++)
        f.ws[i] = gn_select(gn_less(gn_constant(graph, i), cutoff), gn_slice(w, GN_W, 0, 1),
                            gn_slice(w, GN_W, 1, 1));

    gn_val noise = gn_uniform(scope, in_batch(batch, "noise").s, nets->side, nets->side, 1);
    f.image = gn_styled_generator(gn_net_of(scope, "G"), nets, f.ws, noise);
    gn_show(scope, in_batch(batch, "image").s, f.image, 4);
    return f;
}

typedef struct {
    gn_val seen; /* the picture after augmentation */
    gn_val logit;
    gn_val error; /* of the quantised features */
} verdict;

static verdict judged(pass *p, const char *side, gn_val image)
{
    verdict v = {.seen = gn_diffaugmented(p->scope, &p->s->augment, side, image),
                 .error = gn_constant(image.graph, 0)};
    gn_val features =
        gn_styled_features(gn_net_of(p->scope, "D"), &p->s->nets, v.seen, p->books, &v.error);
    v.logit = gn_styled_logit(gn_net_of(p->scope, "D_logit"), features);
    gn_show(p->scope, gn_textf("logits_%s", side).s, v.logit, 2);
    return v;
}

/* Updating D. */

static gn_val hinge(gn_val logit, double sign)
{
    return gn_relu(gn_affine(logit, sign, 1));
}

static gn_val penalty(gn_val logit, gn_val x)
{
    return gn_mul_const(gn_sum(gn_square(gn_grad(logit, x)), GN_FEATURES), 10);
}

static gn_val coupled_loss(const pass *p, gn_val real, gn_val faked)
{
    gn_val r = p->s->relativistic ? gn_relativistic(p->scope, real, faked) : real;
    gn_val f = p->s->relativistic ? gn_relativistic(p->scope, faked, real) : faked;
    return p->s->dual ? gn_dual_contrast(p->scope, r, f, GN_NONE)
                      : gn_add(hinge(r, 1), hinge(f, -1));
}

/* Unless the loss couples the sides, the fakes' backward pass frees their memory for the reals. */
static void update_d(gn_scope *scope, const gn_recipe *recipe, bool penalized)
{
    pass p = begin(scope, recipe);
    bool coupled = p.s->relativistic || p.s->dual;
    gn_val none = gn_constant(gn_graph_of(scope), 0);
    verdict f = judged(&p, "fake", generated(&p, 0).image);
    gn_val fake_penalty = penalized ? penalty(f.logit, f.seen) : none;
    gn_val fake_terms = gn_add(fake_penalty, f.error);
    if (!coupled)
        gn_add_loss(scope, recipe, gn_add(hinge(f.logit, -1), fake_terms));

    gn_val image = gn_real(scope, recipe, "real", 0);
    verdict r = judged(&p, "real", image);
    gn_val real_penalty = penalized ? penalty(r.logit, image) : none;
    gn_val loss =
        coupled ? gn_add(coupled_loss(&p, r.logit, f.logit), fake_terms) : hinge(r.logit, 1);
    gn_add_loss(scope, recipe, gn_add(loss, gn_add(real_penalty, r.error)));

    gn_report_mean(scope, "score_fake", f.logit);
    gn_report_mean(scope, "score_real", r.logit);
    if (penalized)
        gn_report_mean(scope, "loss_penalty", gn_add(fake_penalty, real_penalty));
    if (!gn_is_constant(r.error, 0))
        gn_report_mean(scope, "loss_quantize", gn_add(f.error, r.error));
    end(&p);
}

static void d_main(gn_scope *scope, const gn_recipe *recipe)
{
    update_d(scope, recipe, false);
}

static void d_reg(gn_scope *scope, const gn_recipe *recipe)
{
    update_d(scope, recipe, true);
}

/* Updating G. */

static double top_k(const void *user, gn_progress_point at)
{
    const gn_recipe *recipe = user;
    const gn_styled_settings *s = settings_of(recipe);
    double batch = (double)recipe->batch, items = (double)recipe->data.items;
    double epochs = items > 0 ? (double)at.step * batch * s->passes / items : 0;
    return fmax(ceil(batch * fmax(pow(s->top_k_decay, epochs), s->top_k_floor)), 1);
}

static gn_val fooling_loss(pass *p, gn_val image)
{
    gn_scope *scope = p->scope;
    gn_val logit = judged(p, "fake", image).logit, counted = GN_NONE;
    if (p->s->top_k) {
        gn_val k = gn_named_shared(scope, "top_k", gn_scheduled(scope, "top_k", top_k, p->recipe));
        counted = gn_lowest(scope, logit, k);
    }
    if (!p->s->dual)
        return gn_among(scope, logit, counted);
    gn_val real = judged(p, "real", gn_real(scope, p->recipe, "real", 0)).logit;
    return gn_dual_contrast(scope, logit, real, counted);
}

static void g_main(gn_scope *scope, const gn_recipe *recipe)
{
    pass p = begin(scope, recipe);
    gn_add_loss(scope, recipe, fooling_loss(&p, generated(&p, 0).image));
    end(&p);
}

static gn_val path_length(const pass *p, const fake *f)
{
    const gn_styled_nets *nets = &p->s->nets;
    gn_val noise = gn_normal(p->scope, "pl_noise", nets->side, nets->side, nets->channels);
    gn_val slopes[GN_STYLED_MOST_BLOCKS], energy = gn_constant(noise.graph, 0);
    int blocks = gn_styled_blocks(nets);
    gn_grads(gn_mul(f->image, gn_mul_const(noise, 1.0 / nets->side)), blocks, f->ws, slopes);
    for (int i = 0; i < blocks; i++)
        energy = gn_add(energy, gn_square(slopes[i]));
    return gn_sqrt(gn_mul_const(gn_sum(energy, GN_CHANNELS), 1.0 / blocks));
}

static double is_last_pass(const void *recipe, gn_progress_point at)
{
    return at.pass == settings_of(recipe)->passes - 1;
}

/* Path lengths should be equal (Karras et al. 2020, eq. 4). Their mean is 0 until it is measured.
 */
static void g_reg(gn_scope *scope, const gn_recipe *recipe)
{
    pass p = begin(scope, recipe);
    gn_net top = gn_net_of(scope, "");
    fake f = generated(&p, 0);
    gn_val length = path_length(&p, &f), mean = gn_buffer(top, "pl_mean", GN_NO_DIMS, GN_FILLED(0));
    gn_val miss = gn_mul(gn_square(gn_sub(length, mean)), gn_sign(mean));
    gn_show(scope, "lengths", length, 1);
    gn_add_loss(scope, recipe, gn_add(fooling_loss(&p, f.image), miss));
    end(&p);

    gn_val old = gn_current(top, "pl_mean");
    gn_val last = gn_after(scope, gn_scheduled(scope, "last_pass", is_last_pass, recipe));
    gn_val rate = gn_mul(last, gn_affine(gn_sign(old), 0.01 - 1, 1));
    gn_assign(top, "pl_mean", gn_lerp(old, gn_batch_mean_after(scope, length), rate));
}

static bool g_reg_due(int64_t step)
{
    return step > PATH_AFTER && step % PATH_EVERY == 0;
}

static bool g_main_due(int64_t step)
{
    return !g_reg_due(step);
}

/* Contrastive regularisation (Zhao et al. 2020). Its one loss compares the pictures of all passes,
 * so a phase first queues their batches. */

static gn_val queued(gn_scope *scope, const gn_recipe *recipe, int batch)
{
    return gn_input(scope, in_batch(batch, "queued").s,
                    (gn_type){gn_picture_type(recipe, 0).shape, GN_F32});
}

static void queue_reals(gn_scope *scope, const gn_recipe *recipe)
{
    for (int batch = 0, last = settings_of(recipe)->passes - 1; batch <= last; batch++)
        gn_output(scope, in_batch(batch, "queued").s,
                  batch < last ? queued(scope, recipe, batch + 1)
                               : gn_real(scope, recipe, "next", 0));
}

static gn_val projected_view(pass *p, const char *name, gn_val image)
{
    gn_val view = gn_random_view(p->scope, name, image), unused = gn_constant(image.graph, 0);
    gn_show(p->scope, name, view, 4);
    gn_val features =
        gn_styled_features(gn_net_of(p->scope, "D"), &p->s->nets, view, p->books, &unused);
    return gn_styled_projection(gn_net_of(p->scope, "D_cl.projection"), features);
}

static void contrast(gn_scope *scope, const gn_recipe *recipe, bool with_fakes)
{
    pass p = begin(scope, recipe);
    int fakes = with_fakes ? p.s->passes : 0, count = fakes + p.s->passes;
    gn_val *views = GN_NEW(gn_val, 2L * count);
    for (int i = 0; i < count; i++) {
        int batch = i % p.s->passes;
        gn_val image =
            i < fakes ? generated(&p, batch).image
                      : gn_named(scope, in_batch(batch, "real").s, queued(scope, recipe, batch));
        for (int v = 0; v < 2; v++) {
            gn_text name = gn_textf("%s.view%d", i < fakes ? "fake" : "real", v);
            views[v * count + i] = projected_view(&p, in_batch(batch, name.s).s, image);
        }
    }
    gn_add_loss(scope, recipe,
                gn_contrastive(scope, gn_concat_all(count, views, GN_W),
                               gn_concat_all(count, views + count, GN_W), 10));
    free(views);
    end(&p);
}

static void d_contrast(gn_scope *scope, const gn_recipe *recipe)
{
    contrast(scope, recipe, true);
}

static void d_contrast_early(gn_scope *scope, const gn_recipe *recipe)
{
    contrast(scope, recipe, false);
}

static bool is_early(int64_t step)
{
    return step <= FAKE_VIEWS_AFTER;
}

static bool is_late(int64_t step)
{
    return !is_early(step);
}

/* Using it. */

static gn_val mean_w(gn_net mapping, const gn_styled_nets *nets)
{
    float *z = GN_NEW(float, (int64_t)MEAN_W_SEEDS * nets->z_dim);
    for (int64_t seed = 0; seed < MEAN_W_SEEDS; seed++)
        gn_numpy_randn(z + seed * nets->z_dim, nets->z_dim, (uint32_t)seed);
    gn_val all = gn_table(gn_graph_of(mapping.scope), gn_nhwc(1, 1, MEAN_W_SEEDS, nets->z_dim), z);
    free(z);
    return gn_mean(gn_styled_mapping(mapping, nets, all), GN_PIXELS);
}

static gn_val truncated_w(gn_net mapping, const gn_styled_nets *nets, gn_val z, gn_val psi)
{
    gn_val w = gn_styled_mapping(mapping, nets, z);
    if (gn_is_constant(psi, 1))
        return w;
    return gn_lerp(gn_named_shared(mapping.scope, "w_avg", mean_w(mapping, nets)), w, psi);
}

static gn_val map(gn_scope *scope, const gn_recipe *recipe, gn_val z, gn_val label, gn_val psi)
{
    (void)label;
    return truncated_w(gn_net_of(scope, "G_ema.mapping"), &settings_of(recipe)->nets, z, psi);
}

/* The constant noise is that of seed 0, and none is the mean. */
static gn_val noise_map(gn_scope *scope, const gn_styled_nets *nets, gn_noise_mode mode)
{
    gn_shape shape = gn_nhwc(1, nets->side, nets->side, 1);
    if (mode == GN_NOISE_SEEDED)
        return gn_input(scope, GN_PORT_NOISE, (gn_type){shape, GN_F32});
    if (mode == GN_NOISE_RANDOM)
        return gn_uniform(scope, "noise", nets->side, nets->side, 1);
    if (mode == GN_NOISE_NONE)
        return gn_broadcast(gn_constant(gn_graph_of(scope), 0.5), shape);
    float *values = GN_NEW(float, gn_elements(shape));
    gn_numpy_rand_after(values, gn_elements(shape), 0, nets->z_dim);
    gn_val table = gn_table(gn_graph_of(scope), shape, values);
    free(values);
    return table;
}

static gn_val synthesize(gn_scope *scope, const gn_recipe *recipe, const gn_val *ws,
                         gn_noise_mode noise)
{
    const gn_styled_nets *nets = &settings_of(recipe)->nets;
    return gn_styled_generator(gn_net_of(scope, "G_ema"), nets, ws, noise_map(scope, nets, noise));
}

static void probe_generate(gn_scope *scope, const gn_recipe *recipe)
{
    const gn_styled_nets *nets = &settings_of(recipe)->nets;
    gn_val z = gn_normal(scope, "z", 1, 1, nets->z_dim), ws[GN_STYLED_MOST_BLOCKS];
    gn_val w =
        truncated_w(gn_net_of(scope, "G.mapping"), nets, z, gn_constant(z.graph, recipe->psi));
    for (size_t i = 0; i < GN_COUNT(ws); i++)
        ws[i] = w;
    gn_val noise = noise_map(scope, nets, GN_NOISE_RANDOM);
    gn_show(scope, "w", w, 2);
    gn_show(scope, "image", gn_styled_generator(gn_net_of(scope, "G"), nets, ws, noise), 4);
}

/* Configuring. */

static void list_phases(gn_recipe *recipe, const gn_styled_settings *s)
{
    gn_phase *phase = recipe->phases;
    if (s->contrastive) {
        *phase++ = (gn_phase){"queue_reals", queue_reals, .passes = s->passes, .takes_data = true,
                              .uncounted = true};
        *phase++ =
            (gn_phase){"d_contrast_early", d_contrast_early, .trains = {"D"}, .due = is_early};
        *phase++ = (gn_phase){"d_contrast", d_contrast, .trains = {"D"}, .due = is_late};
    }
    *phase++ = (gn_phase){"d_reg",
                          d_reg,
                          .trains = {"D", "D_logit"},
                          .due = gn_penalty_due,
                          .passes = s->passes,
                          .takes_data = true};
    *phase++ = (gn_phase){"d_main",
                          d_main,
                          .trains = {"D", "D_logit"},
                          .due = gn_no_penalty_due,
                          .passes = s->passes,
                          .takes_data = true};
    if (s->path_lengths)
        *phase++ = (gn_phase){"g_reg",
                              g_reg,
                              .trains = {"G"},
                              .due = g_reg_due,
                              .passes = s->passes,
                              .takes_data = s->dual,
                              .uncounted = true};
    *phase = (gn_phase){"g_main",
                        g_main,
                        .trains = {"G"},
                        .due = s->path_lengths ? g_main_due : NULL,
                        .passes = s->passes,
                        .takes_data = s->dual,
                        .uncounted = true};
    recipe->probes[0] = (gn_phase){"generate", probe_generate};
}

static bool configure(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    gn_styled_settings *s = recipe->model = GN_NEW(gn_styled_settings, 1);
    if (!gn_styled_settings_from(recipe, options, s, err))
        return false;
    list_phases(recipe, s);
    double rate = gn_option_real(options, "learning-rate");
    double d_rate = rate * gn_option_real(options, "ttur-mult");
    recipe->optimizers[0] = gn_lucidrains_adam("G", rate);
    recipe->optimizers[1] = gn_lucidrains_adam("D", d_rate);
    recipe->optimizers[2] = gn_lucidrains_adam("D_logit", d_rate);
    gn_lucidrains_schedule(recipe, options);
    recipe->cycle = s->path_lengths ? PATH_EVERY : GN_PENALTY_EVERY;
    recipe->settled = SETTLED;
    recipe->psi = gn_option_real(options, "trunc-psi");
    recipe->uses = (gn_uses){.z_dim = s->nets.z_dim,
                             .w_dim = s->nets.z_dim,
                             .ws = gn_styled_blocks(&s->nets),
                             .map = map,
                             .synthesize = synthesize,
                             .seeded_noise = true};
    return true;
}

static const gn_typical_run typical[] = {
    {"", 1, true},
    {"--aug-prob=0.25", 1},
    {"--attn-layers=1,2 --no-pl-reg", 1},
    {0},
};

const gn_family gn_stylegan2_pytorch_family = {
    .name = "stylegan2-pytorch",
    .options = {gn_styled_options, gn_lucidrains_options},
    .wants = gn_lucidrains_wants,
    .configure = configure,
    .typical = typical};
