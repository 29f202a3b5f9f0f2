#include "rundir/history.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "rundir/stats_file.h"

static char *path_of(const char *folder, const char *name)
{
    return gn_format("%s/%s", folder, name);
}

static bool holds(const char *folder, const char *name)
{
    char *path = path_of(folder, name);
    bool exists = gn_path_exists(path);
    free(path);
    return exists;
}

/* -1 if the folder has no such checkpoint. */
static int64_t images_in(const char *folder, const char *name)
{
    char *path = path_of(folder, name);
    gn_checkpoint *checkpoint = gn_checkpoint_open(&GN_COMM_ALONE, path, &(gn_error){0});
    int64_t images = checkpoint ? gn_checkpoint_images(checkpoint) : -1;
    gn_checkpoint_close(checkpoint);
    free(path);
    return images;
}

/* A run writes options.json before any other file. */
static bool was_begun(const char *folder)
{
    char *path = path_of(folder, "options.json");
    json_t *options = json_load_file(path, 0, NULL);
    bool ours = json_object_get(options, "cfg") && json_object_get(options, "backend");
    json_decref(options);
    free(path);
    return ours;
}

bool gn_history_check_new(const char *folder, bool force, gn_error *err)
{
    gn_text file = gn_find_file(folder, "@(@(latest|best|@(best|network)-+([0-9])).h5|"
                                        "checkpoint-+([0-9]).h5.damaged)");
    if (file.s[0])
        return gn_fail(err,
                       "%s holds %s, but no checkpoint to continue from, and a new run could "
                       "replace it. Choose another --outdir; --resume=%s/%s starts from its "
                       "weights.",
                       folder, file.s, folder, file.s);
    file = gn_find_file(
        folder, "@(options.json|tuning.json|stats.jsonl|report.html|reals.png|fakes-+([0-9]).png)");
    return !file.s[0] || force || was_begun(folder) ||
           gn_fail(err,
                   "a new run would replace %s/%s, which is not known to be a run's. Choose "
                   "another --outdir, or give --force.",
                   folder, file.s);
}

static bool copy_file(const char *from, const char *to)
{
    int in = open(from, O_RDONLY | O_CLOEXEC);
    int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    ssize_t sent = 1;
    while (sent > 0)
        sent = sendfile(out, in, NULL, 1 << 30);
    if (in >= 0)
        close(in);
    return out >= 0 && close(out) == 0 && sent == 0;
}

bool gn_history_alias(const char *folder, const char *name, const char *alias, bool outlives)
{
    char *source = path_of(folder, name), *path = path_of(folder, alias);
    char *temporary = gn_format("%s.partial", path);
    bool named = ((!outlives && symlink(name, temporary) == 0) || link(source, temporary) == 0 ||
                  copy_file(source, temporary)) &&
                 rename(temporary, path) == 0;
    if (!named)
        gn_warn("cannot write %s: %s.", path, strerror(errno));
    unlink(temporary);
    free(temporary);
    free(path);
    free(source);
    return named;
}

void gn_history_mend_latest(const char *folder, int64_t images)
{
    char *path = path_of(folder, "latest.h5");
    gn_checkpoint *own = gn_is_plain_file(path)
                             ? gn_checkpoint_open_sound(&GN_COMM_ALONE, path, &(gn_error){0})
                             : NULL;
    if (!own || gn_history_alias(folder, "latest.h5",
                                 gn_series_name(GN_CHECKPOINTS, gn_checkpoint_images(own)).s, true))
        gn_history_alias(folder, gn_series_name(GN_CHECKPOINTS, images).s, "latest.h5", false);
    gn_checkpoint_close(own);
    free(path);
}

/* A checkpoint of 0.1.0 does not say whether it is a snapshot's, so it counts as one. */
static void keep_networks_of(gn_comm *comm, const char *folder, const char *name, int64_t latest,
                             gn_error *err)
{
    char *path = path_of(folder, name);
    gn_error damage = {0};
    gn_checkpoint *checkpoint = gn_checkpoint_open(comm, path, &damage);
    int64_t images = checkpoint ? gn_checkpoint_images(checkpoint) : 0;
    char *networks = path_of(folder, gn_series_name(GN_NETWORKS, images).s);
    bool wanted = checkpoint && images <= latest && !gn_path_exists(networks) &&
                  !json_is_false(json_object_get(gn_checkpoint_run(checkpoint), "snapshot"));
    gn_comm_broadcast(comm, &wanted, sizeof wanted, 0);
    if (wanted && !gn_checkpoint_verify(comm, checkpoint, &damage))
        gn_warn("%s", damage.message);
    else if (wanted && !gn_checkpoint_copy_networks(comm, checkpoint, networks, err))
        gn_error_prefix(err, "the networks of %s must be kept before the run goes on", path);
    gn_checkpoint_close(checkpoint);
    free(networks);
    free(path);
}

