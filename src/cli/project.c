#include "base/files.h"
#include "base/log.h"
#include "base/software.h"
#include "cli/command.h"
#include "cli/results.h"
#include "cli/translate_files.h"
#include "infer/projector.h"
#include "infer/saved_model.h"
#include "infer/storyboard.h"
#include "infer/units.h"
#include "runtime/device_flags.h"
#include "store/overwrite.h"
#include "weights/safetensors.h"

static const gn_option flags[] = {
    {"network", GN_TEXT, NULL, "a checkpoint, a run's folder, or any file that `import` reads",
     .values = "FILE", .required = true},
    {"target", GN_TEXT, NULL, "a picture, or a folder of them; cropped and resized as by pack",
     .values = "PATH", .aliases = "input|image", .required = true},
    {"outdir", GN_TEXT, NULL,
     "for latent.safetensors, projected.png and target.png; a folder in it for each of several "
     "pictures",
     .values = "DIR", .required = true},
    {"class", GN_TEXT, NULL, "for a conditional network, the class to start from", .values = "N"},
    GN_LABEL_FLAG,
    {"steps", GN_INT, "500", "of gradient descent", 1, 1000000, .aliases = "num-steps"},
    {"space", GN_CHOICE, "w+",
     "one w, which edits better, or one for each layer, which fits better", .values = "w|w+"},
    {"seed", GN_INT, "0", "of the noise that shakes the search", 0, 4294967295.0},
    GN_FORMAT_FLAG,
    GN_FORCE_FLAG,
    {0},
};

static gn_range range_of(const gn_recipe *recipe, const gn_image *picture)
{
    gn_range range = gn_assumed_range(recipe, 0, picture);
    gn_values type = gn_type_of_image(picture);
    gn_spread spread = gn_image_spread(picture, &(int64_t){0});
    return range.black < range.white ? range : gn_range_for(&type, gn_spread_of_set(&spread, 1));
}

static bool read_target(const char *path, const gn_recipe *recipe, gn_image *target, bool warns,
                        gn_error *err)
{
    const gn_values *values = gn_recipe_values(recipe, 0);
    gn_image picture = {0};
    gn_error why = {0};
    if (!gn_image_load(path, &picture, err))
        return false;
    bool suits = gn_check_channels(recipe, 0, &picture, &why);
    if (suits) {
        gn_range range = range_of(recipe, &picture);
        int64_t missing = gn_image_fill_missing(&picture, NULL, (float)range.black);
        if (missing > 0 && warns)
            gn_warn("%s missing values in %s are read as black.", gn_count_text(missing).s, path);
        gn_conform_picture(recipe, 0, &picture, range);
        gn_fit fit = {.width = recipe->feed.width,
                      .height = recipe->feed.height,
                      .channels = picture.channels,
                      .depth = values->depth,
                      .label_map = values->label_map};
        *target = gn_image_fit(&picture, &fit);
    } else {
        gn_fail(err, "cannot take %s: %s.", path, why.message);
    }
    gn_image_free(&picture);
    return suits;
}

/* The caller frees `label`. */
static bool read_choices(gn_projector *projector, float **label, const gn_options *options,
                         const gn_recipe *recipe, gn_error *err)
{
    gn_numbers classes = {0};
    if (gn_read_condition(options, recipe, &classes, label, err) && classes.count > 1)
        gn_fail_usage(err, "--class takes one class here.");
    if (!gn_failed(err) && !*label) {
        *label = GN_NEW(float, recipe->classes + 1);
        (*label)[classes.at[0]] = 1;
    }
    *projector = (gn_projector){.steps = (int)gn_option_int(options, "steps"),
                                .label = *label,
                                .seed = (uint64_t)gn_option_int(options, "seed"),
                                .layered = gn_option_is(options, "space", "w+")};
    free(classes.at);
    return !gn_failed(err);
}

/* One picture, and its files. */
typedef struct {
    gn_image_format format;
    char *input, *folder, *latent, *projected, *target;
} results;

typedef GN_LIST(results) task_list;

static void add_task(task_list *tasks, const char *input, const char *folder,
                     gn_image_format format)
{
    const char *extension = gn_format_extension(format);
    GN_PUSH(*tasks, (results){.format = format,
                              .input = gn_strdup(input),
                              .folder = gn_strdup(folder),
                              .latent = gn_format("%s/latent.safetensors", folder),
                              .projected = gn_format("%s/projected%s", folder, extension),
                              .target = gn_format("%s/target%s", folder, extension)});
}

static void free_tasks(task_list *tasks)
{
    GN_EACH (task, *tasks) {
        free(task->input);
        free(task->folder);
        free(task->latent);
        free(task->projected);
        free(task->target);
    }
    free(tasks->at);
}

/* Collective. */
static bool list_tasks(task_list *tasks, gn_comm *comm, const gn_options *options,
                       gn_image_format format, gn_error *err)
{
    const char *target = gn_option_text(options, "target"),
               *outdir = gn_option_text(options, "outdir");
    if (!gn_is_folder(target)) {
        add_task(tasks, target, outdir, format);
        return true;
    }
    gn_source *source = gn_source_open(comm, target, NULL, err);
    gn_translate_request request = {.outdir = outdir, .phase = "all", .extension = ""};
    gn_translate_files list = {0};
    if (source && gn_translate_files_list(&list, source, request, err)) {
        GN_EACH (file, list.files) {
            char *input = gn_source_locate(source, file->entry);
            add_task(tasks, input, file->result, format);
            free(input);
        }
    }
    gn_translate_files_free(&list);
    gn_source_close(source);
    return !gn_failed(err);
}

