/* The settings, the report, and which of the pretended GPUs a thread may use. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <sstream>

#include "rig.h"

namespace rig
{
namespace
{

const Card h100 = {"H100 on the host", 90, 132, 232448, 50 << 20};
const Card a100 = {"A100 on the host", 80, 108, 166912, 40 << 20};

thread_local int current_device = -1;
std::set<int> contexts; /* by the GPU's number on the node */

std::string setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value ? value : fallback;
}

std::vector<int> visible_gpus()
{
    std::vector<int> gpus;
    std::istringstream list(setting("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"));
    int gpu;
    for (char comma; list >> gpu && gpu >= 0 && gpu < settings().gpus; list >> comma)
        gpus.push_back(gpu);
    return gpus;
}

void write_report()
{
    std::ofstream file(settings().report + "." + setting("OMPI_COMM_WORLD_RANK", "0"));
    file << "{\n";
    for (const auto &[name, count] : counts)
        file << '"' << name << "\": " << count << ",\n";
    file << "\"contexts\": [";
    for (int gpu : contexts)
        file << (gpu == *contexts.begin() ? "" : ", ") << gpu;
    file << "]}\n";
}

} // namespace

std::map<std::string, long> &counts = *new std::map<std::string, long>; /* outlives main */

const Settings &settings()
{
    static const Settings *const read = [] {
        auto *s = new Settings{setting("RIG_CARD", "h100") == "a100" ? a100 : h100,
                               std::stoi(setting("RIG_GPUS", "8")),
                               std::stoul(setting("RIG_MEMORY_MIB", "80896")) << 20,
                               setting("RIG_ORDER", "forward") == "reverse",
                               setting("RIG_DRY", "0") == "1",
                               setting("RIG_TRIALS", "1") == "1",
                               std::stoi(setting("RIG_TIMES", "0")),
                               setting("RIG_FAULT", ""),
                               setting("RIG_REPORT", "")};
        if (!s->report.empty())
            atexit(write_report);
        return s;
    }();
    return *read;
}

void broken(const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "rig: %s\n", text);
    _exit(70);
}

void need_device(const char *call)
{
    if (current_device < 0)
        broken("%s before this thread set its device: that opens a context on GPU 0", call);
}

} // namespace rig

using namespace rig;

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = settings().fault == "old-driver" ? 11040 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    if (settings().fault == "old-driver")
        return cudaErrorInsufficientDriver;
    *count = (int)visible_gpus().size();
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *card, int device)
{
    if ((size_t)device >= visible_gpus().size())
        return cudaErrorInvalidDevice;
    *card = {};
    strcpy(card->name, settings().card.name);
    card->uuid.bytes[0] = (char)visible_gpus()[device];
    card->major = settings().card.capability / 10;
    card->minor = settings().card.capability % 10;
    card->totalGlobalMem = settings().memory;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    if ((size_t)device >= visible_gpus().size())
        return cudaErrorInvalidDevice;
    current_device = device;
    contexts.insert(visible_gpus()[device]);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, const void *)
{
    need_device(__func__);
    return cudaSuccess;
}

cudaError_t cudaGetLastError()
{
    return cudaSuccess; /* what would fail on a card has ended the process here */
}

const char *cudaGetErrorString(cudaError_t status)
{
    return status == cudaErrorMemoryAllocation ? "out of memory" : "an error of the rig";
}
