/* internal.h: an engine from the inside. */
#ifndef GN_ENGINE_INTERNAL_H
#define GN_ENGINE_INTERNAL_H

#include "engine/engine.h"
#include "engine/tiles.h"

/* A guest's state is numbered from here, until the plan moves it into the arena. */
#define GN_GUEST_BASE ((int64_t)1 << 56)

/* How a routine is cut to size. */
typedef struct {
    int64_t micro_batch, slice, arena_limit;
} gn_cut;

typedef struct {
    gn_routine spec;
    gn_text name;
    int64_t granule, table_room;
    bool whole_batch;
    int sums;
    gn_cut cut;
    gn_program *programs[2];              /* its own, and the one after it */
    int64_t tables_at[2], table_bytes[2]; /* of a guest, whose state holds its tables */
    int loaded[2];
    gn_tiling *tiling; /* runs its own program, or NULL */
} gn_routine_entry;

struct gn_engine {
    gn_device *device;
    int rank, ranks;
    gn_bands bands;
    bool tiled;
    char **tiled_ports; /* by region: the host's memory for all tiles, or NULL */
    const gn_hooks *hooks;
    gn_registry registry;
    GN_LIST(gn_routine_entry) routines;
    gn_engine *host; /* or NULL */
    GN_LIST(gn_engine *) guests;
    gn_error error; /* the first, from gn_engine_add */

    gn_footprint footprint;
    int64_t wished_slots; /* of a guest: see gn_engine_let_grow */
    bool spares_memory;
    int64_t least_budget;
    gn_machine *machine;
};

/* The region with this rank's band, as a float. */
#define GN_BAND_REGION "band"

/* bands.c: a port that holds a band, from and to whole pictures on the host. */
void gn_put_band(gn_engine *engine, const gn_region *port, const void *from);
void gn_get_bands(gn_engine *engine, const gn_region *port, void *to);

/* How many ranks share each picture of the split. */
static inline int gn_ranks_a_picture(const gn_engine *engine, gn_bands bands)
{
    return engine->tiled ? 1 : GN_MAX(bands.count, 1);
}

bool gn_load_tiled(gn_engine *engine, gn_routine_entry *entry, gn_error *err);
void gn_free_tiles(gn_engine *engine);

/* The routine's graphs for `micro_batch` samples, or NULL. */
gn_scope *gn_build_routine(gn_engine *engine, const gn_routine_entry *entry, int64_t micro_batch,
                           gn_error *err);

#endif
