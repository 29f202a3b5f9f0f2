#include "recipes/lucidrains.h"

#include <string.h>

#define AUG_TYPES                                                                                  \
    "cutout, translation, offset, offset_h, offset_v, [light]color, [light]brightness, "           \
    "[light]saturation and [light]contrast"

const gn_option gn_lucidrains_options[] = {
    {"num-train-steps", GN_INT, "150000", "length of the run", 1, .changeable = true},
    {"greyscale", GN_SWITCH, "0", "short for --channels=1"},
    {"transparent", GN_SWITCH, "0", "short for --channels=4"},
    {"dual-contrast-loss", GN_SWITCH, "0", "compare each logit with all those of the other side"},
    {"dataset-aug-prob", GN_REAL, "0", "share of pictures that are cropped at random", 0, 1,
     .changeable = true},
    {0},
};

void gn_lucidrains_wants(const gn_options *options, gn_feed *feed)
{
    feed->resize = GN_RESIZE_SHORTER;
    feed->crop = GN_CROP_CENTER;
    feed->zoom_probability = gn_option_real(options, "dataset-aug-prob");
}

static int nearest_side(double side, int least)
{
    return 1 << (int)lround(log2(fmin(fmax(side, least), GN_LUCIDRAINS_MOST_SIDE)));
}

static bool take_channels(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    bool grey = gn_option_on(options, "greyscale"), alpha = gn_option_on(options, "transparent");
    int wanted = grey ? 1 : alpha ? 4 : recipe->data.channels[0];
    if (wanted > 0)
        gn_option_suggest(options, "channels", "%d", wanted);
    int channels = recipe->feed.channels[0] = (int)gn_option_int(options, "channels");
    if ((grey && channels != 1) || (alpha && channels != 4))
        return gn_fail_usage(err, "--greyscale, --transparent and --channels disagree. Give one.");
    return true;
}

bool gn_lucidrains_pictures(gn_recipe *recipe, gn_options *options, int least_side, gn_error *err)
{
    int shorter = GN_MIN(recipe->data.width, recipe->data.height);
    long usual = strtol(gn_option_find(options, "resolution")->fallback, NULL, 10);
    if (shorter > 0 && shorter < usual)
        gn_option_suggest(options, "resolution", "%d", nearest_side(shorter, least_side));
    gn_size size = gn_option_size(options, "resolution");
    int side = nearest_side(sqrt((double)size.width * size.height), least_side);
    if (size.width != side || size.height != side)
        return gn_fail_usage(err,
                             "%s makes squares whose side is a power of two from %d to %d, not "
                             "%dx%d. The nearest size that works is --resolution=%d.",
                             recipe->name, least_side, GN_LUCIDRAINS_MOST_SIDE, size.width,
                             size.height, side);
    recipe->feed.width = recipe->feed.height = recipe->feed.load_width = side;
    recipe->low = 0;
    return take_channels(recipe, options, err);
}

bool gn_next_listed(const char **list, gn_text *item)
{
    static const char separators[] = ",[]()'\" ";
    *list += strspn(*list, separators);
    *item = gn_textf("%.*s", (int)strcspn(*list, separators), *list);
    *list += strcspn(*list, separators);
    return item->s[0] && (**list || strcmp(item->s, "none") != 0);
}

double gn_lucidrains_aug_prob(const gn_recipe *recipe)
{
    return fmax(0, 3e-6 * (double)(100000 - recipe->data.items));
}

bool gn_lucidrains_aug_types(const gn_options *options, gn_diffaugment *plan, gn_error *err)
{
    gn_text item;
    for (const char *list = gn_option_text(options, "aug-types"); gn_next_listed(&list, &item);) {
        int kind = 0;
        while (gn_augmentation_name(kind) && strcmp(gn_augmentation_name(kind), item.s) != 0)
            kind++;
        if (!gn_augmentation_name(kind) || plan->count == GN_MAX_AUGMENTATIONS)
            return gn_fail_usage(err,
                                 "--aug-types takes up to %d of " AUG_TYPES ", or none; not '%s'.",
                                 GN_MAX_AUGMENTATIONS, item.s);
        plan->steps[plan->count++] = kind;
    }
    return true;
}

bool gn_penalty_due(int64_t step)
{
    return step % GN_PENALTY_EVERY == 0;
}

bool gn_no_penalty_due(int64_t step)
{
    return !gn_penalty_due(step);
}

gn_optimizer gn_lucidrains_adam(const char *network, double rate)
{
    return (gn_optimizer){network, GN_ADAM, .beta1 = 0.5, .beta2 = 0.9, .rates = {rate}};
}

/* Until averaging starts, the originals refresh their copy only every 1000 steps. Doing so every
 * step lets a short run show what it has learnt, and makes no difference from step 20002 on. */
static double average_keep(const gn_recipe *recipe, gn_progress_point at)
{
    (void)recipe;
    if (at.step <= 20002 || (at.step <= 25000 && at.step % 1000 == 2))
        return 0;
    return at.step % 10 == 0 ? 0.995 : 1;
}

void gn_lucidrains_schedule(gn_recipe *recipe, const gn_options *options)
{
    recipe->average = (gn_average){"G", "G_ema", .keep = average_keep, .with_buffers = true};
    recipe->steps = gn_option_int(options, "num-train-steps");
    recipe->length = recipe->steps * gn_images_per_step(recipe);
    recipe->cycle = GN_PENALTY_EVERY;
}
