/* Pictures in bands or tiles, as the host sees them. */
#include <string.h>

#include "cluster/launch.h"
#include "engine/internal.h"

bool gn_check_bands(int bands, int ranks, int64_t height, gn_error *err)
{
    if (bands > 1 && ranks % bands != 0)
        return gn_fail_usage(err,
                             "--bands=%d needs a multiple of %d ranks, and there %s %d. Start that "
                             "many, or leave --bands out.",
                             bands, bands, ranks == 1 ? "is" : "are", ranks);
    return bands <= GN_MAX(height, 1) ||
           gn_fail_usage(err, "--bands=%d is more than the pictures' %lld rows. Give fewer.", bands,
                         (long long)height);
}

void gn_engine_use_bands(gn_engine *engine, gn_bands bands)
{
    GN_ASSERT(engine->routines.count == 0);
    engine->bands = bands;
    if (bands.count > 1)
        gn_state_region(&engine->registry.state, GN_BAND_REGION, sizeof(float));
}

void gn_engine_use_tiles(gn_engine *engine, gn_bands tiles)
{
    gn_engine_use_bands(engine, tiles);
    engine->tiled = tiles.count > 1;
}

gn_bands gn_engine_bands(const gn_engine *engine)
{
    return engine->bands;
}

/* In bytes. */
static gn_strips strips_of(const gn_engine *engine, const gn_region *port, int band)
{
    gn_shape shape = port->banded.shape;
    shape.d[GN_C] *= gn_dtype_bytes(port->banded.dtype);
    return gn_band_strips(engine->bands, shape, (gn_row_axis){GN_H, (int32_t)shape.d[GN_H]}, band);
}

static char *tiles_of(const gn_engine *engine, const gn_region *port)
{
    return engine->tiled_ports[port - engine->registry.state.regions.at];
}

void gn_put_band(gn_engine *engine, const gn_region *port, const void *from)
{
    for (int band = 0; band < engine->bands.count; band++) {
        gn_strips s = strips_of(engine, port, band);
        for (int64_t i = 0; i < s.count && s.filled > 0; i++) {
            const char *strip = (const char *)from + s.first + i * s.stride;
            if (engine->tiled)
                memcpy(tiles_of(engine, port) + band * port->bytes + i * s.length, strip,
                       (size_t)s.filled);
            else if (band == engine->rank % engine->bands.count)
                gn_engine_write(engine, port->offset + i * s.length, strip, s.filled);
        }
    }
}

static void join(const gn_engine *engine, const gn_region *port, const char *bands, char *whole)
{
    for (int band = 0; band < engine->bands.count; band++) {
        gn_strips s = strips_of(engine, port, band);
        for (int64_t i = 0; i < s.count; i++)
            memcpy(whole + s.first + i * s.stride, bands + band * port->bytes + i * s.length,
                   (size_t)s.own);
    }
}

void gn_get_bands(gn_engine *engine, const gn_region *port, void *to)
{
    if (engine->tiled) {
        join(engine, port, tiles_of(engine, port), to);
        return;
    }
    char *own = gn_alloc((size_t)port->bytes, 1);
    char *all = gn_alloc((size_t)port->bytes, (size_t)engine->ranks);
    gn_engine_read(engine, port->offset, own, port->bytes);
    gn_comm_gather(engine->device->comm, own, (size_t)port->bytes, all);
    join(engine, port, all + (engine->rank - engine->rank % engine->bands.count) * port->bytes, to);
    free(all);
    free(own);
}

static gn_address address_of(const gn_region *region)
{
    return region->offset < GN_GUEST_BASE
               ? (gn_address){GN_IN_STATE, region->offset}
               : (gn_address){GN_IN_ARENA, region->offset - GN_GUEST_BASE};
}

/* Else the system would end the process half way, with no word of why. */
static bool check_host_memory(const gn_engine *engine, int64_t bytes, gn_error *err)
{
    const gn_device *device = engine->device;
    int64_t available = gn_launch_memory(device->comm);
    if (!device->target.gpu)
        bytes += gn_footprint_total((engine->host ? engine->host : engine)->footprint);
    return bytes <= available ||
           gn_fail(err,
                   "a picture of this size needs %s of the host's memory for its tiles, and a rank "
                   "has %s. Share it among more nodes with --bands, or take a smaller one.",
                   gn_bytes_text(bytes).s, gn_bytes_text(available).s);
}

bool gn_load_tiled(gn_engine *engine, gn_routine_entry *entry, gn_error *err)
{
    const gn_state *state = &engine->registry.state;
    if (!engine->tiled_ports)
        engine->tiled_ports = GN_NEW(char *, state->regions.count);
    GN_LIST(gn_tiled_port) ports = {0};
    GN_EACH (region, state->regions) {
        char **tiles = &engine->tiled_ports[region - state->regions.at];
        if (gn_type_bytes(region->banded) == 0)
            continue;
        if (!*tiles)
            *tiles = gn_alloc((size_t)region->bytes, (size_t)engine->bands.count);
        GN_PUSH(ports, (gn_tiled_port){
                           .address = address_of(region), .bytes = region->bytes, .tiles = *tiles});
    }
    entry->tiling = gn_tiling_new(entry->programs[0], engine->bands.count,
                                  address_of(gn_state_find_region(state, GN_BAND_REGION)), ports.at,
                                  ports.count);
    free(ports.at);
    return check_host_memory(engine, gn_tiling_host_bytes(entry->tiling), err) &&
           gn_tiling_load(entry->tiling, engine->machine, entry->name.s, err);
}

void gn_free_tiles(gn_engine *engine)
{
    GN_EACH (entry, engine->routines)
        gn_tiling_free(entry->tiling);
    for (int i = 0; engine->tiled_ports && i < engine->registry.state.regions.count; i++)
        free(engine->tiled_ports[i]);
    free(engine->tiled_ports);
}

static bool has_huge_layer(const gn_engine *engine)
{
    bool found = false;
    GN_EACH (entry, engine->routines)
        for (int k = 0; entry->programs[0] && k < entry->programs[0]->kernels.count; k++) {
            const gn_kernel *kernel = &entry->programs[0]->kernels.at[k];
            for (int i = 0; i < kernel->outputs && !gn_op_is_collective(kernel->op); i++)
                found |=
                    gn_elements(gn_with_axis(kernel->out[i].shape, GN_N, 1)) > GN_MOST_GPU_VALUES;
        }
    GN_EACH (guest, engine->guests)
        found |= has_huge_layer(*guest);
    return found;
}

bool gn_engine_is_cramped(const gn_engine *engine)
{
    return engine->least_budget > 0 || (engine->device->target.gpu && has_huge_layer(engine));
}
