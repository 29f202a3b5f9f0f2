/* Pictures go through the generator one at a time, as in the original. Shapes are static, so each
 * size gets a program of its own; the ranks share the pictures of a size. */
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/random.h"
#include "base/software.h"
#include "cli/command.h"
#include "cli/translate_files.h"
#include "data/sampler.h"
#include "infer/saved_model.h"
#include "infer/translator.h"
#include "recipes/translation.h"
#include "runtime/device_flags.h"

static const gn_option flags[] = {
    {"network", GN_TEXT, NULL, "a checkpoint, or a run's folder", .values = "FILE",
     .required = true},
    {"input", GN_TEXT, NULL, "a folder or archive of pictures", .values = "FOLDER",
     .aliases = "dataroot", .required = true},
    {"outdir", GN_TEXT, NULL, "where the pictures go", .values = "DIR", .aliases = "results-dir",
     .required = true},
    {"direction", GN_CHOICE, NULL, "default: the one that it was trained with",
     .values = "AtoB|BtoA"},
    {"eval", GN_SWITCH, NULL, "running statistics and no dropout"},
    {"preprocess", GN_CHOICE, "resize_and_crop", "none keeps each picture's size",
     .values = GN_PREPROCESSING},
    {"resolution", GN_SIZE, NULL, "of the central crop; default the network's", 1,
     GN_IMAGE_MAX_SIDE, .aliases = "crop-size"},
    {"load-size", GN_SIZE, NULL, "size before the crop; default --resolution", 1,
     GN_IMAGE_MAX_SIDE},
    {"phase", GN_TEXT, NULL,
     "of a data set's folders, the split to take, or all; default test, else val, else train",
     .values = "NAME", .aliases = "split"},
    {"dataset-mode", GN_CHOICE, NULL,
     "aligned: the pictures hold A and B side by side; default by their folder and shape",
     .values = "single|aligned"},
    {"aspect-ratio", GN_REAL, "1", "stretch the results' width against their height", 0.1, 10},
    {"num-test", GN_INT, NULL, "take the first N pictures only", 1, .aliases = "max-images"},
    {"seed", GN_INT, "0", "of the dropout", 0, 4294967295.0},
    GN_FORCE_FLAG,
    {0},
};

typedef struct {
    const gn_entry *entry;
    const char *result; /* its path */
    gn_image header;
    gn_resampling how;
} item;

typedef struct {
    gn_comm *comm;
    gn_options *options;
    gn_saved_model *network;
    gn_source *source;
    gn_feed feed;
    bool from_b;
    gn_fit_part part;
    gn_picture_translator translator; /* of the size in hand */

    gn_translate_files list;
    item *items;
    int count;
} job;

static bool take_flags(job *j, gn_error *err)
{
    gn_options *options = j->options;
    const gn_feed *trained = &j->network->recipe->feed;
    gn_option_suggest(options, "direction", trained->swap ? "BtoA" : "AtoB");
    gn_option_suggest(options, "resolution", "%dx%d", trained->width, trained->height);
    gn_option_suggest(options, "load-size", "%s", gn_option_text(options, "resolution"));
    j->from_b = gn_option_is(options, "direction", "BtoA");
    j->translator =
        (gn_picture_translator){.recipe = j->network->recipe,
                                .checked = true,
                                .mode = {j->from_b != trained->swap, gn_option_on(options, "eval")},
                                .depth = gn_option_is(j->network->options, "depth", "16") ? 16 : 8};

    gn_size size = gn_option_size(options, "resolution"),
            load = gn_option_size(options, "load-size");
    j->feed =
        (gn_feed){size.width, size.height, .load_width = load.width, .load_height = load.height};
    gn_take_preprocessing(options, &j->feed);
    return !j->translator.mode.backwards || j->network->recipe->uses.both_ways ||
           gn_fail_usage(
               err, "a %s network goes only the way that it was trained. Leave --direction out.",
               j->network->recipe->name);
}

