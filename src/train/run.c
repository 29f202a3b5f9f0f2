#include "train/run.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cluster/watchdog.h"
#include "engine/variables.h"
#include "eval/data_match.h"
#include "runtime/tuner.h"
#include "train/plan.h"
#include "train/recall.h"

static const json_t *stored(const gn_run *run, const char *key)
{
    return run->earlier ? json_object_get(gn_checkpoint_run(run->earlier), key) : NULL;
}

static bool recall_flags(gn_run *run, gn_error *err)
{
    gn_options *options = run->setup.options;
    bool names_data = gn_option_present(options, "data");
    run->changes = json_array();
    run->record = json_array();
    if (run->earlier)
        gn_recall_flags(options, gn_checkpoint_run(run->earlier), run->changes, err);
    if (run->parent.branches && !names_data)
        gn_parent_share_data(options, run->earlier);
    json_array_extend(run->record, (json_t *)stored(run, "changes"));
    json_array_extend(run->record, run->changes);
    return gn_comm_agree(run->setup.comm, err);
}

bool gn_run_open(gn_run *run, gn_error *err)
{
    gn_options *options = run->setup.options;
    const char *path = gn_option_text(options, "outdir");
    run->folder = gn_folder_open(run->setup.comm, path, gn_option_on(options, "dry-run"), err);
    if (!run->folder ||
        !gn_folder_newest(run->folder, gn_option_on(options, "force"), &run->earlier, err))
        return false;
    if (run->earlier && !stored(run, "step"))
        return gn_fail(err,
                       "%s holds a network, but no run to continue. Start from it with --resume, "
                       "in another --outdir.",
                       gn_checkpoint_path(run->earlier));
    return gn_parent_open(&run->parent, run->setup.comm, options, &run->earlier, err) &&
           recall_flags(run, err);
}

static gn_text data_identity(const gn_setup *setup)
{
    return gn_textf("%016llx", (unsigned long long)gn_dataset_about(setup->data)->identity);
}

static bool check_data(const gn_run *run, gn_error *err)
{
    const char *identity = json_string_value(stored(run, "data"));
    if (!identity)
        return gn_dataset_check_measured_ranges(run->setup.data, err);
    if (gn_match_run(run->setup.data, identity, stored(run, "options")))
        return true;
    const char *was = json_string_value(json_object_get(stored(run, "options"), "data"));
    return gn_fail(err,
                   "--data=%s does not hold the pictures, range and labels that this run began "
                   "with (then at %s). Give "
                   "those, or start a new --outdir with --resume=%s.",
                   gn_option_text(run->setup.options, "data"), was ? was : "an unknown path",
                   gn_checkpoint_path(run->earlier));
}

static gn_progress_point stored_progress(const gn_run *run)
{
    return (gn_progress_point){json_integer_value(stored(run, "step")),
                               json_integer_value(stored(run, "images"))};
}

/* Where the length is counted in steps, those so far may have had another batch. */
static int64_t length_of(const gn_run *run)
{
    const gn_recipe *recipe = run->setup.recipe;
    gn_progress_point at = stored_progress(run);
    if (run->setup.spec.length >= 0)
        return run->setup.spec.length;
    if (recipe->steps == 0)
        return recipe->length;
    return at.images + GN_MAX(recipe->steps - at.step, 0) * gn_images_per_step(recipe);
}

static bool recipe_changed(const gn_run *run)
{
    return gn_changed_recipe_flag(run->changes, run->setup.recipe->name) != NULL;
}

/* Other training flags on a finished run are most likely meant for a new experiment. */
static bool say_finished(const gn_run *run, int64_t seen, gn_error *err)
{
    const gn_setup *setup = &run->setup;
    bool cut_short = setup->spec.length >= 0 && seen < setup->recipe->length;
    const char *further = cut_short ? ", and --reset=kimg goes on to the model's length" : "";
    const char *flag = gn_changed_recipe_flag(run->changes, setup->recipe->name);
    if (flag)
        return gn_fail_usage(
            err,
            "the run in %s is finished, at %g kimg, so another --%s would train nothing. A larger "
            "--kimg continues it%s. For a new run, choose another --outdir.",
            setup->spec.folder, (double)seen / 1000, flag, further);
    gn_info("The run in %s is finished, at %g kimg. A larger --kimg continues it%s.",
            setup->spec.folder, (double)seen / 1000, further);
    return true;
}

/* Says what the run begins with, and fails if too little of --resume fits. */
static bool announce_start(const gn_run *run, gn_error *err)
{
    const gn_run_spec *spec = &run->setup.spec;
    const char *verb = spec->dry_run          ? "The run would continue"
                       : run->parent.branches ? "Branching"
                                              : "Continuing";
    if (run->earlier)
        gn_info("%s from %s, at %g kimg.", verb, gn_checkpoint_path(run->earlier),
                (double)stored_progress(run).images / 1000);
    else if (spec->resume)
        gn_warm_start_check(&run->setup, &run->parent.weights, spec->resume, spec->force, err);
    gn_print_changes(run->changes);
    return gn_comm_agree(run->setup.comm, err);
}

static bool load_state(gn_run *run, gn_error *err)
{
    gn_trainer *trainer = run->setup.trainer;
    trainer->at = stored_progress(run);
    run->tick = json_integer_value(stored(run, "tick"));
    if (run->earlier) {
        gn_restore_state(trainer, run->earlier, recipe_changed(run), err);
    } else {
        gn_variables_initialize(trainer->engine, trainer->seed);
        gn_warm_start(&run->setup, &run->parent.weights);
        gn_import_free(&run->parent.weights);
    }
    return gn_comm_agree(run->setup.comm, err);
}

