#include "data-tools/training_data.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "data-tools/pack.h"

static gn_pack_spec spec_for_pictures(const gn_data_request *request)
{
    static const gn_layout layouts[] = {[GN_FEED_SINGLE] = GN_LAYOUT_SINGLE,
                                        [GN_FEED_PAIRED] = GN_LAYOUT_ANY_PAIRED,
                                        [GN_FEED_UNPAIRED] = GN_LAYOUT_UNPAIRED};
    const gn_feed *feed = &request->feed;
    bool loader_fits = feed->resize != GN_RESIZE_NONE || feed->crop != GN_CROP_NONE;
    int channels = feed->channels[0];
    /* The sides of a two-domain feed may differ; the loader converts, but cannot restore alpha. */
    if (feed->pairing != GN_FEED_SINGLE)
        channels = GN_MAX(channels, feed->channels[1]) == 4 ? 4 : 0;
    return (gn_pack_spec){request->path,
                          request->packed,
                          .width = loader_fits ? 0 : feed->width,
                          .height = loader_fits ? 0 : feed->height,
                          .channels = channels == 2 || channels > 4 ? 0 : channels,
                          .layout = layouts[feed->pairing],
                          .split = request->split,
                          .reuse = true,
                          .split_if_any = true,
                          .want_labels = feed->labels,
                          .encode_if_large = loader_fits};
}

static gn_dataset *pack_and_open(gn_comm *comm, const gn_pack_spec *spec, gn_error *err)
{
    return gn_pack(comm, spec, err) ? gn_dataset_open(comm, spec->out, err) : NULL;
}

static gn_dataset *open_or_pack(gn_comm *comm, const gn_data_request *request, gn_error *err)
{
    struct {
        bool as_it_is, gone;
    } source = {!request->packed || gn_dataset_is_hdf5(request->path),
                request->packed && !gn_path_exists(request->path) &&
                    gn_path_exists(request->packed)};
    gn_comm_broadcast(comm, &source, sizeof source, 0);
    if (source.gone) {
        gn_warn("%s is not there; going on with %s.", request->path, request->packed);
        return gn_dataset_open(comm, request->packed, err);
    }
    if (!source.as_it_is) {
        gn_pack_spec spec = spec_for_pictures(request);
        return pack_and_open(comm, &spec, err);
    }
    gn_dataset *data = gn_dataset_open(comm, request->path, err);
    if (data && gn_dataset_about(data)->range_guessed)
        gn_warn("%s does not say what black and white are; taking %g and %g. To choose, give "
                "/images the attribute range = [black, white].",
                request->path, gn_dataset_about(data)->low, gn_dataset_about(data)->high);
    if (!data || gn_dataset_about(data)->direct || !request->packed)
        return data;
    gn_dataset_close(data);
    return pack_and_open(comm, &(gn_pack_spec){request->path, request->packed, .reuse = true}, err);
}

gn_dataset *gn_data_open(gn_comm *comm, const gn_data_request *request, gn_error *err)
{
    gn_dataset *data = open_or_pack(comm, request, err);
    if (data && request->feed.pairing == GN_FEED_SINGLE && gn_dataset_about(data)->domains == 2) {
        gn_fail(err,
                "%s holds two domains, and this model learns from one. Pack the images again "
                "without --layout.",
                request->path);
        gn_dataset_close(data);
        return NULL;
    }
    if (data)
        gn_dataset_hold(data, comm, request->memory_limit);
    return data;
}

void gn_data_announce(const gn_dataset *data, const gn_feed *feed)
{
    char *summary = gn_dataset_summary(data);
    gn_info("Data: %s: %s%s.", gn_dataset_path(data), summary,
            gn_dataset_held(data) ? "; held in memory" : "");
    if (gn_dataset_about(data)->label_width > 0 && !feed->labels)
        gn_info(
            "The data has labels, which this run does not use. StyleGAN takes them with --cond=1.");
    free(summary);
}
