/* module.h: what the program finds in the CUDA module. It opens the module with dlopen, so that
 * commands which need no GPU load no CUDA library, and start where there is none. */
#ifndef GN_CUDA_MODULE_H
#define GN_CUDA_MODULE_H

#include "compile/backend.h"

/* The version and a hash of the headers that program and module share: "0.1.0+5c70f30a12bd". Each
 * has its own copy, from cmake/InterfaceHash.cmake. */
extern const char gn_module_interface[];

typedef struct {
    const char *interface; /* first in every version: nothing else is read unless it matches */
    gn_backend backend;

    /* Whether this process sees a GPU; else `err` says why not. Opens no context. */
    bool (*probe)(gn_error *err);

    /* "driver 13.0, CUDA 13.0, cuDNN 9.19.0, NCCL 2.28.9" */
    void (*versions)(char *text, size_t size);
} gn_cuda_module;

#define GN_CUDA_MODULE_FILE "libganglion-cuda.so"
#define GN_CUDA_MODULE_SYMBOL "gn_cuda"

#endif
