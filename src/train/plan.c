#include "train/plan.h"

#include "base/log.h"
#include "train/band_choice.h"

typedef struct {
    int64_t weights, gradients, optimizer, data, activations, workspace;
    int64_t micro_batch;
    double flops, traffic, launches; /* of a rank, in a mean step */
    double conv_flops, tensor_core_flops, tf32_flops, interpreted_maps, maps_compiled_at_start;
} figures;

static void add_work(figures *f, const gn_device *device, const gn_program *program,
                     double frequency)
{
    f->flops += frequency * program->flops;
    f->traffic += frequency * program->traffic;
    gn_work work = gn_device_work(device, program);
    f->launches += frequency * work.launches;
    f->interpreted_maps += frequency * work.interpreted_maps;
    f->maps_compiled_at_start += frequency * work.maps_compiled_at_start;
    f->tf32_flops += frequency * work.tf32_flops;
    f->conv_flops += frequency * work.conv_flops;
    f->tensor_core_flops += frequency * work.tensor_core_flops;
    f->workspace = GN_MAX(f->workspace, program->scratch_bytes);
}

static figures figures_of(const gn_setup *setup)
{
    const gn_trainer *trainer = setup->trainer;
    const gn_state *state = gn_engine_state(trainer->engine);
    gn_footprint footprint = gn_engine_footprint(trainer->engine);
    figures f = {.gradients = gn_state_find_region(state, "gradient")->bytes,
                 .micro_batch = trainer->split.slots};
    GN_EACH (network, state->networks)
        f.weights += (network->weight_floats + network->buffer_floats) * (int64_t)sizeof(float);
    for (const gn_bound_optimizer *o = trainer->optimizers;
         o < trainer->optimizers + GN_MAX_OPTIMIZERS && o->rule; o++)
        f.optimizer += gn_state_network(state, o->rule->network)->weight_floats / setup->ranks *
                       (int64_t)sizeof(float) *
                       ((o->first_moments >= 0) + (o->second_moments >= 0));
    f.data = footprint.state_bytes + footprint.table_bytes - f.weights - f.gradients - f.optimizer;

    gn_routine_plan routine;
    for (int i = 0; gn_engine_routine(trainer->engine, i, &routine); i++) {
        add_work(&f, setup->device, routine.program, routine.frequency);
        add_work(&f, setup->device, routine.after, routine.frequency);
        if (routine.slice < routine.split.slots)
            f.micro_batch = GN_MIN(f.micro_batch, routine.slice);
    }
    f.activations = footprint.arena_bytes - f.workspace;
    return f;
}

int64_t gn_rank_bytes(const gn_setup *setup)
{
    return gn_footprint_total(gn_engine_footprint(setup->trainer->engine));
}

json_t *gn_rank_bytes_json(const gn_setup *setup)
{
    json_t *bytes = json_array();
    for (int rank = 0; rank < setup->ranks; rank++)
        json_array_append_new(bytes, json_integer(gn_rank_bytes(setup)));
    return bytes;
}

static double overhead(double flops, double needed)
{
    return needed > 0 && flops > needed ? (flops - needed) / needed : 0;
}

static double phase_overhead(const gn_program *program)
{
    return overhead(program->flops, program->flops - program->repeated_flops);
}

/* A rank's figure for one step, over all ranks and for one image. */
static double per_image(const gn_setup *setup, double figure)
{
    return figure * setup->ranks / (double)gn_images_per_step(setup->recipe);
}

static gn_routine_plan phase_plan(const gn_setup *setup, int phase)
{
    gn_routine_plan plan;
    gn_engine_routine(setup->trainer->engine, setup->trainer->phases[phase].pass, &plan);
    return plan;
}

