/* The ranks take a batch of pictures each, and rank 0 prints them in the order of their names. */
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/training.h"
#include "library/network.h"
#include "runtime/device_flags.h"

static const gn_option flags[] = {
    {"network", GN_TEXT, NULL, "a checkpoint, a run's folder, or any file that `import` reads",
     .values = "FILE", .required = true},
    {"input", GN_TEXT, NULL, "a folder or archive of pictures", .values = "FOLDER",
     .required = true},
    {"top", GN_INT, "1", "name the K likeliest classes", 1, .values = "K"},
    {"json", GN_SWITCH, NULL, "print one JSON object"},
    {0},
};

typedef struct {
    int class_index;
    float probability;
} guess;

typedef struct {
    gn_comm *comm;
    ganglion_network *network;
    gn_inputs inputs;
    int slots, top;
    json_t *pictures; /* with --json */
} job;

static int likeliest_first(const void *left, const void *right)
{
    const guess *a = left, *b = right;
    return a->probability != b->probability ? (a->probability < b->probability ? 1 : -1)
                                            : a->class_index - b->class_index;
}

static void keep_top(const job *j, const float *probabilities, guess *top)
{
    int classes = ganglion_describe(j->network)->classes;
    guess *all = GN_NEW(guess, classes);
    for (int k = 0; k < classes; k++)
        all[k] = (guess){k, probabilities[k]};
    qsort(all, (size_t)classes, sizeof *all, likeliest_first);
    memcpy(top, all, (size_t)j->top * sizeof *top);
    free(all);
}

/* Decoding takes as long as the network, so threads share it. Only the middle of each is kept. */
static void load_some(const job *j, const gn_item *items, int count, gn_image *images,
                      gn_error *err)
{
    const gn_class_scorer *scorer = &j->network->scorer;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < count; i++) {
        gn_error mine = {0};
        gn_image picture = {0};
        void *bytes = NULL;
#pragma omp critical
        bytes = gn_source_read(j->inputs.source, items[i].entry, &mine);
        if (gn_inputs_decode(&j->inputs, items[i].entry, bytes, &picture, &mine)) {
            images[i] = gn_class_scorer_shrink(scorer, &picture);
        } else {
#pragma omp critical
            gn_fail(err, "%s", mine.message);
        }
        gn_image_free(&picture);
        free(bytes);
    }
}

static void classify_some(const job *j, const gn_item *items, int count, guess *tops, gn_error *err)
{
    size_t classes = (size_t)ganglion_describe(j->network)->classes;
    gn_image *images = GN_NEW(gn_image, count);
    ganglion_picture *pictures = GN_NEW(ganglion_picture, count);
    float *probabilities = GN_NEW(float, count *classes);
    load_some(j, items, count, images, err);
    for (int i = 0; i < count; i++)
        pictures[i] = gn_picture_for(j->network, &images[i]);
    if (!gn_failed(err))
        gn_network_ok(ganglion_classify(j->network, count, pictures, probabilities), err);
    for (int i = 0; i < count; i++) {
        if (!gn_failed(err))
            keep_top(j, probabilities + i * classes, tops + (size_t)i * j->top);
        gn_image_free(&images[i]);
    }
    free(probabilities);
    free(pictures);
    free(images);
}

/* Without anything that could forge a line or a column. The caller frees it. */
static char *as_field(const char *text)
{
    char *safe = GN_NEW(char, GN_ESCAPED_SIZE(strlen(text))), *end = safe;
    while (*text) {
        size_t length = strcspn(text, "\t\n");
        end = gn_escape(end, text, length);
        text += length;
        if (*text)
            end = stpcpy(end, *text++ == '\t' ? "\\x09" : "\\x0a");
    }
    return safe;
}

static void print_line(const job *j, const char *file, const guess *top)
{
    char *field = as_field(file);
    fputs(field, stdout);
    for (const guess *g = top; g < top + j->top; g++) {
        const char *name = ganglion_class_name(j->network, g->class_index);
        free(field);
        field = name ? as_field(name) : gn_format("%d", g->class_index);
        printf("\t%s\t%.4f", field, (double)g->probability);
    }
    putchar('\n');
    free(field);
}

