/* node.h: the processors and memory that Linux grants this process, under cgroups v1 or v2. */
#ifndef GN_CLUSTER_NODE_H
#define GN_CLUSTER_NODE_H

#include <sched.h>

#include "base/text.h"
#include <stdbool.h>

/* The processors that this thread may run on. */
cpu_set_t gn_node_affinity(void);

/* Whether `set` holds the hardware threads of one core, or fewer. */
bool gn_node_is_one_core(const cpu_set_t *set);

/* `root` goes before /proc and /sys; it is "" outside tests. */
double gn_node_cpu_quota(const char *root);   /* in processors; infinity without a quota */
double gn_node_free_memory(const char *root); /* in bytes; the page cache counts as free */

gn_text gn_node_name(void);

/* What shows that this process was given a GPU, such as "SLURM_GPUS_ON_NODE=4"; else empty. It asks
 * no NVIDIA library, since it counts where those fail. */
gn_text gn_node_gpu_sign(void);

#endif
