#include "engine/tiles.h"

#include <string.h>

#include "compile/band_messages.h"

/* What one call writes, or a port. */
typedef struct {
    gn_address address;
    int64_t bytes;
    int made, last_read; /* stages */
    bool is_port;
    char **copies; /* on the host, for each tile */
} tensor;

/* An exchange among tiles, from one tensor to another. */
typedef struct {
    const gn_kernel *kernel;
    int from, to;
    int64_t skipped; /* bytes of `from`, as a slice of the samples reads from within a port */
} exchange;

/* Its exchanges come first, and then its calls. */
typedef struct {
    GN_LIST(exchange) exchanges;
    gn_program calls; /* a view of the program */
    GN_LIST(int) fetched, written;
    int loaded;
} stage;

struct gn_tiling {
    const gn_program *program;
    int tiles;
    gn_address band;
    GN_LIST(tensor) tensors;
    GN_LIST(stage) stages;
};

static int add_tensor(gn_tiling *t, gn_address address, int64_t bytes, int made)
{
    GN_PUSH(t->tensors, (tensor){.address = address,
                                 .bytes = bytes,
                                 .made = made,
                                 .last_read = -1,
                                 .copies = GN_NEW(char *, t->tiles)});
    return t->tensors.count - 1;
}

/* The latest that covers the address, or -1 for what all tiles share, such as weights. */
static int tensor_at(const gn_tiling *t, gn_address address)
{
    for (int i = t->tensors.count - 1; i >= 0; i--) {
        const tensor *x = &t->tensors.at[i];
        if (x->address.space == address.space && x->address.offset <= address.offset &&
            address.offset < x->address.offset + x->bytes)
            return i;
    }
    return -1;
}

static void fetch(gn_tiling *t, stage *s, int index)
{
    int now = t->stages.count - 1;
    if (index < 0 || t->tensors.at[index].made == now)
        return;
    t->tensors.at[index].last_read = now;
    GN_EACH (known, s->fetched)
        if (*known == index)
            return;
    GN_PUSH(s->fetched, index);
}

static void add_call(gn_tiling *t, stage *s, gn_call *call)
{
    const gn_kernel *kernel = &t->program->kernels.at[call->kernel];
    if (s->calls.calls.count == 0)
        s->calls.calls.at = call;
    s->calls.calls.count++;
    for (int i = 0; i < kernel->inputs; i++)
        fetch(t, s, tensor_at(t, call->in[i]));
    for (int i = 0; i < kernel->outputs; i++) {
        if (call->out[i].space == GN_NOWHERE || kernel->accumulate[i])
            continue;
        int index = tensor_at(t, call->out[i]);
        if (index >= 0 && t->tensors.at[index].is_port)
            fetch(t, s, index); /* the call may write only a part */
        else
            index = add_tensor(t, call->out[i], gn_type_bytes(kernel->out[i]), t->stages.count - 1);
        GN_PUSH(s->written, index);
    }
}

static void add_exchange(gn_tiling *t, stage *s, const gn_call *call)
{
    const gn_kernel *kernel = &t->program->kernels.at[call->kernel];
    int now = t->stages.count - 1, from = tensor_at(t, call->in[0]);
    GN_ASSERT(from >= 0);
    t->tensors.at[from].last_read = now;
    int to = add_tensor(t, call->out[0], gn_type_bytes(kernel->out[0]), now - 1);
    t->tensors.at[to].last_read = now;
    int64_t skipped = call->in[0].offset - t->tensors.at[from].address.offset;
    GN_PUSH(s->exchanges, (exchange){.kernel = kernel, .from = from, .to = to, .skipped = skipped});
}

gn_tiling *gn_tiling_new(const gn_program *program, int tiles, gn_address band,
                         const gn_tiled_port *ports, int port_count)
{
    gn_tiling *t = GN_NEW(gn_tiling, 1);
    *t = (gn_tiling){.program = program, .tiles = tiles, .band = band};
    for (const gn_tiled_port *port = ports; port < ports + port_count; port++) {
        int index = add_tensor(t, port->address, port->bytes, -1);
        t->tensors.at[index].is_port = true;
        for (int tile = 0; tile < tiles; tile++)
            t->tensors.at[index].copies[tile] = port->tiles + tile * port->bytes;
    }
    stage empty = {.calls = {.kernels = program->kernels}};
    GN_PUSH(t->stages, empty);
    GN_EACH (call, program->calls) {
        bool exchanges = gn_op_is_among_bands(program->kernels.at[call->kernel].op);
        if (exchanges && t->stages.at[t->stages.count - 1].calls.calls.count > 0)
            GN_PUSH(t->stages, empty);
        stage *last = &t->stages.at[t->stages.count - 1];
        if (exchanges)
            add_exchange(t, last, call);
        else
            add_call(t, last, call);
    }
    return t;
}