static gn_resampling resampling_of(const job *j, gn_image header)
{
    gn_box source = gn_fit_part_box(j->part, header.width, header.height);
    gn_resampling how = {source, source.width, source.height, .filter = GN_BICUBIC};
    if (gn_option_is(j->options, "preprocess", "none")) {
        how.width = gn_whole_side(how.width);
        how.height = gn_whole_side(how.height);
    } else {
        gn_feed_resized(&j->feed, &how.width, &how.height);
    }
    how.window = (gn_box){0, 0, how.width, how.height};
    if (j->feed.crop != GN_CROP_NONE)
        how.window = (gn_box){(how.width - j->feed.width + 1) / 2,
                              (how.height - j->feed.height + 1) / 2, j->feed.width, j->feed.height};
    return how;
}

static bool blame(const job *j, const gn_entry *entry, gn_error *err)
{
    char *where = gn_source_locate(j->source, entry);
    gn_error_prefix(err, "cannot translate %s", where);
    free(where);
    return false;
}

static bool probe_item(const job *j, item *it, gn_error *err)
{
    void *bytes = gn_source_read(j->source, it->entry, err);
    bool known = bytes && gn_image_probe(bytes, (size_t)it->entry->size, &it->header, err);
    free(bytes);
    return known || blame(j, it->entry, err);
}

static bool plan_item(const job *j, item *it, gn_error *err)
{
    if (j->part != GN_WHOLE && it->header.width < 2) {
        gn_fail(err, "it is too narrow to hold A and B side by side.");
        return blame(j, it->entry, err);
    }
    it->how = resampling_of(j, it->header);
    gn_size size = {it->how.window.width, it->how.window.height};
    gn_size near = gn_translatable_size(j->network->recipe, size);
    if (near.width == size.width && near.height == size.height)
        return true;
    gn_fail_usage(err,
                  "the network cannot take %dx%d. The nearest size that works is %dx%d: use "
                  "--preprocess=resize_and_crop --resolution=%dx%d.",
                  size.width, size.height, near.width, near.height, near.width, near.height);
    return blame(j, it->entry, err);
}

/* Whether --input is, or lies in, the folder or archive that the network was trained on. */
static bool is_training_source(const job *j)
{
    const json_t *stored = json_object_get(gn_checkpoint_run(j->network->checkpoint), "options");
    const char *data = json_string_value(json_object_get(stored, "data"));
    char *rest = data ? gn_path_within(j->source->path, data) : NULL;
    bool within = rest != NULL;
    free(rest);
    return within;
}

typedef enum { SINGLE, SIDE_BY_SIDE, EITHER } contents;

/* A network that learned from pairs may be given A and B side by side. That is how `train` reads a
 * data set without folders A and B, and such pictures are twice as wide as the network's. Where
 * only one of these two signs shows, it is for the user to say. */
static contents contents_of(const job *j)
{
    const gn_feed *trained = &j->network->recipe->feed;
    if (gn_option_given(j->options, "dataset-mode"))
        return gn_option_is(j->options, "dataset-mode", "aligned") ? SIDE_BY_SIDE : SINGLE;
    if (trained->pairing != GN_FEED_PAIRED || j->list.of_domain)
        return SINGLE;
    double least = INFINITY, most = 0; /* widths, in pictures of the network's shape */
    for (const item *it = j->items; it < j->items + j->count; it++) {
        double width =
            (double)it->header.width * trained->height / it->header.height / trained->width;
        least = fmin(least, width);
        most = fmax(most, width);
    }
    bool wide = least >= 1.9; /* more than a 16:9 photograph */
    if (j->list.of_split || is_training_source(j))
        return wide ? SIDE_BY_SIDE : most <= 1 ? SINGLE : EITHER;
    return wide ? EITHER : SINGLE;
}

