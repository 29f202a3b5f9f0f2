#include <string.h>

#include "engine/internal.h"
#include "graph/node.h"

gn_engine *gn_engine_new(gn_device *device, int rank, int ranks, const gn_hooks *hooks)
{
    gn_engine *engine = GN_NEW(gn_engine, 1);
    *engine = (gn_engine){.device = device, .rank = rank, .ranks = ranks, .hooks = hooks};
    return engine;
}

void gn_engine_free(gn_engine *engine)
{
    if (!engine)
        return;
    if (!engine->host)
        gn_machine_free(engine->machine);
    GN_EACH (guest, engine->guests)
        gn_engine_free(*guest);
    gn_free_tiles(engine);
    GN_EACH (entry, engine->routines) {
        gn_program_free(entry->programs[0]);
        gn_program_free(entry->programs[1]);
    }
    gn_state_free(&engine->registry.state);
    free(engine->registry.schedules.at);
    free(engine->registry.meters.at);
    free(engine->routines.at);
    free(engine->guests.at);
    free(engine);
}

gn_engine *gn_engine_guest(gn_engine *host)
{
    GN_ASSERT(host->registry.state.laid_out && !host->host);
    gn_engine *guest = gn_engine_new(host->device, host->rank, host->ranks, NULL);
    guest->host = host;
    guest->registry.state.host = &host->registry.state;
    guest->registry.state.end = GN_GUEST_BASE;
    GN_PUSH(host->guests, guest);
    return guest;
}

void gn_engine_let_grow(gn_engine *guest, int64_t slots)
{
    guest->wished_slots = slots;
}

gn_batch_split gn_engine_split(const gn_engine *engine, int64_t samples, int group)
{
    int bands = gn_ranks_a_picture(engine, engine->bands);
    int64_t slots = gn_ceil_div(samples, engine->ranks / bands);
    /* Whole groups allow micro-batches, which is worth an eighth more slots. */
    int64_t rounded = gn_round_up(slots, GN_MAX(group, 1));
    if (8 * (rounded - slots) <= slots)
        slots = rounded;
    return (gn_batch_split){.samples = samples,
                            .slots = slots,
                            .first = slots * (engine->rank / bands),
                            .bands = engine->bands,
                            .band = engine->rank % bands};
}

gn_scope *gn_build_routine(gn_engine *engine, const gn_routine_entry *entry, int64_t micro_batch,
                           gn_error *err)
{
    const gn_target *target = &engine->device->target;
    const gn_routine *routine = &entry->spec;
    gn_scope_spec spec = {entry->name.s,
                          routine->draws ? routine->draws : entry->name.s,
                          &engine->registry,
                          engine->hooks,
                          engine->ranks / gn_ranks_a_picture(engine, routine->split.bands),
                          routine->split,
                          micro_batch,
                          target->precision == GN_MIXED_F16    ? GN_F16
                          : target->precision == GN_MIXED_BF16 ? GN_BF16
                                                               : GN_F32,
                          target->channel_multiple,
                          .may_factor = routine->may_factor,
                          .dear_launches = target->gpu};
    memcpy(spec.trains, routine->trains, sizeof spec.trains);
    gn_scope *scope = gn_scope_new(spec);
    routine->build(scope, routine->user);
    if (gn_scope_finish(scope, err))
        return scope;
    gn_scope_free(scope);
    return NULL;
}

static int64_t table_bytes(const gn_graph *graph)
{
    int64_t bytes = 0;
    GN_EACH (node, graph->nodes)
        if (node->op == GN_OP_TABLE)
            bytes += gn_round_up(gn_type_bytes(gn_node_type(node)), GN_ALIGNMENT);
    return bytes;
}

