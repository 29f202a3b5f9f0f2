#include "train/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/worker.h"
#include "store/checkpoint_series.h"
#include "train/lock.h"
#include "train/stats_file.h"

struct gn_folder {
    gn_comm *comm;
    char *path;
    int keep;
    bool made;
    gn_lock *lock;

    /* The last save. While there is a worker, these are its own. */
    gn_worker *worker;
    gn_checkpoint_draft *draft;
    int64_t images;
    bool best;
    gn_error outcome;
};

char *gn_folder_file(const gn_folder *folder, const char *name)
{
    return gn_format("%s/%s", folder->path, name);
}

static char *checkpoint_path(const gn_folder *folder, int64_t images)
{
    return gn_folder_file(folder, gn_series_name(images).s);
}

gn_folder *gn_folder_open(gn_comm *comm, const char *path, int keep, gn_error *err)
{
    gn_folder *folder = GN_NEW(gn_folder, 1);
    *folder = (gn_folder){comm, gn_strdup(path), GN_MAX(keep, 1)};
    if (comm->rank == 0) {
        folder->made = !gn_path_exists(path);
        if (gn_make_folder(path, err))
            folder->lock = gn_lock_take(path, err);
        if (folder->lock)
            gn_remove_files(path, "@(checkpoint-*|fakes-*|latest.h5|best.h5).partial");
    }
    if (gn_comm_agree(comm, err) && !gn_is_folder(path))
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

/* Gives a checkpoint a second name. One that must outlive pruning is a hard link, or else a copy.
 */
static void name_checkpoint(const gn_folder *folder, const char *checkpoint, const char *name,
                            bool outlives)
{
    char *source = gn_folder_file(folder, checkpoint), *path = gn_folder_file(folder, name);
    char *temporary = gn_format("%s.partial", path);
    bool named = (!outlives && symlink(checkpoint, temporary) == 0) ||
                 link(source, temporary) == 0 || copy_file(source, temporary);
    if (!named || rename(temporary, path) != 0)
        gn_warn("cannot write %s: %s.", path, strerror(errno));
    unlink(temporary);
    free(temporary);
    free(path);
    free(source);
}

bool gn_folder_newest(gn_folder *folder, gn_checkpoint **newest, gn_error *err)
{
    if (!gn_series_newest(folder->comm, folder->path, newest, err))
        return false;
    if (*newest && folder->comm->rank == 0) /* a kill may have come between rename and link */
        name_checkpoint(folder, strrchr(gn_checkpoint_path(*newest), '/') + 1, "latest.h5", false);
    return true;
}

/* Those newer than the one in use are damaged. Out of the series, they displace no good one. */
static void set_aside_newer(const gn_folder *folder, int64_t images)
{
    gn_checkpoint_series series = gn_series_list(folder->path);
    for (int i = 0; i < series.count && series.at[i] > images; i++) {
        char *path = checkpoint_path(folder, series.at[i]), *aside = gn_format("%s.damaged", path);
        if (rename(path, aside) == 0)
            gn_info("Set aside as %s, which you may delete.", aside);
        free(aside);
        free(path);
    }
    free(series.at);
}

static bool begin(const gn_folder *folder, const json_t *options, int64_t images, gn_error *err)
{
    char *log = gn_folder_file(folder, "log.txt"), *stats = gn_folder_file(folder, "stats.jsonl");
    char *settings = gn_folder_file(folder, "options.json");
    char *object = json_dumps(options, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    char *text = gn_format("%s\n", object);
    bool begun = gn_write_file(settings, text, strlen(text), err) && gn_log_open(log, err) &&
                 gn_stats_trim(stats, images, err);
    if (begun)
        set_aside_newer(folder, images);
    free(text);
    free(object);
    free(settings);
    free(stats);
    free(log);
    return begun;
}

bool gn_folder_begin(gn_folder *folder, const json_t *options, int64_t images, gn_error *err)
{
    if (folder->comm->rank == 0)
        begin(folder, options, images, err);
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

static void prune(const gn_folder *folder)
{
    gn_checkpoint_series series = gn_series_list(folder->path);
    for (int i = folder->keep; i < series.count; i++) {
        char *path = checkpoint_path(folder, series.at[i]);
        unlink(path);
        free(path);
    }
    free(series.at);
}

static void warn_unsaved(const gn_folder *folder)
{
    gn_warn("%s The earlier checkpoints are kept. Make room: a run that goes on tries again.",
            folder->outcome.message);
}

static void commit(void *context)
{
    gn_folder *folder = context;
    if (!gn_checkpoint_commit(folder->draft, &folder->outcome)) {
        warn_unsaved(folder);
        return;
    }
    gn_text name = gn_series_name(folder->images);
    if (folder->best)
        name_checkpoint(folder, name.s, "best.h5", true);
    name_checkpoint(folder, name.s, "latest.h5", false);
    prune(folder);
}

bool gn_folder_save(gn_folder *folder, int64_t images, gn_checkpoint_state state, bool best)
{
    finish_saving(folder);
    folder->images = images;
    folder->best = best;
    folder->outcome = (gn_error){0};
    char *path = checkpoint_path(folder, images);
    bool written = gn_checkpoint_write(folder->comm, path, state, &folder->draft, &folder->outcome);
    free(path);
    if (!written)
        warn_unsaved(folder);
    else if (folder->draft)
        folder->worker = gn_worker_start(commit, folder);
    return written;
}

bool gn_folder_wait(gn_folder *folder, gn_error *err)
{
    finish_saving(folder);
    if (gn_failed(&folder->outcome))
        gn_fail(err,
                "the last checkpoint could not be saved, so the steps since the one before it "
                "are lost. Make room in %s and run the same command again.",
                folder->path);
    return gn_comm_agree(folder->comm, err);
}
