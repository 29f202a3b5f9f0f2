/* cuda_module.h: finds the CUDA backend, which is a module of its own. */
#ifndef GN_RUNTIME_CUDA_MODULE_H
#define GN_RUNTIME_CUDA_MODULE_H

#include "cuda/module.h"

/* Opens $GANGLION_CUDA_MODULE, or else the module that was built or installed with this code,
 * or else one on LD_LIBRARY_PATH. It stays loaded. NULL, with the reason, if there is none that
 * works. */
const gn_cuda_module *gn_cuda_module_load(gn_error *err);

/* The maps that the module has kernels for. It can be read where the module would not load. */
typedef struct {
    char *signatures; /* each between two newlines; NULL without a module. The caller frees it */
    bool can_compile; /* others at the start, as the build's NVRTC is here and not turned off */
} gn_map_list;

gn_map_list gn_cuda_module_maps(void);

#endif