int gn_engine_add(gn_engine *engine, gn_routine routine)
{
    if (routine.split.slots == 0)
        routine.split = (gn_batch_split){.samples = 1, .slots = 1, .first = engine->rank};
    /* Splits of one size share their ports of places and mask, so they must agree. */
    GN_EACH (other, engine->routines)
        GN_ASSERT(strcmp(gn_mask_name(other->spec.split).s, gn_mask_name(routine.split).s) != 0 ||
                  other->spec.split.first == routine.split.first);
    gn_routine_entry entry = {routine, gn_textf("%s", routine.name)};
    gn_scope *scope = gn_build_routine(engine, &entry, routine.split.slots, &engine->error);
    if (scope) {
        entry.granule = scope->granule;
        entry.whole_batch = scope->whole_batch;
        entry.sums = scope->sums;
        /* The backward pass, not built yet, may bring a few of its own. */
        entry.table_room =
            table_bytes(scope->graph) + table_bytes(scope->after) + 4L * GN_ALIGNMENT;
        if (routine.split.bands.count > 1) /* and bands one for each height that has a norm */
            entry.table_room += 32 * gn_round_up(4L * routine.split.bands.count, GN_ALIGNMENT);
    }
    gn_scope_free(scope);
    GN_PUSH(engine->routines, entry);
    return engine->routines.count - 1;
}

bool gn_engine_lay_out(gn_engine *engine, const char *averaged, const char *average, gn_error *err)
{
    if (gn_failed(&engine->error)) {
        gn_error_set(err, engine->error.status, "%s", engine->error.message);
        return false;
    }
    if (!engine->registry.state.laid_out)
        gn_state_lay_out(&engine->registry.state, engine->ranks, averaged, average);
    return true;
}

gn_state *gn_engine_state(gn_engine *engine)
{
    return &engine->registry.state;
}

int gn_engine_ranks(const gn_engine *engine)
{
    return engine->ranks;
}

gn_machine *gn_engine_machine(const gn_engine *engine)
{
    return engine->machine;
}

static void write_places(gn_engine *engine)
{
    gn_engine_put(engine, GN_BAND_REGION, &(float){(float)gn_engine_split(engine, 1, 0).band});
    GN_EACH (entry, engine->routines) {
        gn_batch_split split = entry->spec.split;
        float *places = GN_NEW(float, split.slots), *mask = GN_NEW(float, split.slots);
        for (int64_t slot = 0; slot < split.slots; slot++) {
            places[slot] = (float)GN_MIN(split.first + slot, split.samples - 1);
            mask[slot] = split.first + slot < split.samples;
        }
        gn_engine_put(engine, gn_places_name(split).s, places);
        gn_engine_put(engine, gn_mask_name(split).s, mask);
        free(places);
        free(mask);
    }
}

static bool load_programs(gn_engine *engine, gn_machine *machine, gn_error *err)
{
    engine->machine = machine;
    GN_EACH (entry, engine->routines) {
        for (int i = 0; i < 2; i++) {
            entry->loaded[i] = -1;
            if (entry->programs[i]->calls.count == 0)
                continue;
            if (i == 0 && engine->tiled && entry->spec.split.bands.count > 1) {
                if (!gn_load_tiled(engine, entry, err))
                    return false;
                continue;
            }
            entry->loaded[i] = gn_machine_load(machine, entry->name.s, entry->programs[i], err);
            if (entry->loaded[i] < 0)
                return false;
        }
    }
    return true;
}

static bool tune(gn_engine *host, gn_error *err)
{
    GN_LIST(const gn_program *) programs = {0};
    for (int i = -1; i < host->guests.count; i++) {
        GN_EACH (entry, (i < 0 ? host : host->guests.at[i])->routines) {
            GN_PUSH(programs, entry->programs[0]);
            GN_PUSH(programs, entry->programs[1]);
        }
    }
    bool tuned = gn_machine_tune(host->machine, programs.at, programs.count, err);
    free(programs.at);
    return tuned;
}

bool gn_engine_start(gn_engine *engine, gn_error *err)
{
    gn_machine *machine = gn_machine_new(engine->device, engine->footprint, err);
    engine->machine = machine;
    if (!machine || !tune(engine, err) || !load_programs(engine, machine, err))
        return false;
    GN_EACH (guest, engine->guests)
        if (!load_programs(*guest, machine, err))
            return false;
    write_places(engine);
    return true;
}

static void clear(gn_engine *engine, const char *name)
{
    const gn_region *region = gn_state_find_region(&engine->registry.state, name);
    if (!region)
        return;
    void *zeros = gn_alloc((size_t)region->bytes, 1);
    gn_engine_put(engine, name, zeros);
    free(zeros);
}

