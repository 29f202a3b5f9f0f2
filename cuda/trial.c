/* Tries one variant of a kernel at its real size. It runs twice on seeded data, over outputs and
 * scratch that hold NaN and then zeros, and must give the same bits. Its result must also match:
 *
 *     convolutions, matrix products   the formula of separable.h
 *     our fast kernels                their op's plain kernel
 *     plain linear kernels            their adjoint, as <A x, y> = <x, A' y>
 *
 * Results are compared by their digests, so a trial needs little more memory than its operands. */
#include <math.h>

#include "base/text.h"
#include "cuda/derived.h"
#include "cuda/digests.h"
#include "cuda/gpu.h"
#include "cuda/separable.h"

enum { FIRST_RUN, SECOND_RUN, EXPECTED, RUNS };
enum { OUTPUT_SEED = GN_MAX_INPUTS }; /* input i has seed i */

typedef struct {
    gn_gpu *gpu;
    const gn_kernel *kernel;
    gn_room room;
    int64_t used;
    gn_launch launch;
    gn_step step;

    enum { ITSELF, FORMULA, TWIN, ADJOINT } against;
    gn_separable separable;
    float *factors;
    gn_view weights; /* in float32, where input 1 is their packed form */
    gn_kernel other; /* the twin or the adjoint */
    void *other_scratch;

    /* Those of run r and output o start at r each + first[o]. */
    gn_digest *digests;
    int each, first[GN_MAX_OUTPUTS + 1];
} trial;

/* May lie beyond the room, which `used` then shows. */
static void *take(trial *t, int64_t bytes)
{
    char *at = t->room.at + GN_MIN(t->used, t->room.bytes);
    t->used += gn_round_up(bytes, GN_SCRATCH_ALIGNMENT);
    return at;
}

static gn_view view_of(void *at, gn_type type)
{
    return (gn_view){at, type.shape, type.dtype};
}

static bool is_signs(const gn_kernel *kernel, int output)
{
    return kernel->op == GN_OP_FILTERED_ACT && output == 1;
}

static void choose_reference(trial *t)
{
    const gn_kernel *kernel = t->kernel;
    if (gn_separable_make(kernel, &t->separable)) {
        const gn_shape *shapes = t->separable.shapes;
        t->against = FORMULA;
        int64_t most = GN_MAX(gn_factor_count(shapes[0]), gn_factor_count(shapes[1]));
        t->factors = take(t, 4 * GN_MAX(most, gn_factor_count(shapes[GN_SEPARABLE_RESULT])));
        gn_type weights = {shapes[1], GN_F32};
        if (kernel->in[1].dtype == GN_U8)
            t->weights = view_of(take(t, gn_type_bytes(weights)), weights);
        return;
    }
    if (t->step.code != GN_CODE_PLAIN) {
        t->against = TWIN;
        t->other = *kernel;
        t->other.scratch_bytes = gn_code_scratch_bytes(kernel, GN_CODE_PLAIN);
    } else if (gn_kernel_adjoint(&t->gpu->target, kernel, &t->other)) {
        t->against = ADJOINT;
    }
    int64_t bytes = t->other.scratch_bytes;
    if (bytes <= kernel->scratch_bytes)
        t->other_scratch = t->launch.scratch;
    else if (t->used + bytes <= t->room.bytes)
        t->other_scratch = take(t, bytes);
    else
        t->against = ITSELF;
}

static bool lay_out(trial *t)
{
    const gn_kernel *kernel = t->kernel;
    for (int i = 0; i < kernel->inputs; i++)
        t->launch.in[i] = take(t, gn_type_bytes(kernel->in[i]));
    for (int o = 0; o < kernel->outputs; o++) {
        t->launch.out[o] = take(t, gn_type_bytes(kernel->out[o]));
        t->first[o + 1] =
            t->first[o] + gn_digest_count(kernel->out[is_signs(kernel, o) ? 0 : o].shape);
    }
    t->launch.scratch = take(t, kernel->scratch_bytes);
    t->each = GN_MAX(t->first[kernel->outputs], gn_digest_count(kernel->in[0].shape));
    t->digests = take(t, (int64_t)sizeof(gn_digest) * RUNS * t->each);
    choose_reference(t);
    return t->used <= t->room.bytes;
}

static void run_plain(trial *t, const gn_kernel *kernel, const gn_launch *launch)
{
    gn_step step = {kernel, launch};
    if (gn_step_prepare(t->gpu, &step, &(gn_error){0}))
        gn_step_enqueue(t->gpu, &step);
}

