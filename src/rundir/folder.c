#include "rundir/folder.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/files.h"
#include "base/log.h"
#include "base/worker.h"
#include "rundir/history.h"
#include "rundir/lock.h"
#include "rundir/stats_file.h"

struct gn_folder {
    gn_comm *comm;
    char *path;
    bool read_only, made;
    gn_keep keep;
    gn_lock *lock;

    /* The last save. While there is a worker, these are its own. */
    gn_worker *worker;
    gn_checkpoint_draft *draft, *networks_draft;
    int64_t images;
    bool best;
    bool owes_networks; /* a snapshot has only its checkpoint, so none may be pruned */
    gn_error outcome;
};

char *gn_folder_file(const gn_folder *folder, const char *name)
{
    return gn_format("%s/%s", folder->path, name);
}

bool gn_folder_has(const gn_folder *folder, const char *name)
{
    char *path = gn_folder_file(folder, name);
    bool exists = gn_path_exists(path);
    gn_comm_broadcast(folder->comm, &exists, sizeof exists, 0);
    free(path);
    return exists;
}

static void take(gn_folder *folder, gn_error *err)
{
    folder->made = !gn_path_exists(folder->path);
    if (gn_make_folder(folder->path, err))
        folder->lock = gn_lock_take(folder->path, err);
    if (folder->lock)
        gn_remove_files(folder->path,
                        "@(" GN_ANY_DRAFT
                        "|@(@(checkpoint|network|best|fakes)-*|latest.h5|best.h5).partial)");
}

static void check_writable(const char *path, gn_error *err)
{
    char *nearest = gn_nearest_existing(path), *inside = gn_format("%s/.", nearest);
    if (access(inside, W_OK | X_OK) != 0)
        gn_fail(err, "cannot write in the folder %s: %s. Choose another, or correct its rights.",
                path, strerror(errno));
    free(inside);
    free(nearest);
}

gn_folder *gn_folder_open(gn_comm *comm, const char *path, bool read_only, gn_error *err)
{
    gn_folder *folder = GN_NEW(gn_folder, 1);
    *folder = (gn_folder){.comm = comm, .path = gn_strdup(path), .read_only = read_only};
    if (read_only)
        check_writable(path, err);
    else if (comm->rank == 0)
        take(folder, err);
    if (gn_comm_agree(comm, err) && !read_only && !gn_is_folder(path))
        gn_fail(err, "rank %d cannot see the folder %s. Choose an --outdir that all nodes share.",
                comm->rank, path);
    if (gn_comm_agree(comm, err))
        return folder;
    gn_folder_close(folder);
    return NULL;
}

static void finish_saving(gn_folder *folder)
{
    gn_worker_finish(folder->worker);
    folder->worker = NULL;
}

void gn_folder_close(gn_folder *folder)
{
    if (!folder)
        return;
    finish_saving(folder);
    gn_lock_release(folder->lock);
    if (folder->made)
        rmdir(folder->path); /* only if it is empty */
    free(folder->path);
    free(folder);
}

bool gn_folder_newest(gn_folder *folder, bool force, gn_checkpoint **newest, gn_error *err)
{
    if (!gn_series_newest(folder->comm, folder->path, newest, err))
        return false;
    bool keeper = folder->comm->rank == 0;
    if (keeper && !*newest)
        gn_history_check_new(folder->path, force, err);
    else if (keeper && !folder->read_only && json_object_get(gn_checkpoint_run(*newest), "step"))
        gn_history_mend_latest(folder->path, gn_checkpoint_images(*newest));
    return gn_comm_agree(folder->comm, err);
}

