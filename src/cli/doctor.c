/* `ganglion doctor`: checks a machine or an allocation, and goes on after a failure. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/version.h"
#include "cluster/launch.h"
#include "cluster/node.h"
#include "runtime/cuda_module.h"
#include "runtime/device_flags.h"
#include "runtime/trials.h"
#include "store/checkpoint.h"

static const gn_option own_options[] = {
    {"outdir", GN_TEXT, ".", "where runs will go; a file is written there, read and removed",
     .values = "DIR", .aliases = "folder"},
    {"gpus", GN_INT, NULL, "the number of ranks that you expect", 1},
    {0},
};

/* A result passes through a few roundings to 24, 11 or 8 bits, and sums of hundreds of terms. */
static const struct {
    const char *name;
    gn_dtype storage;
    double tolerance;
} precisions[] = {{"fp32", GN_F32, 2e-5},
                  {"fp16", GN_F16, 4e-3},
                  {"bf16", GN_BF16, 3e-2},
                  {"tf32", GN_F32, 4e-3}};

typedef struct {
    gn_comm *comm;
    gn_options *options;
    int checks, failures;
} visit;

static void note(const char *verdict, const char *check, const char *text)
{
    gn_info("%-5s %-13s %s", verdict, check, text);
}

/* A row of the table: the finding, or the failure with its cure. Collective; clears `err`. */
static bool report(visit *v, const char *check, gn_text finding, gn_error *err)
{
    bool passed = gn_comm_agree(v->comm, err);
    note(passed ? "pass" : "FAIL", check, passed ? finding.s : err->message);
    v->checks++;
    v->failures += !passed;
    *err = (gn_error){0};
    return passed;
}

static gn_text counted(int count, const char *thing)
{
    return gn_textf("%d %s%s", count, thing, count == 1 ? "" : "s");
}

static bool check_launch(visit *v)
{
    gn_error err = {0};
    gn_launch_check(v->comm, (int)gn_option_int(v->options, "gpus"), &err);
    return report(
        v, "launch",
        gn_textf("%s on %s", counted(v->comm->size, "rank").s, counted(v->comm->nodes, "node").s),
        &err);
}

static void check_binding(visit *v)
{
    gn_error err = {0};
    bool cores_idle = v->comm->local_size < sysconf(_SC_NPROCESSORS_ONLN);
    if (gn_launch_is_pinned() && cores_idle)
        gn_error_set(&err, GN_EXIT_FAILED,
                     "rank %d is pinned to one core, which starves its loader. Launch with mpirun "
                     "--bind-to none, or srun --cpus-per-task=N.",
                     v->comm->rank);
    gn_text cores = counted(gn_launch_cores(v->comm), "core");
    report(v, "CPU binding", gn_textf("at least %s for each rank", cores.s), &err);
}

/* The table says what was opened, so the device's own lines are left out. */
static gn_device *open_quietly(visit *v, gn_comm *comm, const char *precision, gn_error *err)
{
    gn_option_set(v->options, "precision", precision, err);
    gn_log_set_speaker(false);
    gn_device *device = gn_device_open(comm, gn_device_spec_from(v->options, GN_FP32), err);
    gn_log_set_speaker(v->comm->rank == 0);
    return device;
}

static void list_ranks(const visit *v, const gn_device *device)
{
    char host[64] = {0};
    gethostname(host, sizeof host - 1);
    cpu_set_t affinity = gn_node_affinity();
    gn_text mine = gn_textf("rank %d on %s, %s: %s", v->comm->rank, host,
                            counted(CPU_COUNT(&affinity), "processor").s, device->description);
    gn_text *all = GN_NEW(gn_text, v->comm->size);
    gn_comm_gather(v->comm, &mine, sizeof mine, all);
    for (int rank = 0; rank < v->comm->size; rank++)
        note("", "", all[rank].s);
    free(all);
}

static gn_device *check_device(visit *v)
{
    gn_error err = {0}, why = {0};
    gn_text finding = gn_textf("the CPU, as asked");
    if (!gn_option_is(v->options, "device", "cpu")) {
        const gn_cuda_module *module = gn_cuda_module_load(&why);
        if (module && module->probe(&why))
            module->versions(finding.s, sizeof finding.s);
        if (!gn_comm_agree(v->comm, &why))
            finding = gn_textf("the CPU, as %s", why.message);
    }
    gn_device *device = open_quietly(v, v->comm, "fp32", &err);
    if (report(v, "device", finding, &err))
        list_ranks(v, device);
    return device;
}

static void check_all_reduce(visit *v, gn_device *device)
{
    int ranks = v->comm->size;
    if (ranks == 1 && !device->target.gpu) {
        note("skip", "all-reduce", "there is one rank");
        return;
    }
    gn_error err = {0};
    int64_t bytes = ranks == 1 ? 1 << 20 : 64 << 20;
    double seconds = 1;
    gn_try_all_reduce(device, bytes, &seconds, &err);
    double rate = 1e-9 * (double)bytes / seconds * 2 * (ranks - 1) / ranks;
    report(v, "all-reduce",
           ranks == 1 ? gn_textf("NCCL starts; one rank says nothing of the links")
                      : gn_textf("%s in %.1f ms: a bus bandwidth of %.2f GB/s",
                                 gn_bytes_text(bytes).s, 1e3 * seconds, rate),
           &err);
}

