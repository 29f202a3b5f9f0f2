#include "cli/command.h"
#include "cli/training.h"
#include "cluster/launch.h"
#include "train/flags.h"
#include "train/run.h"

static bool check_flags(gn_comm *comm, const gn_options *options, gn_error *err)
{
    if (!gn_option_present(options, "outdir"))
        return gn_fail_usage(err, "--outdir is required: the run's folder.");
    bool unlaunched_trial = gn_option_on(options, "dry-run") && comm->size == 1;
    return gn_launch_check(comm, unlaunched_trial ? 0 : (int)gn_option_int(options, "gpus"), err);
}

static bool continues(const gn_run *run)
{
    return run->earlier && !run->parent.branches;
}

static bool open_data(gn_run *run, gn_error *err)
{
    if (!gn_option_present(run->setup.options, "data"))
        return gn_fail_usage(err, "--data is required: a packed data set, or a folder of images.");
    return gn_open_training_data(&run->setup, gn_option_text(run->setup.options, "outdir"),
                                 continues(run), err);
}

static bool train(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_run run = {.setup = {comm, options}};
    if (check_flags(comm, options, err) && gn_run_open(&run, err) && open_data(&run, err) &&
        gn_run_start(&run, err)) {
        if (gn_option_on(options, "dry-run"))
            gn_print_json(comm, gn_run_settings(&run));
        else if (run.setup.trainer)
            gn_run_train(&run, err);
    }
    gn_run_close(&run);
    return !gn_failed(err);
}

const gn_command gn_train_command = {
    .name = "train",
    .summary = "train a model, or continue the run in a folder",
    .example = "mpirun -n 8 --bind-to none ganglion train --cfg=stylegan2 --data=faces.h5 "
               "--outdir=runs/faces",
    .saves_on_signal = true,
    .declare = gn_declare_training,
    .run = train,
};
