/* machine.h: programs bound to the one block of memory that a rank allocates.
 *
 * The block is the state, then each program's tables, then the arena that they all share. */
#ifndef GN_RUNTIME_MACHINE_H
#define GN_RUNTIME_MACHINE_H

#include "compile/program.h"
#include "runtime/device.h"

typedef struct gn_machine gn_machine;

typedef struct {
    int64_t state_bytes, table_bytes, arena_bytes;
} gn_footprint;

/* Grows `footprint` by what `program` needs. */
void gn_footprint_add(gn_footprint *footprint, const gn_program *program);
int64_t gn_footprint_total(gn_footprint footprint);

/* Allocates the block, zeroed. A device has one machine at a time, and must outlive it.
 * Collective; if any rank fails, all return NULL. */
gn_machine *gn_machine_new(gn_device *device, gn_footprint footprint, gn_error *err);
void gn_machine_free(gn_machine *machine);

/* Checks and chooses these programs' kernels (runtime/tuner.h). It works in the block, so it comes
 * before anything is loaded or written. Collective. */
bool gn_machine_tune(gn_machine *machine, const gn_program *const *programs, int count,
                     gn_error *err);

/* Binds a program that the footprint has room for, and that must outlive the machine.
 * Gives its number for gn_machine_run, or -1. Collective. */
int gn_machine_load(gn_machine *machine, const char *name, const gn_program *program,
                    gn_error *err);

/* Queues the program. Collective where it holds a collective. */
void gn_machine_run(gn_machine *machine, int program);
void gn_machine_wait(gn_machine *machine);

/* Copies to and from state. Reading waits for queued work. */
void gn_machine_write(gn_machine *machine, int64_t offset, const void *from, int64_t bytes);
void gn_machine_read(gn_machine *machine, int64_t offset, void *to, int64_t bytes);

/* Forgets what the arena holds. On a CPU its pages go back to the system until they are next used,
 * so that what the host does between steps does not add to the peak. */
void gn_machine_vacate(gn_machine *machine);

/* The offset at which those two reach the arena. */
int64_t gn_machine_arena(const gn_machine *machine);

/* State in place, where the device's memory is the host's; else NULL. */
void *gn_machine_view(gn_machine *machine, int64_t offset);

/* From now on every run is timed launch by launch. */
void gn_machine_start_profile(gn_machine *machine);

typedef struct {
    const char *name;
    const gn_program *program;
    const gn_launch_profile *calls; /* totals, one for each of the program's calls */
    int runs;
} gn_program_profile;

/* False past the last program. */
bool gn_machine_profile(const gn_machine *machine, int program, gn_program_profile *profile);

#endif
