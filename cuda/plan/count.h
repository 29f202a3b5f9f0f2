/* count.h: which kernels share launches, and how many launches a program takes. The counts are
 * those of each kernel's first variant, and a call of cuDNN is one. */
#ifndef GN_CUDA_PLAN_COUNT_H
#define GN_CUDA_PLAN_COUNT_H

#include "compile/program.h"

gn_bundling gn_cuda_bundling(const gn_target *target, const gn_kernel *kernel);

/* The vector width for which a call of a map wants its kernel. */
int gn_map_call_width(const gn_kernel *kernel, const gn_call *call);

typedef struct {
    int launches;
    int unlisted_maps;
    double conv_flops, tensor_core_flops, tf32_flops; /* each is a part of the one before */
} gn_cuda_counts;

/* `compiled` lists the signatures that have kernels, each between two newlines. NULL means all. */
gn_cuda_counts gn_cuda_count(const gn_target *target, const gn_program *program,
                             const char *compiled);

#endif
