#include "train/flags.h"

#include "metrics/metrics.h"
#include "recipes/recipe.h"
#include "runtime/device_flags.h"
#include "train/parent.h"

static const gn_option run_options[] = {
    {"data", GN_TEXT, NULL, "a packed data set, or a folder or archive to pack first",
     .values = "FILE.h5", .aliases = "dataroot", .changeable = true},
    {"outdir", GN_TEXT, NULL, "the run's folder; alone, it continues the run there",
     .values = "DIR", .transient = true},
    {"val-data", GN_TEXT, NULL, "held-out data, for the metrics", .values = "FILE.h5",
     .changeable = true},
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
    {"gpus", GN_INT, NULL, "only checked against the number of ranks", 1, .aliases = "nGPU",
     .transient = true},
    {"workers", GN_INT, NULL, "threads that load data, per rank", 0, 1024,
     .aliases = "num-workers|num-threads|nDonkeys", .changeable = true},
    {"data-cache", GN_BYTES, "512M", "largest data set to hold in memory, once per node",
     .changeable = true},
    {"desc", GN_TEXT, NULL, "a note, kept in options.json", .aliases = "name", .changeable = true},
    {"nobench", GN_SWITCH, NULL, "no effect: kernels are never chosen by timing",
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
    gn_text model = gn_textf("%s", cfg ? cfg : "");
    gn_checkpoint_close(checkpoint);
    return model;
}

bool gn_declare_training(gn_options *options, int count, char *const *words, gn_error *err)
{
    gn_options_add(options, run_options);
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