static void print_phase(gn_routine_plan plan)
{
    const gn_program *program = plan.program;
    gn_text cut = gn_textf("%lld at a time", (long long)plan.slice);
    if (plan.slice < plan.micro_batch)
        cut = gn_textf("%s, in slices of a batch of %lld", cut.s, (long long)plan.micro_batch);
    if (program->repeated_calls > 0)
        cut = gn_textf("%s; recomputes %d kernels, %.1f%% more FLOPs", cut.s,
                       program->repeated_calls, 100 * phase_overhead(program));
    gn_info("  %-12s %10s   %s", plan.name, gn_bytes_text(program->arena_bytes).s, cut.s);
}

static void print_bands(const gn_setup *setup)
{
    gn_bands bands = setup->trainer->split.bands;
    gn_exchanges exchanges = gn_step_exchanges(setup->trainer->engine);
    if (bands.count > 1)
        gn_info("Bands: %d ranks share each picture, %lld rows a rank; %.0f exchanges a step among "
                "them bring a rank %s",
                bands.count, (long long)bands.pitch, exchanges.band_count,
                gn_bytes_text((int64_t)exchanges.band_bytes).s);
}

static void print_notices(const gn_setup *setup)
{
    gn_batch_split split = setup->trainer->split;
    int64_t busy = gn_ceil_div(split.samples, split.slots) * setup->bands;
    if (busy < setup->ranks) {
        int64_t better = setup->ranks;
        while (better < split.samples || better % GN_MAX(setup->recipe->group, 1) != 0)
            better += setup->ranks;
        gn_warn("--batch=%lld leaves %lld of %d ranks without a sample. --batch=%lld would keep "
                "all busy.",
                (long long)split.samples, (long long)(setup->ranks - busy), setup->ranks,
                (long long)better);
    }
    int64_t most = setup->spec.batch_gpu;
    for (int i = 0; i < setup->trainer->phase_count; i++) {
        gn_routine_plan plan = phase_plan(setup, i);
        if (plan.whole_batch && most > 0 && most < plan.slice)
            gn_info(
                "--batch-gpu does not apply to %s, as batch norm needs the whole batch at once.",
                plan.name);
    }
}

void gn_plan_print(const gn_setup *setup)
{
    const gn_recipe *recipe = setup->recipe;
    figures f = figures_of(setup);
    gn_info("Plan: %s at %dx%d, batch %lld on %d rank%s of %s, %lld a rank", recipe->name,
            recipe->feed.width, recipe->feed.height, (long long)recipe->batch, setup->ranks,
            setup->ranks == 1 ? "" : "s", setup->device->target.name,
            (long long)setup->trainer->split.slots);
    GN_EACH (network, gn_engine_state(setup->trainer->engine)->networks)
        if (network->parameters > 0)
            gn_info("  %-12s %10s   parameters", network->name.s,
                    gn_count_text(network->parameters).s);

    print_bands(setup);
    gn_info("Memory of each rank: %s, of a budget of %s", gn_bytes_text(gn_rank_bytes(setup)).s,
            gn_bytes_text(setup->device->budget).s);
    const char *names[] = {"weights", "gradients", "optimiser", "data", "activations", "workspace"};
    int64_t bytes[] = {f.weights, f.gradients, f.optimizer, f.data, f.activations, f.workspace};
    for (size_t i = 0; i < GN_COUNT(names); i++)
        gn_info("  %-12s %10s", names[i], gn_bytes_text(bytes[i]).s);
    gn_info("  %-12s %10s   on top: allowed for the driver and the libraries", "reserve",
            gn_bytes_text(setup->device->target.reserve_bytes).s);

    gn_info("Work, as counted: %.4g GFLOP and %s moved for an image; %.0f launches a step; %.1f%% "
            "of extra FLOPs to save memory",
            per_image(setup, f.flops) / 1e9, gn_bytes_text((int64_t)per_image(setup, f.traffic)).s,
            f.launches, 100 * overhead(f.flops, setup->needed_flops));
    for (int i = 0; i < setup->trainer->phase_count; i++)
        if (recipe->phases[i].trains[0])
            print_phase(phase_plan(setup, i));
    print_notices(setup);
}

