#include "train/pace.h"

#include <limits.h>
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

static int64_t tick_images(const gn_options *options)
{
    return (int64_t)fmax(round(1000 * gn_option_real(options, "tick")), 1);
}

gn_pace gn_pace_choose(gn_options *options, const gn_recipe *recipe, int64_t length)
{
    gn_pace pace = {!gn_option_present(options, "tick"), !gn_option_present(options, "snap")};
    int64_t step = gn_images_per_step(recipe);
    /* A trial that --kimg cuts to a few steps is not to be spent on snapshots. */
    int64_t shortest = GN_MIN(recipe->length, step * FEWEST_STEPS * FEWEST_SNAPSHOTS);
    int64_t between = images_per_snapshot(GN_MAX(length, shortest));
    if (pace.chose_tick) {
        int64_t least = GN_MIN(step * FEWEST_STEPS, USUAL_TICK), ticks = USUAL_SNAP;
        while (ticks > 1 && (between % ticks != 0 || between / ticks < least))
            ticks--;
        gn_option_suggest(options, "tick", "%.3f", (double)between / (double)ticks / 1000);
    }
    if (pace.chose_snap) /* a tick is at least a step */
        gn_option_suggest(options, "snap", "%lld",
                          (long long)GN_MAX(between / GN_MAX(tick_images(options), step), 1));
    return pace;
}

void gn_pace_forget(gn_pace pace, json_t *options)
{
    if (pace.chose_tick)
        json_object_del(options, "tick");
    if (pace.chose_snap)
        json_object_del(options, "snap");
}

bool gn_pace_keep(const gn_options *options, gn_keep *keep, gn_error *err)
{
    *keep = (gn_keep){(int)gn_option_int(options, "keep")};
    if (gn_option_is(options, "keep-networks", "all"))
        return true;
    const char *text = gn_option_text(options, "keep-networks");
    char *end = NULL;
    long count = strtol(text, &end, 10);
    keep->networks = (int)GN_MIN(count, INT_MAX);
    return (*end == '\0' && count > 0) ||
           gn_fail_usage(err, "--keep-networks takes all, or a whole number from 1, not '%s'.",
                         text);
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

void gn_pace_print_disk(const gn_setup *setup, gn_keep keep, int64_t seen, int64_t length)
{
    enum { INDEX_BYTES = 400 }; /* of a tensor, in HDF5 */
    int64_t checkpoint = 0, network = 0;
    GN_EACH (v, gn_engine_state(setup->trainer->engine)->variables) {
        int64_t bytes = gn_dims_count(v->dims) * (int64_t)sizeof(float) + INDEX_BYTES;
        checkpoint += bytes;
        network += gn_is_network_tensor(v->name.s) ? bytes : 0;
    }
    const gn_options *options = setup->options;
    int64_t tick = GN_MAX(tick_images(options), gn_images_per_step(setup->recipe));
    int64_t snapshots =
        gn_ceil_div(gn_ceil_div(length - seen, tick), gn_option_int(options, "snap"));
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
    int64_t room = free_bytes(gn_option_text(options, "outdir"));
    if (room >= 0 && room < total)
        gn_warn("the disk of %s has only %s free. Make room, or lower --keep-networks or --keep.",
                gn_option_text(options, "outdir"), gn_bytes_text(room).s);
}