/* Roots and logarithms get positive values. Other maps get mostly those, so sums do not cancel. */
static gn_noise noise_of(const gn_kernel *kernel, int seed)
{
    gn_noise noise = {.seed = (uint32_t)seed, .negative_quarters = 2, .gain = 1};
    if (kernel->op == GN_OP_MAP || kernel->op == GN_OP_RANDOM)
        noise.negative_quarters = kernel->op == GN_OP_MAP;
    for (int i = 0; kernel->op == GN_OP_MAP && i < kernel->map.steps; i++) {
        gn_fn fn = kernel->map.step[i].function.fn;
        if (fn == GN_FN_SQRT || fn == GN_FN_RSQRT || fn == GN_FN_LOG)
            noise.negative_quarters = 0;
    }
    return noise;
}

static void fill_separable(trial *t, int tensor, gn_view to, gn_noise noise)
{
    to.shape = t->separable.shapes[tensor];
    gn_gpu_upload(t->gpu, t->factors, t->separable.factors[tensor],
                  sizeof(float) * (size_t)gn_factor_count(to.shape));
    gn_launch_fill(t->gpu->stream, to, noise, t->factors);
}

static void pack_weights(trial *t)
{
    gn_kernel pack = *t->kernel;
    pack.op = GN_OP_PACK_WEIGHTS;
    pack.inputs = 1;
    pack.in[0] = (gn_type){t->weights.shape, GN_F32};
    pack.out[0] = t->kernel->in[1];
    pack.scratch_bytes = 0;
    run_plain(t, &pack, &(gn_launch){.in = {t->weights.at}, .out = {t->launch.in[1]}});
}

/* Input 1 gets the same row for each sample. */
static void fill_rows(trial *t, const float *row, size_t bytes)
{
    for (int64_t n = 0; n < t->kernel->in[1].shape.d[GN_N]; n++)
        gn_gpu_upload(t->gpu, (char *)t->launch.in[1] + n * bytes, row, bytes);
}

/* A mirroring is its own adjoint, so only the move down changes its sign. */
static void fill_moves(trial *t, float down)
{
    float moves[] = {down, (float)(t->kernel->in[0].shape.d[GN_W] - 2), -1};
    fill_rows(t, moves, sizeof moves);
}

static void fill_inputs(trial *t)
{
    /* Noise could make a matrix that is nearly singular, and a warp that takes minutes. */
    static const float turn[] = {0.95F, 0.3F, -4.25F, -0.3F, 0.95F, 2.5F};
    const gn_kernel *kernel = t->kernel;
    bool warps = kernel->op == GN_OP_WARP || kernel->op == GN_OP_UNWARP;
    bool filters = kernel->op == GN_OP_FILTERED_ACT || kernel->op == GN_OP_FILTERED_MASK;
    for (int i = 0; i < kernel->inputs; i++) {
        gn_view in = view_of(t->launch.in[i], kernel->in[i]);
        gn_noise noise = noise_of(kernel, i);
        if (filters && i > 0 && i < gn_filtered_after_input(kernel->op))
            noise.gain = 1 / sqrtf((float)gn_elements(in.shape)); /* or all would be clamped */
        if (t->against == FORMULA)
            fill_separable(t, i, i == 1 && t->weights.at ? t->weights : in, (gn_noise){0});
        else if (warps && i == 1)
            fill_rows(t, turn, sizeof turn);
        else if (kernel->op == GN_OP_SHIFT && i == 1)
            fill_moves(t, 1);
        else if (kernel->op == GN_OP_BAND && i == 1) /* noise would name rows that nobody holds */
            fill_rows(t, &(float){1}, sizeof(float));
        else
            gn_launch_fill(t->gpu->stream, in, noise, NULL);
    }
    if (t->weights.at)
        pack_weights(t);
}

/* What an output that is added to holds beforehand, and the weights of its digests. */
static gn_noise output_noise(const trial *t, int o, bool scaled)
{
    return (gn_noise){.seed = OUTPUT_SEED + (uint32_t)o + (scaled ? GN_MAX_OUTPUTS : 0),
                      .negative_quarters = 2,
                      .gain = scaled && t->against == FORMULA ? t->separable.gain : 1};
}

static void clear(trial *t, void *at, int byte, int64_t bytes)
{
    if (bytes > 0)
        GN_CUDA(t->gpu, cudaMemsetAsync(at, byte, (size_t)bytes, t->gpu->stream));
}

static void reset_outputs(trial *t, int byte)
{
    const gn_kernel *kernel = t->kernel;
    for (int o = 0; o < kernel->outputs; o++) {
        gn_view out = view_of(t->launch.out[o], kernel->out[o]);
        if (kernel->accumulate[o])
            gn_launch_fill(t->gpu->stream, out, output_noise(t, o, true), NULL);
        else
            clear(t, out.at, byte, gn_type_bytes(kernel->out[o]));
    }
    clear(t, t->launch.scratch, byte, kernel->scratch_bytes);
}