/* Closes `device`, since TF32 is chosen when a device is opened. */
static void check_ops(visit *v, gn_device *device)
{
    gn_error err = {0};
    gn_comm alone = GN_COMM_ALONE;
    bool ampere = device->target.variant >= 80;
    gn_option_set(v->options, "threads", "1", &err);
    gn_option_set(v->options, "device", "cpu", &err);
    gn_device *cpu = open_quietly(v, &alone, "fp32", &err);
    gn_option_set(v->options, "device", "cuda", &err);
    GN_ASSERT(cpu);

    for (size_t i = 0; i < GN_COUNT(precisions); i++) {
        gn_text check = gn_textf("ops in %s", precisions[i].name);
        bool tf32 = strcmp(precisions[i].name, "tf32") == 0;
        double worst = 0;
        if (!ampere && (tf32 || precisions[i].storage == GN_BF16)) {
            note("skip", check.s, "the card is too old for it");
            continue;
        }
        if (tf32) {
            gn_device_close(device);
            device = open_quietly(v, v->comm, "tf32", &err);
        }
        if (device)
            gn_try_ops(device, cpu, precisions[i].storage, precisions[i].tolerance, &worst, &err);
        report(v, check.s, gn_textf("within %.1e of the CPU, and repeatable", worst), &err);
    }
    gn_device_close(cpu);
    gn_device_close(device);
}

/* Each rank writes its part of a checkpoint, and reads its neighbour's. */
static void write_and_read(gn_comm *comm, const char *path, int64_t count, gn_error *err)
{
    float *values = GN_NEW(float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i + comm->rank);
    json_t *run = json_object();
    gn_checkpoint_part part = {
        "values", {1, {count * comm->size}}, count * comm->rank, count * (comm->rank + 1), values};
    gn_checkpoint *file = gn_checkpoint_save(comm, path, (gn_checkpoint_state){&part, 1, run}, err)
                              ? gn_checkpoint_open(comm, path, err)
                              : NULL;
    int other = (comm->rank + 1) % comm->size;
    if (file)
        gn_checkpoint_read(file, gn_checkpoint_at(file, 0), count * other, count * (other + 1),
                           values, err);
    for (int64_t i = 0; i < count && !gn_failed(err); i++)
        if (values[i] != (float)(i + other))
            gn_error_set(err, GN_EXIT_FAILED,
                         "rank %d does not read what rank %d wrote. Choose a folder that all "
                         "nodes share.",
                         comm->rank, other);
    gn_checkpoint_close(file);
    json_decref(run);
    free(values);
}

static void check_folder(visit *v)
{
    enum { FLOATS_EACH = 1 << 20 };
    gn_error err = {0};
    const char *folder = gn_option_text(v->options, "outdir");
    int process = (int)getpid();
    gn_comm_broadcast(v->comm, &process, sizeof process, 0);
    char *path = gn_format("%s/doctor-%d.h5", folder, process);
    if (v->comm->rank == 0)
        gn_make_folder(folder, &err);
    double begun = gn_now();
    if (gn_comm_agree(v->comm, &err))
        write_and_read(v->comm, path, FLOATS_EACH, &err);
    if (!gn_comm_agree(v->comm, &err))
        gn_error_prefix(&err, "--outdir must be writable, and the same folder on every node");
    int64_t bytes = (int64_t)sizeof(float) * FLOATS_EACH * v->comm->size;
    report(v, "files",
           gn_textf("%s written, synced and read back in %.2f s, in %s", gn_bytes_text(bytes).s,
                    gn_now() - begun, folder),
           &err);
    if (v->comm->rank == 0)
        unlink(path);
    free(path);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    visit v = {comm, options};
    gn_print_version();
    gn_info("%s", "");
    if (!check_launch(&v)) /* separate jobs would all take one GPU */
        return gn_fail(err, "the launch is wrong, so nothing else was checked.");
    check_binding(&v);
    check_folder(&v);
    gn_device *device = check_device(&v);
    if (device)
        check_all_reduce(&v, device);
    if (device && device->target.gpu) {
        check_ops(&v, device);
    } else {
        note("skip", "ops", "there is no GPU to compare with the CPU");
        gn_device_close(device);
    }
    if (v.failures > 0)
        return gn_fail(err, "%d of %d checks failed.", v.failures, v.checks);
    gn_info("\nAll %d checks passed.", v.checks);
    return true;
}

static bool declare(gn_options *options, int count, char *const *words, gn_error *err)
{
    (void)count, (void)words, (void)err;
    static const gn_option less_patient[] = {
        {"watchdog", GN_REAL, "120", "longest wait for other ranks", 0.1, .values = "SECONDS"},
        {0}};
    gn_options_add(options, gn_device_options);
    gn_options_add(options, less_patient);
    return true;
}

const gn_command gn_doctor_command = {
    .name = "doctor",
    .summary = "Check this machine or allocation before GPU hours are spent on it",
    .example = "mpirun --bind-to none -n 8 ganglion doctor --device=cuda --outdir=/scratch/runs",
    .options = own_options,
    .declare = declare,
    .run = run,
};
