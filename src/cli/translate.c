/* Pictures go through the generator one at a time, as in the original. Shapes are static, so each
 * size gets a program of its own; the ranks share the pictures of a size. */
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/log.h"
#include "base/random.h"
#include "cli/command.h"
#include "data-tools/source.h"
#include "data/sampler.h"
#include "recipes/translation.h"
#include "runtime/device_flags.h"
#include "train/network.h"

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
    {"dataset-mode", GN_CHOICE, "single", "aligned: the pictures hold A and B side by side",
     .values = "single|aligned"},
    {"aspect-ratio", GN_REAL, "1", "stretch the results' width against their height", 0.1, 10},
    {"num-test", GN_INT, NULL, "take the first N pictures only", 1, .aliases = "max-images"},
    {"seed", GN_INT, "0", "of the dropout", 0, 4294967295.0},
    {0},
};

typedef struct {
    const gn_entry *entry;
    gn_resampling how;
    char *result; /* its path */
} item;

typedef struct {
    gn_comm *comm;
    gn_options *options;
    gn_network *network;
    gn_source *source;
    gn_feed feed;
    gn_fit_part part;
    bool backwards;
    int depth;

    item *items;
    int count;
    gn_box size; /* that the engine is built for */
} job;

static bool declare(gn_options *options, int count, char *const *words, gn_error *err)
{
    (void)count, (void)words, (void)err;
    gn_options_add(options, gn_device_options);
    return true;
}

