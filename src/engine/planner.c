/* The planner cuts each routine to fit the arena that the budget leaves. It tries the whole share
 * of the batch first, then ever fewer samples at a time, each with recomputation if need be, and
 * keeps the cheapest that fits. */
#include "engine/internal.h"

/* A routine is unrolled over the parts of a rank's batch, in the host's memory. */
enum { MOST_UNROLLED_NODES = 1 << 25, MOST_SLICES = 1024 };

static bool can_unroll(const gn_routine_entry *entry, const gn_scope *scope, gn_cut cut,
                       gn_error *err)
{
    int64_t slots = entry->spec.split.slots, parts = gn_ceil_div(slots, cut.slice);
    if (parts * gn_scope_mark(scope) <= MOST_UNROLLED_NODES &&
        cut.micro_batch / cut.slice <= MOST_SLICES)
        return true;
    return gn_fail(err,
                   "%s samples on a rank are too many: to fit, %s would have to be cut into %s "
                   "parts. Lower --batch, or take more ranks.",
                   gn_count_text(slots).s, entry->name.s, gn_count_text(parts).s);
}

static gn_program *compile_cut(gn_engine *engine, const gn_routine_entry *entry, gn_cut cut,
                               bool hasty, gn_error *err)
{
    gn_scope *scope = gn_build_routine(engine, entry, cut.micro_batch, err);
    if (!scope)
        return NULL;
    gn_compile_options options = {(int)(entry->spec.split.slots / cut.micro_batch),
                                  cut.slice < cut.micro_batch ? cut.slice : 0, cut.arena_limit,
                                  hasty, .bands = entry->spec.split.bands};
    if (options.bands.count > 1)
        options.band_offset = gn_state_find_region(&engine->registry.state, GN_BAND_REGION)->offset;
    gn_program *program = can_unroll(entry, scope, cut, err)
                              ? gn_compile(scope->graph, &engine->device->target, options)
                              : NULL;
    gn_scope_free(scope);
    return program;
}

static bool is_micro_batch(const gn_routine_entry *entry, int64_t size)
{
    return size > 0 && entry->spec.split.slots % size == 0 && size % entry->granule == 0;
}

/* At most `width` samples at a time: as a micro-batch if one comes close, else as even slices. */
static gn_cut cut_to(const gn_routine_entry *entry, int64_t width)
{
    for (int64_t size = width; 2 * size > width; size--)
        if (is_micro_batch(entry, size))
            return (gn_cut){size, size};
    int64_t size = width;
    while (!is_micro_batch(entry, size))
        size++;
    int64_t slices = gn_ceil_div(size, width);
    GN_ASSERT(slices > 0);
    return (gn_cut){size, gn_ceil_div(size, slices)};
}

static void keep(gn_routine_entry *entry, gn_program *program, gn_cut cut)
{
    gn_program_free(entry->programs[0]);
    entry->programs[0] = program;
    entry->cut = cut;
}

/* Leaves the cheapest program that fits `limit`, or else the smallest. */
static bool search(gn_engine *engine, gn_routine_entry *entry, int64_t most_slots, int64_t limit,
                   gn_error *err)
{
    int64_t width = entry->spec.split.slots;
    if (most_slots > 0 && !entry->whole_batch)
        width = GN_MIN(width, most_slots);
    if (limit <= 0 && !entry->whole_batch)
        width = 1; /* nothing will fit, so only the smallest is wanted */
    keep(entry, NULL, (gn_cut){0});
    for (bool last = false; !last;) {
        gn_cut cut = cut_to(entry, width);
        cut.arena_limit = GN_MAX(limit, 1);
        last = cut.slice == 1 || entry->whole_batch;
        width = gn_ceil_div(cut.slice, 2);

        const gn_program *best = entry->programs[0];
        bool have_fit = best && best->arena_bytes <= limit;
        gn_program *program = compile_cut(engine, entry, cut, !last || have_fit, err);
        if (!program)
            return false;
        bool fits = program->arena_bytes <= limit;
        last |= fits && program->repeated_calls == 0; /* fewer samples would only be slower */
        if (fits ? !have_fit || program->cost < best->cost : !have_fit)
            keep(entry, program, cut);
        else
            gn_program_free(program);
    }
    return true;
}

/* Below this arena, layers are small enough for fewer samples to run slower, as the cost does not
 * show. */
#define AMPLE_ARENA ((int64_t)256 << 20)

