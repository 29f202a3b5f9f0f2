/* cpu.h: the CPU backend. It computes in float32, and repeats its bits at a given thread count. */
#ifndef GN_CPU_CPU_H
#define GN_CPU_CPU_H

#include "compile/backend.h"

extern const gn_backend gn_cpu_backend;

/* This machine's CPU with `threads` threads, at the widest vectors that it has and that
 * $GANGLION_CPU_ISA (avx512, avx2 or baseline) allows. Opens nothing. */
gn_target gn_cpu_target(int threads);

#endif
