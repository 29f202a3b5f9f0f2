/* launch.h: how this job was started, and what each rank may take of its node. All collective. */
#ifndef GN_CLUSTER_LAUNCH_H
#define GN_CLUSTER_LAUNCH_H

#include "cluster/comm.h"

/* Refuses tasks that were started together and yet run as separate one-rank jobs, and a `gpus`
 * (0: not given) other than the rank count. Warns of ranks pinned to one core. Each message gives
 * the right command. */
bool gn_launch_check(gn_comm *comm, int gpus, gn_error *err);

/* Whether this rank is bound to one core, of a node that has more. Not collective. */
bool gn_launch_is_pinned(void);

/* The cores that the poorest rank has to itself, going by affinity masks and the cgroup's quota;
 * at least 1. */
int gn_launch_cores(gn_comm *comm);

/* The poorest rank's share of its node's free memory, within the cgroup's limit, in bytes. */
int64_t gn_launch_memory(gn_comm *comm);

/* This rank as a job of its own, which still takes its own GPU and its share of the node. Opening a
 * device on it is collective over `comm`, which it borrows from; nothing after that is. */
gn_comm gn_comm_apart(const gn_comm *comm);

#endif