static bool plan_items(job *j, gn_error *err)
{
    contents held = contents_of(j);
    if (held == SIDE_BY_SIDE) {
        j->part = j->from_b ? GN_RIGHT_HALF : GN_LEFT_HALF;
        gn_info("The pictures hold A and B side by side; taking %c (see --dataset-mode).",
                'A' + j->from_b);
    }
    for (int i = 0; i < j->count; i++)
        if (!plan_item(j, &j->items[i], err))
            return false;
    return held != EITHER ||
           gn_fail_usage(err,
                         "the pictures of %s, such as %s of %dx%d, may hold A and B side by side. "
                         "If they do, "
                         "give --dataset-mode=aligned, and else --dataset-mode=single.",
                         j->source->path, j->items[0].entry->name, j->items[0].header.width,
                         j->items[0].header.height);
}

/* Whatever lies in --input is an input, even if it is not translated now. */
static void check_results(const job *j, gn_error *err)
{
    gn_overwrite rule = {.force = gn_option_on(j->options, "force")};
    gn_overwrite_protect(&rule, gn_checkpoint_path(j->network->checkpoint));
    gn_overwrite_protect(&rule, j->source->path);
    GN_EACH (entry, j->list.inputs) {
        char *path = gn_source_locate(j->source, *entry);
        gn_overwrite_protect(&rule, path);
        free(path);
    }
    for (int i = 0; i < j->count && !gn_failed(err); i++)
        gn_overwrite_check(&rule, j->items[i].result, GN_FILE_TRANSLATED, err);
    gn_overwrite_free(&rule);
}

static bool same_size(gn_box a, gn_box b)
{
    return a.width == b.width && a.height == b.height;
}

/* The largest goes first, so that a lack of memory shows before any work. */
static int by_size(const void *left, const void *right)
{
    gn_box a = ((const item *)left)->how.window, b = ((const item *)right)->how.window;
    int64_t more = (int64_t)b.width * b.height - (int64_t)a.width * a.height;
    return same_size(a, b) ? strcmp(((const item *)left)->result, ((const item *)right)->result)
           : more          ? (more > 0) - (more < 0)
                           : a.width - b.width;
}

static bool list_items(job *j, gn_error *err)
{
    gn_translate_request request = {.outdir = gn_option_text(j->options, "outdir"),
                                    .phase = gn_option_text(j->options, "phase"),
                                    .domain = j->from_b};
    if (!gn_translate_files_list(&j->list, j->source, request, err))
        return false;
    j->count = j->list.files.count;
    if (gn_option_present(j->options, "num-test"))
        j->count = (int)GN_MIN(j->count, gn_option_int(j->options, "num-test"));
    j->items = GN_NEW(item, j->count);
    for (int i = 0; i < j->count; i++) {
        j->items[i] = (item){j->list.files.at[i].entry, j->list.files.at[i].result};
        if (!probe_item(j, &j->items[i], err))
            return false;
    }
    if (!plan_items(j, err))
        return false;
    if (j->comm->rank == 0)
        check_results(j, err);
    qsort(j->items, (size_t)j->count, sizeof *j->items, by_size);
    return !gn_failed(err);
}

static bool save(const job *j, const item *it, gn_image *result, gn_error *err)
{
    double ratio = gn_option_real(j->options, "aspect-ratio");
    gn_image_convert(result, result->channels == 1 ? 3 : result->channels, result->depth);
    gn_image stretched = gn_image_resize(result, (int)(result->width * fmax(ratio, 1)),
                                         (int)(result->height / fmin(ratio, 1)), GN_BICUBIC);
    char *folder = gn_parent_folder(it->result);
    bool saved = (gn_is_folder(folder) || gn_make_folder(folder, err)) &&
                 gn_image_save_png_by(&stretched, GN_BY_TRANSLATE, it->result, err);
    free(folder);
    gn_image_free(&stretched);
    return saved;
}

