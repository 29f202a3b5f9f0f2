/* Pictures go through the generator one at a time, as in the original. Shapes are static, so each
 * size gets a program of its own. The ranks take turns, and each compiles what it needs. */
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/random.h"
#include "base/software.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/results.h"
#include "cli/translate_files.h"
#include "cluster/launch.h"
#include "infer/tiles.h"
#include "infer/units.h"
#include "library/network.h"
#include "recipes/translation.h"
#include "runtime/device_flags.h"

static const gn_option flags[] = {
    {"network", GN_TEXT, NULL, "a checkpoint, a run's folder, or any file that `import` reads",
     .values = "FILE", .required = true},
    {"input", GN_TEXT, NULL, "a folder or archive of pictures", .values = "FOLDER",
     .aliases = "dataroot", .required = true},
    {"outdir", GN_TEXT, NULL, "where the pictures go", .values = "DIR", .aliases = "results-dir",
     .required = true},
    {"direction", GN_CHOICE, NULL, "default: the one that it was trained with",
     .values = "AtoB|BtoA"},
    {"eval", GN_SWITCH, NULL, "running statistics and no dropout"},
    {"no-dropout", GN_SWITCH, NULL, "leave out a U-Net's dropout, and keep the statistics"},
    {"preprocess", GN_CHOICE, NULL,
     "default none, which keeps each picture's size; with --resolution, resize_and_crop",
     .values = GN_PREPROCESSING},
    {"resolution", GN_SIZE, NULL, "of the central crop; default the network's", 1,
     GN_IMAGE_MAX_SIDE, .aliases = "crop-size"},
    {"load-size", GN_SIZE, NULL, "size before the crop; default --resolution", 1,
     GN_IMAGE_MAX_SIDE},
    {"phase", GN_TEXT, NULL,
     "of a data set's folders, the split to take, or all; default test, else val, else train",
     .values = "NAME", .aliases = "split"},
    {"dataset-mode", GN_CHOICE, NULL,
     "aligned: the pictures hold A and B side by side; default as in training",
     .values = "single|aligned"},
    {"domains", GN_TEXT, NULL, "the names of the two domains' folders; default as in training",
     .values = "A,B"},
    {"aspect-ratio", GN_REAL, "1", "stretch the results' width against their height", 0.1, 10},
    {"num-test", GN_INT, NULL, "take the first N pictures only", 1, .aliases = "max-images"},
    {"seed", GN_INT, "0", "of the dropout", 0, 4294967295.0},
    {"bands", GN_INT, NULL, "ranks that share each picture, by rows; default those that would idle",
     1, 1 << 20},
    GN_FORMAT_FLAG,
    GN_FORCE_FLAG,
    {0},
};

typedef struct {
    const gn_entry *entry;
    const char *result; /* its path */
    gn_resampling how;
    gn_size padded;
} item;

typedef struct {
    gn_comm *comm;
    gn_options *options;
    gn_saved_model *model;
    ganglion_network *network;
    gn_feed feed;
    bool from_b;
    gn_fit_part part;
    gn_image_format format;

    gn_inputs inputs;
    gn_translate_files list;
    item *items;
    int count, bands;
} job;

/* Another trainer's weights tell neither their direction, nor whether a U-Net had dropout. */
static bool complete_recipe(job *j, gn_error *err)
{
    gn_recipe *recipe = j->model->recipe;
    if (!recipe->uses.both_ways && gn_option_given(j->options, "direction") &&
        !gn_is_checkpoint(gn_checkpoint_path(j->model->checkpoint)))
        recipe->feed.swap = gn_option_is(j->options, "direction", "BtoA");
    if (!gn_option_on(j->options, "no-dropout"))
        return true;
    if (recipe->uses.nearest_side != gn_translation_nearest_side) /* a trainer's own family */
        return gn_fail_usage(err, "a %s network takes no --no-dropout. Try --eval.", recipe->name);
    gn_translator *nets = &((gn_translation *)recipe->model)->nets;
    if (nets->blocks > 0 && nets->dropout)
        return gn_fail_usage(err, "this ResNet has dropout. Give --eval in place of --no-dropout.");
    nets->dropout = false;
    return true;
}

