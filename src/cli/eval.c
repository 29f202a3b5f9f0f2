#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/training.h"
#include "data-tools/training_data.h"
#include "data/flags.h"
#include "eval/data_match.h"
#include "eval/evaluator.h"
#include "infer/saved_model.h"
#include "runtime/device_flags.h"
#include "store/overwrite.h"
#include "train/recall.h"

static const gn_option flags[] = {
    {"network", GN_TEXT, NULL, "the checkpoint, run's folder or file of weights to score",
     .values = "FILE"},
    {"images", GN_TEXT, NULL, "pictures to score in place of a network's", .values = "FILE"},
    {"data", GN_TEXT, NULL,
     "the real pictures, as train takes them; of a classifier or translator, their val/ or test/. "
     "Default: the run's own",
     .values = "FILE"},
    {"metrics", GN_TEXT, NULL,
     "such as swd, fid50k_full, fd_dinov2, l1 or top1; default as in train", .values = "A,B"},
    {"features", GN_TEXT, NULL, "also write both sets' features to this safetensors file",
     .values = "FILE"},
    {"json", GN_SWITCH, NULL, "changes nothing: standard output is always one JSON object"},
    GN_FORCE_FLAG,
    {0},
};

/* A data set's pictures, or of two domains B's. Those of mixed sizes are fitted to `like`. */
static bool open_plain(gn_pictures *pictures, const gn_dataset *data, const gn_dataset *like,
                       gn_error *err)
{
    const gn_dataset_info *about = gn_dataset_about(data), *other = gn_dataset_about(like);
    gn_domain_info own = about->domain[about->domains - 1];
    gn_domain_info size = own.width ? own : other->domain[other->domains - 1];
    if (!size.width)
        return gn_fail(err, "both sets hold pictures of mixed sizes. Pack one with --resolution.");
    gn_feed feed = {size.width,
                    size.height,
                    .swap = true,
                    .bicubic = true,
                    .crop = GN_CROP_CENTER,
                    .resize = own.width ? GN_RESIZE_NONE : GN_RESIZE_SHORTER,
                    .load_width = own.width ? 0 : GN_MIN(size.width, size.height)};
    return gn_pictures_open(pictures, data, feed, 0, err);
}

static void check_features(const gn_options *options, const gn_saved_model *network, gn_error *err)
{
    gn_overwrite rule = {.force = gn_option_on(options, "force")};
    gn_overwrite_protect(&rule, network ? gn_checkpoint_path(network->checkpoint)
                                        : gn_option_text(options, "images"));
    gn_overwrite_protect(&rule, gn_option_text(options, "data"));
    char *weights = gn_strdup(gn_option_present(options, "metric-weights")
                                  ? gn_option_text(options, "metric-weights")
                                  : "");
    for (char *rest = weights; rest;)
        gn_overwrite_protect(&rule, strsep(&rest, ","));
    free(weights);
    gn_overwrite_check(&rule, gn_option_text(options, "features"), GN_FILE_FEATURES, err);
    gn_overwrite_free(&rule);
}

/* Collective. `network` is NULL with --images. */
static bool ask_for_features(gn_comm *comm, gn_metrics *metrics, const gn_options *options,
                             const gn_saved_model *network, gn_error *err)
{
    const char *path = gn_option_text(options, "features");
    if (path && !metrics)
        return gn_fail_usage(err, "--features is for generated pictures, not for a classifier.");
    if (path && comm->rank == 0)
        check_features(options, network, err);
    return !path || (gn_comm_agree(comm, err) && gn_metrics_save_features(metrics, path, err));
}

