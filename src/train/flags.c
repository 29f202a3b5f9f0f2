#include "train/flags.h"

#include "metrics/metrics.h"
#include "recipes/recipe.h"
#include "runtime/device_flags.h"

static const gn_option run_options[] = {
    {"data", GN_TEXT, NULL, "a packed data set, or a folder or archive to pack first",
     .values = "FILE.h5", .aliases = "dataroot", .transient = true},
    {"outdir", GN_TEXT, NULL, "the run's folder; the same command again continues the run",
     .values = "DIR", .transient = true},
    {"val-data", GN_TEXT, NULL, "held-out data, for the metrics", .values = "FILE.h5",
     .transient = true},
    {"resume", GN_TEXT, NULL, "a new run's starting weights, from anything that import reads",
     .values = "FILE", .transient = true},
    {"kimg", GN_REAL, NULL, "length of the run, in thousands of images; default the model's",
     .transient = true},
    {"tick", GN_REAL, NULL, "thousands of images between lines of progress; default by the length",
     .transient = true},
    {"snap", GN_INT, NULL,
     "ticks between snapshots of networks, samples and scores; default by the length", 1,
     .transient = true},
    {"metrics", GN_TEXT, NULL, "scores at each snapshot; default swd, or a classifier's accuracy",
     .values = "A,B|none", .transient = true},
    {"checkpoint-minutes", GN_REAL, "30", "a checkpoint at least this often", 1e-6,
     .transient = true},
    {"keep", GN_INT, "3", "checkpoints kept for restarting", 1, .transient = true},
    {"keep-networks", GN_TEXT, "all", "snapshots whose networks are kept, the newest first",
     .values = "all|N", .transient = true},
    {"time-limit", GN_DURATION, NULL, "save and exit 75 before this; default Slurm's limit",
     .transient = true},
    {"batch-gpu", GN_INT, NULL, "most samples that a rank works on at a time", 1,
     .transient = true},
    {"gpus", GN_INT, NULL, "only checked against the number of ranks", 1, .aliases = "nGPU",
     .transient = true},
    {"workers", GN_INT, NULL, "threads that load data, per rank", 0, 1024,
     .aliases = "num-workers|num-threads|nDonkeys", .transient = true},
    {"data-cache", GN_BYTES, "512M", "largest data set to hold in memory, once per node",
     .transient = true},
    {"desc", GN_TEXT, NULL, "a note, kept in options.json", .aliases = "name", .transient = true},
    {"nobench", GN_SWITCH, NULL, "no effect: kernels are never chosen by timing",
     .transient = true},
    {"force", GN_SWITCH, NULL, "begin in a folder although files there would be replaced",
     .transient = true},
    {"dry-run", GN_SWITCH, NULL,
     "check everything, print the options and the plan, and write nothing", .aliases = "n",
     .transient = true},
    {0},
};

bool gn_declare_training(gn_options *options, int count, char *const *words, gn_error *err)
{
    gn_options_add(options, run_options);
    gn_options_add(options, gn_metric_options);
    gn_options_add(options, gn_device_options);
    return gn_recipe_declare(options, gn_options_peek(count, words, "cfg|" GN_CFG_ALIASES), err);
}
