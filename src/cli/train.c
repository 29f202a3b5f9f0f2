#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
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

/* Only packing tells whether pictures are sound and what they are, so a dry run packs too, into a
 * temporary folder. The file is unlinked as soon as it is open. */
static bool try_data(gn_run *run, const char *packed, gn_error *err)
{
    gn_comm *comm = run->setup.comm;
    const char *parent = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/ganglion-XXXXXX", parent && *parent ? parent : "/tmp");
    bool made = comm->rank == 0 && mkdtemp(folder);
    if (comm->rank == 0 && !made)
        gn_fail(err, "cannot make %s: %s. Set TMPDIR to a folder with room for the data.", folder,
                strerror(errno));
    gn_comm_broadcast(comm, folder, sizeof folder, 0);
    if (gn_comm_agree(comm, err) && !gn_is_folder(folder) &&
        !gn_dataset_is_hdf5(gn_option_text(run->setup.options, "data")))
        gn_fail(err,
                "rank %d cannot see %s, where this dry run would pack. Set TMPDIR to a folder that "
                "all nodes share, or "
                "leave out the launcher and give --gpus=%d.",
                comm->rank, folder, comm->size);
    char *trial = gn_format("%s/data.h5", folder);
    if (gn_comm_agree(comm, err))
        gn_open_training_data(&run->setup, packed, trial, continues(run), err);
    if (made) {
        unlink(trial);
        rmdir(folder);
    }
    free(trial);
    return !gn_failed(err);
}

static bool open_data(gn_run *run, gn_error *err)
{
    if (!gn_option_present(run->setup.options, "data"))
        return gn_fail_usage(err, "--data is required: a packed data set, or a folder of images.");
    char *packed = gn_folder_file(run->folder, "data.h5");
    bool opened = gn_option_on(run->setup.options, "dry-run")
                      ? try_data(run, packed, err)
                      : gn_open_training_data(&run->setup, packed, NULL, continues(run), err);
    free(packed);
    return opened;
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