static bool open_records(const gn_folder *folder, const json_t *options, gn_error *err)
{
    char *log = gn_folder_file(folder, "log.txt");
    char *settings = gn_folder_file(folder, "options.json");
    char *object = json_dumps(options, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    char *text = gn_format("%s\n", object);
    bool opened = gn_write_file(settings, text, strlen(text), err) && gn_log_open(log, err);
    free(text);
    free(object);
    free(settings);
    free(log);
    return opened;
}

bool gn_folder_begin(gn_folder *folder, const json_t *options, gn_keep keep, int64_t images,
                     int64_t best, gn_error *err)
{
    folder->keep = keep;
    if (!gn_history_keep_networks(folder->comm, folder->path, images, err))
        return false;
    if (folder->comm->rank == 0 && open_records(folder, options, err))
        gn_history_go_back(folder->path, images, best, err);
    return gn_comm_agree(folder->comm, err);
}

void gn_folder_add_stats(gn_folder *folder, const json_t *line)
{
    gn_error err = {0};
    char *path = gn_folder_file(folder, "stats.jsonl");
    if (folder->comm->rank == 0 && !gn_stats_append(path, line, &err))
        gn_warn("%s This tick's line is lost.", err.message);
    free(path);
}

static const char *remedy(const gn_folder *folder)
{
    return gn_is_folder(folder->path) ? "Make room" : "The run's folder has gone. Move it back";
}

static void warn_unsaved(const gn_folder *folder, const gn_error *why)
{
    gn_warn("%s The earlier checkpoints are kept. %s: a run that goes on tries again.",
            why->message, remedy(folder));
}

static void commit(void *context)
{
    gn_folder *folder = context;
    gn_error networks = {0};
    bool saved = gn_checkpoint_commit(folder->draft, &folder->outcome);
    if (folder->networks_draft && !gn_checkpoint_commit(folder->networks_draft, &networks))
        folder->owes_networks = true;
    if (!saved || gn_failed(&networks))
        warn_unsaved(folder, saved ? &networks : &folder->outcome);
    if (!saved)
        return;
    gn_text name = gn_series_name(GN_CHECKPOINTS, folder->images);
    if (folder->best)
        gn_history_alias(folder->path, name.s, "best.h5", true);
    gn_history_alias(folder->path, name.s, "latest.h5", false);
    if (folder->keep.checkpoints > 0 && !folder->owes_networks)
        gn_history_prune(folder->path, GN_CHECKPOINTS, folder->keep.checkpoints);
    if (folder->keep.networks > 0)
        gn_history_prune(folder->path, GN_NETWORKS, folder->keep.networks);
}

static void write_networks(gn_folder *folder, gn_checkpoint_state state)
{
    gn_error err = {0};
    char *path = gn_folder_file(folder, gn_series_name(GN_NETWORKS, folder->images).s);
    if (!gn_checkpoint_write_networks(folder->comm, path, state, &folder->networks_draft, &err)) {
        folder->owes_networks = true;
        warn_unsaved(folder, &err);
    }
    free(path);
}

static void settle_networks(gn_folder *folder)
{
    gn_comm_broadcast(folder->comm, &folder->owes_networks, sizeof folder->owes_networks, 0);
    if (folder->owes_networks)
        folder->owes_networks =
            !gn_history_keep_networks(folder->comm, folder->path, folder->images, &(gn_error){0});
}

bool gn_folder_save(gn_folder *folder, int64_t images, gn_checkpoint_state state, gn_save_kind kind)
{
    finish_saving(folder);
    settle_networks(folder);
    folder->images = images;
    folder->best = kind == GN_BEST_SNAPSHOT;
    folder->networks_draft = NULL;
    folder->outcome = (gn_error){0};
    char *path = gn_folder_file(folder, gn_series_name(GN_CHECKPOINTS, images).s);
    bool written = gn_checkpoint_write(folder->comm, path, state, &folder->draft, &folder->outcome);
    free(path);
    if (!written) {
        warn_unsaved(folder, &folder->outcome);
        return false;
    }
    if (kind != GN_NO_SNAPSHOT)
        write_networks(folder, state);
    if (folder->draft)
        folder->worker = gn_worker_start(commit, folder);
    return true;
}

void gn_folder_retire_best(gn_folder *folder, int64_t images)
{
    finish_saving(folder);
    gn_text name = gn_series_name(GN_FORMER_BESTS, images);
    if (folder->comm->rank == 0 && gn_history_alias(folder->path, "best.h5", name.s, true))
        gn_info("The earlier scores were of another kind or of other data, so best.h5 starts "
                "afresh. The best by those is kept as %s.",
                name.s);
}

bool gn_folder_wait(gn_folder *folder, gn_error *err)
{
    finish_saving(folder);
    if (gn_failed(&folder->outcome))
        gn_fail(err,
                "the last checkpoint could not be saved in %s, so the steps since the one before "
                "it are lost. %s, and run the same command again.",
                folder->path, remedy(folder));
    return gn_comm_agree(folder->comm, err);
}