static json_t *as_json(const job *j, const char *file, const guess *top)
{
    json_t *classes = json_array(), *name = json_string(file);
    for (const guess *g = top; g < top + j->top; g++)
        json_array_append_new(classes, json_pack("{si ss? sf}", "class", g->class_index, "name",
                                                 ganglion_class_name(j->network, g->class_index),
                                                 "probability", (double)g->probability));
    if (!name) { /* it is not UTF-8 */
        char *field = as_field(file);
        name = json_string(field);
        free(field);
    }
    return json_pack("{so so}", "file", name, "top", classes);
}

static void classify_all(job *j, gn_error *err)
{
    gn_comm *comm = j->comm;
    const gn_items *items = &j->inputs.items;
    int round = j->slots * comm->size;
    size_t each = (size_t)j->slots * j->top;
    guess *mine = GN_NEW(guess, each), *all = GN_NEW(guess, each * comm->size);
    for (int first = 0; first < items->count; first += round) {
        int my_first = first + j->slots * comm->rank;
        if (my_first < items->count)
            classify_some(j, items->at + my_first, GN_MIN(j->slots, items->count - my_first), mine,
                          err);
        gn_progress_end();
        if (!gn_comm_agree(comm, err))
            break;
        gn_comm_gather(comm, mine, each * sizeof *mine, all);
        for (int i = 0; comm->rank == 0 && i < GN_MIN(round, items->count - first); i++) {
            const char *file = items->at[first + i].entry->name;
            if (j->pictures)
                json_array_append_new(j->pictures, as_json(j, file, all + (size_t)i * j->top));
            else
                print_line(j, file, all + (size_t)i * j->top);
        }
        if (fflush(stdout) != 0)
            gn_fail(err, "cannot write to standard output: %s.", strerror(errno));
        gn_progress((double)(first + round) / items->count, "%s pictures",
                    gn_count_text(items->count).s);
    }
    gn_progress_end();
    free(all);
    free(mine);
}

static bool list_inputs(job *j, const gn_options *options, gn_error *err)
{
    gn_inputs *inputs = &j->inputs;
    inputs->source = gn_source_open(j->comm, gn_option_text(options, "input"),
                                    gn_inherited_flag(options, inputs->model, "axes"), err);
    if (!inputs->source)
        return false;
    GN_EACH (entry, inputs->source->entries)
        if (entry->is_picture)
            GN_PUSH(inputs->items, (gn_item){entry, entry->name});
    return gn_inputs_survey(inputs, j->comm, options, err);
}

/* On a CPU, enough for each thread to decode one. */
static int slots_for(const gn_saved_model *model, int64_t wanted)
{
    const gn_target *target = &model->device->target;
    return (int)GN_MAX(gn_slots_for_pictures(model->recipe, target, wanted),
                       target->gpu ? 1 : GN_MIN(target->threads, wanted));
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_log_reserve_stdout();
    gn_saved_model *model =
        gn_saved_model_open(comm, gn_option_text(options, "network"), options, false, err);
    job j = {.comm = comm, .inputs = {.model = model}};
    if (model && gn_saved_model_check_use(model, "classify", err) &&
        list_inputs(&j, options, err)) {
        j.top = (int)GN_MIN(gn_option_int(options, "top"), model->recipe->classes);
        j.slots = slots_for(model, gn_ceil_div(j.inputs.items.count, comm->size));
        j.pictures = gn_option_on(options, "json") ? json_array() : NULL;
        j.network = gn_network_of(model, &(ganglion_settings){.batch = j.slots});
        if (gn_network_ok(ganglion_prepare(j.network, 0, 0), err))
            classify_all(&j, err);
        if (gn_comm_agree(comm, err) && j.pictures)
            gn_print_json(comm, json_pack("{sO}", "pictures", j.pictures));
    }
    json_decref(j.pictures);
    free(j.inputs.items.at);
    gn_source_close(j.inputs.source);
    ganglion_close(j.network);
    gn_saved_model_close(model);
    return !gn_failed(err);
}

const gn_command gn_classify_command = {
    .name = "classify",
    .summary = "name the classes of pictures with a trained classifier",
    .example = "ganglion classify --network=runs/alexnet --input=photos --top=3",
    .options = flags,
    .shared_options = {gn_input_options, gn_device_options},
    .run = run,
};