/* Not every byte of the signs is written, so they are judged by what a mask makes of them. */
static void apply_signs(trial *t)
{
    gn_kernel mask = *t->kernel;
    gn_launch launch = t->launch;
    mask.op = GN_OP_FILTERED_MASK;
    int signs = gn_filtered_after_input(GN_OP_FILTERED_ACT);
    for (int i = mask.inputs++; i > signs; i--) {
        mask.in[i] = mask.in[i - 1];
        launch.in[i] = launch.in[i - 1];
    }
    mask.in[signs] = mask.out[1];
    launch.in[signs] = launch.out[1];
    mask.outputs = 1;
    gn_step step = {.kernel = &mask, .launch = &launch, .code = gn_variant_code(t->gpu, &mask, 0)};
    gn_step_enqueue(t->gpu, &step);
}

static void digest_outputs(trial *t, int run)
{
    for (int o = 0; o < t->kernel->outputs; o++) {
        int shown = is_signs(t->kernel, o) ? 0 : o;
        if (shown != o)
            apply_signs(t);
        gn_launch_digest(t->gpu->stream, view_of(t->launch.out[shown], t->kernel->out[shown]),
                         output_noise(t, o, false), t->digests + run * t->each + t->first[o]);
    }
}

/* Comes last, since the adjoint overwrites the input. */
static void digest_expected(trial *t)
{
    const gn_kernel *kernel = t->kernel;
    gn_view x = view_of(t->launch.in[0], kernel->in[0]);
    gn_view y = view_of(t->launch.out[0], kernel->out[0]);
    gn_launch launch = t->launch;
    launch.scratch = t->other_scratch;
    if (t->against == FORMULA) {
        fill_separable(t, GN_SEPARABLE_RESULT, y,
                       kernel->accumulate[0] ? output_noise(t, 0, true) : (gn_noise){0});
        digest_outputs(t, EXPECTED);
    } else if (t->against == TWIN) {
        reset_outputs(t, 0xFF);
        run_plain(t, &t->other, &launch);
        digest_outputs(t, EXPECTED);
    } else if (t->against == ADJOINT) {
        launch.in[0] = y.at;
        launch.out[0] = x.at;
        if (kernel->op == GN_OP_SHIFT)
            fill_moves(t, -1);
        gn_launch_fill(t->gpu->stream, y, output_noise(t, 0, false), NULL);
        run_plain(t, &t->other, &launch);
        gn_launch_digest(t->gpu->stream, x, noise_of(kernel, 0), t->digests + EXPECTED * t->each);
    }
}

/* Gives the seconds of the second run, the first having loaded the code. */
static double run_all(trial *t, gn_digest *digests)
{
    gn_gpu *gpu = t->gpu;
    cudaEvent_t begun = gn_gpu_event(gpu, true), ended = gn_gpu_event(gpu, true);
    fill_inputs(t);
    for (int run = FIRST_RUN; run <= SECOND_RUN; run++) {
        reset_outputs(t, run == FIRST_RUN ? 0xFF : 0);
        GN_CUDA(gpu, cudaEventRecord(begun, gpu->stream));
        gn_step_enqueue(gpu, &t->step);
        GN_CUDA(gpu, cudaEventRecord(ended, gpu->stream));
        digest_outputs(t, run);
    }
    digest_expected(t);
    gn_gpu_download(gpu, digests, t->digests, sizeof *digests * RUNS * t->each);
    double seconds = gn_gpu_seconds(gpu, begun, ended);
    cudaEventDestroy(begun);
    cudaEventDestroy(ended);
    return seconds;
}

/* Several times what rounding explains, and far below what a fault gives. Sums of millions of terms
 * and Winograd's method cost float32 some digits. A map may divide by a small difference, which
 * its two kernels round differently, as only one has fused multiply-adds. */
static double tolerance(const trial *t)
{
    const gn_kernel *kernel = t->kernel;
    unsigned types = 0;
    for (int i = 0; i < kernel->inputs; i++)
        types |= 1U << kernel->in[i].dtype;
    for (int o = 0; o < kernel->outputs; o++)
        types |= 1U << kernel->out[o].dtype | (kernel->out[o].dtype >= GN_U8) << GN_F16;
    bool rough = kernel->op == GN_OP_MAP || (t->step.plans[0] && t->gpu->target.tf32) ||
                 gn_matmul_rounds(t->gpu, &t->step);
    return types >> GN_BF16 & 1 ? 5e-2 : types >> GN_F16 & 1 || rough ? 1e-2 : 1e-3;
}

