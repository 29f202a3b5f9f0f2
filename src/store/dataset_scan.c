/* dataset_scan.c: reads all of a file that lacks checksums or a range, to supply them. What it
 * finds in a large file is cached for as long as that file is untouched. */
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cache.h"
#include "base/files.h"
#include "base/log.h"
#include "cluster/launch.h"
#include "cluster/stop.h"
#include "cluster/watchdog.h"
#include "store/dataset_file.h"

enum {
    SCANNED_PER_ROUND = 256,
    CACHED_FROM_BYTES = 64 << 20,
    SETTLED_SECONDS = 2, /* a younger file may change again within one tick of its clock */
};

static const int64_t worth_a_notice = (int64_t)4 << 30;

/* Of one domain. */
typedef struct {
    uint64_t *sums;
    gn_spread *spreads; /* NULL for ordinary pictures */
    gn_gaps *gaps;      /* NULL if none are allowed */
} findings;

static void scan_item(const gn_dataset *data, int d, int64_t item, const findings *found,
                      gn_error *err)
{
    gn_image image = gn_dataset_shape(data, d, item);
    image.pixels = gn_alloc(gn_image_bytes(&image), 1);
    int64_t missing = 0;
    bool read = gn_dataset_read_summing(data, d, item, image.pixels, &found->sums[item], err);
    if (read && found->gaps)
        gn_image_fill_missing(&image, found->gaps->mark, NAN);
    if (read && found->spreads)
        found->spreads[item] = gn_image_spread(&image, &missing);
    if (found->gaps) {
#pragma omp atomic
        found->gaps->count += missing;
    } else if (missing > 0) {
        gn_dataset_fail_item(data, d, item,
                             "it holds NaN or infinity. Replace such values, or give "
                             "--no-data=nan to train or pack, which makes them black",
                             err);
    }
    gn_image_free(&image);
}

/* Each rank takes one run of the items, so that a chunk is expanded about once. */
static void scan_share(const gn_dataset *data, gn_comm *comm, int d, const findings *found,
                       int threads, gn_error *err)
{
    int64_t count = data->info.domain[d].count;
    int64_t first = count * comm->rank / comm->size, end = count * (comm->rank + 1) / comm->size;
    for (int64_t at = first; at < end && !gn_failed(err) && gn_stop_check("reading the data", err);
         at += SCANNED_PER_ROUND) {
        int64_t stop = GN_MIN(at + SCANNED_PER_ROUND, end), failed_at = stop;
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (data->info.direct)
        for (int64_t item = at; item < stop; item++) {
            gn_error mine = {0};
            scan_item(data, d, item, found, &mine);
            if (!gn_failed(&mine))
                continue;
#pragma omp critical
            if (item < failed_at) {
                failed_at = item;
                *err = mine;
            }
        }
        gn_progress((double)(at - first) / (double)(end - first), "reading %s", data->path);
    }
    gn_progress_end();
}

static bool scan_domain(gn_dataset *data, gn_comm *comm, int d, gn_gaps *gaps, gn_error *err)
{
    gn_domain_info *domain = &data->info.domain[d];
    bool ordinary = !gaps && domain->values.depth == 8 && gn_values_span_type(&domain->values);
    findings found = {.sums = GN_NEW(uint64_t, domain->count),
                      .spreads = ordinary ? NULL : GN_NEW(gn_spread, domain->count),
                      .gaps = gaps};
    if (d == 0 && data->info.stored_bytes >= worth_a_notice)
        gn_info("Reading all of %s (%s), for its checksums and range.", data->path,
                gn_bytes_text(data->info.stored_bytes).s);
    scan_share(data, comm, d, &found, gn_launch_cores(comm), err);
    gn_watchdog_wait_begin();
    bool scanned = gn_comm_agree(comm, err);
    gn_watchdog_wait_end();
    if (scanned)
        gn_comm_reduce_ints(comm, (int64_t *)found.sums, (int)domain->count, GN_COMM_SUM);
    if (scanned && found.spreads) {
        int doubles = (int)(domain->count * (int64_t)(sizeof(gn_spread) / sizeof(double)));
        gn_comm_reduce_reals(comm, (double *)found.spreads, doubles, GN_COMM_SUM);
        domain->spread = gn_spread_of_set(found.spreads, domain->count);
    }
    free(data->stored[d].checksums);
    data->stored[d].checksums = found.sums;
    free(found.spreads);
    return scanned;
}

