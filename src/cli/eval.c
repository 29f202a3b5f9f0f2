#include "base/log.h"
#include "cli/command.h"
#include "metrics/metrics.h"

static const gn_option flags[] = {
    {"network", GN_TEXT, NULL, "the checkpoint, or run's folder, to score", .values = "FILE"},
    {"images", GN_TEXT, NULL, "packed pictures to score in place of a network's", .values = "FILE"},
    {"data", GN_TEXT, NULL, "the real pictures", .values = "FILE", .required = true},
    {"metrics", GN_TEXT, "swd", "such as swd, fid50k_full, fd_dinov2, l1 or psnr", .values = "A,B"},
    {"features", GN_TEXT, NULL, "also write both sets' features to this safetensors file",
     .values = "FILE"},
    {"json", GN_SWITCH, NULL, "changes nothing: standard output is always one JSON object"},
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

static bool score_images(gn_comm *comm, const gn_options *options, const gn_dataset *data,
                         gn_metrics *metrics, json_t *scores, gn_error *err)
{
    gn_dataset *images = gn_dataset_open(comm, gn_option_text(options, "images"), err);
    gn_pictures real = {0}, fake = {0};
    gn_device *device = NULL;
    gn_machine *machine = NULL;
    if (images && open_plain(&real, data, images, err) && open_plain(&fake, images, data, err) &&
        gn_metrics_aim(metrics, &real, &fake, real.count == fake.count, err))
        device = gn_device_open(comm, options, GN_FP32, err);
    gn_footprint footprint = {0};
    if (device && gn_metrics_make_room(metrics, device, true, &footprint, err))
        machine = gn_machine_new(device, footprint, err);
    if (machine)
        gn_metrics_score(metrics, machine, &device->target, scores, err);
    gn_machine_free(machine);
    gn_device_close(device);
    gn_pictures_close(&fake);
    gn_pictures_close(&real);
    gn_dataset_close(images);
    return !gn_failed(err);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_log_reserve_stdout();
    if (gn_option_given(options, "network") == gn_option_given(options, "images"))
        return gn_fail_usage(err, "eval takes either --network or --images");
    gn_dataset *data = gn_dataset_open(comm, gn_option_text(options, "data"), err);
    gn_metrics *metrics =
        data ? gn_metrics_new(comm, gn_option_text(options, "metrics"), options, err) : NULL;
    const char *features = gn_option_text(options, "features");
    json_t *scores = json_object();
    if (metrics && (!features || gn_metrics_save_features(metrics, features, err)))
        score_images(comm, options, data, metrics, scores, err);
    if (!gn_failed(err) && comm->rank == 0) {
        json_dumpf(scores, stdout, JSON_REAL_PRECISION(10));
        putchar('\n');
    }
    json_decref(scores);
    gn_metrics_free(metrics);
    gn_dataset_close(data);
    return !gn_failed(err);
}

const gn_command gn_eval_command = {
    .name = "eval",
    .summary = "score a network, or a set of pictures, against real ones",
    .example = "ganglion eval --network=runs/faces --data=faces.h5 --metrics=swd",
    .options = flags,
    .shared_options = {gn_metric_options, gn_device_options},
    .run = run,
};