static bool take_flags(job *j, gn_error *err)
{
    gn_options *options = j->options;
    const gn_recipe *recipe = j->model->recipe;
    const gn_feed *trained = &recipe->feed;
    bool sized = gn_option_given(options, "resolution") || gn_option_given(options, "load-size");
    gn_option_suggest(options, "preprocess", sized ? "resize_and_crop" : "none");
    gn_option_suggest(options, "direction",
                      trained->swap != j->model->only_backwards ? "BtoA" : "AtoB");
    gn_option_suggest(options, "resolution", "%dx%d", trained->width, trained->height);
    gn_option_suggest(options, "load-size", "%s", gn_option_text(options, "resolution"));
    j->from_b = gn_option_is(options, "direction", "BtoA");
    j->inputs = (gn_inputs){.model = j->model,
                            .side = j->from_b != trained->swap,
                            .most = gn_option_int(options, "num-test")};
    if (j->inputs.side == 1 && !recipe->uses.both_ways)
        return gn_fail_usage(
            err, "a %s network goes only the way that it was trained. Leave --direction out.",
            recipe->name);

    gn_size size = gn_option_size(options, "resolution"),
            load = gn_option_size(options, "load-size");
    j->feed =
        (gn_feed){size.width, size.height, .load_width = load.width, .load_height = load.height};
    gn_take_preprocessing(options, &j->feed);
    if (gn_option_is(options, "preprocess", "none"))
        j->feed.resize = GN_RESIZE_NONE;
    j->format = gn_result_format(options, recipe, !j->inputs.side);
    return true;
}

static bool plan_item(const job *j, item *it, gn_error *err)
{
    const gn_image *header = &it->entry->header;
    const gn_recipe *recipe = j->model->recipe;
    it->how = gn_central_sample(&j->feed, gn_fit_part_box(j->part, header->width, header->height),
                                gn_recipe_values(recipe, j->inputs.side));
    it->padded = gn_padded_size(recipe, (gn_size){it->how.window.width, it->how.window.height});
    if (j->part == GN_WHOLE || header->width >= 2)
        return true;
    char *file = gn_source_locate(j->inputs.source, it->entry);
    gn_fail(err, "%s is too narrow to hold A and B side by side.", file);
    free(file);
    return false;
}

/* Whether --input is, or lies in, the folder or archive that the network was trained on. */
static bool is_training_source(const job *j)
{
    const char *data = gn_inherited_flag(j->options, j->model, "data");
    char *rest = data ? gn_path_within(j->inputs.source->path, data) : NULL;
    bool within = rest != NULL;
    free(rest);
    return within;
}

typedef enum { SINGLE, SIDE_BY_SIDE, EITHER } contents;

/* The least and the greatest width of the pictures, in pictures of the network's shape. */
static void measure_widths(const job *j, double *least, double *most)
{
    const gn_feed *trained = &j->model->recipe->feed;
    *least = INFINITY;
    *most = 0;
    for (const item *it = j->items; it < j->items + j->count; it++) {
        const gn_image *header = &it->entry->header;
        double width = (double)header->width * trained->height / header->height / trained->width;
        *least = fmin(*least, width);
        *most = fmax(*most, width);
    }
}

/* Pictures hold A and B side by side where those of the training did, and these look alike. If the
 * network does not know its data, lying in a data set's folder is the other sign. Where the signs
 * disagree, it is for the user to say. */
static contents contents_of(const job *j)
{
    const gn_recipe *recipe = j->model->recipe;
    if (gn_option_given(j->options, "dataset-mode"))
        return gn_option_is(j->options, "dataset-mode", "aligned") ? SIDE_BY_SIDE : SINGLE;
    if (j->list.of_domain || (recipe->feed.pairing != GN_FEED_PAIRED && !recipe->data.side_by_side))
        return SINGLE;
    double least = 0, most = 0;
    measure_widths(j, &least, &most);
    bool wide = least >= 1.9; /* more than a 16:9 photograph */
    bool of_training = is_training_source(j), of_set = of_training || j->list.of_split;
    if (recipe->data.side_by_side)
        return wide || of_training ? SIDE_BY_SIDE : of_set && most > 1 ? EITHER : SINGLE;
    if (recipe->data.known)
        return wide && of_set ? EITHER : SINGLE;
    if (of_set)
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
                         j->inputs.source->path, j->items[0].entry->name,
                         j->items[0].entry->header.width, j->items[0].entry->header.height);
}

