/* generate_maps LIST NVRTC FILE.cu...: a build step. It plans the shipped recipes' typical runs for
 * a GPU, and writes a kernel for each signature among their maps, spread over the given files.
 * LIST gets NVRTC's path and the signatures, for `plan`. */
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "cuda/plan/count.h"
#include "cuda/plan/emit.h"
#include "engine/internal.h"
#include "recipes/families.h"
#include "train/flags.h"
#include "train/setup.h"

typedef struct {
    gn_signature signature;
    gn_kernel kernel;
    int width;
} entry;

typedef GN_LIST(entry) catalogue;

static void add_map(catalogue *maps, const gn_kernel *kernel, int width)
{
    gn_form form = gn_form_of(kernel);
    gn_signature signature = gn_form_signature(&form, width);
    GN_EACH (known, *maps)
        if (strcmp(known->signature.s, signature.s) == 0)
            return;
    GN_PUSH(*maps, (entry){signature, *kernel, width});
}

static void add_program(catalogue *maps, const gn_typical_run *r, const gn_program *program)
{
    GN_EACH (call, program->calls) {
        const gn_kernel *kernel = &program->kernels.at[call->kernel];
        if (kernel->op == GN_OP_MAP && (r->small_maps || !gn_map_is_small(kernel)))
            add_map(maps, kernel, gn_map_call_width(kernel, call));
    }
}

static void add_engine(catalogue *maps, const gn_typical_run *r, const gn_engine *engine)
{
    gn_routine_plan plan;
    for (int i = 0; gn_engine_routine(engine, i, &plan); i++) {
        add_program(maps, r, plan.program);
        add_program(maps, r, plan.after);
    }
    GN_EACH (guest, engine->guests)
        add_engine(maps, r, *guest);
}

static void add_run(catalogue *maps, const char *cfg, const gn_typical_run *r, gn_error *err)
{
    char *line = gn_format("--device=cuda --cfg=%s%s%s", cfg, *r->flags ? " " : "", r->flags);
    GN_LIST(char *) words = {0};
    for (char *rest = line; rest;)
        GN_PUSH(words, strsep(&rest, " "));
    gn_comm alone = GN_COMM_ALONE;
    gn_options *options = gn_options_new();
    gn_setup setup = {&alone, options};
    if (gn_declare_training(options, words.count, words.at, err) &&
        gn_options_parse(options, words.count, words.at, err) && gn_setup_recipe(&setup, err)) {
        setup.device = gn_device_describe(setup.spec.device, "h100", r->ranks);
        if (gn_setup_plan(&setup, 0, r->ranks, NULL, err))
            add_engine(maps, r, setup.trainer->engine);
    }
    if (gn_failed(err))
        gn_error_prefix(err, "planning --cfg=%s %s", cfg, r->flags);
    gn_setup_close(&setup);
    gn_options_free(options);
    free(words.at);
    free(line);
}

static int by_signature(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->signature.s, ((const entry *)b)->signature.s);
}

static void emit_table(FILE *out, const catalogue *maps)
{
    for (int i = 0; i < maps->count; i++)
        fprintf(out, "__global__ void map_%d(GN_ARGUMENTS Bundle);\n", i);
    fputs("\nconst gn_compiled_map gn_compiled_maps[] = {\n", out);
    for (int i = 0; i < maps->count; i++)
        fprintf(out, "    {\"%s\", map_%d},\n", maps->at[i].signature.s, i);
    fprintf(out, "};\nconst int gn_compiled_map_count = %d;\n", maps->count);
}

/* A file that would not change is left alone, so that it is not compiled again. */
static bool write_share(const char *path, const catalogue *maps, int share, int shares,
                        gn_error *err)
{
    char *text = NULL;
    size_t size = 0, old_size = 0;
    FILE *out = open_memstream(&text, &size);
    GN_ASSERT(out);
    fputs("/* Written by cuda/generator. */\n#include \"cuda/kernels/map.cuh\"\n\n", out);
    for (int i = share; i < maps->count; i += shares) {
        gn_form form = gn_form_of(&maps->at[i].kernel);
        gn_emit_map(out, i, &form, maps->at[i].width);
    }
    if (share == 0)
        emit_table(out, maps);
    fclose(out);

    char *old = gn_read_file(path, &old_size, &(gn_error){0});
    bool done = (old && strcmp(old, text) == 0) || gn_write_file(path, text, size, err);
    free(old);
    free(text);
    return done;
}

static void write_list(const char *path, const char *nvrtc, const catalogue *maps, gn_error *err)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    GN_ASSERT(out);
    fprintf(out, "%s\n", nvrtc);
    GN_EACH (map, *maps)
        fprintf(out, "%s\n", map->signature.s);
    fclose(out);
    gn_write_file(path, text, size, err);
    free(text);
}

int main(int argc, char **argv)
{
    GN_ASSERT(argc > 3);
    gn_error err = {0};
    catalogue maps = {0};
    for (const gn_family *const *family = gn_families; *family; family++)
        for (const gn_typical_run *r = (*family)->typical; r && r->flags && !gn_failed(&err); r++)
            add_run(&maps, (*family)->name, r, &err);
    if (gn_failed(&err) || !maps.at) {
        gn_log_error(&err);
        free(maps.at);
        return GN_EXIT_FAILED;
    }
    qsort(maps.at, (size_t)maps.count, sizeof(entry), by_signature);
    write_list(argv[1], argv[2], &maps, &err);
    for (int i = 3; i < argc && !gn_failed(&err); i++)
        write_share(argv[i], &maps, i - 3, argc - 3, &err);
    if (gn_failed(&err))
        gn_log_error(&err);
    free(maps.at);
    return (int)err.status;
}