static void translate_item(const job *j, const item *it, gn_error *err)
{
    const gn_picture_translator *t = &j->translator;
    gn_image picture = {0};
    void *bytes = gn_source_read(j->source, it->entry, err);
    bool read = bytes && gn_image_decode(bytes, (size_t)it->entry->size, &picture, err);
    free(bytes);
    if (!read) {
        blame(j, it->entry, err);
        return;
    }
    gn_image_convert(&picture, t->source.channels, t->depth);
    gn_image source = gn_image_new(t->width, t->height, t->source.channels, t->depth);
    gn_image result = gn_image_new(t->width, t->height, t->result.channels, t->depth);
    gn_image_resample(&picture, &it->how, source.pixels);
    uint64_t seed = gn_random_key((uint64_t)gn_option_int(j->options, "seed"), it->entry->name);
    if (gn_translator_run(t, seed, source.pixels, result.pixels))
        save(j, it, &result, err);
    else
        gn_saved_model_fail_non_finite(j->network, err);
    gn_image_free(&picture);
    gn_image_free(&source);
    gn_image_free(&result);
}

/* Translates the items from `first` on that have its size. Gives the first that does not. */
static int translate_size(job *j, int first, gn_error *err)
{
    gn_saved_model *network = j->network;
    gn_box size = j->items[first].how.window;
    gn_engine_free(network->engine);
    network->engine = gn_engine_new(network->device, 0, 1, NULL);
    j->translator.width = size.width;
    j->translator.height = size.height;
    gn_translator_add(&j->translator, network->engine);
    int i = first;
    if (gn_saved_model_start(network, err))
        gn_make_folder(gn_option_text(j->options, "outdir"), err);
    for (; i < j->count && same_size(j->items[i].how.window, size) && !gn_failed(err); i++) {
        if (i % j->comm->size == j->comm->rank)
            translate_item(j, &j->items[i], err);
        gn_progress((i + 1.0) / j->count, "%s pictures", gn_count_text(j->count).s);
    }
    return i;
}

static bool check(const job *j, gn_error *err)
{
    const gn_recipe *recipe = j->network->recipe;
    if (!recipe->uses.translate)
        return gn_fail_usage(err,
                             "%s is a %s network, which does not translate. Use `ganglion %s`.",
                             gn_checkpoint_path(j->network->checkpoint), recipe->name,
                             recipe->uses.synthesize ? "generate" : "eval");
    for (int side = 0; side < 2; side++)
        if (recipe->feed.channels[side] == 2 || recipe->feed.channels[side] > 4)
            return gn_fail(err,
                           "this network works on %d channels, and a picture file has 1, 3 or 4. "
                           "Use `ganglion export` to run it elsewhere.",
                           recipe->feed.channels[side]);
    return true;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    const char *outdir = gn_option_text(options, "outdir");
    job j = {comm, options};
    j.network = gn_saved_model_open(comm, gn_option_text(options, "network"), options, false, err);
    if (!j.network)
        return false;
    if (check(&j, err))
        take_flags(&j, err);
    if (gn_comm_agree(comm, err))
        j.source = gn_source_open(comm, gn_option_text(options, "input"), NULL, err);
    if (j.source)
        list_items(&j, err);
    for (int first = 0; gn_comm_agree(comm, err) && first < j.count;)
        first = translate_size(&j, first, err);
    gn_progress_end();
    if (!gn_failed(err))
        gn_info("Wrote %s picture%s to %s.", gn_count_text(j.count).s, j.count > 1 ? "s" : "",
                outdir);

    gn_translate_files_free(&j.list);
    free(j.items);
    gn_source_close(j.source);
    gn_saved_model_close(j.network);
    return !gn_failed(err);
}

const gn_command gn_translate_command = {
    .name = "translate",
    .summary = "put pictures through a trained pix2pix or CycleGAN",
    .example = "ganglion translate --network=runs/maps --input=photos --outdir=out",
    .options = flags,
    .shared_options = {gn_device_options},
    .run = run,
};
