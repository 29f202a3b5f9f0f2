#include "data-tools/training_data.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "data-tools/splits.h"
#include "store/file_kind.h"

static gn_pack_spec spec_for_pictures(const gn_data_request *request)
{
    static const gn_layout layouts[] = {[GN_FEED_SINGLE] = GN_LAYOUT_SINGLE,
                                        [GN_FEED_PAIRED] = GN_LAYOUT_ANY_PAIRED,
                                        [GN_FEED_UNPAIRED] = GN_LAYOUT_UNPAIRED};
    const gn_feed *feed = &request->feed;
    bool loader_fits = feed->resize != GN_RESIZE_NONE || feed->crop != GN_CROP_NONE;
    gn_pack_spec spec = request->how;
    spec.source = request->path;
    spec.width = loader_fits ? 0 : feed->width;
    spec.height = loader_fits ? 0 : feed->height;
    spec.layout = spec.layout ? spec.layout : layouts[feed->pairing];
    spec.want_labels = feed->labels;
    spec.want_splits = feed->validates;
    spec.keep_depth = true;
    spec.encode_if_large = loader_fits;
    /* Of two domains, the loader makes grey or colour; but it cannot restore alpha. */
    for (int side = 0; side < gn_feed_sides(feed); side++)
        if (feed->pairing == GN_FEED_SINGLE || feed->channels[side] == 4)
            spec.domain[side != feed->swap].channels = feed->channels[side];
    return spec;
}

/* What an earlier start decided stays, also where version 0.1.0 would have decided otherwise. */
static void repeat_choices(gn_pack_spec *spec, const gn_dataset_info *was)
{
    spec->trust_halves = true;
    for (int d = 0; d < was->domains && !gn_dataset_is_hdf5(spec->source); d++) {
        const gn_values *values = &was->domain[d].values;
        spec->domain[d].depth = values->depth < 32 ? values->depth : 0;
        spec->domain[d].channels = was->domain[d].channels;
        spec->domain[d].label_map = values->label_map ? GN_YES : GN_NO;
    }
    if (spec->domain[0].range.black < spec->domain[0].range.white)
        return;
    spec->range_scope = GN_RANGE_OF_DEEP;
    for (int d = 0; d < was->domains; d++) {
        const gn_domain_info *domain = &was->domain[d];
        bool cut = domain->cut_from.black < domain->cut_from.white;
        if (!domain->range_measured)
            spec->domain[d].range = domain->values.depth > 8 ? domain->values.range
                                    : cut                    ? domain->cut_from
                                                             : gn_plain_values(16).range;
    }
}

/* Only rank 0. Takes the `fresh` pack of a source that seems changed, if it holds the same. */
static void renew(const gn_data_request *request, const char *fresh, uint64_t identity,
                  gn_error *err)
{
    gn_comm alone = GN_COMM_ALONE;
    gn_dataset *data = gn_dataset_open(&alone, fresh, err);
    bool same = data && gn_dataset_about(data)->identity == identity;
    if (same && !request->temporary)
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

/* Collective. Rank 0 makes it, and `folder` has room for PATH_MAX. */
static bool make_temporary_folder(gn_comm *comm, char *folder, gn_error *err)
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, PATH_MAX, "%s/ganglion-XXXXXX", parent && *parent ? parent : "/tmp");
    if (comm->rank == 0 && !mkdtemp(folder))
        gn_fail(err, "cannot make %s: %s. Set TMPDIR to a folder with room for the data.", folder,
                strerror(errno));
    gn_comm_broadcast(comm, folder, PATH_MAX, 0);
    if (gn_comm_agree(comm, err) && !gn_is_folder(folder))
        gn_fail(err,
                "rank %d cannot see %s, where the pictures would be packed. Set TMPDIR to a folder "
                "that all nodes share, or leave out the launcher.",
                comm->rank, folder);
    return gn_comm_agree(comm, err);
}

/* Packs, unless what is there is current. With `fresh`, it goes there instead. */
static void pack_if_changed(gn_comm *comm, const gn_data_request *request, gn_pack_spec spec,
                            const char *fresh, gn_error *err)
{
    gn_dataset *old =
        request->packed ? gn_dataset_open(comm, request->packed, &(gn_error){0}) : NULL;
    gn_dataset_info was = old ? *gn_dataset_about(old) : (gn_dataset_info){0};
    bool precious = old && request->continuing && !request->replaceable;
    gn_dataset_close(old);
    if (comm->rank == 0 && request->packed)
        check_packed(request, was, err);
    if (!gn_comm_agree(comm, err))
        return;
    /* A continued run has checked its settings, and now spells out those that the data decided. */
    gn_origin earlier = {was.origin.files, request->continuing ? 0 : was.origin.settings};
    char *aside = fresh ? gn_strdup(fresh) : gn_draft_name(request->packed);
    gn_comm_broadcast(comm, aside, strlen(aside), 0);
    char *run = request->packed ? gn_parent_folder(request->packed) : NULL;
    if (precious)
        repeat_choices(&spec, &was);
    spec.force = true; /* checked above */
    spec.earlier = &earlier;
    spec.run = run;
    spec.out = precious || fresh ? aside : request->packed;
    if (gn_pack(comm, &spec, err) && precious && comm->rank == 0 && gn_path_exists(aside))
        renew(request, aside, was.identity, err);
    free(run);
    free(aside);
}

