/* `ganglion doctor`: checks a machine or an allocation, and goes on after a failure. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/doctor_report.h"
#include "cli/training.h"
#include "cli/version.h"
#include "cluster/launch.h"
#include "cluster/node.h"
#include "engine/variables.h"
#include "runtime/cuda_module.h"
#include "runtime/device_flags.h"
#include "runtime/trials.h"
#include "runtime/tuner.h"
#include "store/checkpoint.h"
#include "store/overwrite.h"
#include "train/flags.h"
#include "train/parent.h"
#include "train/plan.h"

static const gn_option own_options[] = {
    {"outdir", GN_TEXT, ".", "where runs will go; a file is written there, read and removed",
     .values = "DIR", .aliases = "folder"},
    {"gpus", GN_INT, NULL, "the number of ranks that you expect", 1},
    {"report", GN_TEXT, NULL, "write all findings as JSON, without names or paths",
     .values = "FILE"},
    GN_FORCE_FLAG,
    {0},
};

static const gn_option cfg_option[] = {
    {"cfg", GN_TEXT, NULL, "also check this model's plan and kernels; it brings train's flags",
     .values = "MODEL"},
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
    gn_doctor_report *file; /* or NULL */
    int checks, failures;
} visit;

static void note(const visit *v, const char *verdict, const char *check, const char *text)
{
    gn_info("%-5s %-13s %s", verdict, check, text);
    gn_doctor_report_check(v->file, *check ? check : "rank", *verdict ? verdict : "note", text);
}

