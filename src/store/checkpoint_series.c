#include "store/checkpoint_series.h"

#include <dirent.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "store/checkpoint_file.h"

gn_text gn_series_name(gn_series_kind kind, int64_t images)
{
    static const char *const stems[] = {[GN_CHECKPOINTS] = "checkpoint",
                                        [GN_NETWORKS] = "network",
                                        [GN_FORMER_BESTS] = "best",
                                        [GN_SAMPLE_SHEETS] = "fakes"};
    return gn_textf("%s-%010lld.%s", stems[kind], (long long)images,
                    kind == GN_SAMPLE_SHEETS ? "png" : "h5");
}

static int newest_first(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first < second) - (first > second);
}

static gn_series list_here(const char *folder, gn_series_kind kind)
{
    gn_series series = {0};
    DIR *listing = opendir(folder);
    if (!listing)
        return series;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        const char *dash = strchr(entry->d_name, '-');
        int64_t images = dash ? strtoll(dash + 1, NULL, 10) : -1;
        if (images >= 0 && strcmp(entry->d_name, gn_series_name(kind, images).s) == 0)
            GN_PUSH(series, images);
    }
    closedir(listing);
    if (series.at)
        qsort(series.at, (size_t)series.count, sizeof *series.at, newest_first);
    return series;
}

gn_series gn_series_list(gn_comm *comm, const char *folder, gn_series_kind kind)
{
    gn_series series = comm->rank == 0 ? list_here(folder, kind) : (gn_series){0};
    gn_comm_broadcast(comm, &series.count, sizeof series.count, 0);
    if (comm->rank > 0)
        series.at = GN_NEW(int64_t, series.count);
    if (series.count > 0)
        gn_comm_broadcast(comm, series.at, (size_t)series.count * sizeof *series.at, 0);
    return series;
}

/* NULL with the reason in `damage` if the contents are bad, and else in `err`. */
static gn_checkpoint *try_file(gn_comm *comm, const char *path, gn_error *damage, gn_error *err)
{
    bool damaged = false;
    gn_error why = {0};
    gn_checkpoint *checkpoint = gn_checkpoint_try(comm, path, &damaged, &why);
    if (!checkpoint)
        *(damaged ? damage : err) = why;
    return checkpoint;
}

static gn_checkpoint *try_latest(gn_comm *comm, const char *folder, gn_error *damage, gn_error *err)
{
    char *path = gn_format("%s/latest.h5", folder);
    bool is_file = gn_is_plain_file(path);
    gn_comm_broadcast(comm, &is_file, sizeof is_file, 0);
    gn_checkpoint *latest = is_file ? try_file(comm, path, damage, err) : NULL;
    free(path);
    return latest;
}

static bool newest_of(gn_comm *comm, const char *folder, gn_series_kind kind,
                      gn_checkpoint **newest, gn_error *err)
{
    gn_series series = gn_series_list(comm, folder, kind);
    gn_error damage = {0};
    gn_checkpoint *latest = try_latest(comm, folder, &damage, err);
    int64_t oldest = latest ? gn_checkpoint_images(latest) : 0;

    *newest = NULL;
    for (int i = 0; i < series.count && series.at[i] >= oldest && !*newest && !gn_failed(err);
         i++) {
        if (gn_failed(&damage))
            gn_warn("%s Trying the checkpoint before it.", damage.message);
        damage = (gn_error){0};
        char *path = gn_format("%s/%s", folder, gn_series_name(kind, series.at[i]).s);
        *newest = try_file(comm, path, &damage, err);
        free(path);
    }
    free(series.at);

    if (*newest || gn_failed(err))
        gn_checkpoint_close(latest);
    else
        *newest = latest;
    if (gn_failed(&damage) && *newest)
        gn_warn("%s Taking latest.h5.", damage.message);
    else if (gn_failed(&damage))
        gn_fail(err,
                "%s There is no earlier checkpoint in %s: restore one, or begin again in "
                "another folder.",
                damage.message, folder);
    return !gn_failed(err);
}

bool gn_series_newest(gn_comm *comm, const char *folder, gn_checkpoint **newest, gn_error *err)
{
    return newest_of(comm, folder, GN_CHECKPOINTS, newest, err);
}

gn_checkpoint *gn_checkpoint_open_sound(gn_comm *comm, const char *path, gn_error *err)
{
    bool is_folder = gn_is_folder(path);
    gn_comm_broadcast(comm, &is_folder, sizeof is_folder, 0);
    if (!is_folder)
        return try_file(comm, path, err, err);
    gn_checkpoint *newest = NULL;
    if (newest_of(comm, path, GN_CHECKPOINTS, &newest, err) && !newest &&
        newest_of(comm, path, GN_NETWORKS, &newest, err) && !newest)
        gn_fail(err, "the folder %s holds no checkpoint. Name a run's folder, or a file.", path);
    return newest;
}