/* Halves the samples at a time while the arena is ample, and the cost stays within a fiftieth. */
static void spare_memory(gn_engine *engine, gn_routine_entry *entry)
{
    double most_cost = 1.02 * entry->programs[0]->cost;
    while (!entry->whole_batch && entry->cut.slice > 1 &&
           entry->programs[0]->arena_bytes > AMPLE_ARENA) {
        gn_cut cut = cut_to(entry, gn_ceil_div(entry->cut.slice, 2));
        gn_program *program = compile_cut(engine, entry, cut, true, &(gn_error){0});
        if (!program || program->cost > most_cost ||
            program->arena_bytes >= entry->programs[0]->arena_bytes) {
            gn_program_free(program);
            return;
        }
        keep(entry, program, cut);
    }
}

void gn_engine_spare_memory(gn_engine *engine)
{
    engine->spares_memory = true;
}

static bool reuse(gn_engine *engine, gn_routine_entry *entry, const json_t *earlier, int64_t limit)
{
    json_int_t micro_batch = 0, slice = 0, arena_limit = 0;
    json_t *choice = json_object_get(earlier, entry->name.s);
    if (json_unpack(choice, "[III]", &micro_batch, &slice, &arena_limit) != 0 ||
        !is_micro_batch(entry, micro_batch) || slice < 1)
        return false;
    gn_cut cut = {micro_batch, slice, arena_limit};
    gn_error ignored = {0}; /* the search reports it */
    keep(entry, compile_cut(engine, entry, cut, false, &ignored), cut);
    return entry->programs[0] && entry->programs[0]->arena_bytes <= limit;
}

/* Neighbouring sums travel together. */
static void exchange_sums(gn_engine *engine, gn_routine_entry *entry)
{
    const gn_state *state = &engine->registry.state;
    for (int i = 0; i < entry->sums;) {
        const gn_region *first = gn_state_find_region(state, gn_sum_name(entry->name.s, i++).s);
        const gn_region *last = first;
        for (; gn_state_find_region(state, gn_sum_name(entry->name.s, i).s) == last + 1 &&
               last[1].offset == gn_region_end(last);
             i++)
            last++;
        int64_t floats = (last->offset + last->bytes - first->offset) / (int64_t)sizeof(float);
        gn_program_exchange(entry->programs[0], GN_OP_ALL_REDUCE, first->offset, floats,
                            engine->rank, engine->ranks);
    }
}

static bool complete(gn_engine *engine, gn_routine_entry *entry, gn_error *err)
{
    gn_scope *scope = gn_build_routine(engine, entry, entry->cut.micro_batch, err);
    if (!scope)
        return false;
    entry->programs[1] = gn_compile(scope->after, &engine->device->target, (gn_compile_options){0});
    gn_scope_free(scope);
    if (entry->programs[0]->repeated_calls == 0)
        entry->cut.arena_limit = 0;
    exchange_sums(engine, entry);
    if (entry->spec.amend)
        entry->spec.amend(entry->programs[0], entry->spec.user);
    return true;
}

static int64_t table_room(const gn_engine *engine)
{
    int64_t bytes = 0;
    GN_EACH (entry, engine->routines)
        bytes += entry->table_room;
    return bytes;
}

static void move_address(gn_address *address, int64_t tables_at, int64_t arena_at)
{
    if (address->space == GN_IN_STATE && address->offset >= GN_GUEST_BASE)
        *address = (gn_address){GN_IN_ARENA, address->offset - GN_GUEST_BASE};
    else if (address->space == GN_IN_TABLES)
        *address = (gn_address){GN_IN_ARENA, address->offset + tables_at - GN_GUEST_BASE};
    else if (address->space == GN_IN_ARENA)
        address->offset += arena_at;
}

/* The host's arena holds the guest's state, then its tables, then its arena from `arena_at` on. */
static void move_into_arena(gn_engine *guest, int64_t arena_at)
{
    int64_t tables_at = gn_round_up(guest->registry.state.end, GN_ALIGNMENT);
    GN_EACH (entry, guest->routines) {
        for (int i = 0; i < 2; i++) {
            gn_program *program = entry->programs[i];
            GN_EACH (call, program->calls) {
                for (int k = 0; k < GN_MAX_INPUTS; k++)
                    move_address(&call->in[k], tables_at, arena_at);
                for (int k = 0; k < GN_MAX_OUTPUTS; k++)
                    move_address(&call->out[k], tables_at, arena_at);
                move_address(&call->scratch, tables_at, arena_at);
            }
            entry->tables_at[i] = tables_at;
            tables_at += entry->table_bytes[i] = program->table_bytes;
            program->table_bytes = 0;
            program->arena_bytes += arena_at;
            gn_footprint_add(&guest->host->footprint, program);
        }
    }
    GN_ASSERT(tables_at - GN_GUEST_BASE <= arena_at);
}

