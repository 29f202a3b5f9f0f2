#include "runtime/machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include "cluster/watchdog.h"
#include "runtime/tuner.h"

typedef struct {
    char *name;
    const gn_program *program;
    gn_launch *launches;
    gn_executable *executable;
    gn_launch_profile *profile;
    int runs;
} binding;

struct gn_machine {
    gn_device *device;
    gn_footprint footprint;
    char *state, *tables, *arena;
    int64_t tables_used;
    GN_LIST(binding) bindings;
    bool profiling;
};

void gn_footprint_add(gn_footprint *footprint, const gn_program *program)
{
    footprint->table_bytes += program->table_bytes;
    footprint->arena_bytes = GN_MAX(footprint->arena_bytes, program->arena_bytes);
}

int64_t gn_footprint_total(gn_footprint footprint)
{
    return gn_round_up(footprint.state_bytes, GN_ALIGNMENT) + footprint.table_bytes +
           footprint.arena_bytes;
}

static gn_machine *machine_in(gn_device *device, char *block, gn_footprint footprint)
{
    gn_machine *machine = GN_NEW(gn_machine, 1);
    machine->device = device;
    machine->footprint = footprint;
    machine->state = block;
    machine->tables = block + gn_round_up(footprint.state_bytes, GN_ALIGNMENT);
    machine->arena = machine->tables + footprint.table_bytes;
    return machine;
}

gn_machine *gn_machine_new(gn_device *device, gn_footprint footprint, gn_error *err)
{
    char *block =
        device->backend->allocate(device->state, GN_MAX(gn_footprint_total(footprint), 1), err);
    return gn_comm_agree(device->comm, err) ? machine_in(device, block, footprint) : NULL;
}

void gn_machine_free(gn_machine *machine)
{
    if (!machine)
        return;
    gn_machine_wait(machine);
    GN_EACH (b, machine->bindings) {
        if (b->executable)
            machine->device->backend->unload(machine->device->state, b->executable);
        free(b->name);
        free(b->launches);
        free(b->profile);
    }
    free(machine->bindings.at);
    free(machine);
}

bool gn_machine_tune(gn_machine *machine, const gn_program *const *programs, int count,
                     gn_error *err)
{
    GN_ASSERT(machine->bindings.count == 0);
    gn_room room = {machine->state, gn_footprint_total(machine->footprint)};
    return gn_tuner_settle(machine->device->tuner, programs, count, room, err);
}

static void *resolve(const gn_machine *machine, gn_address address)
{
    char *bases[] = {[GN_IN_STATE] = machine->state,
                     [GN_IN_TABLES] = machine->tables + machine->tables_used,
                     [GN_IN_ARENA] = machine->arena};
    return address.space == GN_NOWHERE ? NULL : bases[address.space] + address.offset;
}

int gn_machine_load(gn_machine *machine, const char *name, const gn_program *program, gn_error *err)
{
    gn_device *device = machine->device;
    GN_ASSERT(machine->tables_used + program->table_bytes <= machine->footprint.table_bytes);
    GN_ASSERT(program->arena_bytes <= machine->footprint.arena_bytes);

    binding b = {gn_strdup(name), program, GN_NEW(gn_launch, program->calls.count)};
    for (int at = 0; at < program->calls.count; at++) {
        const gn_call *call = &program->calls.at[at];
        gn_launch *launch = &b.launches[at];
        launch->kernel = call->kernel;
        launch->joins = call->joins;
        launch->variant = gn_tuner_variant(device->tuner, &program->kernels.at[call->kernel]);
        for (int i = 0; i < GN_MAX_INPUTS; i++)
            launch->in[i] = resolve(machine, call->in[i]);
        for (int i = 0; i < GN_MAX_OUTPUTS; i++)
            launch->out[i] = resolve(machine, call->out[i]);
        launch->scratch = resolve(machine, call->scratch);
    }
    if (program->table_bytes > 0)
        device->backend->upload(device->state, machine->tables + machine->tables_used,
                                program->tables, (size_t)program->table_bytes);
    machine->tables_used += program->table_bytes;

    b.executable =
        device->backend->load(device->state, b.name, program->kernels.at, program->kernels.count,
                              b.launches, program->calls.count, err);
    GN_PUSH(machine->bindings, b);
    return gn_comm_agree(device->comm, err) ? machine->bindings.count - 1 : -1;
}

void gn_machine_run(gn_machine *machine, int program)
{
    gn_device *device = machine->device;
    binding *b = &machine->bindings.at[program];
    if (!machine->profiling) {
        if (device->target.gpu) /* behind a stalled collective the queue fills, and this blocks */
            GN_WATCHED(device->backend->run(device->state, b->executable));
        else
            device->backend->run(device->state, b->executable);
        return;
    }
    if (!b->profile)
        b->profile = GN_NEW(gn_launch_profile, b->program->calls.count);
    device->backend->profile(device->state, b->executable, b->profile);
    b->runs++;
}

void gn_machine_wait(gn_machine *machine)
{
    GN_WATCHED(machine->device->backend->wait(machine->device->state));
}

void gn_machine_write(gn_machine *machine, int64_t offset, const void *from, int64_t bytes)
{
    GN_ASSERT(offset >= 0 && offset + bytes <= gn_footprint_total(machine->footprint));
    if (bytes > 0)
        GN_WATCHED(machine->device->backend->upload(machine->device->state, machine->state + offset,
                                                    from, (size_t)bytes));
}

void gn_machine_read(gn_machine *machine, int64_t offset, void *to, int64_t bytes)
{
    GN_ASSERT(offset >= 0 && offset + bytes <= gn_footprint_total(machine->footprint));
    if (bytes > 0)
        GN_WATCHED(machine->device->backend->download(machine->device->state, to,
                                                      machine->state + offset, (size_t)bytes));
}

void gn_machine_vacate(gn_machine *machine)
{
    int64_t page = sysconf(_SC_PAGESIZE), skipped = -(intptr_t)machine->arena & (page - 1);
    int64_t bytes = (machine->footprint.arena_bytes - skipped) / page * page;
    if (!machine->device->target.gpu && bytes > 0)
        madvise(machine->arena + skipped, (size_t)bytes, MADV_DONTNEED);
}

int64_t gn_machine_arena(const gn_machine *machine)
{
    return machine->arena - machine->state;
}

void *gn_machine_view(gn_machine *machine, int64_t offset)
{
    return machine->device->target.gpu ? NULL : machine->state + offset;
}

void gn_machine_start_profile(gn_machine *machine)
{
    machine->profiling = true;
}

bool gn_machine_profile(const gn_machine *machine, int program, gn_program_profile *profile)
{
    if (program >= machine->bindings.count)
        return false;
    binding *b = &machine->bindings.at[program];
    if (!b->profile)
        b->profile = GN_NEW(gn_launch_profile, b->program->calls.count);
    *profile = (gn_program_profile){b->name, b->program, b->profile, b->runs};
    return true;
}