static void take_flags(job *j)
{
    gn_options *options = j->options;
    const gn_feed *trained = &j->network->recipe->feed;
    gn_option_suggest(options, "direction", trained->swap ? "BtoA" : "AtoB");
    gn_option_suggest(options, "resolution", "%dx%d", trained->width, trained->height);
    gn_option_suggest(options, "load-size", "%s", gn_option_text(options, "resolution"));
    bool from_b = gn_option_is(options, "direction", "BtoA");
    j->backwards = from_b != trained->swap;
    if (gn_option_is(options, "dataset-mode", "aligned"))
        j->part = from_b ? GN_RIGHT_HALF : GN_LEFT_HALF;
    j->depth = gn_option_is(j->network->options, "depth", "16") ? 16 : 8;

    gn_size size = gn_option_size(options, "resolution"),
            load = gn_option_size(options, "load-size");
    j->feed =
        (gn_feed){size.width, size.height, .load_width = load.width, .load_height = load.height};
    gn_take_preprocessing(options, &j->feed);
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

static bool plan_item(const job *j, item *it, gn_error *err)
{
    gn_image header = {0};
    void *bytes = gn_source_read(j->source, it->entry, err);
    bool known = bytes && gn_image_probe(bytes, (size_t)it->entry->size, &header, err);
    free(bytes);
    if (known && j->part != GN_WHOLE && header.width < 2)
        known = gn_fail(err, "it is too narrow to hold A and B side by side.");
    if (!known)
        return blame(j, it->entry, err);
    it->how = resampling_of(j, header);
    const gn_translation *s = j->network->recipe->model;
    gn_box box = it->how.window;
    int width = gn_translator_nearest_side(&s->nets, box.width);
    int height = gn_translator_nearest_side(&s->nets, box.height);
    if (width == box.width && height == box.height)
        return true;
    gn_fail_usage(err,
                  "the network cannot take %dx%d. The nearest size that works is %dx%d: use "
                  "--preprocess=resize_and_crop --resolution=%dx%d.",
                  box.width, box.height, width, height, width, height);
    return blame(j, it->entry, err);
}

/* Results take their picture's stem. Where two would clash, they take its whole name. */
static int by_result(const void *left, const void *right)
{
    return strcmp(((const item *)left)->result, ((const item *)right)->result);
}

static char *result_path(const job *j, const char *name, bool whole)
{
    const char *slash = strrchr(name, '/'), *stem = slash && !whole ? slash + 1 : name;
    const char *dot = whole ? NULL : strrchr(stem, '.'),
               *outdir = gn_option_text(j->options, "outdir");
    char *path =
        gn_format("%s/%.*s.png", outdir, (int)(dot ? dot - stem : (long)strlen(stem)), stem);
    for (char *c = path + strlen(outdir) + 1; (c = strchr(c, '/'));)
        *c = '_';
    return path;
}

static void name_results(job *j)
{
    qsort(j->items, (size_t)j->count, sizeof *j->items, by_result);
    for (int first = 0, end = 0; first < j->count; first = end) {
        while (end < j->count && by_result(&j->items[first], &j->items[end]) == 0)
            end++;
        for (int i = first; i < end && end - first > 1; i++) {
            free(j->items[i].result);
            j->items[i].result = result_path(j, j->items[i].entry->name, true);
        }
    }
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
    return same_size(a, b) ? by_result(left, right)
           : more          ? (more > 0) - (more < 0)
                           : a.width - b.width;
}

static bool list_items(job *j, gn_error *err)
{
    int64_t most = gn_option_present(j->options, "num-test") ? gn_option_int(j->options, "num-test")
                                                             : INT64_MAX;
    j->items = GN_NEW(item, j->source->entries.count);
    GN_EACH (entry, j->source->entries)
        if (entry->is_picture && j->count < most)
            j->items[j->count++] = (item){entry, .result = result_path(j, entry->name, false)};
    if (j->count == 0)
        return gn_fail(err, "%s holds no pictures.", j->source->path);
    for (int i = 0; i < j->count; i++)
        if (!plan_item(j, &j->items[i], err))
            return false;
    name_results(j);
    qsort(j->items, (size_t)j->count, sizeof *j->items, by_size);
    return true;
}

/* The original truncates, where other trainers round. */
static void build(gn_scope *scope, const void *user)
{
    const job *j = user;
    const gn_recipe *recipe = j->network->recipe;
    gn_dtype dtype = j->depth == 8 ? GN_U8 : GN_U16;
    double half = (j->depth == 8 ? 255 : 65535) / 2.0;
    gn_shape shape = gn_nhwc(1, j->size.height, j->size.width, recipe->feed.channels[j->backwards]);
    gn_val x = gn_affine(gn_input(scope, "source", (gn_type){shape, dtype}), 1 / half, -1);
    x = recipe->uses.translate(scope, recipe, x, j->backwards, gn_option_on(j->options, "eval"));
    gn_output(scope, "result", gn_cast(gn_affine(gn_clean(x, 1), half, half), dtype));
}

static bool save(const job *j, const item *it, gn_image *result, gn_error *err)
{
    double ratio = gn_option_real(j->options, "aspect-ratio");
    gn_image_convert(result, result->channels == 1 ? 3 : result->channels, j->depth);
    gn_image stretched = gn_image_resize(result, (int)(result->width * fmax(ratio, 1)),
                                         (int)(result->height / fmin(ratio, 1)), GN_BICUBIC);
    bool saved = gn_image_save_png(&stretched, it->result, err);
    gn_image_free(&stretched);
    return saved;
}

static void translate_item(const job *j, const item *it, int routine, gn_error *err)
{
    gn_engine *engine = j->network->engine;
    const int *channels = j->network->recipe->feed.channels;
    gn_image picture = {0};
    void *bytes = gn_source_read(j->source, it->entry, err);
    bool read = bytes && gn_image_decode(bytes, (size_t)it->entry->size, &picture, err);
    free(bytes);
    if (!read) {
        blame(j, it->entry, err);
        return;
    }
    gn_image_convert(&picture, channels[j->backwards], j->depth);
    gn_image source = gn_image_new(j->size.width, j->size.height, picture.channels, j->depth);
    gn_image result =
        gn_image_new(j->size.width, j->size.height, channels[!j->backwards], j->depth);
    gn_image_resample(&picture, &it->how, source.pixels);
    uint64_t seed = gn_random_key((uint64_t)gn_option_int(j->options, "seed"), it->entry->name);
    gn_engine_set_moment(engine, seed, (gn_moment){0}, 0);
    gn_engine_put(engine, "source", source.pixels);
    gn_engine_run(engine, routine);
    gn_engine_get(engine, "result", result.pixels);
    save(j, it, &result, err);
    gn_image_free(&picture);
    gn_image_free(&source);
    gn_image_free(&result);
}

/* Translates the items from `first` on that have its size. Gives the first that does not. */
static int translate_size(job *j, int first, gn_error *err)
{
    gn_network *network = j->network;
    j->size = j->items[first].how.window;
    gn_engine_free(network->engine);
    network->engine = gn_engine_new(network->device, 0, 1, NULL);
    int routine = gn_engine_add(network->engine, (gn_routine){"translate", build, j}), i = first;
    if (gn_network_start(network, err))
        gn_make_folder(gn_option_text(j->options, "outdir"), err);
    for (; i < j->count && same_size(j->items[i].how.window, j->size) && !gn_failed(err); i++) {
        if (i % j->comm->size == j->comm->rank)
            translate_item(j, &j->items[i], routine, err);
        gn_progress((i + 1.0) / j->count, "%s pictures", gn_count_text(j->count).s);
    }
    return i;
}

static bool same_folder(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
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
    bool clash =
        same_folder(gn_option_text(j->options, "input"), gn_option_text(j->options, "outdir"));
    return !clash || gn_fail_usage(err, "the results would overwrite the pictures of --input. "
                                        "Choose another --outdir.");
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    const char *outdir = gn_option_text(options, "outdir");
    job j = {comm, options};
    j.network = gn_network_open(comm, gn_option_text(options, "network"), options, false, err);
    if (!j.network)
        return false;
    if (check(&j, err))
        take_flags(&j);
    if (gn_comm_agree(comm, err))
        j.source = gn_source_open(comm, gn_option_text(options, "input"), outdir, err);
    if (j.source)
        list_items(&j, err);
    for (int first = 0; gn_comm_agree(comm, err) && first < j.count;)
        first = translate_size(&j, first, err);
    gn_progress_end();
    if (!gn_failed(err))
        gn_info("Wrote %s picture%s to %s.", gn_count_text(j.count).s, j.count > 1 ? "s" : "",
                outdir);

    for (int i = 0; i < j.count; i++)
        free(j.items[i].result);
    free(j.items);
    gn_source_close(j.source);
    gn_network_close(j.network);
    return !gn_failed(err);
}

const gn_command gn_translate_command = {
    .name = "translate",
    .summary = "put pictures through a trained pix2pix or CycleGAN",
    .example = "ganglion translate --network=runs/maps --input=photos --outdir=out",
    .options = flags,
    .declare = declare,
    .run = run,
};
