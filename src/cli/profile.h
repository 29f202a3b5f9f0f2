/* profile.h: where a step's time goes, against what the device can do. For `bench --profile`. */
#ifndef GN_CLI_PROFILE_H
#define GN_CLI_PROFILE_H

#include <jansson.h>

#include "runtime/machine.h"

/* Of the slowest rank, while all work. */
typedef struct {
    double flops_per_second; /* in a large matrix product */
    double bytes_per_second; /* read and written by a plain pass over memory */
} gn_roofline;

/* Takes about a second and the device's one block, so call it before the engine starts.
 * Collective; if any rank fails, all do. */
bool gn_measure_roofline(gn_device *device, gn_roofline *roofline, gn_error *err);

/* Sums up the `steps` steps since gn_machine_start_profile, per step: by phase, by op, and for the
 * costliest kernels. Collective. The caller owns the result. */
json_t *gn_profile_json(const gn_machine *machine, gn_comm *comm, gn_roofline roofline,
                        int64_t steps);
void gn_profile_print(const json_t *profile);

#endif
