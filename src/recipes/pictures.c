#include "recipes/pictures.h"

void gn_wants_pictures(const gn_options *options, gn_feed *feed)
{
    feed->labels = gn_option_on(options, "cond");
}

static bool take_size(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    const gn_data_facts *data = &recipe->data;
    if (data->width > 0)
        gn_option_suggest(options, "resolution", "%dx%d", data->width, data->height);
    else if (data->items > 0 && !gn_option_given(options, "resolution"))
        return gn_fail_usage(
            err, "the pictures of %s differ in size. Choose one with --resolution.", data->path);
    gn_size size = gn_option_size(options, "resolution");
    if (data->width > 0 && (size.width != data->width || size.height != data->height))
        return gn_fail_usage(err,
                             "--resolution=%dx%d, but %s has %dx%d. Leave the flag out, or pack "
                             "the data with it.",
                             size.width, size.height, data->path, data->width, data->height);
    recipe->feed.width = size.width;
    recipe->feed.height = size.height;
    return true;
}

static bool take_labels(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    bool unlabelled = recipe->data.items > 0 && recipe->data.classes == 0;
    if (unlabelled && !gn_option_given(options, "cond")) { /* it may be --resume's file's */
        recipe->feed.labels = false;
        gn_option_set(options, "cond", "0", err);
    }
    if (unlabelled && recipe->feed.labels)
        return gn_fail_usage(err,
                             "--cond needs labels, and %s has none. Pack it with --labels=folders "
                             "or a dataset.json.",
                             recipe->data.path);
    if (recipe->feed.labels &&
        !gn_option_from_data(recipe, options, "classes", recipe->data.classes, err))
        return false;
    int classes = (int)gn_option_int(options, "classes");
    if (recipe->feed.labels && classes == 0)
        return gn_fail_usage(err, "--cond needs --classes=N or labelled --data.");
    if (!recipe->feed.labels && classes > 0 && recipe->data.items > 0)
        return gn_fail_usage(err, "--classes=%d needs --cond=1.", classes);
    recipe->classes = classes;
    return true;
}

bool gn_take_pictures(gn_recipe *recipe, gn_options *options, gn_error *err)
{
    if (!gn_option_from_data(recipe, options, "channels", recipe->data.channels[0], err) ||
        !take_labels(recipe, options, err) || !take_size(recipe, options, err))
        return false;
    gn_feed *feed = &recipe->feed;
    feed->channels[0] = (int)gn_option_int(options, "channels");
    feed->flip = gn_option_on(options, "mirror") ? GN_FLIP_DOUBLE : GN_FLIP_NEVER;
    if (recipe->data.items > 0 && recipe->data.width == 0) {
        feed->resize = GN_RESIZE_SHORTER;
        feed->load_width = GN_MIN(feed->width, feed->height);
        feed->crop = GN_CROP_CENTER;
    }
    return true;
}