/* Before the long work: each rank's pictures can be read, and its results may be written. */
static void check_tasks(const task_list *tasks, const gn_comm *comm, const gn_options *options,
                        const gn_saved_model *network, gn_error *err)
{
    gn_overwrite rule = {.force = gn_option_on(options, "force")};
    gn_overwrite_protect(&rule, gn_checkpoint_path(network->checkpoint));
    GN_EACH (task, *tasks)
        gn_overwrite_protect(&rule, task->input);
    GN_EACH (to, *tasks) {
        if ((to - tasks->at) % comm->size != comm->rank || gn_failed(err))
            continue;
        gn_image target = {0};
        if (read_target(to->input, network->recipe, &target, true, err) &&
            gn_overwrite_check(&rule, to->latent, GN_FILE_LATENT, err) &&
            gn_overwrite_check(&rule, to->projected, GN_FILE_PROJECTED, err))
            gn_overwrite_check(&rule, to->target, GN_FILE_PROJECTED, err);
        gn_image_free(&target);
    }
    gn_overwrite_free(&rule);
}

static bool save(const gn_image *picture, const gn_values *values, gn_image_format format,
                 const char *path, gn_error *err)
{
    gn_image copy = gn_image_crop(picture, gn_image_box(picture));
    if (format == GN_AS_PNG)
        gn_image_squeeze_into_png(&copy, values);
    bool saved = gn_image_save(&copy, format, GN_BY_PROJECT, path, err);
    gn_image_free(&copy);
    return saved;
}

/* At most 100 dB, which equal pictures get. */
static double psnr(const gn_image *a, const gn_image *b, gn_range range)
{
    double error = 0;
    for (size_t i = 0; i < gn_image_values(a); i++) {
        double difference =
            gn_value_at(a->pixels, a->depth, i) - gn_value_at(b->pixels, b->depth, i);
        error += pow(difference / (range.white - range.black), 2);
    }
    return -10 * log10(fmax(error / (double)gn_image_values(a), 1e-10));
}

static bool project(const gn_saved_model *network, const gn_projector *projector,
                    const gn_image *target, const results *to, gn_error *err)
{
    const gn_uses *uses = &projector->generator.recipe->uses;
    gn_tensors file = {0};
    float *ws = gn_tensors_add(&file, "w", GN_STORED_F32, GN_DIMS(1, uses->ws, uses->w_dim), NULL);
    gn_project(projector, target, ws);
    const gn_values *values = &projector->generator.values;
    gn_image found = gn_image_of_values(target->width, target->height, target->channels, values);
    bool finite = gn_generator_draw(&projector->generator, ws, (uint32_t[]){0}, found.pixels);
    if (!finite)
        gn_saved_model_fail_non_finite(network, err);

    gn_tensors_set_metadata(&file, "software", GN_BY_PROJECT);
    if (finite && gn_safetensors_write(to->latent, &file, err) &&
        save(&found, values, to->format, to->projected, err) &&
        save(target, values, to->format, to->target, err))
        gn_info("%s matches the target to %.1f dB. `ganglion generate --latent=%s` draws it again.",
                to->projected, psnr(&found, target, values->range), to->latent);
    gn_image_free(&found);
    gn_tensors_free(&file);
    return !gn_failed(err);
}

/* The ranks share the pictures. */
static void project_all(const task_list *tasks, gn_comm *comm, const gn_saved_model *network,
                        const gn_projector *projector, gn_error *err)
{
    gn_generator_pose(&projector->generator, 0, 0, 0);
    for (int first = 0; gn_comm_agree(comm, err) && first < tasks->count; first += comm->size) {
        if (first + comm->rank >= tasks->count)
            continue;
        const results *to = &tasks->at[first + comm->rank];
        gn_image target = {0};
        if (read_target(to->input, network->recipe, &target, false, err) &&
            gn_make_folder(to->folder, err))
            project(network, projector, &target, to, err);
        gn_image_free(&target);
    }
    if (!gn_failed(err) && tasks->count > 1)
        gn_info("Projected %s pictures.", gn_count_text(tasks->count).s);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_saved_model *network =
        gn_saved_model_open(comm, gn_option_text(options, "network"), options, false, err);
    if (!network)
        return false;
    gn_projector projector = {0};
    task_list tasks = {0};
    float *label = NULL;
    if (gn_saved_model_check_use(network, "generate", err) &&
        read_choices(&projector, &label, options, network->recipe, err) &&
        list_tasks(&tasks, comm, options, gn_result_format(options, network->recipe, 0), err))
        check_tasks(&tasks, comm, options, network, err);
    if (gn_comm_agree(comm, err)) {
        gn_projector_add(&projector, network->recipe, network->engine);
        if (gn_saved_model_start(network, err))
            project_all(&tasks, comm, network, &projector, err);
    }
    free_tasks(&tasks);
    free(label);
    gn_saved_model_close(network);
    return !gn_failed(err);
}

const gn_command gn_project_command = {
    .name = "project",
    .summary = "find the latent from which a generator draws a given picture",
    .example = "ganglion project --network=runs/faces --target=me.jpg --outdir=me",
    .options = flags,
    .shared_options = {gn_device_options},
    .run = run,
};
