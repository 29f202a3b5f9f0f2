#include "cpu/vector/ops.h"

const gn_cpu_op *const PER_ISA(gn_cpu_ops)[GN_OP_COUNT] = {
    [GN_OP_MAP] = &PER_ISA(gn_cpu_map),
    [GN_OP_CONV] = &PER_ISA(gn_cpu_conv),
    [GN_OP_CONV_DX] = &PER_ISA(gn_cpu_conv),
    [GN_OP_CONV_DW] = &PER_ISA(gn_cpu_conv),
    [GN_OP_MATMUL] = &PER_ISA(gn_cpu_matmul),
    [GN_OP_PERMUTE] = &PER_ISA(gn_cpu_permute),
    [GN_OP_FIR] = &PER_ISA(gn_cpu_fir),
    [GN_OP_FILTERED_ACT] = &PER_ISA(gn_cpu_filtered),
    [GN_OP_FILTERED_MASK] = &PER_ISA(gn_cpu_filtered),
    [GN_OP_REFLECT] = &PER_ISA(gn_cpu_reflect),
    [GN_OP_FOLD] = &PER_ISA(gn_cpu_fold),
    [GN_OP_POOL] = &PER_ISA(gn_cpu_pool),
    [GN_OP_UNPOOL] = &PER_ISA(gn_cpu_unpool),
    [GN_OP_WARP] = &PER_ISA(gn_cpu_warp),
    [GN_OP_UNWARP] = &PER_ISA(gn_cpu_warp),
    [GN_OP_SHIFT] = &PER_ISA(gn_cpu_shift),
    [GN_OP_RANDOM] = &PER_ISA(gn_cpu_random),
};
