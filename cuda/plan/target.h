/* target.h: a GPU as the compiler sees it. Plain C that needs no CUDA library, so that `plan` works
 * on a login node. */
#ifndef GN_CUDA_PLAN_TARGET_H
#define GN_CUDA_PLAN_TARGET_H

#include "compile/target.h"

/* A card of compute capability major.minor, given as 10 major + minor. */
gn_target gn_cuda_target(const char *name, int capability, int64_t memory_bytes,
                         gn_precision precision);

/* The same for a described card in a job of `ranks`: `model` is "h100" or "a100". */
gn_target gn_cuda_described_target(const char *model, gn_precision precision, int ranks);

#endif
