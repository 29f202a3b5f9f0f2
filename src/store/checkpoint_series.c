#include "store/checkpoint_series.h"

#include <dirent.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"

gn_text gn_series_name(int64_t images)
{
    return gn_textf("checkpoint-%010lld.h5", (long long)images);
}

static int newest_first(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first < second) - (first > second);
}

gn_checkpoint_series gn_series_list(const char *folder)
{
    gn_checkpoint_series series = {0};
    DIR *listing = opendir(folder);
    if (!listing)
        return series;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        const char *dash = strchr(entry->d_name, '-');
        int64_t images = dash ? strtoll(dash + 1, NULL, 10) : -1;
        if (images >= 0 && strcmp(entry->d_name, gn_series_name(images).s) == 0)
            GN_PUSH(series, images);
    }
    closedir(listing);
    if (series.at)
        qsort(series.at, (size_t)series.count, sizeof *series.at, newest_first);
    return series;
}

static gn_checkpoint *open_verified(gn_comm *comm, const char *path, gn_error *err)
{
    gn_checkpoint *checkpoint = gn_checkpoint_open(comm, path, err);
    if (!checkpoint || gn_checkpoint_verify(comm, checkpoint, err))
        return checkpoint;
    gn_checkpoint_close(checkpoint);
    return NULL;
}

bool gn_series_newest(gn_comm *comm, const char *folder, gn_checkpoint **newest, gn_error *err)
{
    gn_checkpoint_series series =
        comm->rank == 0 ? gn_series_list(folder) : (gn_checkpoint_series){0};
    gn_comm_broadcast(comm, &series.count, sizeof series.count, 0);
    series.at = gn_realloc(series.at, (size_t)series.count, sizeof *series.at);
    gn_comm_broadcast(comm, series.at, (size_t)series.count * sizeof *series.at, 0);

    *newest = NULL;
    for (int i = 0; i < series.count && !*newest; i++) {
        gn_error damage = {0};
        char *path = gn_format("%s/%s", folder, gn_series_name(series.at[i]).s);
        *newest = open_verified(comm, path, &damage);
        if (!*newest && i + 1 < series.count)
            gn_warn("%s Trying the checkpoint before it.", damage.message);
        else if (!*newest)
            gn_fail(err,
                    "%s There is no earlier checkpoint in %s: restore one, or begin again in "
                    "another folder.",
                    damage.message, folder);
        free(path);
    }
    free(series.at);
    return !gn_failed(err);
}

gn_checkpoint *gn_checkpoint_open_sound(gn_comm *comm, const char *path, gn_error *err)
{
    bool is_folder = gn_is_folder(path);
    gn_comm_broadcast(comm, &is_folder, sizeof is_folder, 0);
    if (!is_folder)
        return open_verified(comm, path, err);
    gn_checkpoint *newest = NULL;
    if (gn_series_newest(comm, path, &newest, err) && !newest)
        gn_fail(err, "the folder %s holds no checkpoint. Name a run's folder, or a file.", path);
    return newest;
}