/* Whatever lies in --input is an input, even if it is not translated now. */
static void check_results(const job *j, gn_error *err)
{
    gn_overwrite rule = {.force = gn_option_on(j->options, "force")};
    gn_overwrite_protect(&rule, gn_checkpoint_path(j->model->checkpoint));
    gn_overwrite_protect(&rule, j->inputs.source->path);
    GN_EACH (entry, j->list.inputs) {
        char *path = gn_source_locate(j->inputs.source, *entry);
        gn_overwrite_protect(&rule, path);
        free(path);
    }
    for (int i = 0; i < j->count && !gn_failed(err); i++)
        gn_overwrite_check(&rule, j->items[i].result, GN_FILE_TRANSLATED, err);
    gn_overwrite_free(&rule);
}

/* The largest goes first, so that a lack of memory shows before any work. */
static int by_size(const void *left, const void *right)
{
    const item *one = left, *other = right;
    gn_size a = one->padded, b = other->padded;
    int64_t more = (int64_t)b.width * b.height - (int64_t)a.width * a.height;
    return more                 ? (more > 0) - (more < 0)
           : a.width != b.width ? a.width - b.width
                                : one->entry->place - other->entry->place;
}

/* Collective. */
static bool list_items(job *j, gn_error *err)
{
    gn_inputs *inputs = &j->inputs;
    gn_translate_request request = {.outdir = gn_option_text(j->options, "outdir"),
                                    .phase = gn_option_text(j->options, "phase"),
                                    .domain = j->from_b,
                                    .domains = gn_inherited_flag(j->options, j->model, "domains"),
                                    .extension = gn_format_extension(j->format)};
    inputs->source = gn_source_open(j->comm, gn_option_text(j->options, "input"),
                                    gn_inherited_flag(j->options, j->model, "axes"), err);
    if (inputs->source)
        gn_translate_files_list(&j->list, inputs->source, request, err);
    GN_EACH (file, j->list.files)
        GN_PUSH(inputs->items, (gn_item){file->entry, file->result});
    if (!gn_comm_agree(j->comm, err) || !gn_inputs_survey(inputs, j->comm, j->options, err))
        return false;
    j->items = GN_NEW(item, inputs->items.count);
    GN_EACH (kept, inputs->items)
        j->items[j->count++] = (item){kept->entry, kept->name};
    if (plan_items(j, err) && j->comm->rank == 0)
        check_results(j, err);
    qsort(j->items, (size_t)j->count, sizeof *j->items, by_size);
    return gn_comm_agree(j->comm, err);
}

static void stretch(gn_image *result, double ratio, const gn_values *values)
{
    gn_image old = *result;
    *result =
        gn_image_resize(&old, (int)(old.width * fmax(ratio, 1)), (int)(old.height / fmin(ratio, 1)),
                        values->label_map ? GN_NEAREST : GN_BICUBIC);
    result->meaning = old.meaning;
    gn_image_free(&old);
}

static bool save(const job *j, const item *it, gn_image *result, const gn_values *values,
                 gn_error *err)
{
    if (gn_option_real(j->options, "aspect-ratio") != 1)
        stretch(result, gn_option_real(j->options, "aspect-ratio"), values);
    if (j->format == GN_AS_PNG)
        gn_image_squeeze_into_png(result, values);
    char *folder = gn_parent_folder(it->result);
    bool saved = (gn_is_folder(folder) || gn_make_folder(folder, err)) &&
                 gn_image_save(result, j->format, GN_BY_TRANSLATE, it->result, err);
    free(folder);
    return saved;
}

static gn_image load_item(const job *j, const item *it, gn_error *err)
{
    gn_image whole = {0};
    if (!gn_inputs_load(&j->inputs, it->entry, &whole, err))
        return (gn_image){0};
    gn_box size = it->how.window;
    gn_image source = gn_image_new(size.width, size.height, whole.channels, whole.depth);
    gn_image_resample(&whole, &it->how, source.pixels);
    gn_image_free(&whole);
    return source;
}