static int64_t wished_arena(gn_engine *guest, const gn_routine_entry *entry, gn_error *err)
{
    gn_cut cut = cut_to(entry, GN_MIN(guest->wished_slots, entry->spec.split.slots));
    gn_program *program = compile_cut(guest, entry, cut, true, err);
    int64_t bytes = program ? program->arena_bytes : 0;
    gn_program_free(program);
    return bytes;
}

/* A guest aims at the arena that its host needs anyway, and grows it only if it must or may. */
static bool plan_guest(gn_engine *guest, int64_t most_slots, int64_t host_arena, int64_t limit,
                       gn_error *err)
{
    if (!gn_engine_lay_out(guest, NULL, NULL, err))
        return false;
    int64_t own =
        gn_round_up(guest->registry.state.end - GN_GUEST_BASE, GN_ALIGNMENT) + table_room(guest);
    GN_EACH (entry, guest->routines) {
        int64_t aim = host_arena - own;
        if (guest->wished_slots > 0) {
            int64_t wish = wished_arena(guest, entry, err);
            aim = GN_MAX(aim, GN_MIN(wish, limit - own));
        }
        if (!search(guest, entry, most_slots, aim, err) || !complete(guest, entry, err))
            return false;
    }
    move_into_arena(guest, own);
    return true;
}

static bool refuse(const gn_engine *engine, int64_t arena, gn_error *err)
{
    const gn_device *device = engine->device;
    int64_t mib = gn_ceil_div(engine->least_budget, 1 << 20);
    gn_text flag = mib > 4 ? gn_textf("%lldM", (long long)mib)
                           : gn_textf("%lldK", (long long)gn_ceil_div(engine->least_budget, 1024));
    return gn_fail(err,
                   "this run needs at least %s on each rank, but its budget on %s is %s.\n"
                   "  weights, optimiser and data %s, activations %s (after recomputation)\n"
                   "  --memory=%s is the smallest budget that fits. More ranks, narrower networks "
                   "or smaller pictures need less.",
                   gn_bytes_text(engine->least_budget).s, device->target.name,
                   gn_bytes_text(GN_MAX(device->budget, 0)).s,
                   gn_bytes_text(engine->footprint.state_bytes).s, gn_bytes_text(arena).s, flag.s);
}

bool gn_engine_plan(gn_engine *engine, int64_t most_slots, const json_t *earlier, gn_error *err)
{
    if (!gn_engine_lay_out(engine, NULL, NULL, err))
        return false;
    gn_footprint *footprint = &engine->footprint;
    footprint->state_bytes = gn_round_up(engine->registry.state.end, GN_ALIGNMENT);
    int64_t fixed = footprint->state_bytes + table_room(engine);
    int64_t limit = engine->device->budget - fixed;

    GN_EACH (entry, engine->routines) {
        bool reused = reuse(engine, entry, earlier, limit);
        if (!reused && !search(engine, entry, most_slots, limit, err))
            return false;
        if (!reused && engine->spares_memory)
            spare_memory(engine, entry);
        if (!complete(engine, entry, err))
            return false;
        gn_footprint_add(footprint, entry->programs[0]);
        gn_footprint_add(footprint, entry->programs[1]);
    }
    GN_ASSERT(engine->registry.state.end <= footprint->state_bytes);
    int64_t host_arena = footprint->arena_bytes;
    GN_EACH (guest, engine->guests)
        if (!plan_guest(*guest, most_slots, host_arena, limit, err))
            return false;

    if (footprint->arena_bytes <= limit)
        return true;
    engine->least_budget = fixed + footprint->arena_bytes;
    return refuse(engine, footprint->arena_bytes, err);
}

json_t *gn_engine_choices(const gn_engine *engine)
{
    json_t *choices = json_object();
    GN_EACH (entry, engine->routines)
        json_object_set_new(choices, entry->name.s,
                            json_pack("[III]", (json_int_t)entry->cut.micro_batch,
                                      (json_int_t)entry->cut.slice,
                                      (json_int_t)entry->cut.arena_limit));
    return choices;
}

bool gn_engine_routine(const gn_engine *engine, int index, gn_routine_plan *plan)
{
    if (index >= engine->routines.count)
        return false;
    const gn_routine_entry *e = &engine->routines.at[index];
    *plan =
        (gn_routine_plan){e->name.s,      e->spec.split,     e->cut.micro_batch, e->cut.slice,
                          e->whole_batch, e->spec.frequency, e->programs[0],     e->programs[1]};
    return true;
}

gn_footprint gn_engine_footprint(const gn_engine *engine)
{
    return engine->footprint;
}

int64_t gn_engine_least_budget(const gn_engine *engine)
{
    return engine->least_budget;
}