bool gn_history_keep_networks(gn_comm *comm, const char *folder, int64_t images, gn_error *err)
{
    gn_series series = gn_series_list(comm, folder, GN_CHECKPOINTS);
    for (int i = 0; i < series.count && !gn_failed(err); i++)
        keep_networks_of(comm, folder, gn_series_name(GN_CHECKPOINTS, series.at[i]).s, images, err);
    free(series.at);
    if (!gn_failed(err))
        keep_networks_of(comm, folder, "best.h5", images, err);
    return !gn_failed(err);
}

typedef GN_LIST(gn_text) names;

static void add_later(names *later, const char *folder, gn_series_kind kind, int64_t images)
{
    gn_series series = gn_series_list(&GN_COMM_ALONE, folder, kind);
    for (int i = 0; i < series.count && series.at[i] > images; i++)
        GN_PUSH(*later, gn_series_name(kind, series.at[i]));
    free(series.at);
}

static bool move_file(const char *folder, const char *name, const char *new_name, gn_error *err)
{
    char *from = path_of(folder, name), *to = path_of(folder, new_name);
    if (rename(from, to) != 0)
        gn_fail(err, "cannot move %s to %s: %s.", from, to, strerror(errno));
    free(to);
    free(from);
    return !gn_failed(err);
}

/* Out of the series, they displace no good one. */
static void rename_damaged(const char *folder, int64_t images, gn_error *err)
{
    names damaged = {0};
    add_later(&damaged, folder, GN_CHECKPOINTS, images);
    GN_EACH (name, damaged)
        if (move_file(folder, name->s, gn_textf("%s.damaged", name->s).s, err))
            gn_info("Set aside as %s/%s.damaged, which you may delete.", folder, name->s);
    free(damaged.at);
}

static void abandon(const char *folder, const names *later, gn_error *err)
{
    gn_text branch = gn_textf("abandoned-1");
    for (int n = 2; holds(folder, branch.s); n++)
        branch = gn_textf("abandoned-%d", n);
    char *path = path_of(folder, branch.s);
    char *stats = path_of(folder, "stats.jsonl"), *copy = path_of(path, "stats.jsonl");
    if (gn_make_folder(path, err) && gn_path_exists(stats) && !copy_file(stats, copy))
        gn_fail(err, "cannot write %s: %s.", copy, strerror(errno));
    for (int i = 0; i < later->count && !gn_failed(err); i++)
        move_file(folder, later->at[i].s, gn_textf("%s/%s", branch.s, later->at[i].s).s, err);
    if (!gn_failed(err))
        gn_info("The networks and sheets from later in the run have moved to %s.", path);
    free(copy);
    free(stats);
    free(path);
}

/* A sheet is drawn before its checkpoint is saved, so a kill may leave one sheet over. */
static void set_aside_later(const char *folder, int64_t images, gn_error *err)
{
    names later = {0};
    add_later(&later, folder, GN_SAMPLE_SHEETS, images);
    int sheets = later.count;
    add_later(&later, folder, GN_NETWORKS, images);
    add_later(&later, folder, GN_FORMER_BESTS, images);
    if (images_in(folder, "best.h5") > images)
        GN_PUSH(later, gn_textf("best.h5"));
    if (sheets == 1 && later.count == 1)
        gn_remove_files(folder, later.at[0].s);
    else if (later.count > 0)
        abandon(folder, &later, err);
    free(later.at);
}

static void mend_best(const char *folder, int64_t best)
{
    if (best < 0 || images_in(folder, "best.h5") == best)
        return;
    gn_text name = gn_series_name(GN_CHECKPOINTS, best);
    if (!holds(folder, name.s))
        name = gn_series_name(GN_NETWORKS, best);
    if (holds(folder, name.s))
        gn_history_alias(folder, name.s, "best.h5", true);
}

bool gn_history_go_back(const char *folder, int64_t images, int64_t best, gn_error *err)
{
    char *stats = path_of(folder, "stats.jsonl");
    rename_damaged(folder, images, err);
    if (!gn_failed(err))
        set_aside_later(folder, images, err);
    if (!gn_failed(err) && gn_stats_trim(stats, images, err))
        mend_best(folder, best);
    free(stats);
    return !gn_failed(err);
}

void gn_history_prune(const char *folder, gn_series_kind kind, int keep)
{
    gn_series series = gn_series_list(&GN_COMM_ALONE, folder, kind);
    for (int i = keep; i < series.count; i++) {
        char *path = path_of(folder, gn_series_name(kind, series.at[i]).s);
        unlink(path);
        free(path);
    }
    free(series.at);
}
