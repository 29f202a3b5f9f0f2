/* ops.h: the kernels of this folder. */
#ifndef GN_CPU_VECTOR_OPS_H
#define GN_CPU_VECTOR_OPS_H

#include "cpu/vector/simd.h"

extern const gn_cpu_op PER_ISA(gn_cpu_map), PER_ISA(gn_cpu_conv), PER_ISA(gn_cpu_matmul),
    PER_ISA(gn_cpu_permute), PER_ISA(gn_cpu_fir), PER_ISA(gn_cpu_filtered), PER_ISA(gn_cpu_reflect),
    PER_ISA(gn_cpu_fold), PER_ISA(gn_cpu_pool), PER_ISA(gn_cpu_unpool), PER_ISA(gn_cpu_warp),
    PER_ISA(gn_cpu_shift), PER_ISA(gn_cpu_random);

#endif
