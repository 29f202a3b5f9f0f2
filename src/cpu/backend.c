#include "cpu/cpu.h"

#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/text.h"
#include "compile/band_messages.h"
#include "cpu/job.h"

#define LEAST_TEAM_SECONDS 20e-6 /* of one kernel, as estimated for one thread */

#define ISA_VARIABLE "GANGLION_CPU_ISA"

static const struct {
    const char *word, *name;
    const gn_cpu_op *const *ops;
} isas[] = {
    {"baseline", "baseline", gn_cpu_ops_baseline},
#ifdef __x86_64__
    {"avx2", "AVX2", gn_cpu_ops_avx2},
    {"avx512", "AVX-512", gn_cpu_ops_avx512},
#endif
};

static int widest_isa(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl"))
        return 2;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return 0;
#endif
}

/* -1 for a word that names none. */
static int allowed_isa(void)
{
    const char *word = getenv(ISA_VARIABLE);
    int isa = (int)GN_COUNT(isas) - 1;
    while (word && *word && isa >= 0 && strcmp(word, isas[isa].word) != 0)
        isa--;
    return isa;
}

/* Convolutions reorder their weights block by block in the cache. That costs less than reading a
 * stored copy would, and takes no memory. */
static gn_weight_form weight_form(const gn_target *target, const gn_conv_problem *conv,
                                  gn_conv_attrs attrs)
{
    (void)target, (void)conv, (void)attrs;
    return (gn_weight_form){0};
}

static int64_t scratch_bytes(const gn_target *target, const gn_kernel *kernel)
{
    const gn_cpu_op *op = isas[target->variant].ops[kernel->op];
    return op && op->scratch ? op->scratch(kernel, target->threads) * (int64_t)sizeof(float) : 0;
}

static gn_target target_for(int isa, int threads)
{
    gn_target target = {
        .variant = isa,
        .threads = threads,
        .precision = GN_FP32,
        .channel_multiple = 1,
        .flops_per_second = 1e11 * threads,
        .bytes_per_second = 1.5e10 * threads,
        .launch_seconds = 1e-6,
        .weight_form = weight_form,
        .scratch_bytes = scratch_bytes,
    };
    snprintf(target.name, sizeof target.name, "CPU (%s)", isas[isa].name);
    return target;
}

static int own_isa(void)
{
    return GN_MAX(0, GN_MIN(widest_isa(), allowed_isa()));
}

gn_target gn_cpu_target(int threads)
{
    return target_for(own_isa(), threads);
}

/* Workspaces depend on the vectors, and all ranks must make the same plan. */
static int common_isa(const gn_cluster *cluster)
{
    int isa = own_isa(), *all = GN_NEW(int, GN_MAX(1, cluster->ranks));
    if (cluster->ranks > 1)
        cluster->gather(cluster->context, &isa, sizeof isa, all);
    for (int rank = 0; cluster->ranks > 1 && rank < cluster->ranks; rank++)
        isa = GN_MIN(isa, all[rank]);
    free(all);
    return isa;
}

struct gn_backend_state {
    gn_backend_request request;
    const gn_cpu_op *const *ops;
    char *mapping;
    size_t mapped;
    double comm_seconds;
};

struct gn_executable {
    const gn_kernel *kernels;
    const gn_launch *launches;
    int count;
    bool threaded; /* has work enough to pay for starting a team */
};

static gn_backend_state *cpu_open(const gn_backend_request *request, gn_backend_info *info,
                                  gn_error *err)
{
    if (allowed_isa() < 0)
        gn_error_set(err, GN_EXIT_USAGE, ISA_VARIABLE "=%s is none of avx512, avx2 and baseline.",
                     getenv(ISA_VARIABLE));
    const gn_cluster *cluster = &request->cluster;
    if (cluster->ranks > 1 ? !cluster->agree(cluster->context, err) : gn_failed(err))
        return NULL;

    gn_backend_state *state = GN_NEW(gn_backend_state, 1);
    state->request = *request;
    *info = (gn_backend_info){.target = target_for(common_isa(cluster), request->threads)};
    state->ops = isas[info->target.variant].ops;
    snprintf(info->description, sizeof info->description, "%s, %d thread%s", info->target.name,
             request->threads, request->threads == 1 ? "" : "s");
    omp_set_num_threads(request->threads);
    return state;
}

static void release_block(gn_backend_state *state)
{
    if (state->mapping)
        munmap(state->mapping, state->mapped);
    state->mapping = NULL;
}

static void cpu_close(gn_backend_state *state)
{
    release_block(state);
    free(state);
}

/* Pages are left untouched, so each lands on the NUMA node of the thread that first writes it. */
static void *cpu_allocate(gn_backend_state *state, int64_t bytes, gn_error *err)
{
    release_block(state);
    size_t size = (size_t)(bytes + 2 * GN_CPU_SLACK);
    char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        gn_error_set(err, GN_EXIT_FAILED, "cannot allocate %s: %s. Give a smaller --memory.",
                     gn_bytes_text(bytes).s, strerror(errno));
        return NULL;
    }
    madvise(mapping, size, MADV_HUGEPAGE);
    state->mapping = mapping;
    state->mapped = size;
    return mapping + GN_CPU_SLACK;
}

