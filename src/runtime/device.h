/* device.h: picks this rank's backend and opens it. */
#ifndef GN_RUNTIME_DEVICE_H
#define GN_RUNTIME_DEVICE_H

#include "base/options.h"
#include "cluster/comm.h"
#include "compile/backend.h"

typedef struct {
    const gn_backend *backend;
    gn_backend_state *state;
    gn_comm *comm;
    struct gn_exchanger *exchanger;
    gn_target target;
    int64_t budget; /* --memory, else what the poorest rank has free, less the reserve */
    char description[192];
} gn_device;

/* --device, --precision, --tf32, --memory, --threads, --cuda-graphs, --overlap. All are transient.
 */
extern const gn_option gn_device_options[];

/* Says which device it took. Without --precision a GPU takes `gpu_precision`. A CPU computes in
 * float32, and says so if asked for less.
 *
 * Collective. If any rank fails, every rank returns NULL with the same message. */
gn_device *gn_device_open(gn_comm *comm, const gn_options *options, gn_precision gpu_precision,
                          gn_error *err);

/* The target and budget that each of `ranks` ranks would have, with no backend: for `plan`.
 * `gpu_model` is "h100" or "a100", and counts with --device=cuda. */
gn_device *gn_device_describe(const gn_options *options, const char *gpu_model, int ranks,
                              gn_precision gpu_precision);

/* Collective. Accepts NULL. */
void gn_device_close(gn_device *device);

#endif