void gn_tiling_free(gn_tiling *t)
{
    if (!t)
        return;
    GN_EACH (x, t->tensors) {
        for (int tile = 0; tile < t->tiles && !x->is_port; tile++)
            free(x->copies[tile]);
        free(x->copies);
    }
    GN_EACH (s, t->stages) {
        free(s->exchanges.at);
        free(s->fetched.at);
        free(s->written.at);
    }
    free(t->tensors.at);
    free(t->stages.at);
    free(t);
}

int64_t gn_tiling_host_bytes(const gn_tiling *t)
{
    int64_t most = 0;
    for (int now = 0; now < t->stages.count; now++) {
        int64_t waiting = 0;
        GN_EACH (x, t->tensors)
            if (x->is_port || (x->made < now && x->last_read >= now))
                waiting += x->bytes * t->tiles;
        most = GN_MAX(most, waiting);
    }
    return most;
}

bool gn_tiling_load(gn_tiling *t, gn_machine *machine, const char *name, gn_error *err)
{
    /* The machine moves on to the next program's tables only after the last stage. */
    gn_program *last = &t->stages.at[t->stages.count - 1].calls;
    last->tables = t->program->tables;
    last->table_bytes = t->program->table_bytes;
    GN_EACH (s, t->stages)
        if ((s->loaded = gn_machine_load(machine, name, &s->calls, err)) < 0)
            return false;
    return true;
}

static void deliver(const gn_tiling *t, const exchange *e)
{
    const tensor *from = &t->tensors.at[e->from], *to = &t->tensors.at[e->to];
    int samples = (int)e->kernel->in[0].shape.d[GN_N];
    for (int tile = 0; tile < t->tiles; tile++) {
        to->copies[tile] = gn_alloc((size_t)to->bytes, 1);
        gn_band_message own, theirs;
        for (int i = 0; gn_band_message_at(e->kernel, tile, i, &own); i++) {
            int k = i % samples + (e->kernel->op == GN_OP_JOIN_BANDS ? tile * samples : 0);
            while (gn_band_message_at(e->kernel, own.peer, k, &theirs) && theirs.peer != tile)
                k += samples;
            memcpy(to->copies[tile] + own.to, from->copies[own.peer] + e->skipped + theirs.from,
                   (size_t)own.received);
        }
    }
}

static int64_t block_offset(const gn_machine *machine, gn_address address)
{
    return address.offset + (address.space == GN_IN_ARENA ? gn_machine_arena(machine) : 0);
}

static void run_tile(gn_tiling *t, gn_machine *machine, int now, int tile)
{
    const stage *s = &t->stages.at[now];
    gn_machine_write(machine, block_offset(machine, t->band), &(float){(float)tile}, sizeof(float));
    GN_EACH (index, s->fetched) {
        const tensor *x = &t->tensors.at[*index];
        gn_machine_write(machine, block_offset(machine, x->address), x->copies[tile], x->bytes);
    }
    GN_EACH (x, t->tensors) {
        if (x->last_read == now && !x->is_port) {
            free(x->copies[tile]);
            x->copies[tile] = NULL;
        }
    }
    gn_machine_run(machine, s->loaded);
    GN_EACH (index, s->written) {
        const tensor *x = &t->tensors.at[*index];
        if (!x->is_port && x->last_read <= now)
            continue;
        if (!x->is_port)
            x->copies[tile] = gn_realloc(NULL, (size_t)x->bytes, 1);
        gn_machine_read(machine, block_offset(machine, x->address), x->copies[tile], x->bytes);
    }
}

void gn_tiling_run(gn_tiling *t, gn_machine *machine)
{
    for (int now = 0; now < t->stages.count; now++) {
        GN_EACH (e, t->stages.at[now].exchanges)
            deliver(t, e);
        for (int tile = 0; tile < t->tiles; tile++)
            run_tile(t, machine, now, tile);
    }
}
