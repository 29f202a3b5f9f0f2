/* engine.h: routines over one state, planned into one block of a device's memory.
 *
 * In order: add routines, lay out, add those that need the layout, plan, start, run. Every rank
 * makes the same calls. Up to the plan no device is needed, only its description.
 *
 * A guest is a second engine that sees its host's variables, and keeps all of its own (ports,
 * tables, a feature network's weights) inside the host's arena. So sample sheets, validation and
 * metrics cost memory only if they need more than a training step does, and whatever a guest holds
 * is lost when any other engine runs. */
#ifndef GN_ENGINE_ENGINE_H
#define GN_ENGINE_ENGINE_H

#include "nn/scope.h"
#include "runtime/machine.h"
#include "store/checkpoint.h"

typedef struct gn_engine gn_engine;

typedef struct {
    const char *name; /* copied */
    void (*build)(gn_scope *scope, const void *user);
    const void *user; /* borrowed until the plan is made, and by any schedules */

    /* The rest is optional. */
    gn_batch_split split; /* of its samples, if it has any */
    const char *draws;    /* the name under which it draws, if not its own */
    const char *trains[GN_MAX_TRAINED];
    bool may_factor;  /* those networks' gradients; see nn/factors.h */
    double frequency; /* runs per step, for the plan's figures */
    void (*amend)(gn_program *program, const void *user); /* once compiled: adds exchanges */
} gn_routine;

/* `ranks` run each routine together; with 1, each rank of the job works by itself.
 * `device` and `hooks` (or NULL) must outlive the result. */
gn_engine *gn_engine_new(gn_device *device, int rank, int ranks, const gn_hooks *hooks);
void gn_engine_free(gn_engine *engine); /* with its guests; accepts NULL */

/* After the host's layout and before its plan. The host plans, starts and frees it. */
gn_engine *gn_engine_guest(gn_engine *host);

/* A guest is cut to fit the arena that its host needs anyway. This lets it enlarge that arena,
 * within the budget, until `slots` samples run at a time with no recomputation. */
void gn_engine_let_grow(gn_engine *guest, int64_t slots);

/* From now on, consecutive ranks share the samples of a split, each with a band of the rows.
 * `bands.count` divides the ranks. Call it before adding routines; a guest has its own. */
void gn_engine_use_bands(gn_engine *engine, gn_bands bands);
gn_bands gn_engine_bands(const gn_engine *engine);

/* In its place: each rank takes all the bands in turn, as tiles. That is for routines that change
 * no state but their ports; see engine/tiles.h. */
void gn_engine_use_tiles(gn_engine *engine, gn_bands tiles);

/* Refuses a --bands that these ranks or pictures of this height cannot have. 0 passes. */
bool gn_check_bands(int bands, int ranks, int64_t height, gn_error *err);

/* Splits `samples` over the ranks. Coupled groups of `group` stay on one rank where that is cheap.
 */
gn_batch_split gn_engine_split(const gn_engine *engine, int64_t samples, int group);

/* Builds the routine once to find what it uses, and gives its number. Errors wait for the plan. */
int gn_engine_add(gn_engine *engine, gn_routine routine);

/* Places the networks found so far; see gn_state_lay_out. The plan does so if nobody has. */
bool gn_engine_lay_out(gn_engine *engine, const char *averaged, const char *average, gn_error *err);

gn_state *gn_engine_state(gn_engine *engine);
int gn_engine_ranks(const gn_engine *engine);

/* Before the plan: takes fewer samples at a time than would fit, wherever that costs no time. */
void gn_engine_spare_memory(gn_engine *engine);

/* Compiles every routine, in the fastest way that fits the device's budget, on at most
 * `most_slots` samples at a time (0: any). `earlier` is NULL or gn_engine_choices of the run that
 * this continues; they are kept where they fit, so that rounding repeats. If nothing fits, the
 * message names the smallest budget that would. */
bool gn_engine_plan(gn_engine *engine, int64_t most_slots, const json_t *earlier, gn_error *err);
json_t *gn_engine_choices(const gn_engine *engine); /* the caller owns it */

typedef struct {
    const char *name;
    gn_batch_split split;
    int64_t micro_batch, slice; /* a slice is a micro-batch unless the planner cut that */
    bool whole_batch;
    double frequency;
    const gn_program *program, *after;
} gn_routine_plan;

/* After the plan, also a failed one. False past the last routine. */
bool gn_engine_routine(const gn_engine *engine, int index, gn_routine_plan *plan);
gn_footprint gn_engine_footprint(const gn_engine *engine);
int64_t gn_engine_least_budget(const gn_engine *engine); /* 0 unless the plan did not fit */

/* Whether it did not fit, or has a layer that is larger than a GPU's kernels can index. */
bool gn_engine_is_cramped(const gn_engine *engine);

/* Allocates the block, tunes and loads the programs. Variables are still zero. Collective. */
bool gn_engine_start(gn_engine *engine, gn_error *err);
gn_machine *gn_engine_machine(const gn_engine *engine);

/* Readies a guest, each time it takes over the arena. Its own variables must be set after this. */
void gn_engine_enter(gn_engine *guest);

/* Sets the clock of the random draws, and works out the schedules. */
void gn_engine_set_progress(gn_engine *engine, uint64_t seed, gn_progress_point at, int pass);

/* Queues the routine, then the update of its running statistics. */
void gn_engine_run(gn_engine *engine, int routine);

/* Whole regions (ports, settings) by name. Writing to one that no routine uses does nothing.
 * The host's side is whole even with bands, and then reading a picture is collective. */
bool gn_engine_has(const gn_engine *engine, const char *region);
void gn_engine_put(gn_engine *engine, const char *region, const void *from);
void gn_engine_get(gn_engine *engine, const char *region, void *to);

/* Any bytes of state. A view is the bytes in place, or NULL on a GPU. */
void gn_engine_write(gn_engine *engine, int64_t offset, const void *from, int64_t bytes);
void gn_engine_read(gn_engine *engine, int64_t offset, void *to, int64_t bytes);
void *gn_engine_view(gn_engine *engine, int64_t offset);

/* What was reported under one name, over all ranks. */
typedef struct {
    const char *name;
    double mean; /* of the finite values */
    int64_t finite, not_finite;
} gn_reading;

/* Fills `readings` with the meters that have counted anything, clears them, and gives their
 * number. Collective. */
int gn_engine_take_readings(gn_engine *engine, gn_reading readings[GN_MAX_METERS]);

#endif
