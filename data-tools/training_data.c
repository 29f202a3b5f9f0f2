#include "data-tools/training_data.h"

#include <string.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "data-tools/pack.h"
#include "store/file_kind.h"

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
                          .width = loader_fits ? 0 : feed->width,
                          .height = loader_fits ? 0 : feed->height,
                          .channels = channels == 2 || channels > 4 ? 0 : channels,
                          .depth = request->depth,
                          .layout = layouts[feed->pairing],
                          .want_labels = feed->labels,
                          .may_lack_labels = request->may_lack_labels,
                          .encode_if_large = loader_fits};
}

/* Only rank 0. Takes the `fresh` pack of a source that seems changed, if it holds the same. */
static void renew(const gn_data_request *request, const char *fresh, uint64_t identity,
                  gn_error *err)
{
    gn_comm alone = GN_COMM_ALONE;
    gn_dataset *data = gn_dataset_open(&alone, fresh, err);
    bool same = data && gn_dataset_about(data)->identity == identity;
    if (same && !request->trial)
        gn_commit_file(fresh, request->packed, err);
    else if (!same)
        gn_fail(err,
                "--data=%s does not hold the pictures that this run began with. To go on with "
                "those, give --data=%s; for these, start a new --outdir.",
                request->path, request->packed);
    gn_dataset_close(data);
    unlink(fresh);
}

/* Whether `packed` is free, or holds what a run packed: that has an origin, unless it is damaged.
 */
static bool check_packed(const gn_data_request *request, gn_dataset_info was, gn_error *err)
{
    gn_file_kind kind = gn_file_kind_of(request->packed);
    bool damaged = was.domains == 0 && (kind == GN_FILE_DATASET || kind == GN_FILE_DAMAGED_HDF5);
    return kind == GN_FILE_MISSING || kind == GN_FILE_EMPTY || was.origin.files ||
           (damaged && request->continuing) ||
           gn_fail(err,
                   "packing %s would replace %s, %s which no run made. Choose another --outdir.",
                   request->path, request->packed, gn_file_kind_text(kind));
}

static gn_dataset *pack_and_open(gn_comm *comm, const gn_data_request *request, gn_pack_spec spec,
                                 gn_error *err)
{
    gn_dataset *old = gn_dataset_open(comm, request->packed, &(gn_error){0});
    gn_dataset_info was = old ? *gn_dataset_about(old) : (gn_dataset_info){0};
    bool precious = old && request->continuing;
    gn_dataset_close(old);
    if (comm->rank == 0)
        check_packed(request, was, err);
    if (!gn_comm_agree(comm, err))
        return NULL;
    /* A continued run has checked its settings, and now spells out those that the data decided. */
    gn_origin earlier = {was.origin.files, precious ? 0 : was.origin.settings};
    char *fresh = request->trial ? gn_strdup(request->trial) : gn_draft_name(request->packed);
    gn_comm_broadcast(comm, fresh, strlen(fresh), 0);
    spec.force = true; /* checked above */
    spec.earlier = &earlier;
    char *run = gn_parent_folder(request->packed);
    spec.run = run;
    spec.out = precious || request->trial ? fresh : request->packed;
    if (gn_pack(comm, &spec, err) && precious && comm->rank == 0 && gn_path_exists(fresh))
        renew(request, fresh, was.identity, err);
    free(run);
    free(fresh);
    if (!gn_comm_agree(comm, err))
        return NULL;
    bool on_trial = request->trial && gn_path_exists(request->trial);
    gn_comm_broadcast(comm, &on_trial, sizeof on_trial, 0);
    return gn_dataset_open(comm, on_trial ? request->trial : request->packed, err);
}

static gn_dataset *open_or_pack(gn_comm *comm, const gn_data_request *request, gn_error *err)
{
    struct {
        bool as_it_is, gone;
    } source = {!request->packed || gn_dataset_is_hdf5(request->path),
                request->continuing && !gn_path_exists(request->path) &&
                    gn_path_exists(request->packed)};
    gn_comm_broadcast(comm, &source, sizeof source, 0);
    if (source.gone) {
        gn_warn("%s is not there; going on with %s.", request->path, request->packed);
        return gn_dataset_open(comm, request->packed, err);
    }
    if (!source.as_it_is)
        return pack_and_open(comm, request, spec_for_pictures(request), err);
    gn_dataset_info info;
    if (!gn_dataset_peek(comm, request->path, &info, err))
        return NULL;
    if (info.direct || !request->packed)
        return gn_dataset_open(comm, request->path, err);
    return pack_and_open(comm, request, (gn_pack_spec){request->path}, err);
}

gn_dataset *gn_data_open(gn_comm *comm, const gn_data_request *request, gn_error *err)
{
    gn_dataset *data = open_or_pack(comm, request, err);
    if (data && request->feed.pairing == GN_FEED_SINGLE && gn_dataset_about(data)->domains == 2) {
        gn_fail(err,
                "%s holds two domains, and this model learns from one. Pack the images again "
                "without --layout.",
                request->path);
    } else if (data && gn_dataset_hold(data, comm, request->memory_limit, err)) {
        return data;
    }
    gn_dataset_close(data);
    return NULL;
}

void gn_data_announce(const gn_dataset *data, const gn_feed *feed)
{
    char *summary = gn_dataset_summary(data);
    gn_info("Data: %s: %s%s.", gn_dataset_path(data), summary,
            gn_dataset_held(data) ? "; held in memory" : "");
    gn_describe_contents(data);
    if (gn_dataset_about(data)->label_width > 0 && !feed->labels)
        gn_info(
            "The data has labels, which this run does not use. StyleGAN takes them with --cond=1.");
    free(summary);
}
