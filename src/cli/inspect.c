#include <string.h>

#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/command.h"
#include "data-tools/preview.h"
#include "store/checkpoint.h"
#include "store/overwrite.h"

enum { CLASSES_SHOWN = 20 };

static const gn_option flags[] = {
    {"json", GN_SWITCH, NULL, "print one JSON object"},
    {"verify", GN_SWITCH, NULL, "read the whole file and check it against its checksums"},
    {"preview", GN_TEXT, NULL, "write a sheet of a data set's images, as training reads them",
     .values = "OUT.png"},
    GN_FORCE_FLAG,
    {0},
};

static json_t *describe_domain(const gn_domain_info *domain)
{
    const gn_values *values = &domain->values;
    return json_pack("{sI so? so? si ss s[ff] sb}", "images", (json_int_t)domain->count, "width",
                     domain->width ? json_integer(domain->width) : NULL, "height",
                     domain->height ? json_integer(domain->height) : NULL, "channels",
                     domain->channels, "type", gn_values_type_name(values), "range",
                     values->range.black, values->range.white, "label_map", values->label_map);
}

static json_t *describe_classes(const gn_dataset *data)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    int classes = info->label_vectors ? 0 : info->label_width;
    json_int_t *counts = GN_NEW(json_int_t, classes);
    for (int64_t i = 0; classes > 0 && i < info->domain[0].count; i++)
        counts[gn_dataset_class(data, i)]++;
    json_t *list = json_array();
    for (int k = 0; k < classes; k++)
        json_array_append_new(list, json_pack("{so sI}", "name",
                                              gn_json_text(gn_dataset_class_name(data, k)),
                                              "images", counts[k]));
    free(counts);
    return list;
}

static json_t *describe_dataset(const gn_dataset *data)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    const gn_values *values = &info->domain[0].values;
    const char *store = info->encoded ? "encoded" : info->direct ? "raw" : "chunked or converted";
    json_t *about = json_pack("{ss sb}", "kind", "dataset", "foreign", info->foreign);
    json_object_update_new(about, info->domains == 1
                                      ? describe_domain(&info->domain[0])
                                      : json_pack("{sb so so}", "paired", info->paired, "A",
                                                  describe_domain(&info->domain[0]), "B",
                                                  describe_domain(&info->domain[1])));
    json_object_update_new(
        about, json_pack("{ss s[ff] ss sI ss si so}", "type", gn_values_type_name(values), "range",
                         values->range.black, values->range.white, "store", store, "bytes",
                         (json_int_t)info->stored_bytes, "identity",
                         gn_textf("%016llx", (unsigned long long)info->identity).s, "label_width",
                         info->label_width, "classes", describe_classes(data)));
    return about;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static gn_text count_at(const json_t *object, const char *key)
{
    return gn_count_text(json_integer_value(json_object_get(object, key)));
}

static void print_dataset(const gn_dataset *data, const json_t *about)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    char *summary = gn_dataset_summary(data);
    gn_info("%s: a data set%s\n  %s", gn_dataset_path(data),
            info->foreign ? ", not written by `pack`" : "", summary);
    gn_info("  %s, %s, %s%s; identity %s", gn_bytes_text(info->stored_bytes).s,
            text_at(about, "store"), text_at(about, "type"),
            info->domain[0].range_measured ? " with a measured range" : "",
            text_at(about, "identity"));
    const json_t *classes = json_object_get(about, "classes");
    for (size_t k = 0; k < GN_MIN(json_array_size(classes), CLASSES_SHOWN); k++)
        gn_info("  class %2zu %10s  %s", k, count_at(json_array_get(classes, k), "images").s,
                text_at(json_array_get(classes, k), "name"));
    if (json_array_size(classes) > CLASSES_SHOWN)
        gn_info("  and %zu more classes, which --json lists",
                json_array_size(classes) - CLASSES_SHOWN);
    free(summary);
}

static bool write_preview(gn_dataset *data, const gn_options *options, gn_error *err)
{
    const char *path = gn_option_text(options, "preview");
    return gn_may_write(path, GN_FILE_SHEET, gn_dataset_path(data), gn_option_on(options, "force"),
                        err) &&
           gn_preview_write(data, path, err);
}

static json_t *inspect_dataset(gn_comm *comm, const gn_options *options, gn_error *err)
{
    gn_dataset *data = gn_dataset_open(comm, gn_operand(options, 0), err);
    const char *preview = gn_option_text(options, "preview");
    bool verify = gn_option_on(options, "verify");
    json_t *about = NULL;
    if (data && (!verify || gn_dataset_verify(data, comm, err)) && comm->rank == 0 &&
        (!preview || write_preview(data, options, err))) {
        about = describe_dataset(data);
        if (!gn_option_on(options, "json"))
            print_dataset(data, about);
        if (verify)
            gn_info(gn_dataset_about(data)->checksummed
                        ? "Verified: every image matches its checksum."
                        : "Verified: every image can be read. The file has no checksums.");
        if (preview)
            gn_info("Wrote %s.", preview);
    }
    gn_dataset_close(data);
    return about;
}

