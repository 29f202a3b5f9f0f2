/* compiler.h: kernels for the maps that the build has none for, as those of a user's own model.
 *
 * NVRTC compiles the source that the build would have, and the result is kept in the user's cache.
 * Without NVRTC, or with GANGLION_NVRTC=0, such maps are interpreted. */
#ifndef GN_CUDA_COMPILER_H
#define GN_CUDA_COMPILER_H

#include "cuda/gpu.h"
#include "cuda/plan/form.h"

/* NULL if it cannot be had; the first such failure is a warning. The GPU owns the result. */
const gn_compiled_map *gn_compile_map(gn_gpu *gpu, const gn_form *form, int width);
void gn_compiler_free(gn_compiler *compiler);

/* driver.c: the two calls that CUDA 12.0's runtime lacks. Both give a CUresult. The code stays
 * loaded as long as the context. */
int gn_driver_load(const void *cubin, const char *name, void **function);
gn_driver_launcher gn_driver_launch;

/* The headers of a map's source, which the build has put into the module. Both end in NULL. */
extern const char *const gn_map_header_names[], *const gn_map_header_texts[];

#endif
