/* watchdog.h: a thread that ends a stalled job, since MPI and NCCL wait for ever.
 *
 * A rank is stalled when one wait for other ranks outlasts the limit, or when its main thread
 * sleeps that long. Computing is never a stall, however slow. The stalled ranks leave notes in a
 * shared folder; one of them reads these, says who is missing, and all exit with status 1.
 *
 * In a run the ranks go in step, so one that keeps the others waiting is at fault. Elsewhere one
 * may have far more to do, such as listing an archive, and the others wait as long as it computes.
 *
 * There is one watchdog per process. Only the main thread calls these; without a running
 * watchdog they do no harm. */
#ifndef GN_CLUSTER_WATCHDOG_H
#define GN_CLUSTER_WATCHDOG_H

#include "cluster/comm.h"

enum { GN_WATCHDOG_SECONDS = 600 }; /* unless the user says otherwise */

/* Both are collective, and replace a running watchdog. `folder` is the same on all ranks. A run's
 * exists, and its log gets the message too. */
void gn_watchdog_start_patient(gn_comm *comm, double seconds, const char *folder);
void gn_watchdog_start(gn_comm *comm, double seconds, const char *run_folder);
void gn_watchdog_stop(void);

/* Names what this rank does from now on: "d_main", "loading data", "checkpoint". Copies it. */
void gn_watchdog_phase(const char *name);

/* Put these around whatever waits for other ranks or for a device; cluster/comm.h has them. */
void gn_watchdog_wait_begin(void);
void gn_watchdog_wait_end(void);

/* A wait with a name of its own, and with cures that the message of a stall then gives. Both texts
 * are literals. The end returns to the phase before. */
void gn_watchdog_errand_begin(const char *name, const char *advice);
void gn_watchdog_errand_end(void);

#define GN_WATCHED(call) (gn_watchdog_wait_begin(), (void)(call), gn_watchdog_wait_end())

#endif
