#include "train/band_choice.h"

/* Assumed, not measured: NCCL over NVLink with the two joins of its stream, and MPI in a node. */
static const struct {
    double seconds, bytes_per_second;
} links[] = {[false] = {3e-5, 3e9}, [true] = {1.5e-5, 1.5e11}};

/* The estimate is rough, so more bands must promise this share of the time, or less. */
static const double WORTHWHILE = 0.8;

static void amend(gn_exchanges *sum, const gn_program *program, double frequency)
{
    GN_EACH (call, program->calls) {
        const gn_kernel *kernel = &program->kernels.at[call->kernel];
        double in = (double)gn_type_bytes(kernel->in[0]),
               out = (double)gn_type_bytes(kernel->out[0]);
        if (gn_op_is_among_bands(kernel->op)) {
            sum->band_count += frequency;
            sum->band_bytes += frequency * (kernel->op == GN_OP_HALO ? out : out - in);
        } else if (gn_op_is_collective(kernel->op)) {
            sum->count += frequency;
            sum->bytes += frequency * fmax(in, out);
        }
    }
}

gn_exchanges gn_step_exchanges(const gn_engine *engine)
{
    gn_exchanges sum = {0};
    gn_routine_plan plan;
    for (int i = 0; gn_engine_routine(engine, i, &plan) && plan.after; i++) {
        amend(&sum, plan.program, plan.frequency);
        amend(&sum, plan.after, plan.frequency);
    }
    return sum;
}

/* No exchange is taken to be hidden behind a kernel. */
double gn_estimated_seconds(const gn_engine *engine, const gn_target *target)
{
    gn_exchanges e = gn_step_exchanges(engine);
    double seconds = (e.count + e.band_count) * links[target->gpu].seconds +
                     (e.bytes + e.band_bytes) / links[target->gpu].bytes_per_second;
    gn_routine_plan plan;
    for (int i = 0; gn_engine_routine(engine, i, &plan) && plan.after; i++)
        seconds += plan.frequency * (plan.program->cost + plan.after->cost);
    return seconds;
}

typedef struct {
    int bands;
    int64_t least_budget; /* 0 if it fits */
    double seconds;
} trial;

static trial judge(const gn_setup *setup, const gn_engine *engine, int bands)
{
    trial t = {.bands = bands,
               .least_budget = gn_engine_least_budget(engine),
               .seconds = gn_estimated_seconds(engine, &setup->device->target)};
    if (t.least_budget == 0 && gn_engine_is_cramped(engine))
        t.least_budget = INT64_MAX; /* no budget would help */
    return t;
}

static trial try_bands(const gn_setup *setup, int bands)
{
    gn_error err = {0}; /* the real plan reports it */
    gn_trainer *trainer =
        gn_trainer_new(setup->recipe, setup->device, 0, setup->ranks, bands, NULL, &err);
    if (!trainer)
        return (trial){.bands = bands, .least_budget = INT64_MAX};
    gn_engine_plan(trainer->engine, setup->spec.batch_gpu, NULL, &err);
    trial t = judge(setup, trainer->engine, bands);
    gn_trainer_free(trainer);
    return t;
}

static bool is_better(trial t, trial best)
{
    if (t.least_budget > 0 || best.least_budget > 0)
        return t.least_budget < best.least_budget;
    return t.seconds < WORTHWHILE * best.seconds;
}

/* The samples' worth of work that a rank has. */
static double load(const gn_setup *setup, int bands)
{
    return (double)gn_ceil_div(setup->recipe->batch, setup->ranks / bands) / bands;
}

int gn_choose_bands(const gn_setup *setup)
{
    trial best =
        setup->trainer ? judge(setup, setup->trainer->engine, setup->bands) : try_bands(setup, 1);
    for (int bands = best.bands + 1; bands <= GN_MIN(setup->ranks, setup->recipe->feed.height);
         bands++) {
        if (setup->ranks % bands != 0 ||
            (best.least_budget == 0 && load(setup, bands) >= load(setup, best.bands)))
            continue;
        trial t = try_bands(setup, bands);
        if (is_better(t, best))
            best = t;
    }
    return best.bands;
}
