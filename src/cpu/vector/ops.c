#include "cpu/vector/ops.h"

#define ROW(NAME, name, ...) [GN_OP_##NAME] = &PER_ISA(gn_cpu_##name),
const gn_cpu_op *const PER_ISA(gn_cpu_ops)[GN_OP_COUNT] = {GN_CPU_OPS(ROW)};