static gn_executable *cpu_load(gn_backend_state *state, const char *name, const gn_kernel *kernels,
                               int kernel_count, const gn_launch *launches, int launch_count,
                               gn_error *err)
{
    (void)name, (void)err;
    for (int i = 0; i < kernel_count; i++)
        GN_ASSERT(state->ops[kernels[i].op] || gn_op_is_collective(kernels[i].op) ||
                  kernels[i].op == GN_OP_WAIT);
    gn_executable executable = {.kernels = kernels, .launches = launches, .count = launch_count};
    gn_target alone = gn_cpu_target(1);
    for (int i = 0; i < kernel_count && state->request.threads > 1; i++)
        executable.threaded |= gn_kernel_cost(&kernels[i], &alone) > LEAST_TEAM_SECONDS;
    return gn_clone(&executable, sizeof executable);
}

static void cpu_unload(gn_backend_state *state, gn_executable *executable)
{
    (void)state;
    free(executable);
}

static void exchange(gn_backend_state *state, const gn_kernel *kernel, const gn_launch *launch,
                     bool background)
{
    const gn_cluster *cluster = &state->request.cluster;
    int64_t count = GN_MIN(gn_elements(kernel->in[0].shape), gn_elements(kernel->out[0].shape));
    double start = gn_now();
    cluster->exchange(cluster->context, kernel->op, launch->in[0], launch->out[0], count,
                      background);
    state->comm_seconds += gn_now() - start;
}

/* Also serves GN_OP_WAIT, which has no messages of its own. */
static void exchange_rows(gn_backend_state *state, const gn_kernel *kernel, const gn_launch *launch,
                          bool background)
{
    const gn_cluster *cluster = &state->request.cluster;
    double start = gn_now();
    gn_band_message m;
    for (int i = 0; gn_band_message_at(kernel, cluster->rank, i, &m); i++) {
        char *from = (char *)launch->in[0] + m.from, *to = (char *)launch->out[0] + m.to;
        if (m.peer == cluster->rank) {
            memcpy(to, from, (size_t)m.sent);
            continue;
        }
        cluster->post(cluster->context, m.peer, false, to, m.received);
        cluster->post(cluster->context, m.peer, true, from, m.sent);
    }
    if (!background)
        cluster->settle(cluster->context);
    state->comm_seconds += gn_now() - start;
}

typedef struct {
    gn_backend_state *state;
    const gn_executable *executable;
    gn_launch_profile *entries; /* or NULL */
    const char *_Atomic failure;
} execution;

static void run_launches(gn_team *team, void *context)
{
    execution *e = context;
    gn_backend_state *state = e->state;
    const gn_executable *executable = e->executable;
    gn_launch_profile *entries = e->entries;
    const gn_cluster *cluster = &state->request.cluster;
    bool overlap = state->request.overlap && !entries, exchanging = false;
    for (int i = 0; i < executable->count; i++) {
        const gn_launch *launch = &executable->launches[i];
        const gn_kernel *kernel = &executable->kernels[launch->kernel];
        double start = entries ? gn_now() : 0;
        if (gn_op_is_among_bands(kernel->op) || kernel->op == GN_OP_WAIT) {
            exchange_rows(state, kernel, launch, overlap && kernel->background);
        } else if (gn_op_is_collective(kernel->op)) {
            exchange(state, kernel, launch, overlap && kernel->background);
            exchanging |= overlap && kernel->background;
        } else {
            gn_job job = {.kernel = kernel,
                          .in = launch->in,
                          .out = launch->out,
                          .scratch = launch->scratch,
                          .threads = state->request.threads,
                          .team = team,
                          .failure = &e->failure};
            state->ops[kernel->op]->run(&job);
        }
        if (exchanging)
            cluster->progress(cluster->context);
        if (entries)
            entries[i].seconds += gn_now() - start;
    }
    if (exchanging) {
        double start = gn_now();
        cluster->join(cluster->context);
        state->comm_seconds += gn_now() - start;
    }
}

static void execute(gn_backend_state *state, const gn_executable *executable,
                    gn_launch_profile *entries)
{
    execution e = {.state = state, .executable = executable, .entries = entries};
    if (executable->threaded)
        gn_team_run(state->request.threads, run_launches, &e);
    else
        run_launches(NULL, &e);
    if (e.failure)
        gn_die("%s", e.failure);
}

static void cpu_run(gn_backend_state *state, gn_executable *executable)
{
    execute(state, executable, NULL);
}

static void cpu_profile(gn_backend_state *state, gn_executable *executable,
                        gn_launch_profile *entries)
{
    execute(state, executable, entries);
}

static void cpu_copy(gn_backend_state *state, void *to, const void *from, size_t bytes)
{
    (void)state;
    memcpy(to, from, bytes);
}

static void cpu_wait(gn_backend_state *state)
{
    (void)state;
}

static double cpu_comm_seconds(gn_backend_state *state)
{
    return state->comm_seconds;
}

const gn_backend gn_cpu_backend = {
    .open = cpu_open,
    .close = cpu_close,
    .allocate = cpu_allocate,
    .load = cpu_load,
    .unload = cpu_unload,
    .run = cpu_run,
    .profile = cpu_profile,
    .upload = cpu_copy,
    .download = cpu_copy,
    .wait = cpu_wait,
    .comm_seconds = cpu_comm_seconds,
};
