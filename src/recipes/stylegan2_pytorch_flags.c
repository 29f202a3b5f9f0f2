#include <strings.h>

#include "recipes/stylegan2_pytorch.h"

enum { LEAST_SIDE = 8 };

const gn_option gn_styled_options[] = {
    {"batch", GN_INT, "5", "images per pass, over all ranks", 1, 1 << 20, .aliases = "batch-size",
     .changeable = true},
    {"resolution", GN_SIZE, "128", "of the pictures; by default no more than the data's", 1, 16384,
     .aliases = "crop-size|cropSize|image-size", .shapes = true},
    {"gradient-accumulate-every", GN_INT, "6", "passes per update", 1, 1024, .changeable = true},
    {"learning-rate", GN_REAL, "0.0002", "of G", .changeable = true},
    {"ttur-mult", GN_REAL, "1.5", "D's learning rate, as a multiple of that", .changeable = true},
    {"network-capacity", GN_INT, "16", "half the channels of G's last block; D's first has 4 times",
     1, 4096, .shapes = true},
    {"fmap-max", GN_INT, "512", "most channels", 1, 16384, .shapes = true},
    {"latent-dim", GN_INT, "512", "length of z and of w", 1, 16384, .shapes = true},
    {"style-depth", GN_INT, "8", "layers of the mapping", 1, 64, .shapes = true},
    {"lr-mlp", GN_REAL, "0.1", "gain of each of those layers", 1e-9, 1000, .shapes = true},
    {"no-const", GN_SWITCH, "0", "G starts from the styles, not from a constant", .shapes = true},
    {"attn-layers", GN_TEXT, "none", "blocks that get attention; 1 is next to the picture",
     .values = "N,N|none", .shapes = true},
    {"fq-layers", GN_TEXT, "none", "D's blocks whose features are quantised; likewise",
     .values = "N,N|none", .shapes = true},
    {"fq-dict-size", GN_INT, "256", "codes of each of those", 1, 1 << 16, .shapes = true},
    {"mixed-prob", GN_REAL, "0.9", "share of passes that mix two styles", 0, 1, .changeable = true},
    {"trunc-psi", GN_REAL, "0.75", "the default of `generate --trunc`", -100, 100,
     .changeable = true},
    {"no-pl-reg", GN_SWITCH, "0", "leave out the path length penalty", .changeable = true},
    {"rel-disc-loss", GN_SWITCH, "0", "D's logits count relative to the other side's mean",
     .changeable = true},
    {"cl-reg", GN_SWITCH, "0", "D also learns to match two views of a picture", .shapes = true},
    {"top-k-training", GN_SWITCH, "0", "G learns only from the fakes with the lowest logits",
     .changeable = true},
    {"generator-top-k-gamma", GN_REAL, "0.99", "their share falls by this factor in each epoch", 0,
     1, .changeable = true},
    {"generator-top-k-frac", GN_REAL, "0.5", "and no lower than this", 0, 1, .changeable = true},
    {"aug-prob", GN_TEXT, "0", "share of augmented passes; None: up to 0.3, by the data's size",
     .values = "X|None", .changeable = true},
    {"aug-types", GN_TEXT, "translation,cutout",
     "in order, of cutout, translation, offset[_h|_v], [light]color, [light]brightness, "
     "[light]saturation, [light]contrast",
     .values = "A,B|none", .changeable = true},
    {0},
};

/* As in the original, a number that names no block is ignored. */
static bool take_blocks(const gn_options *options, const char *flag, bool *chosen, gn_error *err)
{
    gn_text item;
    for (const char *list = gn_option_text(options, flag); gn_next_listed(&list, &item);) {
        char *end = NULL;
        long number = strtol(item.s, &end, 10);
        if (*end)
            return gn_fail_usage(
                err, "--%s takes numbers of blocks, such as 1,2, or none; not '%s'.", flag, item.s);
        if (number >= 1 && number <= GN_STYLED_MOST_BLOCKS)
            chosen[number - 1] = true;
    }
    return true;
}

static bool take_networks(gn_recipe *recipe, gn_options *options, gn_styled_nets *nets,
                          gn_error *err)
{
    if (!gn_lucidrains_pictures(recipe, options, LEAST_SIDE, err))
        return false;
    *nets = (gn_styled_nets){.side = recipe->feed.width,
                             .channels = recipe->feed.channels[0],
                             .z_dim = (int)gn_option_int(options, "latent-dim"),
                             .map_depth = (int)gn_option_int(options, "style-depth"),
                             .capacity = gn_option_int(options, "network-capacity"),
                             .most_channels = gn_option_int(options, "fmap-max"),
                             .codes = gn_option_int(options, "fq-dict-size"),
                             .map_gain = gn_option_real(options, "lr-mlp"),
                             .no_const = gn_option_on(options, "no-const")};
    return take_blocks(options, "attn-layers", nets->attended, err) &&
           take_blocks(options, "fq-layers", nets->quantized, err);
}

static bool take_augmentation(const gn_recipe *recipe, const gn_options *options,
                              gn_diffaugment *plan, gn_error *err)
{
    const char *text = gn_option_text(options, "aug-prob");
    char *end = NULL;
    plan->probability =
        strcasecmp(text, "none") == 0 ? gn_lucidrains_aug_prob(recipe) : strtod(text, &end);
    if ((end && (end == text || *end)) || !(plan->probability >= 0 && plan->probability <= 1))
        return gn_fail_usage(err, "--aug-prob takes a number from 0 to 1, or None; not '%s'.",
                             text);
    return gn_lucidrains_aug_types(options, plan, err);
}

bool gn_styled_settings_from(gn_recipe *recipe, gn_options *options, gn_styled_settings *s,
                             gn_error *err)
{
    *s = (gn_styled_settings){.passes = (int)gn_option_int(options, "gradient-accumulate-every"),
                              .mixing = gn_option_real(options, "mixed-prob"),
                              .path_lengths = !gn_option_on(options, "no-pl-reg"),
                              .relativistic = gn_option_on(options, "rel-disc-loss"),
                              .dual = gn_option_on(options, "dual-contrast-loss"),
                              .contrastive = gn_option_on(options, "cl-reg"),
                              .top_k = gn_option_on(options, "top-k-training"),
                              .top_k_decay = gn_option_real(options, "generator-top-k-gamma"),
                              .top_k_floor = gn_option_real(options, "generator-top-k-frac")};
    bool chosen = gn_option_given(options, "channels") || gn_option_on(options, "greyscale") ||
                  gn_option_on(options, "transparent");
    if (s->contrastive && !chosen) /* whatever the data has */
        gn_option_set(options, "channels", "3", err);
    if (!take_networks(recipe, options, &s->nets, err))
        return false;
    if (s->contrastive && s->nets.channels != 3)
        return gn_fail_usage(err,
                             "--cl-reg changes colours, and needs 3 channels, not %d. Leave "
                             "out one of the two.",
                             s->nets.channels);
    return take_augmentation(recipe, options, &s->augment, err);
}
