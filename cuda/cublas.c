/* cuDNN opens cuBLASLt by its bare name, and aborts the process if that fails. A library that is
 * open already answers to that name, wherever it came from. */
#include <cudnn.h>
#include <dlfcn.h>

#include "base/files.h"
#include "base/text.h"
#include "cuda/gpu.h"

static gn_text library_name(void)
{
    return gn_textf("libcublasLt.so.%d", (int)cudnnGetCudartVersion() / 1000);
}

void *gn_cublas_symbol(const char *name)
{
    return dlsym(dlopen(library_name().s, RTLD_LAZY | RTLD_NOLOAD), name);
}

static bool opens(const char *root, const char *folder, const char *name)
{
    if (!root)
        return false;
    char *path = gn_format("%s%s%s", root, folder, name);
    void *library = dlopen(path, RTLD_LAZY);
    free(path);
    return library != NULL;
}

bool gn_cublas_open(gn_error *err)
{
    int major = (int)cudnnGetCudartVersion() / 1000;
    gn_text name = library_name();
    Dl_info cudnn = {0};
    dladdr(dlsym(RTLD_DEFAULT, "cudnnGetVersion"), &cudnn);
    char *beside = cudnn.dli_fname ? gn_parent_folder(cudnn.dli_fname) : NULL;

    /* pip's wheels lie side by side, in one layout for CUDA 12 and another from 13 on. */
    bool open = opens("", "", name.s) || opens(beside, "/", name.s) ||
                opens(beside, "/../../cublas/lib/", name.s) ||
                opens(beside, gn_textf("/../../cu%d/lib/", major).s, name.s) ||
                opens(getenv("CUDA_HOME"), "/lib64/", name.s) ||
                opens(GN_TOOLKIT_LIBRARIES, "/", name.s);
    free(beside);
    return open || gn_fail(err,
                           "cuDNN %zu needs %s, which is neither on LD_LIBRARY_PATH nor beside "
                           "cuDNN or the Toolkit. Load CUDA %d, or install its cuBLAS.",
                           cudnnGetVersion(), name.s, major);
}
