#include "runtime/cuda_module.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "cuda/plan/emit.h"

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

static char *find_file(const char *name)
{
    char *self = own_file(), *path = NULL;
    char *home = gn_parent_folder(self ? self : ".");
    for (size_t i = 0; i < GN_COUNT(folders) && !path; i++) {
        path = gn_format("%s/%s/%s", home, folders[i], name);
        if (!gn_path_exists(path)) {
            free(path);
            path = NULL;
        }
    }
    free(home);
    free(self);
    return path ? path : gn_strdup(name); /* for the loader to search */
}

/* The file's first line is NVRTC's path. */
gn_map_list gn_cuda_module_maps(void)
{
    size_t size = 0;
    char *path = find_file("ganglion-cuda-maps.txt");
    gn_map_list list = {gn_read_file(path, &size, &(gn_error){0})};
    free(path);
    if (!list.signatures)
        return list;
    char *nvrtc = gn_format("%.*s", (int)strcspn(list.signatures, "\n"), list.signatures);
    list.can_compile = gn_nvrtc_wanted() && gn_path_exists(nvrtc);
    free(nvrtc);
    return list;
}

const gn_cuda_module *gn_cuda_module_load(gn_error *err)
{
    const char *chosen = getenv("GANGLION_CUDA_MODULE");
    char *path = chosen && *chosen ? gn_strdup(chosen) : find_file(GN_CUDA_MODULE_FILE);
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
