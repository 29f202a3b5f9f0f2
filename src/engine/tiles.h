/* tiles.h: a program in bands, run by one rank that takes the bands in turn.
 *
 * The program is cut into stages at its exchanges. Each stage runs for every tile before the next
 * begins, and what outlives a stage waits in the host's memory, where the exchanges are copies. So
 * the result is that of the whole picture, and the device holds one tile. */
#ifndef GN_ENGINE_TILES_H
#define GN_ENGINE_TILES_H

#include "runtime/machine.h"

typedef struct gn_tiling gn_tiling;

/* State that holds a band. The host keeps it for all tiles, one after the other. */
typedef struct {
    gn_address address;
    int64_t bytes;
    char *tiles;
} gn_tiled_port;

/* `band` is where the program reads a tile's number. The program and the ports' memory are
 * borrowed. */
gn_tiling *gn_tiling_new(const gn_program *program, int tiles, gn_address band,
                         const gn_tiled_port *ports, int port_count);
void gn_tiling_free(gn_tiling *tiling); /* accepts NULL */

int64_t gn_tiling_host_bytes(const gn_tiling *tiling); /* the most that waits at any time */

/* As gn_machine_load and gn_machine_run. */
bool gn_tiling_load(gn_tiling *tiling, gn_machine *machine, const char *name, gn_error *err);
void gn_tiling_run(gn_tiling *tiling, gn_machine *machine);

#endif
