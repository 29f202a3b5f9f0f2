/* emit.h: writes the CUDA source of a map's kernel. */
#ifndef GN_CUDA_PLAN_EMIT_H
#define GN_CUDA_PLAN_EMIT_H

#include <stdio.h>

#include "cuda/plan/form.h"

/* The kernel map_<number>, which serves every map with this one's signature at `width`. */
void gn_emit_map(FILE *out, int number, const gn_form *form, int width);

/* Whether maps may be compiled at the start. GANGLION_NVRTC=0 forbids it. */
bool gn_nvrtc_wanted(void);

#endif
