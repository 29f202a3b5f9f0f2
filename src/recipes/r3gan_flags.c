/* R3GAN's flags: the published presets, and a rule for other sizes that gives the same networks. */
#include <string.h>

#include "recipes/pictures.h"
#include "recipes/r3gan.h"

const gn_option gn_r3gan_flags[] = {
    {"preset", GN_CHOICE, NULL, "a published configuration, which the other flags override",
     .values = "CIFAR10|FFHQ-64|FFHQ-256|ImageNet-32|ImageNet-64"},
    {"batch", GN_INT, "64", "images per step, over all ranks; or the preset's", 1, 1 << 20,
     .aliases = "batch-size|batchSize", .changeable = true},
    {"cond", GN_SWITCH, "0", "use the data's labels", .shapes = true},
    {"mirror", GN_SWITCH, "0", "double the data with left-right flips", .changeable = true},
    {"aug", GN_SWITCH, "1", "augment what D sees", .changeable = true},
    {"widths", GN_TEXT, NULL, "channels at sides 4, 8, ...; default 24576 / side, at most 768",
     .values = "A,B,...", .shapes = true},
    {"blocks", GN_TEXT, "2", "residual blocks at each side", .values = "N|A,B,...", .shapes = true},
    {"cardinality", GN_TEXT, NULL, "groups of the 3x3 convolutions; default width / 8",
     .values = "N|A,B,...", .shapes = true},
    {"z-dim", GN_INT, "64", "length of z", 1, 65536, .shapes = true},
    {"gamma", GN_REAL, NULL, "weight of R1 and R2 at the start; default 2 at 64x64, 128 at 256x256",
     .changeable = true},
    {"gamma-end", GN_REAL, NULL, "and after --decay-kimg; default a tenth", .changeable = true},
    {"lr", GN_REAL, "0.0002", "learning rate at the start", .changeable = true},
    {"lr-end", GN_REAL, NULL, "and after --decay-kimg; default a quarter", .changeable = true},
    {"beta2", GN_REAL, "0.9", "Adam's beta2 at the start", 0, 0.99999, .changeable = true},
    {"beta2-end", GN_REAL, "0.99", "and after --decay-kimg", 0, 0.99999, .changeable = true},
    {"p", GN_REAL, NULL,
     "probability that augmentation rises to; default 0.3, or 0.55 below 60,000 images", 0, 1,
     .changeable = true},
    {"ema-kimg", GN_REAL, NULL, "half-life that the average rises to; default --decay-kimg / 40",
     .changeable = true},
    {"decay-kimg", GN_REAL, NULL,
     "length of the schedules; default a fifth of the first --kimg, at most 20,000",
     .changeable = true},
    {"g-batch-gpu", GN_INT, NULL, "as --batch-gpu; the smaller of these two counts", 1,
     .transient = true},
    {"d-batch-gpu", GN_INT, NULL, "likewise", 1, .transient = true},
    {0},
};

typedef struct {
    int side, widest, batch;
    double gamma, p, ema_kimg, decay_kimg, kimg;
} preset;

/* In the order of --preset's values. Huang et al. 2024, appendix D. */
// clang-format off
static const preset presets[] = {
    {.side = 32,  .widest = 768,  .batch = 512,  .gamma = 0.05, .p = 0.55, .ema_kimg = 5000,  .decay_kimg = 2e4, .kimg = 25e4},
    {.side = 64,  .widest = 768,  .batch = 256,  .gamma = 2,    .p = 0.3,  .ema_kimg = 500,   .decay_kimg = 2e4, .kimg = 1e5},
    {.side = 256, .widest = 768,  .batch = 256,  .gamma = 150,  .p = 0.3,  .ema_kimg = 500,   .decay_kimg = 2e4, .kimg = 2e5},
    {.side = 32,  .widest = 1536, .batch = 4096, .gamma = 0.5,  .p = 0.5,  .ema_kimg = 50000, .decay_kimg = 2e5, .kimg = 1e6},
    {.side = 64,  .widest = 1536, .batch = 4096, .gamma = 1,    .p = 0.4,  .ema_kimg = 50000, .decay_kimg = 2e5, .kimg = 1e6},
};
// clang-format on

enum { USUAL_WIDEST = 768, USUAL_KIMG = 25000, MOST_WIDTH = 16384 };

static bool take_side(const gn_recipe *recipe, const gn_options *options, const preset *chosen,
                      gn_r3gan *nets, gn_error *err)
{
    int width = recipe->feed.width, height = recipe->feed.height;
    if (chosen && (width != chosen->side || height != chosen->side))
        return gn_fail_usage(err,
                             "--preset=%s is for pictures of %dx%d, not %dx%d. Without a preset, "
                             "the networks follow the pictures' size.",
                             gn_option_text(options, "preset"), chosen->side, chosen->side, width,
                             height);
    int side = 4;
    for (nets->stages = 1; side < GN_MAX(width, height); side *= 2)
        nets->stages++;
    if (width != side || height != side || nets->stages > GN_R3GAN_MAX_STAGES)
        return gn_fail_usage(err,
                             "r3gan takes square pictures whose side is a power of two, not %dx%d. "
                             "Use --resolution=%d, here or in `ganglion pack`.",
                             width, height, side);
    return true;
}