static void score_pictures(gn_comm *comm, const gn_options *options, gn_metrics *metrics,
                           json_t *scores, gn_error *err)
{
    gn_device *device = gn_device_open(comm, gn_device_spec_from(options, GN_FP32), err);
    if (!device)
        return;
    gn_engine *engine = gn_engine_new(device, 0, 1, NULL);
    if (gn_metrics_add(metrics, NULL, engine, &device->target, true, err) &&
        gn_engine_plan(engine, 0, NULL, err) && gn_engine_start(engine, err))
        gn_metrics_score(metrics, scores, err);
    gn_engine_free(engine);
    gn_device_close(device);
}

/* An HDF5 file of any layout as it is, or else one list of pictures at their own sizes. */
static gn_dataset *open_set(gn_comm *comm, const gn_options *options, const char *flag,
                            gn_error *err)
{
    gn_data_request request = {.path = gn_option_text(options, flag),
                               .temporary = true,
                               .any_domains = true,
                               .feed = {.crop = GN_CROP_CENTER}};
    if (!gn_pack_take_flags(options, &request.how, err))
        return NULL;
    if (strcmp(flag, "images") == 0) /* the layout is that of the real pictures */
        request.how.layout = GN_LAYOUT_SINGLE;
    else if (!request.how.layout && gn_option_given(options, "domains"))
        request.how.layout = GN_LAYOUT_PAIRED;
    return gn_data_open(comm, &request, err);
}

/* Without --data: what the network's run was scored on, packed in its folder or as it was given. */
static bool find_data(const gn_saved_model *n, gn_options *options, gn_error *err)
{
    if (gn_option_given(options, "data"))
        return true;
    json_t *stored = gn_stored_flags(gn_checkpoint_run(n->checkpoint));
    const char *held_out = json_string_value(json_object_get(stored, "val-data"));
    bool may_hold_out = !held_out || strcmp(held_out, "none") != 0;
    const char *source =
        held_out && may_hold_out ? held_out : json_string_value(json_object_get(stored, "data"));
    char *run = gn_parent_folder(gn_checkpoint_path(n->checkpoint));
    char *packed = gn_format("%s/" GN_PACKED_HELD_OUT, run);
    /* A run without metrics has not packed the val/ or test/ that its source may have. */
    bool in_source = n->recipe->feed.validates && source && gn_path_exists(source);
    if (!may_hold_out || (!held_out && !in_source && !gn_path_exists(packed))) {
        free(packed);
        packed = gn_format("%s/" GN_PACKED_DATA, run);
    }
    bool in_run = source && !gn_dataset_is_hdf5(source) && gn_path_exists(packed);
    if (in_run || (source && gn_path_exists(source))) {
        gn_info("Data: %s.", in_run ? packed : source);
        gn_option_set(options, "data", in_run ? packed : source, err);
    } else if (source) {
        gn_fail_usage(err, "the run's data, %s, is not there any more. Give --data.", source);
    } else {
        gn_fail_usage(err, "--data is required, as %s does not name the real pictures.",
                      gn_checkpoint_path(n->checkpoint));
    }
    free(packed);
    free(run);
    json_decref(stored);
    return !gn_failed(err);
}

/* Reads --data as the network's run read its own, unless flags say otherwise. */
static gn_dataset *open_data_for(const gn_saved_model *n, gn_comm *comm, gn_options *options,
                                 gn_error *err)
{
    static const char *const inherited[] = {"no-data", "layout", "domains", "axes"};
    const gn_recipe *recipe = n->recipe;
    const json_t *stored = json_object_get(gn_checkpoint_run(n->checkpoint), "options");
    gn_data_request request = {.path = gn_option_text(options, "data"),
                               .temporary = true,
                               .feed = recipe->feed,
                               .how = {.may_lack_labels = !recipe->uses.classify,
                                       .trust_halves = recipe->data.side_by_side}};
    bool is_packed = gn_dataset_is_hdf5(request.path);
    for (size_t i = 0; i < (is_packed ? 1 : GN_COUNT(inherited)); i++) {
        const char *value = json_string_value(json_object_get(stored, inherited[i]));
        if (value && !gn_option_given(options, "layout"))
            gn_option_suggest(options, inherited[i], "%s", value);
    }
    if (!gn_pack_take_flags(options, &request.how, err))
        return NULL;
    gn_data_for_scoring(&request, recipe->data.known ? recipe->data.values : NULL);
    gn_dataset *data = gn_data_open(comm, &request, err);
    if (data && gn_match_network(data, recipe, err))
        return data;
    gn_dataset_close(data);
    return NULL;
}

