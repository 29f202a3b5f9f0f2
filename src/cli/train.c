#include "cli/command.h"
#include "cli/training.h"
#include "cluster/launch.h"
#include "train/flags.h"
#include "train/run.h"

static bool check_flags(gn_comm *comm, const gn_options *options, gn_error *err)
{
    if (!gn_option_present(options, "data"))
        return gn_fail_usage(err, "--data is required: a packed data set, or a folder of images.");
    if (!gn_option_present(options, "outdir"))
        return gn_fail_usage(err, "--outdir is required: the run's folder.");
    return gn_launch_check(comm, (int)gn_option_int(options, "gpus"), err);
}

static bool open_data(gn_run *run, gn_error *err)
{
    char *packed = gn_folder_file(run->folder, "data.h5");
    bool opened = gn_open_training_data(&run->setup, packed, run->earlier != NULL, err);
    free(packed);
    return opened;
}

static bool train(gn_comm *comm, gn_options *options, gn_error *err)
{
    gn_run run = {.setup = {comm, options}};
    if (check_flags(comm, options, err) && gn_run_open(&run, err) && open_data(&run, err) &&
        gn_run_start(&run, err)) {
        if (gn_option_on(options, "dry-run"))
            gn_print_json(comm, gn_options_to_json(options));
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
