/* How long a checkpoint holds training up, against copying as many bytes to a file.
 *
 *   cmake --build build --target bench_stall
 *   [mpirun -n N] build/bench_stall --cfg=stylegan2 --resolution=1024 --outdir=FOLDER
 *
 * The copy is one write() from memory by one process, without a sync. FOLDER must be new. */
#include <fcntl.h>
#include <hdf5.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "engine/variables.h"
#include "rundir/folder.h"
#include "train/flags.h"
#include "train/setup.h"

enum { ROUNDS = 9 };

static bool prepare(gn_setup *setup, gn_error *err)
{
    if (!gn_setup_recipe(setup, err))
        return false;
    setup->device = gn_device_open(setup->comm, setup->spec.device, err);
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

/* On a busy machine only this thread's own time means anything, and only with --threads=1. */
typedef struct {
    double wall, cpu;
} times;

static times since(times began)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (times){gn_now() - began.wall,
                   (double)used.tv_sec + 1e-9 * (double)used.tv_nsec - began.cpu};
}

/* All that the loop does for a checkpoint, until the last rank is through. */
static times time_checkpoint(gn_setup *setup, gn_folder *folder, int round, gn_error *err)
{
    gn_shares shares;
    json_t *run = gn_options_to_json(setup->options);
    gn_comm_barrier(setup->comm);
    times began = since((times){0});
    if (gn_shares_take(setup->trainer->engine, setup->comm, &shares, err))
        gn_folder_save(folder, round, (gn_checkpoint_state){shares.parts, shares.count, run},
                       GN_NO_SNAPSHOT);
    gn_shares_free(&shares);
    gn_comm_barrier(setup->comm);
    times taken = since(began);
    json_decref(run);
    gn_folder_wait(folder, err);
    return taken;
}

static times time_copy(const char *path, const void *bytes, size_t size)
{
    times began = since((times){0});
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    GN_ASSERT(gn_write_at(fd, bytes, size, 0) && close(fd) == 0);
    times taken = since(began);
    unlink(path);
    return taken;
}

static times least(times a, times b)
{
    return (times){fmin(a.wall, b.wall), fmin(a.cpu, b.cpu)};
}

static void compare(gn_setup *setup, gn_folder *folder, gn_error *err)
{
    char *latest = gn_folder_file(folder, "latest.h5"), *path = gn_folder_file(folder, "copy");
    times stall = {INFINITY, INFINITY}, copy = stall;
    void *bytes = NULL;
    size_t size = 0;
    for (int round = 0; round < ROUNDS && gn_comm_agree(setup->comm, err); round++) {
        stall = least(stall, time_checkpoint(setup, folder, round, err));
        if (setup->comm->rank == 0 && !bytes)
            bytes = gn_read_file(latest, &size, err);
        if (bytes)
            copy = least(copy, time_copy(path, bytes, size));
    }
    gn_info("%s on %d rank(s), the best of %d rounds each:", gn_bytes_text((int64_t)size).s,
            setup->comm->size, ROUNDS);
    gn_info("  wall time  stall %.3f s, copy %.3f s, ratio %.2f", stall.wall, copy.wall,
            stall.wall / copy.wall);
    gn_info("  CPU time   stall %.3f s, copy %.3f s, ratio %.2f", stall.cpu, copy.cpu,
            stall.cpu / copy.cpu);
    free(bytes);
    free(path);
    free(latest);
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
            folder = gn_folder_open(comm, path, false, &err);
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