static void score_images(gn_comm *comm, gn_options *options, json_t *scores, gn_error *err)
{
    gn_option_suggest(options, "metrics", "swd");
    gn_dataset *data = open_set(comm, options, "data", err);
    gn_dataset *images = data ? open_set(comm, options, "images", err) : NULL;
    gn_metrics *metrics =
        images ? gn_metrics_new(comm, gn_option_text(options, "metrics"), options, err) : NULL;
    gn_pictures real = {0}, fake = {0};
    if (images)
        gn_match_pictures(images, data);
    if (metrics && gn_dataset_check_measured_ranges(data, err) &&
        ask_for_features(comm, metrics, options, NULL, err) &&
        open_plain(&real, data, images, err) && open_plain(&fake, images, data, err) &&
        gn_metrics_aim(metrics, &real, &fake, real.count == fake.count, err))
        score_pictures(comm, options, metrics, scores, err);
    gn_metrics_free(metrics);
    gn_pictures_close(&fake);
    gn_pictures_close(&real);
    gn_dataset_close(images);
    gn_dataset_close(data);
}

static void score_network(gn_comm *comm, gn_options *options, json_t *scores, gn_error *err)
{
    gn_saved_model *n =
        gn_saved_model_open(comm, gn_option_text(options, "network"), options, true, err);
    if (n)
        find_data(n, options, err);
    gn_dataset *data = gn_comm_agree(comm, err) && n ? open_data_for(n, comm, options, err) : NULL;
    if (!data) {
        gn_saved_model_close(n);
        return;
    }
    const gn_dataset_info *about = gn_dataset_about(data);
    for (int d = 0; d < 2; d++) /* the network's input takes the data's type */
        n->recipe->data.values[d] = about->domain[d % about->domains].values;
    gn_evaluator evaluator = {0};
    int slots = gn_slots_for_pictures(n->recipe, &n->device->target, INT64_MAX);
    if (gn_evaluator_open(&evaluator, comm, options, n->recipe, n->device, n->engine, slots, err) &&
        ask_for_features(comm, evaluator.metrics, options, n, err) &&
        gn_evaluator_aim(&evaluator, data, err) &&
        (!evaluator.metrics ||
         gn_metrics_add(evaluator.metrics, n->recipe, n->engine, &n->device->target, true, err)) &&
        gn_saved_model_start(n, err))
        gn_evaluator_score(&evaluator, scores, err);
    gn_evaluator_close(&evaluator);
    gn_dataset_close(data);
    gn_saved_model_close(n);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_log_reserve_stdout();
    if (gn_option_given(options, "network") == gn_option_given(options, "images"))
        return gn_fail_usage(err, "eval takes either --network or --images.");
    if (gn_option_given(options, "images") && !gn_option_given(options, "data"))
        return gn_fail_usage(err, "--data is required with --images: the real pictures.");
    json_t *scores = json_object();
    (gn_option_given(options, "network") ? score_network : score_images)(comm, options, scores,
                                                                         err);
    if (!gn_failed(err))
        gn_print_json(comm, json_incref(scores));
    json_decref(scores);
    return !gn_failed(err);
}

const gn_command gn_eval_command = {
    .name = "eval",
    .summary = "score a network, or a set of pictures, against real ones",
    .example = "ganglion eval --network=runs/faces --data=faces.h5 --metrics=swd",
    .options = flags,
    .shared_options = {gn_data_options, gn_metric_options, gn_device_options},
    .run = run,
};
