#include "runtime/cuda_module.h"

#include <dlfcn.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

/* From the program's folder: in a build, in an installation, and for the unit tests. */
static const char *const folders[] = {".", "../lib/ganglion", ".."};

static char *find_file(void)
{
    const char *chosen = getenv("GANGLION_CUDA_MODULE");
    if (chosen && *chosen)
        return gn_strdup(chosen);
    char *program = realpath("/proc/self/exe", NULL), *path = NULL;
    char *home = gn_parent_folder(program ? program : ".");
    for (size_t i = 0; i < GN_COUNT(folders) && !path; i++) {
        path = gn_format("%s/%s/%s", home, folders[i], GN_CUDA_MODULE_FILE);
        if (!gn_path_exists(path)) {
            free(path);
            path = NULL;
        }
    }
    free(home);
    free(program);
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
    else if (strcmp(module->backend.version, GN_VERSION) != 0)
        gn_error_set(err, GN_EXIT_FAILED, "%s is of version %s, and this program of %s", path,
                     module->backend.version, GN_VERSION);
    free(path);
    return gn_failed(err) ? NULL : module;
}