/* The cache. An entry is the spread, the checksums, and a checksum of both. Its name stands for the
 * file's state, with the time of change that no program can set. NULL if it is not to be cached. */
static char *entry_path(const gn_dataset *data, int d)
{
    struct stat file;
    if (!data->info.direct || data->info.checksummed || fstat(data->fd, &file) != 0 ||
        file.st_size < CACHED_FROM_BYTES || file.st_ctime + SETTLED_SECONDS > time(NULL))
        return NULL;
    int64_t state[] = {(int64_t)file.st_ino, file.st_size,        file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec,
                       data->stored[d].start};
    char *folder = gn_cache_folder();
    char *path = gn_format("%s/checksums-%016llx", folder,
                           (unsigned long long)gn_item_checksum(state, sizeof state));
    free(folder);
    return path;
}

static size_t sums_size(const gn_dataset *data, int d)
{
    return (size_t)data->info.domain[d].count * sizeof(uint64_t);
}

/* Collective. `path` counts on rank 0. */
static bool recall(gn_dataset *data, gn_comm *comm, int d, const char *path)
{
    size_t size = 0, body = sizeof(gn_spread) + sums_size(data, d);
    char *entry = path ? gn_read_file(path, &size, &(gn_error){0}) : NULL;
    bool sound =
        entry && size == body + sizeof(uint64_t) &&
        memcmp(entry + body, &(uint64_t){gn_item_checksum(entry, body)}, sizeof(uint64_t)) == 0;
    gn_comm_broadcast(comm, &sound, sizeof sound, 0);
    if (sound) {
        entry = gn_realloc(entry, body, 1);
        gn_comm_broadcast(comm, entry, body, 0);
        memcpy(&data->info.domain[d].spread, entry, sizeof(gn_spread));
        free(data->stored[d].checksums);
        data->stored[d].checksums = gn_clone(entry + sizeof(gn_spread), sums_size(data, d));
    }
    free(entry);
    return sound;
}

/* A failure only costs the next start some time. */
static void remember(const gn_dataset *data, int d, const char *path)
{
    size_t body = sizeof(gn_spread) + sums_size(data, d);
    char *entry = gn_alloc(body + sizeof(uint64_t), 1), *folder = gn_parent_folder(path);
    memcpy(mempcpy(entry, &data->info.domain[d].spread, sizeof(gn_spread)),
           data->stored[d].checksums, sums_size(data, d));
    memcpy(entry + body, &(uint64_t){gn_item_checksum(entry, body)}, sizeof(uint64_t));
    gn_error err = {0};
    if (!gn_make_folder(folder, &err) || !gn_write_file(path, entry, body + sizeof(uint64_t), &err))
        gn_warn("%s So each start will read all of %s.", err.message, data->path);
    free(folder);
    free(entry);
}

bool gn_dataset_scan(gn_dataset *data, gn_comm *comm, gn_gaps *gaps, gn_error *err)
{
    gn_dataset_info *info = &data->info;
    bool choose = false;
    for (int d = 0; d < info->domains && !gn_failed(err); d++) {
        gn_domain_info *domain = &info->domain[d];
        bool rangeless = domain->values.range.black == domain->values.range.white;
        if (!gaps && !rangeless && data->stored[d].checksums)
            continue;
        char *cached = comm->rank == 0 && !gaps ? entry_path(data, d) : NULL;
        if (!recall(data, comm, d, cached) && scan_domain(data, comm, d, gaps, err) && cached)
            remember(data, d, cached);
        free(cached);
        domain->range_measured |= rangeless;
        choose |= domain->range_measured;
    }
    if (gaps)
        gn_comm_reduce_ints(comm, &gaps->count, 1, GN_COMM_SUM);
    if (choose)
        gn_dataset_choose_ranges(info);
    return !gn_failed(err);
}
