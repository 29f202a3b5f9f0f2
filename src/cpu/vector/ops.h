/* ops.h: the kernels of this folder. */
#ifndef GN_CPU_VECTOR_OPS_H
#define GN_CPU_VECTOR_OPS_H

#include "cpu/vector/simd.h"

/* The CPU packs no weights, and cluster/ has the collectives. */
#define GN_CPU_OPS(X) X(MAP, map, ) GN_PLANNED_OPS(X) GN_PLAIN_OPS(X)

#define GN_DECLARE_CPU_OP(NAME, name, ...) extern const gn_cpu_op PER_ISA(gn_cpu_##name);
GN_CPU_OPS(GN_DECLARE_CPU_OP)

#endif
