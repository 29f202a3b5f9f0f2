#include "cuda/compiler.h"

#include <dlfcn.h>
#include <string.h>

#include "base/cache.h"
#include "base/files.h"
#include "cuda/plan/emit.h"

/* From nvrtc.h, which a build need not have. Each gives 0 for success. */
typedef struct {
    int (*create)(void **program, const char *source, const char *name, int headers,
                  const char *const *texts, const char *const *names);
    int (*compile)(void *program, int count, const char *const *options);
    int (*log_size)(void *program, size_t *size), (*log)(void *program, char *log);
    int (*cubin_size)(void *program, size_t *size), (*cubin)(void *program, char *cubin);
    int (*destroy)(void **program);
} nvrtc_calls;

struct gn_compiler {
    nvrtc_calls nvrtc;
    uint64_t key; /* of all but the map that a kernel depends on */
    gn_text architecture;
    int headers;
    GN_LIST(gn_compiled_map *) maps;
    bool failed;
};

static uint64_t with_text(uint64_t hash, const char *text)
{
    return gn_hash_bytes(hash, text, strlen(text) + 1);
}

static bool open_nvrtc(nvrtc_calls *calls, gn_error *err)
{
    gn_text name = gn_textf("libnvrtc.so.%d", CUDART_VERSION / 1000);
    void *library = dlopen(name.s, RTLD_LAZY);
    if (!library && !(library = dlopen(GN_NVRTC_LIBRARY, RTLD_LAZY)))
        return gn_fail(err, "%s is not on LD_LIBRARY_PATH", name.s);
    *calls = __extension__(nvrtc_calls){.create = dlsym(library, "nvrtcCreateProgram"),
                                        .compile = dlsym(library, "nvrtcCompileProgram"),
                                        .log_size = dlsym(library, "nvrtcGetProgramLogSize"),
                                        .log = dlsym(library, "nvrtcGetProgramLog"),
                                        .cubin_size = dlsym(library, "nvrtcGetCUBINSize"),
                                        .cubin = dlsym(library, "nvrtcGetCUBIN"),
                                        .destroy = dlsym(library, "nvrtcDestroyProgram")};
    return calls->cubin || gn_fail(err, "%s is too old", name.s);
}

static gn_compiler *compiler_new(const gn_gpu *gpu)
{
    struct cudaDeviceProp card;
    GN_CUDA(gpu, cudaGetDeviceProperties(&card, gpu->device));
    gn_compiler *c = GN_NEW(gn_compiler, 1);
    c->architecture = gn_textf("--gpu-architecture=sm_%d%d", card.major, card.minor);
    c->key = with_text(CUDART_VERSION, c->architecture.s);
    for (; gn_map_header_names[c->headers]; c->headers++)
        c->key = with_text(c->key, gn_map_header_texts[c->headers]);
    c->failed = !gn_nvrtc_wanted();
    return c;
}

void gn_compiler_free(gn_compiler *compiler)
{
    if (!compiler)
        return;
    GN_EACH (map, compiler->maps) {
        free((char *)(*map)->signature);
        free(*map);
    }
    free(compiler->maps.at);
    free(compiler);
}

static char *source_of(const gn_form *form, int width)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    GN_ASSERT(out);
    fputs("#include \"cuda/kernels/nvrtc.cuh\"\n#include \"cuda/kernels/map.cuh\"\nextern \"C\" ",
          out);
    gn_emit_map(out, 0, form, width);
    fclose(out);
    return text;
}

static char *compile(gn_compiler *c, const char *source, size_t *size, gn_error *err)
{
    const nvrtc_calls *nvrtc = &c->nvrtc;
    const char *options[] = {c->architecture.s, "--std=c++17",
                             "--device-as-default-execution-space"};
    void *program = NULL;
    if (!nvrtc->cubin && !open_nvrtc(&c->nvrtc, err))
        return NULL;
    if (nvrtc->create(&program, source, "map.cu", c->headers, gn_map_header_texts,
                      gn_map_header_names)) {
        gn_error_set(err, GN_EXIT_FAILED, "NVRTC did not start");
        return NULL;
    }
    bool compiled = nvrtc->compile(program, (int)GN_COUNT(options), options) == 0;
    (compiled ? nvrtc->cubin_size : nvrtc->log_size)(program, size);
    char *result = GN_NEW(char, *size + 1);
    (compiled ? nvrtc->cubin : nvrtc->log)(program, result);
    nvrtc->destroy(&program);
    if (compiled)
        return result;
    gn_error_set(err, GN_EXIT_FAILED, "NVRTC says: %.600s", result);
    free(result);
    return NULL;
}

/* The driver trusts the sizes within a cubin, so a cached one ends in its checksum. */
static char *read_cached(const char *path)
{
    size_t size = 0;
    uint64_t sum = 0;
    char *cubin = gn_read_file(path, &size, &(gn_error){0});
    if (cubin && size > sizeof sum) {
        memcpy(&sum, cubin + size - sizeof sum, sizeof sum);
        if (sum == gn_hash_bytes(1, cubin, size - sizeof sum))
            return cubin;
    }
    free(cubin);
    return NULL;
}

static char *cubin_of(gn_compiler *c, const char *source, gn_error *err)
{
    char *cache = gn_cache_folder(), *folder = gn_format("%s/maps", cache);
    char *path = gn_format("%s/%016llx", folder, (unsigned long long)with_text(c->key, source));
    size_t size = 0;
    char *cubin = read_cached(path);
    if (!cubin && (cubin = compile(c, source, &size, err))) {
        uint64_t sum = gn_hash_bytes(1, cubin, size);
        cubin = gn_realloc(cubin, size + sizeof sum, 1);
        memcpy(cubin + size, &sum, sizeof sum);
        gn_error ignored = {0}; /* a cache that cannot be written costs only time */
        if (gn_make_folder(folder, &ignored))
            gn_write_file(path, cubin, size + sizeof sum, &ignored);
    }
    free(path);
    free(folder);
    free(cache);
    return cubin;
}

static void *load(gn_compiler *c, const gn_form *form, int width, gn_error *err)
{
    char *source = source_of(form, width), *cubin = cubin_of(c, source, err);
    void *function = NULL;
    int status = cubin ? gn_driver_load(cubin, "map_0", &function) : 0;
    if (status)
        gn_error_set(err, GN_EXIT_FAILED, "the driver refuses NVRTC's code with error %d", status);
    free(cubin);
    free(source);
    return gn_failed(err) ? NULL : function;
}

const gn_compiled_map *gn_compile_map(gn_gpu *gpu, const gn_form *form, int width)
{
    gn_compiler *c = gpu->compiler ? gpu->compiler : (gpu->compiler = compiler_new(gpu));
    gn_signature signature = gn_form_signature(form, width);
    GN_EACH (map, c->maps)
        if (strcmp((*map)->signature, signature.s) == 0)
            return *map;
    if (c->failed)
        return NULL;

    gn_error err = {0};
    gn_compiled_map map = {.function = load(c, form, width, &err), .launch = gn_driver_launch};
    if (map.function) {
        map.signature = gn_strdup(signature.s);
        GN_PUSH(c->maps, gn_clone(&map, sizeof map));
        return c->maps.at[c->maps.count - 1];
    }
    char *message = gn_format("some pointwise code of this model has no kernel in this build, and "
                              "is interpreted, which is slower. It could not be compiled, as %s.",
                              err.message);
    gpu->request.cluster.warn(gpu->request.cluster.context, message);
    free(message);
    c->failed = true;
    return NULL;
}