/* A number for each stage, or if `one_serves`, one for all. */
static bool take_list(const gn_options *options, const char *name, bool one_serves, int most,
                      int stages, int *numbers, gn_error *err)
{
    const char *text = gn_option_text(options, name);
    int count = 0;
    char *end = NULL;
    do {
        long number = strtol(end ? end + 1 : text, &end, 10);
        if (number < 1 || number > most || (*end && *end != ','))
            return gn_fail_usage(err, "--%s takes numbers from 1 to %d between commas, not '%s'.",
                                 name, most, text);
        if (count++ < stages)
            numbers[count - 1] = (int)number;
    } while (*end);
    if (count != stages && !(one_serves && count == 1))
        return gn_fail_usage(err, "--%s=%s needs %s%d number%s, one for each side from 4 to %d.",
                             name, text, one_serves ? "one number, or " : "", stages,
                             stages == 1 ? "" : "s", 2 << stages);
    for (int s = count; s < stages; s++)
        numbers[s] = numbers[0];
    return true;
}

static void suggest_list(gn_options *options, const char *name, int stages, const int *numbers)
{
    gn_text list = gn_textf("%d", numbers[0]);
    for (int s = 1; s < stages; s++)
        list = gn_textf("%s,%d", list.s, numbers[s]);
    gn_option_suggest(options, name, "%s", list.s);
}

static bool take_stages(gn_options *options, const preset *chosen, gn_r3gan *nets, gn_error *err)
{
    bool doubled = chosen && chosen->widest > USUAL_WIDEST;
    for (int s = 0; s < nets->stages; s++)
        nets->widths[s] = doubled ? chosen->widest : GN_MIN(USUAL_WIDEST, 24576 / (4 << s));
    suggest_list(options, "widths", nets->stages, nets->widths);
    if (!take_list(options, "widths", false, MOST_WIDTH, nets->stages, nets->widths, err))
        return false;

    int per_group = doubled && !gn_option_given(options, "widths") ? 16 : 8;
    for (int s = 0; s < nets->stages; s++)
        nets->groups[s] = nets->widths[s] % per_group ? 1 : nets->widths[s] / per_group;
    suggest_list(options, "cardinality", nets->stages, nets->groups);
    if (!take_list(options, "cardinality", true, 2 * MOST_WIDTH, nets->stages, nets->groups, err))
        return false;
    for (int s = 0; s < nets->stages; s++)
        if (2 * nets->widths[s] % nets->groups[s] != 0)
            return gn_fail_usage(err,
                                 "--cardinality must divide twice the width, but at side %d it is "
                                 "%d, and the width %d.",
                                 4 << s, nets->groups[s], nets->widths[s]);
    return take_list(options, "blocks", true, GN_R3GAN_MAX_BLOCKS, nets->stages, nets->blocks, err);
}

/* The flag's value, which is `fallback` unless it was given. */
static double real_or(gn_options *options, const char *name, double fallback)
{
    gn_option_suggest(options, name, "%.12g", fallback);
    return gn_option_real(options, name);
}

static void take_schedules(const gn_recipe *recipe, gn_options *options, const preset *chosen,
                           gn_r3gan_settings *s)
{
    double side = recipe->feed.width;
    double kimg = gn_option_declared(options, "kimg") ? gn_option_real(options, "kimg") : 0;
    preset guess = {.gamma = side <= 256 ? 2 * pow(side / 64, 3) : 128 * pow(side / 256, 2),
                    .p = recipe->data.items > 0 && recipe->data.items < 60000 ? 0.55 : 0.3,
                    .decay_kimg = fmin((kimg > 0 ? kimg : USUAL_KIMG) / 5, 20000)};
    const preset *usual = chosen ? chosen : &guess;
    double decay_kimg = real_or(options, "decay-kimg", usual->decay_kimg);
    guess.ema_kimg = decay_kimg / 40;

    s->decay_images = 1000 * decay_kimg;
    s->rate.start = gn_option_real(options, "lr");
    s->rate.end = real_or(options, "lr-end", s->rate.start / 4);
    s->gamma.start = real_or(options, "gamma", usual->gamma);
    s->gamma.end = real_or(options, "gamma-end", s->gamma.start / 10);
    s->beta2 = (gn_ramp){gn_option_real(options, "beta2"), gn_option_real(options, "beta2-end")};
    s->p.end = real_or(options, "p", usual->p);
    s->half_life.end = 1000 * real_or(options, "ema-kimg", usual->ema_kimg);
}

/* The original limits each phase's micro-batch by a flag of its own. */
static bool take_micro_batch(gn_options *options, gn_error *err)
{
    int64_t g = gn_option_int(options, "g-batch-gpu"), d = gn_option_int(options, "d-batch-gpu");
    int64_t least = g > 0 && d > 0 ? GN_MIN(g, d) : g + d;
    if (least == 0 || !gn_option_declared(options, "batch-gpu") ||
        gn_option_given(options, "batch-gpu"))
        return true;
    return gn_option_set(options, "batch-gpu", gn_textf("%lld", (long long)least).s, err);
}

bool gn_r3gan_configure(gn_recipe *recipe, gn_options *options, gn_r3gan_settings *settings,
                        gn_error *err)
{
    const preset *chosen = NULL;
    if (gn_option_present(options, "preset")) {
        chosen = &presets[gn_option_choice(options, "preset")];
        gn_option_suggest(options, "resolution", "%d", chosen->side);
        gn_option_suggest(options, "batch", "%d", chosen->batch);
    }
    recipe->batch = gn_option_int(options, "batch");
    recipe->length = (int64_t)(1000 * (chosen ? chosen->kimg : USUAL_KIMG));
    gn_r3gan *nets = &settings->nets;
    if (!gn_take_pictures(recipe, options, err) || !take_side(recipe, options, chosen, nets, err) ||
        !take_stages(options, chosen, nets, err))
        return false;
    nets->channels = recipe->feed.channels[0];
    nets->classes = recipe->classes;
    nets->z_dim = (int)gn_option_int(options, "z-dim");
    settings->augments = gn_option_on(options, "aug");
    take_schedules(recipe, options, chosen, settings);
    return take_micro_batch(options, err);
}
