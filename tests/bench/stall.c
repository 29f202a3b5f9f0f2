/* How long a checkpoint holds training up, against copying as many bytes to a file.
 *
 *   cmake --build build --target bench_stall
 *   [mpirun -n N] build/bench_stall --cfg=stylegan2 --resolution=1024 --outdir=FOLDER
 *
 * The copy is one write() from memory by one process, without a sync. FOLDER must be new. */
#include <fcntl.h>
#include <hdf5.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "engine/variables.h"
#include "train/flags.h"
#include "train/folder.h"
#include "train/setup.h"

enum { ROUNDS = 9 };

static bool prepare(gn_setup *setup, gn_error *err)
{
    if (!gn_setup_recipe(setup, err))
        return false;
    setup->device = gn_device_open(setup->comm, setup->options, setup->recipe->gpu_precision, err);
    if (!setup->device || !gn_setup_plan(setup, setup->comm->rank, setup->comm->size, NULL, err) ||
        !gn_engine_start(setup->trainer->engine, err))
        return false;
    /* Pages that were never written would be too quick to read. */
    GN_EACH (variable, gn_engine_state(setup->trainer->engine)->variables) {
        float *values = GN_NEW(float, variable->end);
        memset(values, 1, (size_t)variable->end * sizeof *values);
        gn_variable_set(setup->trainer->engine, variable, values);
        free(values);
    }
    return true;
}

/* All that the loop does for a checkpoint, until the last rank is through. */
static double time_checkpoint(gn_setup *setup, gn_folder *folder, int round, gn_error *err)
{
    gn_shares shares;
    json_t *run = gn_options_to_json(setup->options);
    gn_comm_barrier(setup->comm);
    double began = gn_now();
    if (gn_shares_take(setup->trainer->engine, setup->comm, &shares, err))
        gn_folder_save(folder, round, (gn_checkpoint_state){shares.parts, shares.count, run},
                       false);
    gn_shares_free(&shares);
    gn_comm_barrier(setup->comm);
    double seconds = gn_now() - began;
    json_decref(run);
    gn_folder_wait(folder, err);
    return seconds;
}

static double time_copy(const gn_folder *folder, int64_t *size)
{
    char *latest = gn_folder_file(folder, "latest.h5"), *copy = gn_folder_file(folder, "copy");
    size_t length = 0;
    void *bytes = gn_read_file(latest, &length, &(gn_error){0});
    double began = gn_now();
    int fd = open(copy, O_WRONLY | O_CREAT | O_EXCL, 0666);
    GN_ASSERT(bytes && gn_write_at(fd, bytes, length, 0) && close(fd) == 0);
    double seconds = gn_now() - began;
    unlink(copy);
    *size = (int64_t)length;
    free(bytes);
    free(copy);
    free(latest);
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void compare(gn_setup *setup, gn_folder *folder, gn_error *err)
{
    double ratios[ROUNDS] = {0};
    int64_t size = 0;
    for (int round = 0; round < ROUNDS && !gn_failed(err); round++) {
        double stall = time_checkpoint(setup, folder, round, err);
        double copy = setup->comm->rank == 0 && !gn_failed(err) ? time_copy(folder, &size) : 1;
        ratios[round] = stall / copy;
        gn_info("stall %.3f s, copy %.3f s", stall, copy);
    }
    qsort(ratios, ROUNDS, sizeof *ratios, ascending);
    gn_info("%s on %d rank(s): the median stall is %.2f times the copy (%.2f to %.2f)",
            gn_bytes_text(size).s, setup->comm->size, ratios[ROUNDS / 2], ratios[0],
            ratios[ROUNDS - 1]);
}

int main(int argc, char **argv)
{
    H5dont_atexit();
    gn_error err = {0};
    gn_setup setup = {gn_comm_start(), gn_options_new()};
    gn_comm *comm = setup.comm;
    gn_folder *folder = NULL;
    if (gn_declare_training(setup.options, argc - 1, argv + 1, &err) &&
        gn_options_parse(setup.options, argc - 1, argv + 1, &err) &&
        gn_options_check_required(setup.options, &err)) {
        const char *path = gn_option_text(setup.options, "outdir");
        if (!path || gn_path_exists(path))
            gn_fail_usage(&err, "--outdir must name a folder that does not exist yet.");
        if (gn_comm_agree(comm, &err) && prepare(&setup, &err))
            folder = gn_folder_open(comm, path, 1, &err);
    }
    if (folder)
        compare(&setup, folder, &err);
    if (gn_failed(&err))
        gn_log_error(&err);
    gn_folder_close(folder);
    gn_options_free(setup.options);
    gn_setup_close(&setup);
    gn_comm_finish(comm);
    return (int)err.status;
}