/* A row of the table: the finding, or the failure with its cure. Collective; clears `err`. */
static bool report(visit *v, const char *check, gn_text finding, gn_error *err)
{
    bool passed = gn_comm_agree(v->comm, err);
    note(v, passed ? "pass" : "FAIL", check, passed ? finding.s : err->message);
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

static gn_device_spec in_precision(const visit *v, gn_precision precision)
{
    gn_device_spec spec = gn_device_spec_from(v->options, precision);
    spec.precision = precision;
    spec.tf32 = false;
    return spec;
}

/* The table says what was opened, so the device's own lines are left out. */
static gn_device *open_quietly(visit *v, gn_comm *comm, gn_device_spec spec, gn_error *err)
{
    gn_log_set_speaker(false);
    gn_device *device = gn_device_open(comm, spec, err);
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
        note(v, "", "", all[rank].s);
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
    gn_device *device = open_quietly(v, v->comm, in_precision(v, GN_FP32), &err);
    if (report(v, "device", finding, &err))
        list_ranks(v, device);
    if (device)
        gn_doctor_report_set(v->file, "device",
                             json_pack("{ss si sI sI sI}", "name", device->target.name, "variant",
                                       device->target.variant, "memory_bytes",
                                       (json_int_t)device->target.memory_bytes, "driver_bytes",
                                       (json_int_t)device->driver_bytes, "nccl_bytes",
                                       (json_int_t)device->nccl_bytes));
    return device;
}

static void check_all_reduce(visit *v, gn_device *device)
{
    int ranks = v->comm->size;
    if (ranks == 1 && !device->target.gpu) {
        note(v, "skip", "all-reduce", "there is one rank");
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
    gn_device *cpu =
        open_quietly(v, &alone, (gn_device_spec){.kind = GN_DEVICE_CPU, .threads = 1}, &err);
    GN_ASSERT(cpu);

    for (size_t i = 0; i < GN_COUNT(precisions); i++) {
        gn_text check = gn_textf("ops in %s", precisions[i].name);
        bool tf32 = strcmp(precisions[i].name, "tf32") == 0;
        double worst = 0;
        if (!ampere && (tf32 || precisions[i].storage == GN_BF16)) {
            note(v, "skip", check.s, "the card is too old for it");
            continue;
        }
        if (tf32) {
            gn_device_close(device);
            device = open_quietly(v, v->comm, in_precision(v, GN_TF32), &err);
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

/* The kernels are timed whatever the cache holds, and it keeps the times for `train`. */
static bool check_plan(visit *v, gn_setup *setup)
{
    gn_error err = {0};
    gn_parent_preview(v->options, &err);
    if (gn_comm_agree(v->comm, &err) && gn_open_training_data(setup, NULL, false, &err) &&
        gn_setup_recipe(setup, &err)) {
        gn_device_spec spec = setup->spec.device;
        spec.timing = spec.timing == GN_TIMED ? GN_TIMED_AFRESH : GN_UNTIMED;
        setup->device = open_quietly(v, v->comm, spec, &err);
    }
    gn_text finding = {0};
    if (setup->device && gn_setup_plan(setup, v->comm->rank, v->comm->size, NULL, &err)) {
        finding = gn_textf("%s of %s on each rank", gn_bytes_text(gn_rank_bytes(setup)).s,
                           gn_bytes_text(setup->device->budget).s);
        gn_doctor_report_set(v->file, "plan", gn_plan_json(setup));
    }
    return report(v, "plan", finding, &err);
}

static void leave_blank(void *user, gn_trainer *trainer, const gn_bound_phase *phase, int pass)
{
    (void)user, (void)trainer, (void)phase, (void)pass;
}

/* The first step captures every phase, and the second replays what is due. */
static void check_steps(visit *v, const gn_setup *setup)
{
    gn_trainer *trainer = setup->trainer;
    gn_variables_initialize(trainer->engine, trainer->seed);
    double seconds = 0;
    for (int step = 0; step < 2; step++) {
        seconds = -gn_now();
        gn_trainer_step(trainer, (gn_supply){NULL, leave_blank});
        gn_machine_wait(gn_engine_machine(trainer->engine));
        seconds += gn_now();
    }
    int64_t used = setup->device->backend->used_bytes(setup->device->state);
    report(v, "steps",
           gn_textf("2 on blank pictures, the second in %.1f ms, with %s of the GPU in use",
                    1e3 * seconds, gn_bytes_text(used).s),
           &(gn_error){0});
}

static void check_run(visit *v)
{
    gn_error err = {0};
    gn_setup setup = {v->comm, v->options};
    bool planned = check_plan(v, &setup) && setup.device;
    if (planned && !setup.device->target.gpu) {
        note(v, "skip", "kernels", "only a GPU's are checked");
    } else if (planned) {
        gn_engine_start(setup.trainer->engine, &err);
        gn_doctor_report_set(v->file, "tuning", gn_tuner_report(setup.device->tuner));
        if (report(v, "kernels", gn_textf("a sound one was found for each of the plan's"), &err))
            check_steps(v, &setup);
    }
    gn_setup_close(&setup);
}

static bool check_all(visit *v, gn_error *err)
{
    if (!check_launch(v)) /* separate jobs would all take one GPU */
        return gn_fail(err, "the launch is wrong, so nothing else was checked.");
    check_binding(v);
    check_folder(v);
    gn_device *device = check_device(v);
    bool opened = device != NULL;
    if (device)
        check_all_reduce(v, device);
    if (device && device->target.gpu) {
        check_ops(v, device);
    } else {
        note(v, "skip", "ops", "there is no GPU to compare with the CPU");
        gn_device_close(device);
    }
    if (opened && gn_option_present(v->options, "cfg"))
        check_run(v);
    if (v->failures > 0)
        return gn_fail(err, "%d of %d checks failed.", v->failures, v->checks);
    gn_info("\nAll %d checks passed.", v->checks);
    return true;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    visit v = {.comm = comm, .options = options, .file = gn_doctor_report_open(comm, options, err)};
    if (gn_failed(err))
        return false;
    gn_print_version();
    gn_info("%s", "");
    gn_doctor_report_set(v.file, "libraries", gn_library_versions());
    check_all(&v, err);
    gn_doctor_report_set(v.file, "finished", json_true());
    gn_doctor_report_close(v.file, err);
    return !gn_failed(err);
}

/* --cfg brings all of train's flags. Of those that both commands have, ours count. */
static bool declare(gn_options *options, int count, char *const *words, gn_error *err)
{
    static const gn_option less_patient[] = {
        {"watchdog", GN_REAL, "120", "longest wait for other ranks", 0.1, .values = "SECONDS"},
        {0}};
    gn_options_add(options, gn_device_options);
    if (gn_options_peek(count, words, "cfg|" GN_CFG_ALIASES)) {
        gn_declare_training(options, count, words, err);
        gn_options_add(options, own_options);
    } else {
        gn_options_add(options, cfg_option);
    }
    gn_options_add(options, less_patient);
    return !gn_failed(err);
}

const gn_command gn_doctor_command = {
    .name = "doctor",
    .summary = "Check this machine or allocation before GPU hours are spent on it",
    .example = "mpirun --bind-to none -n 8 ganglion doctor --device=cuda --outdir=/scratch/runs",
    .options = own_options,
    .declare = declare,
    .run = run,
};