/* A branch saves at once, and from then on needs nothing of the checkpoint that it came from. */
static bool begin_branch(gn_run *run, gn_error *err)
{
    char *stats = gn_folder_file(run->folder, "stats.jsonl");
    if (run->setup.comm->rank == 0)
        gn_parent_copy_stats(run->earlier, stats, err);
    free(stats);
    return gn_comm_agree(run->setup.comm, err) && gn_run_save(run, GN_NO_SNAPSHOT, err);
}

json_t *gn_run_settings(const gn_run *run)
{
    json_t *settings = gn_options_to_json(run->setup.options);
    json_object_update_missing_new(settings, json_pack("{sf sI}", "tick",
                                                       (double)run->pace.tick_images / 1000, "snap",
                                                       (json_int_t)run->pace.snap_ticks));
    return settings;
}

static bool begin_folder(gn_run *run, gn_error *err)
{
    gn_setup *setup = &run->setup;
    json_t *options = gn_run_settings(run);
    json_object_update_new(options, json_pack("{ss ss si}", "version", GN_VERSION, "backend",
                                              setup->device->description, "ranks", setup->ranks));
    bool begun = gn_folder_begin(run->folder, options, setup->spec.keep, setup->trainer->at.images,
                                 gn_snapshot_scores_best_images(&run->scoring), err);
    json_decref(options);
    if (begun && !gn_folder_has(run->folder, "best.h5")) { /* no record without its network */
        json_decref(run->scoring.best);
        run->scoring.best = NULL;
    }
    if (begun)
        gn_tuner_write(setup->device->tuner, setup->spec.folder);
    if (begun && setup->comm->rank == 0)
        run->report =
            gn_report_open(setup->spec.folder, setup->data, setup->trainer->at.images, run->record);
    return begun;
}

bool gn_run_start(gn_run *run, gn_error *err)
{
    gn_setup *setup = &run->setup;
    gn_comm *comm = setup->comm;
    if (!check_data(run, err) || !gn_setup_recipe(setup, err))
        return false;
    run->length = length_of(run);
    run->pace = gn_pace_choose(&setup->spec, setup->recipe, run->length);
    int64_t seen = json_integer_value(stored(run, "images"));
    if (run->earlier && seen >= run->length && !run->parent.branches)
        return say_finished(run, seen, err);

    bool dry = setup->spec.dry_run;
    int gpus = setup->spec.gpus; /* only a dry run may have fewer ranks */
    if (!dry)
        gn_watchdog_start(comm, setup->spec.device.stall_seconds, setup->spec.folder);
    setup->device = gn_device_open(comm, setup->spec.device, err);
    if (!setup->device)
        return false;
    gn_setup_plan(setup, comm->rank, GN_MAX(comm->size, gpus),
                  recipe_changed(run) ? NULL : stored(run, "plan"), err);
    if (!gn_comm_agree(comm, err) ||
        !gn_snapshot_scores_begin(&run->scoring, setup,
                                  run->earlier ? gn_checkpoint_run(run->earlier) : NULL, err))
        return false;
    gn_plan_print(setup);
    gn_pace_print_disk(setup, run->pace, seen, GN_MAX(run->length, seen));
    if (!announce_start(run, err) || dry)
        return !gn_failed(err);

    if (!gn_engine_start(setup->trainer->engine, err) || !load_state(run, err) ||
        !begin_folder(run, err))
        return false;
    run->origin = gn_now() - json_number_value(stored(run, "seconds"));
    if (run->parent.branches && !begin_branch(run, err))
        return false;
    gn_checkpoint_close(run->earlier);
    run->earlier = NULL;
    return true;
}

bool gn_run_save(gn_run *run, gn_save_kind kind, gn_error *err)
{
    gn_setup *setup = &run->setup;
    gn_progress_point at = setup->trainer->at;
    gn_shares shares;
    gn_watchdog_phase("checkpoint");
    if (gn_shares_take(setup->trainer->engine, setup->comm, &shares, err)) {
        json_t *about = json_pack("{so sI sI sI sf ss so}", "options",
                                  gn_recipe_to_json(setup->recipe, setup->options), "step",
                                  (json_int_t)at.step, "images", (json_int_t)at.images, "tick",
                                  (json_int_t)run->tick, "seconds", gn_now() - run->origin, "data",
                                  data_identity(setup).s, "plan", gn_setup_choices(setup));
        gn_remember_flags(setup->options, about);
        json_object_set(about, "changes", run->record);
        json_object_set(about, "parents", run->parent.fingerprints);
        json_object_set(about, "best", run->scoring.best);
        json_object_set_new(about, "snapshot", json_boolean(kind != GN_NO_SNAPSHOT));
        if (kind != GN_NO_SNAPSHOT)
            json_object_set(about, "scores", run->scoring.scores);
        gn_checkpoint_state state = {shares.parts, shares.count, about};
        gn_stop_saved(&run->stop, gn_folder_save(run->folder, at.images, state, kind));
        json_decref(about);
    } else {
        gn_error_prefix(err, "training has diverged, and the last checkpoint is kept. Continue "
                             "it with a lower learning rate. The cause");
    }
    gn_shares_free(&shares);
    return !gn_failed(err);
}

void gn_run_close(gn_run *run)
{
    gn_report_close(run->report);
    gn_checkpoint_close(run->earlier);
    gn_parent_close(&run->parent);
    json_decref(run->changes);
    json_decref(run->record);
    gn_setup_close(&run->setup);
    gn_snapshot_scores_end(&run->scoring);
    gn_folder_close(run->folder);
    *run = (gn_run){0};
}