void gn_engine_enter(gn_engine *guest)
{
    gn_machine_vacate(guest->machine);
    GN_EACH (entry, guest->routines) {
        for (int i = 0; i < 2; i++)
            gn_engine_write(guest, entry->tables_at[i], entry->programs[i]->tables,
                            entry->table_bytes[i]);
        for (int i = 0; i < entry->sums; i++)
            clear(guest, gn_sum_name(entry->name.s, i).s);
    }
    clear(guest, "meters");
    write_places(guest);
}

void gn_engine_set_progress(gn_engine *engine, uint64_t seed, gn_progress_point at, int pass)
{
    gn_step_inputs inputs = {{(uint32_t)seed, (uint32_t)at.step, (uint32_t)pass}};
    at.pass = pass;
    for (int i = 0; i < engine->registry.schedules.count; i++) {
        const gn_schedule_entry *schedule = &engine->registry.schedules.at[i];
        inputs.schedules[i] = (float)schedule->fn(schedule->user, at);
    }
    gn_engine_put(engine, "step_inputs", &inputs);
}

void gn_engine_run(gn_engine *engine, int routine)
{
    if (engine->routines.at[routine].tiling)
        gn_tiling_run(engine->routines.at[routine].tiling, engine->machine);
    for (int i = 0; i < 2; i++)
        if (engine->routines.at[routine].loaded[i] >= 0)
            gn_machine_run(engine->machine, engine->routines.at[routine].loaded[i]);
}

static int64_t block_offset(const gn_engine *engine, int64_t offset)
{
    return offset < GN_GUEST_BASE ? offset
                                  : offset - GN_GUEST_BASE + gn_machine_arena(engine->machine);
}

void gn_engine_write(gn_engine *engine, int64_t offset, const void *from, int64_t bytes)
{
    gn_machine_write(engine->machine, block_offset(engine, offset), from, bytes);
}

void gn_engine_read(gn_engine *engine, int64_t offset, void *to, int64_t bytes)
{
    gn_machine_read(engine->machine, block_offset(engine, offset), to, bytes);
}

void *gn_engine_view(gn_engine *engine, int64_t offset)
{
    return gn_machine_view(engine->machine, block_offset(engine, offset));
}

bool gn_engine_has(const gn_engine *engine, const char *region)
{
    return gn_state_find_region(&engine->registry.state, region) != NULL;
}

void gn_engine_put(gn_engine *engine, const char *region, const void *from)
{
    const gn_region *found = gn_state_find_region(&engine->registry.state, region);
    if (found && gn_type_bytes(found->banded) > 0)
        gn_put_band(engine, found, from);
    else if (found)
        gn_engine_write(engine, found->offset, from, found->bytes);
}

void gn_engine_get(gn_engine *engine, const char *region, void *to)
{
    const gn_region *found = gn_state_find_region(&engine->registry.state, region);
    GN_ASSERT(found);
    if (gn_type_bytes(found->banded) > 0)
        gn_get_bands(engine, found, to);
    else
        gn_engine_read(engine, found->offset, to, found->bytes);
}

int gn_engine_take_readings(gn_engine *engine, gn_reading readings[GN_MAX_METERS])
{
    int count = engine->registry.meters.count, taken = 0;
    if (count == 0)
        return 0;
    gn_meter meters[GN_MAX_METERS];
    double totals[GN_MAX_METERS][3];
    gn_engine_get(engine, "meters", meters);
    clear(engine, "meters");
    for (int i = 0; i < count; i++) {
        totals[i][0] = meters[i].sum;
        totals[i][1] = meters[i].finite;
        totals[i][2] = meters[i].not_finite;
    }
    if (engine->ranks > 1)
        gn_comm_reduce_reals(engine->device->comm, &totals[0][0], 3 * count, GN_COMM_SUM);
    for (int i = 0; i < count; i++)
        if (totals[i][1] + totals[i][2] > 0)
            readings[taken++] =
                (gn_reading){engine->registry.meters.at[i].s, totals[i][0] / totals[i][1],
                             (int64_t)totals[i][1], (int64_t)totals[i][2]};
    return taken;
}