/* Collective over the device's ranks. */
static void translate_item(const job *j, const item *it, bool saves, gn_error *err)
{
    gn_image source = load_item(j, it, err);
    if (!gn_comm_agree(j->model->device->comm, err)) {
        gn_image_free(&source);
        return;
    }
    const gn_values *values = gn_recipe_values(j->model->recipe, !j->inputs.side);
    gn_image result = gn_image_of_values(source.width, source.height,
                                         ganglion_describe(j->network)->output.channels, values);
    ganglion_picture picture = gn_picture_for(j->network, &source);
    uint64_t seed = gn_random_key((uint64_t)gn_option_int(j->options, "seed"), it->entry->name);
    if (gn_network_ok(ganglion_translate(j->network, &picture, (uint32_t)seed, result.pixels),
                      err) &&
        saves) {
        gn_values_from_native(values, result.pixels, gn_image_values(&result), result.pixels);
        save(j, it, &result, values, err);
    }
    gn_image_free(&source);
    gn_image_free(&result);
}

static bool same_size(const item *a, const item *b)
{
    return a->padded.width == b->padded.width && a->padded.height == b->padded.height;
}

/* Translates a picture on each rank or group of bands, from item `first` on, and gives the next.
 * Without bands each rank has a device of its own, so sizes may differ within a round. With them
 * all run one program, and a group that lacks a picture repeats the last. */
static int translate_round(const job *j, int first, gn_error *err)
{
    int end = GN_MIN(first + j->comm->size / j->bands, j->count);
    while (j->bands > 1 && !same_size(&j->items[first], &j->items[end - 1]))
        end--;
    int own = first + j->comm->rank / j->bands;
    if (own < end || j->bands > 1)
        translate_item(j, &j->items[GN_MIN(own, end - 1)],
                       own < end && j->comm->rank % j->bands == 0, err);
    gn_progress((double)end / j->count, "%s pictures", gn_count_text(j->count).s);
    return end;
}

/* Collective. */
static void translate_all(job *j, gn_error *err)
{
    gn_comm *comm = j->comm;
    const char *outdir = gn_option_text(j->options, "outdir");
    ganglion_settings settings = {.direction = j->from_b ? GANGLION_B_TO_A : GANGLION_A_TO_B,
                                  .eval = gn_option_on(j->options, "eval")};
    j->network = gn_network_of(j->model, &settings);
    j->network->bands = j->bands;
    int own = j->bands > 1 ? 0 : comm->rank;
    if (own < j->count) {
        gn_box size = j->items[own].how.window;
        gn_network_ok(ganglion_prepare(j->network, size.width, size.height), err);
    }
    if (gn_comm_agree(comm, err))
        gn_make_folder(outdir, err);
    for (int first = 0; gn_comm_agree(comm, err) && first < j->count;)
        first = translate_round(j, first, err);
    gn_progress_end();
    if (!gn_failed(err))
        gn_info("Wrote %s picture%s to %s.", gn_count_text(j->count).s, j->count > 1 ? "s" : "",
                outdir);
}

static bool choose_bands(job *j, gn_error *err)
{
    const item *largest = &j->items[0];
    j->bands = (int)gn_option_int(j->options, "bands");
    if (j->bands == 0)
        j->bands = gn_bands_for_pictures(j->comm->size, j->count, largest->padded,
                                         same_size(largest, &j->items[j->count - 1]));
    if (!gn_check_bands(j->bands, j->comm->size, largest->padded.height, err))
        return false;
    if (j->bands > 1)
        gn_info("Bands: %d ranks share each picture.", j->bands);
    return true;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    job j = {comm, options};
    gn_comm apart = gn_comm_apart(comm);
    j.model = gn_saved_model_read(comm, gn_option_text(options, "network"), err);
    bool placed = j.model && gn_saved_model_check_use(j.model, "translate", err) &&
                  complete_recipe(&j, err) && take_flags(&j, err) && list_items(&j, err) &&
                  choose_bands(&j, err) &&
                  gn_saved_model_place(j.model, j.bands > 1 ? comm : &apart,
                                       gn_device_spec_from(options, GN_FP32), false, err);
    if (gn_comm_agree(comm, err) && placed)
        translate_all(&j, err);

    gn_translate_files_free(&j.list);
    free(j.items);
    free(j.inputs.items.at);
    gn_source_close(j.inputs.source);
    ganglion_close(j.network);
    gn_saved_model_close(j.model);
    return !gn_failed(err);
}

const gn_command gn_translate_command = {
    .name = "translate",
    .summary = "put pictures through a trained pix2pix or CycleGAN",
    .example = "ganglion translate --network=runs/maps --input=photos --outdir=out",
    .options = flags,
    .shared_options = {gn_input_options, gn_device_options},
    .run = run,
};
