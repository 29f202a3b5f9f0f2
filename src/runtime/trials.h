/* trials.h: short proofs that a device and the links between ranks work, for `ganglion doctor`.
 * The device must have no machine meanwhile. */
#ifndef GN_RUNTIME_TRIALS_H
#define GN_RUNTIME_TRIALS_H

#include "runtime/device.h"

/* Runs every op and its gradients on `device`, twice, with activations stored as `storage`. The
 * runs must agree in every bit, and with `cpu` to within `tolerance`, as a share of each result's
 * norm. `worst` receives the largest such difference on any rank. Collective. */
bool gn_try_ops(gn_device *device, gn_device *cpu, gn_dtype storage, double tolerance,
                double *worst, gn_error *err);

/* Checks an all-reduce of `bytes`, and times it. Collective. */
bool gn_try_all_reduce(gn_device *device, int64_t bytes, double *seconds, gn_error *err);

#endif
