/* roll_call.h: who is missing from a stalled job. Private to the watchdog.
 *
 * MPI is stuck by then, and belongs to the main thread anyway, so the ranks answer with small
 * files in a shared folder. A healthy job writes none. */
#ifndef GN_CLUSTER_ROLL_CALL_H
#define GN_CLUSTER_ROLL_CALL_H

#include "cluster/comm.h"

typedef struct gn_roll_call gn_roll_call;

/* Collective. Learns each rank's node, and clears the answers of an earlier job. */
gn_roll_call *gn_roll_call_new(gn_comm *comm, const char *folder);

/* Accepts NULL. */
void gn_roll_call_free(gn_roll_call *roll);

/* An answer stands until it is withdrawn. Repeating either costs nothing. */
void gn_roll_call_answer(gn_roll_call *roll, const char *phase, bool waiting);
void gn_roll_call_withdraw(gn_roll_call *roll);

/* One rank, by preference rank 0, prints who is missing and adds that to log.txt in the folder.
 * The others only give it time to. */
void gn_roll_call_announce(const gn_roll_call *roll, const char *phase, double seconds);

#endif
