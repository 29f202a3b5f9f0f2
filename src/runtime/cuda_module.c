#include "runtime/cuda_module.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

/* From the folder of this code: in a build, in an installation, and for the unit tests. */
static const char *const folders[] = {".", "ganglion", "../lib/ganglion", ".."};

/* The library or the program that this code is part of. The loader has no name for the latter. */
static char *own_file(void)
{
    Dl_info symbol;
    struct link_map *object = NULL;
    dladdr1((const void *)folders, &symbol, (void **)&object, RTLD_DL_LINKMAP);
    return realpath(object && *object->l_name ? object->l_name : "/proc/self/exe", NULL);
}

static char *find_file(void)
{
    const char *chosen = getenv("GANGLION_CUDA_MODULE");
    if (chosen && *chosen)
        return gn_strdup(chosen);
    char *self = own_file(), *path = NULL;
    char *home = gn_parent_folder(self ? self : ".");
    for (size_t i = 0; i < GN_COUNT(folders) && !path; i++) {
        path = gn_format("%s/%s/%s", home, folders[i], GN_CUDA_MODULE_FILE);
        if (!gn_path_exists(path)) {
            free(path);
            path = NULL;
        }
    }
    free(home);
    free(self);
    return path ? path : gn_strdup(GN_CUDA_MODULE_FILE); /* for the loader to search */
}

const gn_cuda_module *gn_cuda_module_load(gn_error *err)
{
    char *path = find_file();
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const gn_cuda_module *module = library ? dlsym(library, GN_CUDA_MODULE_SYMBOL) : NULL;
    const char *reason = module ? "" : dlerror();
    if (gn_starts_with(reason, GN_CUDA_MODULE_FILE ": cannot open"))
        gn_error_set(err, GN_EXIT_FAILED, "this build has no CUDA backend");
    else if (!module)
        gn_error_set(err, GN_EXIT_FAILED,
                     "the CUDA backend does not load (%s); cuDNN 9 and NCCL must be on "
                     "LD_LIBRARY_PATH",
                     reason);
    else if (strcmp(module->interface, gn_module_interface) != 0)
        gn_error_set(err, GN_EXIT_FAILED,
                     "%s is from another build (%.32s, and this is %s); build and install the two "
                     "together",
                     path, module->interface, gn_module_interface);
    free(path);
    return gn_failed(err) ? NULL : module;
}
