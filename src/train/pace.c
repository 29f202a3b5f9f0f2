#include "train/pace.h"

#include <sys/statvfs.h>

#include "base/files.h"
#include "base/log.h"

enum {
    FEWEST_SNAPSHOTS = 20,
    MOST_SNAPSHOTS = 125,
    USUAL_TICK = 4000, /* images; these two are StyleGAN's */
    USUAL_SNAP = 50,
    FEWEST_STEPS = 50, /* in a tick, so that its means are steady */
};

/* The next of 1, 2, 5, 10, 20, 50 ... */
static int64_t next_round(int64_t number)
{
    int64_t digit = number;
    while (digit >= 10)
        digit /= 10;
    return digit == 2 ? number / 2 * 5 : number * 2;
}

static int64_t images_per_snapshot(int64_t length)
{
    int64_t images = 1;
    while (length / images > MOST_SNAPSHOTS || (images < (int64_t)USUAL_TICK * USUAL_SNAP &&
                                                length / next_round(images) >= FEWEST_SNAPSHOTS))
        images = next_round(images);
    return images;
}

gn_pace gn_pace_choose(const gn_run_spec *spec, const gn_recipe *recipe, int64_t length)
{
    gn_pace pace = {spec->tick_images, spec->snap_ticks};
    int64_t step = gn_images_per_step(recipe);
    /* A trial that --kimg cuts to a few steps is not to be spent on snapshots. */
    int64_t shortest = GN_MIN(recipe->length, step * FEWEST_STEPS * FEWEST_SNAPSHOTS);
    int64_t between = images_per_snapshot(GN_MAX(length, shortest));
    if (pace.tick_images == 0) {
        int64_t least = GN_MIN(step * FEWEST_STEPS, USUAL_TICK), ticks = USUAL_SNAP;
        while (ticks > 1 && (between % ticks != 0 || between / ticks < least))
            ticks--;
        pace.tick_images = between / ticks;
    }
    if (pace.snap_ticks == 0) /* a tick is at least a step */
        pace.snap_ticks = GN_MAX(between / GN_MAX(pace.tick_images, step), 1);
    return pace;
}

/* -1 if the file system does not say. */
static int64_t free_bytes(const char *folder)
{
    char *nearest = gn_nearest_existing(folder);
    struct statvfs disk;
    bool told = statvfs(nearest, &disk) == 0 && disk.f_blocks > 0;
    free(nearest);
    return told ? (int64_t)(disk.f_bavail * disk.f_frsize) : -1;
}

void gn_pace_print_disk(const gn_setup *setup, gn_pace pace, int64_t seen, int64_t length)
{
    enum { INDEX_BYTES = 400 }; /* of a tensor, in HDF5 */
    int64_t checkpoint = 0, network = 0;
    GN_EACH (v, gn_engine_state(setup->trainer->engine)->variables) {
        int64_t bytes = gn_dims_count(v->dims) * (int64_t)sizeof(float) + INDEX_BYTES;
        checkpoint += bytes;
        network += gn_is_network_tensor(v->name.s) ? bytes : 0;
    }
    gn_keep keep = setup->spec.keep;
    int64_t tick = GN_MAX(pace.tick_images, gn_images_per_step(setup->recipe));
    int64_t snapshots = gn_ceil_div(gn_ceil_div(length - seen, tick), pace.snap_ticks);
    int64_t networks = keep.networks ? GN_MIN(keep.networks, snapshots) : snapshots;
    int64_t checkpoints = keep.checkpoints + 2; /* with best.h5, and the one being written */
    int64_t sheets = gn_sheets_bytes(setup->sheets, GN_SHEET_REALS) +
                     (snapshots + 1) * gn_sheets_bytes(setup->sheets, GN_SHEET_FAKES);
    int64_t total = networks * network + checkpoints * checkpoint + sheets;
    gn_info("Disk: up to %s for %lld snapshot%s: networks %lld x %s, checkpoints %lld x %s, "
            "sheets %s.",
            gn_bytes_text(total).s, (long long)snapshots, snapshots == 1 ? "" : "s",
            (long long)networks, gn_bytes_text(network).s, (long long)checkpoints,
            gn_bytes_text(checkpoint).s, gn_bytes_text(sheets).s);
    int64_t room = free_bytes(setup->spec.folder);
    if (room >= 0 && room < total)
        gn_warn("the disk of %s has only %s free. Make room, or lower --keep-networks or --keep.",
                setup->spec.folder, gn_bytes_text(room).s);
}