static json_t *phases_json(const gn_setup *setup)
{
    json_t *phases = json_object();
    for (int i = 0; i < setup->trainer->phase_count; i++) {
        gn_routine_plan plan = phase_plan(setup, i);
        const gn_program *p = plan.program;
        json_object_set_new(
            phases, plan.name,
            json_pack("{sf sI sI sI sf sf si sf}", "per_step", plan.frequency, "micro_batch",
                      (json_int_t)plan.micro_batch, "slice", (json_int_t)plan.slice, "arena_bytes",
                      (json_int_t)p->arena_bytes, "gflop", p->flops / 1e9, "bytes_moved",
                      p->traffic, "launches", gn_device_work(setup->device, p).launches,
                      "recompute_overhead", phase_overhead(p)));
    }
    return phases;
}

static void set_integer(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

static void add_gpu_counts(json_t *plan, const gn_setup *setup, const figures *f)
{
    json_object_set_new(plan, "conv_gflop_per_image",
                        json_real(per_image(setup, f->conv_flops) / 1e9));
    json_object_set_new(plan, "tf32_share", json_real(f->tf32_flops / fmax(f->conv_flops, 1)));
    json_object_set_new(plan, "tensor_core_share",
                        json_real(f->conv_flops > 0 ? f->tensor_core_flops / f->conv_flops : 1));
    bool known = f->interpreted_maps >= 0;
    json_object_set_new(plan, "interpreted_maps",
                        known ? json_real(f->interpreted_maps) : json_null());
    json_object_set_new(plan, "maps_compiled_at_start",
                        known ? json_real(f->maps_compiled_at_start) : json_null());
}

json_t *gn_plan_json(const gn_setup *setup)
{
    figures f = figures_of(setup);
    gn_exchanges exchanges = gn_step_exchanges(setup->trainer->engine);
    int64_t least = gn_engine_least_budget(setup->trainer->engine);
    json_t *plan =
        json_pack("{sb ss si so}", "fits", least == 0, "device", setup->device->target.name,
                  "ranks", setup->ranks, "rank_bytes", gn_rank_bytes_json(setup));
    if (least > 0)
        set_integer(plan, "min_memory", least);
    set_integer(plan, "budget_bytes", setup->device->budget);
    set_integer(plan, "reserve_bytes", setup->device->target.reserve_bytes);
    set_integer(plan, "weight_bytes", f.weights);
    set_integer(plan, "gradient_bytes", f.gradients);
    set_integer(plan, "optimizer_bytes", f.optimizer);
    set_integer(plan, "data_bytes", f.data);
    set_integer(plan, "activation_bytes", f.activations);
    set_integer(plan, "workspace_bytes", f.workspace);
    set_integer(plan, "slots", setup->trainer->split.slots);
    set_integer(plan, "micro_batch", f.micro_batch);
    set_integer(plan, "images_per_step", gn_images_per_step(setup->recipe));
    json_object_update_new(plan,
                           json_pack("{sf sf sf sf sf sf}", "recompute_overhead",
                                     overhead(f.flops, setup->needed_flops), "gflop_per_image",
                                     per_image(setup, f.flops) / 1e9, "bytes_per_image",
                                     per_image(setup, f.traffic), "bytes_per_step", f.traffic,
                                     "launches_per_step", f.launches, "exchanged_bytes_per_step",
                                     exchanges.bytes + exchanges.band_bytes));
    json_object_update_new(
        plan, json_pack("{si sf sf sf}", "bands", setup->bands, "band_exchanges_per_step",
                        exchanges.band_count, "band_bytes_per_step", exchanges.band_bytes,
                        "estimated_seconds_per_step",
                        gn_estimated_seconds(setup->trainer->engine, &setup->device->target)));
    if (setup->device->target.gpu)
        add_gpu_counts(plan, setup, &f);

    json_t *parameters = json_object();
    GN_EACH (network, gn_engine_state(setup->trainer->engine)->networks)
        if (network->parameters > 0)
            set_integer(parameters, network->name.s, network->parameters);
    json_object_set_new(plan, "parameters", parameters);
    json_object_set_new(plan, "phases", phases_json(setup));
    return plan;
}
