/* device.h: picks this rank's backend and opens it. */
#ifndef GN_RUNTIME_DEVICE_H
#define GN_RUNTIME_DEVICE_H

#include "cluster/comm.h"
#include "compile/backend.h"
#include "compile/program.h"

/* AUTO takes the GPUs, and the CPU only in a job that was given none. */
typedef enum { GN_DEVICE_AUTO, GN_DEVICE_CUDA, GN_DEVICE_CPU } gn_device_kind;

/* Whether a GPU's kernels are chosen by timing, and whether cached times will do. */
typedef enum { GN_UNTIMED, GN_TIMED, GN_TIMED_AFRESH } gn_timing;
typedef struct gn_tuner gn_tuner;

/* What is asked for. Zero is the default of every field. */
typedef struct {
    gn_device_kind kind;
    gn_precision precision; /* on a GPU */
    bool precision_chosen;  /* by the user: only then does a CPU round likewise */
    bool tf32;              /* in the float32 layers of a 16-bit precision too */
    bool tf32_chosen;       /* by the user: only then does it apply to GN_FP32 */
    int64_t memory_bytes;   /* most that a rank may take; by default what is free */
    int threads;            /* by default the rank's share of its node */
    bool no_graphs, no_overlap;
    gn_timing timing;
    double stall_seconds; /* longest wait for a GPU; by default the watchdog's */
} gn_device_spec;

typedef struct {
    const gn_backend *backend;
    gn_backend_state *state;
    gn_comm *comm;
    struct gn_exchanger *exchanger;
    gn_tuner *tuner; /* NULL on a CPU */
    gn_target target;
    int64_t budget; /* as asked, else what the poorest rank has free, less the reserve */
    int64_t driver_bytes, nccl_bytes; /* measured on this rank's GPU when it was opened */
    char description[192];
} gn_device;

/* Says which device it took.
 *
 * Collective. If any rank fails, every rank returns NULL with the same message. */
gn_device *gn_device_open(gn_comm *comm, gn_device_spec spec, gn_error *err);

/* The target and budget that each of `ranks` ranks would have, with no backend: for `plan`.
 * `gpu_model` is "h100" or "a100", and counts with GN_DEVICE_CUDA. */
gn_device *gn_device_describe(gn_device_spec spec, const char *gpu_model, int ranks);

/* What a program takes on the device, by exact counts. */
typedef struct {
    int launches;
    int interpreted_maps, maps_compiled_at_start; /* on a GPU; both -1 in a build without CUDA */
    double conv_flops, tensor_core_flops, tf32_flops;
} gn_work;

gn_work gn_device_work(const gn_device *device, const gn_program *program);

/* Called after each step, it keeps two at most in a GPU's queue: enough to leave no gap, and a
 * request to stop does not wait for dozens. */
void gn_device_pace(const gn_device *device);

/* Collective. Accepts NULL. */
void gn_device_close(gn_device *device);

#endif