/* A tensor's group is its name up to the first dot: G, D, G_ema ... */
static json_t *describe_checkpoint(const gn_checkpoint *checkpoint)
{
    json_t *groups = json_object(), *tensors = json_object();
    const gn_checkpoint_tensor *tensor = NULL;
    for (int i = 0; (tensor = gn_checkpoint_at(checkpoint, i)); i++) {
        gn_text group = gn_textf("%.*s", (int)strcspn(tensor->name.s, "."), tensor->name.s);
        json_int_t before = json_integer_value(json_object_get(groups, group.s));
        json_object_set_new(groups, group.s, json_integer(before + tensor->count));
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            json_array_append_new(shape, json_integer(tensor->shape.dim[axis]));
        json_object_set_new(tensors, tensor->name.s, shape);
    }
    json_t *about =
        json_pack("{ss so so}", "kind", "checkpoint", "values", groups, "tensors", tensors);
    json_object_update_missing_new(about, json_deep_copy(gn_checkpoint_run(checkpoint)));
    return about;
}

/* Prints the members that are neither lists nor objects. */
static void print_members(json_t *object, const char *prefix)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value) {
        if (json_is_object(value) || json_is_array(value) || strcmp(key, "kind") == 0)
            continue;
        char *text = json_is_string(value)
                         ? gn_strdup(json_string_value(value))
                         : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
        gn_info("  %s%s = %s", prefix, key, text);
        free(text);
    }
}

/* A checkpoint of 0.1.0 has no scores but the best. */
static void print_scores(json_t *about)
{
    print_members(json_object_get(about, "scores"), "score ");
    const char *metric = NULL;
    double score = 0;
    json_int_t images = 0;
    if (json_unpack(json_object_get(about, "best"), "{ss sF sI}", "metric", &metric, "score",
                    &score, "images", &images) != 0)
        return;
    bool own = images == json_integer_value(json_object_get(about, "images"));
    gn_info("  best %s so far = %.5g, %s", metric, score,
            own ? "by this snapshot" : gn_textf("at %g kimg", (double)images / 1000).s);
}

static void print_checkpoint(const char *path, json_t *about)
{
    gn_info("%s: a checkpoint of %zu tensors", path,
            json_object_size(json_object_get(about, "tensors")));
    print_members(about, "");
    print_scores(about);
    const char *group = NULL;
    json_t *count = NULL;
    json_object_foreach (json_object_get(about, "values"), group, count)
        gn_info("  %-24s %14s values", group, gn_count_text(json_integer_value(count)).s);
    print_members(json_object_get(about, "options"), "--");
}

static json_t *inspect_checkpoint(gn_comm *comm, const gn_options *options, gn_error *err)
{
    const char *path = gn_operand(options, 0);
    if (gn_option_given(options, "preview")) {
        gn_fail_usage(err,
                      "--preview shows data sets. For a network's pictures: ganglion generate "
                      "--network=%s --seeds=0-3 --outdir=DIR",
                      path);
        return NULL;
    }
    bool verify = gn_option_on(options, "verify");
    gn_checkpoint *checkpoint = gn_is_folder(path) ? gn_checkpoint_open_sound(comm, path, err)
                                                   : gn_checkpoint_open(comm, path, err);
    json_t *about = NULL;
    if (checkpoint && (!verify || gn_checkpoint_verify(comm, checkpoint, err)) && comm->rank == 0) {
        about = describe_checkpoint(checkpoint);
        if (!gn_option_on(options, "json"))
            print_checkpoint(gn_checkpoint_path(checkpoint), about);
        if (verify)
            gn_info("Verified: every tensor matches its checksum.");
    }
    gn_checkpoint_close(checkpoint);
    return about;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    char *latest = gn_format("%s/latest.h5", gn_operand(options, 0));
    bool is_checkpoint = gn_path_exists(latest) || (gn_dataset_is_hdf5(gn_operand(options, 0)) &&
                                                    gn_is_checkpoint(gn_operand(options, 0)));
    free(latest);
    gn_file_kind kind = gn_file_kind_of(gn_operand(options, 0));
    if (!is_checkpoint && kind != GN_FILE_MISSING && kind != GN_FILE_UNREADABLE &&
        !gn_dataset_is_hdf5(gn_operand(options, 0)))
        gn_fail_wrong_kind(gn_operand(options, 0), "a data set or checkpoint", err);
    if (!gn_comm_agree(comm, err))
        return false;
    json_t *about = (is_checkpoint ? inspect_checkpoint : inspect_dataset)(comm, options, err);
    if (about && gn_option_on(options, "json")) {
        json_object_set_new(about, "verified", json_boolean(gn_option_on(options, "verify")));
        json_dumpf(about, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    }
    json_decref(about);
    return !gn_failed(err);
}

const gn_command gn_inspect_command = {
    .name = "inspect",
    .summary = "describe a data set or a checkpoint",
    .operands = "FILE",
    .example = "ganglion inspect photos.h5 --verify --preview=photos.png",
    .options = flags,
    .run = run,
};
