/* stages.h: the compiler's stages, in order, and what passes between them. */
#ifndef GN_COMPILE_STAGES_H
#define GN_COMPILE_STAGES_H

#include "compile/program.h"
#include "graph/node.h"

enum { GN_VECTOR_BYTES = 16 }; /* the alignment that every kernel but a map relies on */

/* rewrite.c: a copy without dead nodes, repeated nodes and aliases that change nothing.
 * A later stage may put such an alias back in, as a barrier to fusion: its value stays in memory.
 */
gn_graph *gn_simplify(const gn_graph *graph);

/* A copy without dead nodes, that keeps every alias. */
gn_graph *gn_live_nodes(const gn_graph *graph);

/* Emits `node` of `source` into `graph` with new inputs, copying those that it cannot read in
 * place. */
gn_val gn_rewrite_node(gn_graph *graph, const gn_graph *source, gn_node node, const gn_val *in);

/* The node that owns the bytes of node `id`, behind any aliases. */
int gn_base_node(const gn_graph *graph, int id);

/* bands.c: a graph for `bands.count` times the ranks, in which each works on a band of rows. */
gn_graph *gn_split_rows(const gn_graph *graph, gn_bands bands, int64_t band_offset);

/* band_exchanges.c: a copy in which sums that do not wait for each other share an exchange. */
gn_graph *gn_coalesce_sums(const gn_graph *graph);

/* slice.c: a graph that does its per-sample work on `slice` samples at a time. */
gn_graph *gn_slice_samples(const gn_graph *graph, int64_t slice);

/* absorb.c: a graph for a GPU, whose filters and pools do the pointwise work beside them. */
gn_graph *gn_absorb(const gn_graph *graph);

/* imitate.c: a graph whose kernels, maps apart, work in float32 and round as a GPU's would. */
gn_graph *gn_imitate(const gn_graph *graph, bool tf32);

/* fuse.c: which nodes each kernel computes, in the order of execution. */

/* A value that a map reads from memory. A windowed leaf is a window node, read from its source. */
typedef struct {
    int node;
    bool windowed;
} gn_leaf;

typedef struct {
    bool is_map; /* else the kernel is its one root */
    gn_shape space;
    int roots, leaves, members;
    int root[GN_MAX_OUTPUTS];
    gn_leaf leaf[GN_MAX_INPUTS];
    int member[GN_MAX_STEPS]; /* the pointwise nodes between leaves and roots */
} gn_group;

typedef GN_LIST(gn_group) gn_groups;

gn_groups gn_fuse(const gn_graph *graph, int64_t inlining_elements);

/* lower.c: kernels and tensors. */

typedef struct {
    gn_address address; /* an arena offset is unknown until gn_allocate_tensors */
    int64_t pass_stride, bytes;
} gn_tensor;

/* Operands are tensor numbers, or -1. */
typedef struct {
    int kernel;
    int in[GN_MAX_INPUTS], out[GN_MAX_OUTPUTS], scratch;
    bool unrepeatable; /* a collective, or a reader of state that the program changes */
    bool repeated;
    bool joins; /* the bundle of the task before */
} gn_task;

typedef struct {
    GN_LIST(gn_task) tasks;
    GN_LIST(gn_tensor) tensors;
} gn_timeline;

/* Also fills the program's kernels and tables. */
gn_timeline gn_lower(const gn_graph *graph, gn_groups groups, const gn_target *target,
                     gn_program *program);
void gn_timeline_free(gn_timeline *timeline);

gn_task gn_task_of(int kernel);

/* band_exchanges.c: halos start as soon as their rows exist, and travel in the background until a
 * GN_OP_WAIT. The first comes before tensors have places, and the second after. */
void gn_hoist_halos(gn_timeline *timeline, const gn_program *program);
void gn_overlap_halos(gn_program *program);

/* bundle.c: a timeline in which small tasks share launches. False if the target has none such. */
typedef struct {
    int passes, ranks;
} gn_bundle_options;

bool gn_bundle(const gn_timeline *timeline, const gn_program *program, const gn_target *target,
               gn_bundle_options options, gn_timeline *result);

/* recompute.c: a timeline that drops tensors and makes them again, aiming at `limit` bytes alive.
 * `costs` has one entry per kernel. False if that would take several times the original's work. */
bool gn_recompute(const gn_timeline *timeline, const double *costs, int64_t limit,
                  gn_timeline *result);

/* The most that one task reads and writes in the arena: no timeline can do with less. */
int64_t gn_arena_floor(const gn_timeline *timeline);

/* allocate.c: gives each arena tensor an offset by its lifetime, and returns the arena's size. */
int64_t gn_allocate_tensors(gn_timeline *timeline);

#endif
