/* The one training loop. */
#include <malloc.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "cluster/watchdog.h"
#include "store/checkpoint_series.h"
#include "train/run.h"
#include "train/tick.h"

typedef struct {
    gn_run *run;
    gn_setup *setup;
    gn_feeder feeder;
    gn_tick tick;
    gn_error *err;
} loop;

static void save_sheet(const loop *l, gn_sheet_kind kind, const char *name)
{
    char *path = gn_folder_file(l->run->folder, name);
    gn_watchdog_phase("sample sheet");
    /* A translator learns its training pictures by heart, so it shows others if there are any. */
    const gn_setup *setup = l->setup;
    gn_sampler *held_out = setup->held_out && setup->recipe->uses.translate
                               ? gn_sampler_new(setup->held_out, &setup->recipe->feed,
                                                setup->spec.seed, &(gn_error){0})
                               : NULL;
    gn_sheets_save(setup->sheets, setup->comm, held_out ? held_out : setup->sampler, kind, path);
    gn_sampler_free(held_out);
    free(path);
}

/* A fault in the data ends the run between two steps, with its work saved. */
static bool fetch(loop *l, bool unsaved)
{
    gn_error fault = {0};
    gn_feeder_fetch(&l->feeder, l->setup->trainer, &fault);
    double began = gn_now();
    bool fetched = gn_comm_agree(l->setup->comm, &fault);
    l->tick.polling += gn_now() - began;
    if (fetched)
        return true;
    gn_error saving = {0};
    if (unsaved && gn_health_check(&l->tick.health, l->setup, true, &saving) &&
        gn_run_save(l->run, GN_NO_SNAPSHOT, &saving) && gn_folder_wait(l->run->folder, &saving))
        gn_info("Saved at %g kimg, before the fault below.",
                (double)l->setup->trainer->at.images / 1000);
    if (gn_failed(&saving))
        gn_warn("%s", saving.message);
    *l->err = fault;
    return false;
}

static gn_verdict step(loop *l)
{
    gn_trainer *trainer = l->setup->trainer;
    gn_trainer_step(trainer, gn_feeder_supply(&l->feeder));
    gn_device_pace(l->setup->device);
    gn_progress((double)trainer->at.images / (double)l->run->length, "%.1f of %g kimg",
                (double)trainer->at.images / 1000, (double)l->run->length / 1000);

    double began = gn_now();
    gn_watchdog_phase("the end of a step");
    gn_verdict verdict = gn_stop_poll(&l->run->stop, l->setup->comm);
    l->tick.polling += gn_now() - began;
    return verdict;
}

/* Ticks end on multiples of their length, wherever the run was stopped. */
static bool tick_is_over(const loop *l, int64_t before)
{
    int64_t length = l->run->pace.tick_images;
    int64_t images = l->setup->trainer->at.images;
    return images >= l->run->length || images / length > before / length;
}

/* Gives whether it was a snapshot, and so saved a checkpoint. */
static bool end_tick(loop *l)
{
    gn_run *run = l->run;
    int64_t images = l->setup->trainer->at.images;
    json_t *line = gn_tick_end(&l->tick, l->setup, &l->feeder, ++run->tick, gn_now() - run->origin);
    bool snapshot = images >= run->length || run->tick % run->pace.snap_ticks == 0;
    gn_tick_print(line, l->setup->recipe, run->length);
    gn_save_kind kind = GN_NO_SNAPSHOT;
    if (snapshot) {
        double began = gn_now();
        save_sheet(l, GN_SHEET_FAKES, gn_series_name(GN_SAMPLE_SHEETS, images).s);
        kind = gn_snapshot_scores_take(&run->scoring, l->setup, run->folder, line);
        json_object_set_new(line, "snapshot_seconds", json_real(gn_now() - began));
        gn_tick_note_memory(line, l->setup->comm);
    }
    gn_folder_add_stats(run->folder, line);
    gn_report_tick(run->report, line);
    json_decref(line);
    if (snapshot && gn_run_save(run, kind, l->err))
        gn_report_snapshot(run->report, images, run->scoring.best);
    if (snapshot)
        malloc_trim(0); /* or the heap would keep the pictures' memory beside the arena's */
    gn_tick_begin(&l->tick, l->setup, &l->feeder);
    return snapshot;
}

static void train(loop *l)
{
    gn_run *run = l->run;
    const gn_trainer *trainer = l->setup->trainer;
    gn_verdict verdict = GN_GO_ON;
    gn_tick_begin(&l->tick, l->setup, &l->feeder);
    if (run->length == 0)
        gn_run_save(run, GN_NO_SNAPSHOT, l->err);
    bool unsaved = false;
    while (trainer->at.images < run->length && verdict != GN_SAVE_AND_STOP && fetch(l, unsaved)) {
        int64_t before = trainer->at.images;
        verdict = step(l);
        bool over = tick_is_over(l, before);
        if (!gn_health_check(&l->tick.health, l->setup, over || verdict != GN_GO_ON, l->err))
            return;
        bool saved = over && end_tick(l);
        unsaved = !saved && verdict == GN_GO_ON;
        if (verdict != GN_GO_ON && !saved)
            gn_run_save(run, GN_NO_SNAPSHOT, l->err);
        if (gn_failed(l->err))
            return;
    }
}

static bool conclude(gn_run *run, gn_error *err)
{
    const char *folder = run->setup.spec.folder;
    int64_t images = run->setup.trainer->at.images;
    if (!gn_folder_wait(run->folder, err))
        return false;
    if (images < run->length) {
        gn_error_set(err, GN_EXIT_STOPPED,
                     "stopped by %s, and saved at %g kimg. The same command continues the run.",
                     run->stop.reason, (double)images / 1000);
        return false;
    }
    char *sheet = gn_format("%s/%s", folder, gn_series_name(GN_SAMPLE_SHEETS, images).s);
    gn_info("Finished at %g kimg: %s/latest.h5%s%s", (double)images / 1000, folder,
            gn_path_exists(sheet) ? ", with samples in " : "", gn_path_exists(sheet) ? sheet : "");
    free(sheet);
    return true;
}

bool gn_run_train(gn_run *run, gn_error *err)
{
    gn_setup *setup = &run->setup;
    loop l = {run, setup, .err = err};
    gn_feeder_start(&l.feeder, setup);
    int64_t images = setup->trainer->at.images;
    if (images == 0 || !gn_folder_has(run->folder, "reals.png")) {
        save_sheet(&l, GN_SHEET_REALS, "reals.png");
        save_sheet(&l, GN_SHEET_FAKES, gn_series_name(GN_SAMPLE_SHEETS, images).s);
    }
    run->stop = gn_stop_begin(setup->comm, setup->spec.time_limit, setup->spec.checkpoint_minutes);
    train(&l);
    gn_progress_end();
    gn_feeder_stop(&l.feeder);
    if (!gn_failed(err))
        conclude(run, err);
    return !gn_failed(err);
}