/* A temporary file is unlinked as soon as it is open. */
static gn_dataset *pack_and_open(gn_comm *comm, const gn_data_request *request, gn_pack_spec spec,
                                 gn_error *err)
{
    char folder[PATH_MAX];
    bool ready = !request->temporary || make_temporary_folder(comm, folder, err);
    char *temporary = request->temporary ? gn_format("%s/data.h5", folder) : NULL;
    if (ready)
        pack_if_changed(comm, request, spec, temporary, err);
    bool is_temporary = temporary && gn_path_exists(temporary);
    gn_comm_broadcast(comm, &is_temporary, sizeof is_temporary, 0);
    gn_dataset *data = gn_comm_agree(comm, err)
                           ? gn_dataset_open(comm, is_temporary ? temporary : request->packed, err)
                           : NULL;
    if (data && is_temporary)
        gn_dataset_rename(data, request->path);
    if (temporary && comm->rank == 0) {
        unlink(temporary);
        rmdir(folder);
    }
    free(temporary);
    return data;
}

static gn_dataset *open_or_pack(gn_comm *comm, const gn_data_request *request, gn_error *err)
{
    struct {
        bool as_it_is, gone;
    } source = {(!request->packed && !request->temporary) || gn_dataset_is_hdf5(request->path),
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
    const gn_pack_spec *how = &request->how;
    gn_pack_spec copy = {
        .source = request->path,
        .domain = {{.range = how->domain[0].range}, {.range = how->domain[1].range}},
        .range_scope = how->range_scope,
        .has_no_data = how->has_no_data && info.foreign,
        .no_data = how->no_data};
    if (copy.has_no_data ? request->packed || request->temporary : !info.direct && request->packed)
        return pack_and_open(comm, request, copy, err);
    return gn_dataset_open(comm, request->path, err);
}

gn_dataset *gn_data_open(gn_comm *comm, const gn_data_request *request, gn_error *err)
{
    bool single = request->feed.pairing == GN_FEED_SINGLE && !request->any_domains;
    if (single && (request->how.layout || *request->how.domain[0].folder.s)) {
        gn_fail_usage(err, "--layout and --domains are for models that learn from two domains.");
        return NULL;
    }
    gn_dataset *data = open_or_pack(comm, request, err);
    if (data)
        gn_pack_apply(&request->how, data);
    if (data && single && gn_dataset_about(data)->domains == 2) {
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

void gn_data_for_scoring(gn_data_request *request, const gn_values *trained)
{
    gn_pack_spec *how = &request->how;
    request->replaceable = true;
    how->held_out = request->feed.validates;
    how->check = NULL;
    for (int d = 0; trained && d < 2; d++) {
        how->range_scope = GN_RANGE_OF_DEEP;
        how->domain[d].depth = trained[d].depth == 8 ? 8 : 0;
        how->domain[d].range = trained[d].depth == 8 ? (gn_range){0} : trained[d].range;
        how->domain[d].label_map = trained[d].label_map ? GN_YES : GN_NO;
    }
}

/* The folder beside `path` that is the split `wanted`, where `path` is the training split. */
static char *split_beside(const char *path, gn_split wanted)
{
    char *own = gn_strdup(path);
    for (size_t n = strlen(own); n > 1 && own[n - 1] == '/'; n--)
        own[n - 1] = '\0';
    char *parent = gn_parent_folder(own), *found = NULL;
    const char *name = strrchr(own, '/') ? strrchr(own, '/') + 1 : own;
    DIR *folder =
        gn_is_folder(own) && gn_split_is_plainly(name, GN_SPLIT_TRAIN) ? opendir(parent) : NULL;
    for (const struct dirent *item; folder && (item = readdir(folder));) {
        char *other = gn_format("%s/%s", parent, item->d_name);
        if (gn_split_is_plainly(item->d_name, wanted) && gn_is_folder(other) &&
            (!found || strcmp(other, found) < 0)) {
            free(found);
            found = gn_strdup(other);
        }
        free(other);
    }
    if (folder)
        closedir(folder);
    free(parent);
    free(own);
    return found;
}

char *gn_data_held_out_source(gn_comm *comm, const char *path, const gn_dataset *data)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    char *found = NULL, shared[PATH_MAX] = "";
    if (comm->rank == 0 && info->held_out && gn_dataset_is_hdf5(path)) { /* a run's own copy */
        char *run = gn_parent_folder(path);
        found = gn_format("%s/" GN_PACKED_HELD_OUT, run);
        free(run);
    } else if (comm->rank == 0 && info->held_out) {
        found = gn_strdup(path);
    } else if (comm->rank == 0 && info->version > 1) { /* a run of 0.1.0 goes on as it was */
        found = split_beside(path, GN_SPLIT_VAL);
        found = found ? found : split_beside(path, GN_SPLIT_TEST);
    }
    snprintf(shared, sizeof shared, "%s", found ? found : "");
    free(found);
    gn_comm_broadcast(comm, shared, sizeof shared, 0);
    return *shared ? gn_strdup(shared) : NULL;
}

void gn_data_announce(const gn_dataset *data, const gn_feed *feed)
{
    char *summary = gn_dataset_summary(data);
    gn_info("Data: %s: %s%s.", gn_dataset_path(data), summary,
            gn_dataset_held(data) ? "; held in memory" : "");
    gn_describe_contents(data);
    if (gn_dataset_about(data)->label_width > 0 && !feed->labels)
        gn_info("The data has labels, which this run does not use. StyleGAN and R3GAN take them "
                "with --cond=1.");
    free(summary);
}
