/* cuda_module.h: finds the CUDA backend, which is a module of its own. */
#ifndef GN_RUNTIME_CUDA_MODULE_H
#define GN_RUNTIME_CUDA_MODULE_H

#include "cuda/module.h"

/* Opens $GANGLION_CUDA_MODULE, or else the module that was built or installed with this code,
 * or else one on LD_LIBRARY_PATH. It stays loaded. NULL, with the reason, if there is none that
 * works. */
const gn_cuda_module *gn_cuda_module_load(gn_error *err);

#endif
