/* derived.h: the kernels that a trial makes from the one that it checks. */
#ifndef GN_CUDA_DERIVED_H
#define GN_CUDA_DERIVED_H

#include "compile/target.h"

/* The adjoint in input 0, of a linear kernel on real numbers. False for any other. A shift's also
 * needs other moves. */
bool gn_kernel_adjoint(const gn_target *target, const gn_kernel *kernel, gn_kernel *adjoint);

/* Cuts a filtered op to one sample, or else to half its channels. False if neither can be done. */
bool gn_kernel_shrink(gn_kernel *kernel);

#endif
