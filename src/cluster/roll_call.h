/* roll_call.h: who is missing from a stalled job. Private to the watchdog.
 *
 * MPI is stuck by then, and belongs to the main thread anyway, so the ranks answer with small
 * files in a shared folder. A healthy job writes none. */
#ifndef GN_CLUSTER_ROLL_CALL_H
#define GN_CLUSTER_ROLL_CALL_H

#include "base/text.h"
#include "cluster/comm.h"

typedef struct gn_roll_call gn_roll_call;

typedef struct {
    gn_text phase;
    const char *advice; /* or NULL */
    double seconds;
} gn_stall;

/* Collective. Learns each rank's node. A run's folder is cleared of an earlier job's answers; any
 * other may serve several jobs at once. */
gn_roll_call *gn_roll_call_new(gn_comm *comm, const char *folder, bool of_run);

/* Accepts NULL. */
void gn_roll_call_free(gn_roll_call *roll);

/* An answer stands until it is withdrawn. Repeating either costs nothing. */
void gn_roll_call_answer(gn_roll_call *roll, const char *phase, bool waiting);
void gn_roll_call_withdraw(gn_roll_call *roll);

/* Removes the answers of all ranks, which tells those that gave one to go on waiting. */
void gn_roll_call_dismiss(gn_roll_call *roll);
bool gn_roll_call_is_dismissed(const gn_roll_call *roll);

/* One rank, by preference rank 0, prints who is missing, and adds that to a run's log.txt. The
 * others only give it time to. */
void gn_roll_call_announce(gn_roll_call *roll, const gn_stall *stall);

#endif
