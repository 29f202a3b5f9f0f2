/* slurm.h: what Slurm and other launchers tell a process. */
#ifndef GN_CLUSTER_SLURM_H
#define GN_CLUSTER_SLURM_H

#include <stdint.h>

/* The variable's value if it is a whole number, else `fallback`. */
int64_t gn_launcher_number(const char *variable, int64_t fallback);

/* Until the job's time limit; infinity outside Slurm or without a limit. May run squeue. */
double gn_slurm_seconds_left(void);

#endif