static void judge(const trial *t, const gn_digest *digests, gn_trial_result *result)
{
    static const char *const names[] = {
        [ITSELF] = "itself", [FORMULA] = "formula", [TWIN] = "twin", [ADJOINT] = "adjoint"};
    const gn_kernel *kernel = t->kernel;
    gn_digests all = {digests, t->first[kernel->outputs]};
    const gn_digest *expected = digests + EXPECTED * t->each;
    result->against = names[t->against];
    bool infinite = kernel->op == GN_OP_BAND && isinf(kernel->attrs.band.fill);
    if (t->against == ITSELF)
        result->error =
            kernel->op == GN_OP_MAP || infinite || gn_digests_finite(all) ? 0 : INFINITY;
    if (t->against == ADJOINT)
        result->error =
            gn_digests_total_gap(all, (gn_digests){expected, gn_digest_count(kernel->in[0].shape)});
    for (int o = 0; o < kernel->outputs && (t->against == FORMULA || t->against == TWIN); o++) {
        /* Where a map jumps, as at a comparison, the last bit of a rare element decides. */
        gn_digests found = {digests + t->first[o], t->first[o + 1] - t->first[o]};
        int spared = kernel->op == GN_OP_MAP ? (found.count + 224) / 256 : 0;
        result->error = fmax(result->error, gn_digests_gap(found, expected + t->first[o], spared));
    }
    result->verdict = result->error > tolerance(t)                ? GN_WRONG
                      : !gn_digests_equal(all, digests + t->each) ? GN_UNREPEATABLE
                                                                  : GN_PASSED;
}

static void carry_out(trial *t, const gn_trial_request *request, gn_trial_result *result)
{
    gn_digest *digests = GN_NEW(gn_digest, RUNS * t->each);
    double once = run_all(t, digests);
    judge(t, digests, result);
    free(digests);
    if (request->timed && result->verdict == GN_PASSED && !result->failure[0]) {
        bool hopeless = request->best_seconds > 0 && once > 3 * request->best_seconds + 2e-4;
        result->seconds = hopeless ? once : gn_step_seconds(t->gpu, &t->step, once);
    }
    clear(t, t->room.at, 0, t->used);
}

/* `lacks_twin` tells that there was room for the kernel, but not for its twin. */
static gn_trial_result try_whole(gn_gpu *gpu, const gn_trial_request *request, bool *lacks_twin)
{
    const gn_kernel *kernel = request->kernel;
    gn_trial_result result = {.verdict = GN_UNTRIED};
    trial t = {.gpu = gpu, .kernel = kernel, .room = request->room};
    t.launch.variant = request->variant;
    t.step = (gn_step){.kernel = kernel,
                       .launch = &t.launch,
                       .code = gn_variant_code(gpu, kernel, request->variant)};

    /* A stray access ends the process, so that message must name the cause and the way round it. */
    gn_variant variant = {0};
    gn_gpu_variants.list(gpu, kernel, request->variant, &variant);
    bool ready = lay_out(&t) && gn_step_prepare(gpu, &t.step, &(gn_error){0});
    gn_text doing = gn_textf("the check of %s by %s%s", gn_op_name(kernel->op), variant.name,
                             t.step.plans[0] ? " (GANGLION_BAN_ENGINES=OP:NUMBER avoids it)" : "");
    const char *before = gpu->doing;
    gpu->doing = doing.s;
    gpu->failure = result.failure;
    if (ready)
        carry_out(&t, request, &result);
    gpu->failure = NULL;
    gpu->doing = before;
    if (result.failure[0])
        result.verdict = GN_FAILS;
    gn_separable_free(&t.separable);
    *lacks_twin = ready && t.against == ITSELF && t.step.code != GN_CODE_PLAIN;
    return result;
}

gn_trial_result gn_gpu_try(gn_gpu *gpu, const gn_trial_request *request)
{
    bool lacks_twin;
    gn_kernel part = *request->kernel;
    if (part.op == GN_OP_CONV_DW) /* a packed gradient is checked once it is unpacked */
        part.out[0] = (gn_type){part.conv.w, GN_F32};
    gn_trial_request whole = *request;
    whole.kernel = &part;
    gn_trial_result result = try_whole(gpu, &whole, &lacks_twin);
    gn_trial_request smaller = {
        .kernel = &part, .variant = request->variant, .room = request->room};
    while (lacks_twin && result.verdict == GN_PASSED && gn_kernel_shrink(&part)) {
        double seconds = result.seconds;
        result = try_whole(gpu, &smaller, &lacks_twin);
        result.seconds = seconds;
    }
    return result;
}
