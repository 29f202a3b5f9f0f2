/* Kernels that NVRTC made are a GPU's machine code, so the rig can check and count but not run
 * them. */
#include <elf.h>
#include <string.h>

#include "rig.h"

extern "C" {
#include "cuda/compiler.h"

decltype(gn_driver_load) __wrap_gn_driver_load;
decltype(gn_driver_launch) __wrap_gn_driver_launch;
}

using namespace rig;

int __wrap_gn_driver_load(const void *cubin, const char *name, void **function)
{
    need_device(__func__);
    need_no_capture(__func__);
    const auto *header = (const Elf64_Ehdr *)cubin;
    std::string section = std::string(".text.") + name;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_CUDA ||
        !memmem(cubin, header->e_shoff, section.c_str(), section.size() + 1))
        broken("a module that is no cubin with the kernel %s", name);
    counts["maps_compiled_at_start"]++;
    *function = &counts;
    return 0;
}

int __wrap_gn_driver_launch(void *, cudaStream_t stream, int blocks, int threads, void *)
{
    if (!settings().dry || blocks < 1 || threads % GN_WARP)
        broken("a launch of NVRTC's code that is not dry, or has a wrong size");
    enqueue(stream, [] { return ++counts["launches"] > 0; });
    return 0;
}
