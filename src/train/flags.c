#include "train/flags.h"

#include <limits.h>

#include "data/flags.h"
#include "eval/metrics.h"
#include "recipes/families.h"
#include "runtime/device_flags.h"
#include "train/parent.h"
#include "train/spec.h"

static const gn_option run_options[] = {
    {"data", GN_TEXT, NULL, "a packed data set, or a folder or archive to pack first",
     .values = "FILE.h5", .aliases = "dataroot", .changeable = true},
    {"outdir", GN_TEXT, NULL, "the run's folder; alone, it continues the run there",
     .values = "DIR", .transient = true},
    {"val-data", GN_TEXT, NULL,
     "held-out data for the metrics, or none; by default a val/ or test/ beside train/",
     .values = "FILE", .changeable = true},
    {"resume", GN_TEXT, NULL,
     "a new run's starting weights and their shape, from anything that import reads",
     .values = "FILE", .changeable = true},
    {"from", GN_TEXT, NULL, "branch off a checkpoint, with its whole state and flags",
     .values = "FILE", .changeable = true},
    {"reset", GN_TEXT, NULL, "flags of a continued run that go back to their defaults",
     .values = "A,B", .transient = true},
    {"kimg", GN_REAL, NULL, "length of the run, in thousands of images; default the model's",
     .changeable = true},
    {"tick", GN_REAL, NULL, "thousands of images between lines of progress; default by the length",
     .changeable = true},
    {"snap", GN_INT, NULL,
     "ticks between snapshots of networks, samples and scores; default by the length", 1,
     .changeable = true},
    {"metrics", GN_TEXT, NULL, "scores at each snapshot; default swd, or a classifier's accuracy",
     .values = "A,B|none", .changeable = true},
    {"checkpoint-minutes", GN_REAL, "30", "a checkpoint at least this often", 1e-6,
     .changeable = true},
    {"keep", GN_INT, "3", "checkpoints kept for restarting", 1, .changeable = true},
    {"keep-networks", GN_TEXT, "all", "snapshots whose networks are kept, the newest first",
     .values = "all|N", .changeable = true},
    {"time-limit", GN_DURATION, NULL, "save and exit 75 before this; default Slurm's limit",
     .changeable = true},
    {"batch-gpu", GN_INT, NULL, "most samples that a rank works on at a time", 1,
     .changeable = true},
    {"bands", GN_INT, NULL, "ranks that share each picture, by rows; default the planner's choice",
     1, 1 << 20, .transient = true},
    {"gpus", GN_INT, NULL, "only checked against the number of ranks", 1, .aliases = "nGPU",
     .transient = true},
    {"workers", GN_INT, NULL, "threads that load data, per rank", 0, 1024,
     .aliases = "num-workers|num-threads|nDonkeys", .changeable = true},
    {"data-cache", GN_BYTES, "512M", "largest data set to hold in memory, once per node",
     .changeable = true},
    {"desc", GN_TEXT, NULL, "a note, kept in options.json", .aliases = "name", .changeable = true},
    {"nobench", GN_SWITCH, NULL, "choose a GPU's kernels by heuristics, without timing them",
     .changeable = true},
    {"force", GN_SWITCH, NULL,
     "begin although files in the folder would be replaced, or little of --resume fits",
     .transient = true},
    {"dry-run", GN_SWITCH, NULL,
     "check everything, print the options and the plan, and write nothing", .aliases = "n",
     .transient = true},
    {0},
};

/* The model in the run's folder, or else in the file that a new run starts from; or "". */
static gn_text stored_cfg(int count, char *const *words, gn_error *err)
{
    gn_checkpoint *checkpoint = gn_glance_at_run(gn_options_peek(count, words, "outdir"),
                                                 gn_options_peek(count, words, "from"), err);
    const char *resume = gn_options_peek(count, words, "resume");
    if (!checkpoint)
        return resume && !gn_failed(err) ? gn_import_model(resume, err) : (gn_text){""};
    const json_t *flags = json_object_get(gn_checkpoint_run(checkpoint), "options");
    const char *cfg = json_string_value(json_object_get(flags, "cfg"));
    bool ours = !cfg || gn_family_check_stored(cfg, err) ||
                gn_error_prefix(err, "cannot go on from %s", gn_checkpoint_path(checkpoint));
    gn_text model = gn_textf("%s", cfg && ours ? cfg : "");
    gn_checkpoint_close(checkpoint);
    return model;
}

bool gn_declare_training(gn_options *options, int count, char *const *words, gn_error *err)
{
    gn_options_add(options, run_options);
    gn_options_add(options, gn_data_options);
    gn_options_add(options, gn_metric_options);
    gn_options_add(options, gn_device_options);
    const char *cfg = gn_options_peek(count, words, "cfg|" GN_CFG_ALIASES);
    gn_text found = cfg ? (gn_text){""} : stored_cfg(count, words, err);
    if (!gn_recipe_declare(options, found.s[0] ? found.s : cfg, err) || gn_failed(err))
        return false;
    return cfg || found.s[0] ||
           gn_fail_usage(err,
                         "--cfg is required, unless --outdir holds a run to continue. It names the "
                         "model, which brings its own flags: one of %s.",
                         gn_option_find(options, "cfg")->values);
}

static bool take_keep(const gn_options *options, gn_keep *keep, gn_error *err)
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

bool gn_run_spec_from(gn_options *options, const gn_recipe *recipe, gn_run_spec *spec,
                      gn_error *err)
{
    /* Spelled out, so that a stored run keeps it if the family's default changes. */
    static const char *const precisions[] = {
        [GN_FP32] = "fp32", [GN_TF32] = "tf32", [GN_MIXED_F16] = "fp16", [GN_MIXED_BF16] = "bf16"};
    gn_option_suggest(options, "precision", "%s", precisions[recipe->gpu_precision]);

    double length = ceil(1000 * gn_option_real(options, "kimg") - 1e-6);
    double tick = fmax(round(1000 * gn_option_real(options, "tick")), 1);
    *spec = (gn_run_spec){
        .folder = gn_option_text(options, "outdir"),
        .val_data = gn_option_text(options, "val-data"),
        .resume = gn_option_text(options, "resume"),
        .dry_run = gn_option_on(options, "dry-run"),
        .force = gn_option_on(options, "force"),
        .seed = (uint64_t)gn_option_int(options, "seed"),
        .length = gn_option_present(options, "kimg") ? (int64_t)length : -1,
        .tick_images = gn_option_present(options, "tick") ? (int64_t)tick : 0,
        .snap_ticks = gn_option_int(options, "snap"),
        .metrics_chosen = gn_option_given(options, "metrics"),
        .checkpoint_minutes = gn_option_real(options, "checkpoint-minutes"),
        .time_limit = gn_option_real(options, "time-limit"),
        .device = gn_device_spec_from(options, recipe->gpu_precision),
        .gpus = (int)gn_option_int(options, "gpus"),
        .batch_gpu = gn_option_int(options, "batch-gpu"),
        .bands = (int)gn_option_int(options, "bands"),
        .workers = (int)gn_option_int(options, "workers"),
    };
    return take_keep(options, &spec->keep, err);
}
