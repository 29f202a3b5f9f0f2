/* program.h: a compiled graph, which is a list of kernel calls at fixed addresses. */
#ifndef GN_COMPILE_PROGRAM_H
#define GN_COMPILE_PROGRAM_H

#include <stdio.h>

#include "base/memory.h"
#include "compile/bands.h"
#include "compile/target.h"
#include "graph/graph.h"

enum { GN_ALIGNMENT = 256 };

typedef enum {
    GN_NOWHERE,
    GN_IN_STATE,  /* outlives programs */
    GN_IN_TABLES, /* this program's constants */
    GN_IN_ARENA,  /* shared by all programs, and holds nothing between them */
} gn_space;

typedef struct {
    gn_space space;
    int64_t offset;
} gn_address;

typedef struct {
    int kernel;
    gn_address in[GN_MAX_INPUTS], out[GN_MAX_OUTPUTS], scratch;
    bool joins; /* it may share the launch of the call before */
} gn_call;

typedef struct {
    GN_LIST(gn_kernel) kernels;
    GN_LIST(gn_call) calls;
    char *tables;
    int64_t table_bytes, arena_bytes;
    int64_t scratch_bytes; /* the largest kernel workspace; it is part of the arena */
    double flops, traffic;
    double repeated_flops; /* the part of `flops` that is recomputation */
    int repeated_calls;
    double cost; /* estimated seconds, to compare plans by */
} gn_program;

/* Zeros mean one pass, no slices, no limit and no bands. */
typedef struct {
    int passes;          /* the graph runs this often, over the next samples each time */
    int64_t slice;       /* per-sample work runs on this many samples at a time */
    int64_t arena_limit; /* recompute to stay within this. The result may still exceed it */
    bool hasty;          /* if it does, it need not be the smallest possible */
    gn_bands bands;      /* that many ranks stand for each of the graph's, and share its pictures */
    int64_t band_offset; /* of a float in state: which of them this rank is */
} gn_compile_options;

/* Drops dead nodes, fuses, orders, fits the limit and places every tensor by its lifetime.
 * The graph must have passed gn_graph_check, and is not needed afterwards. */
gn_program *gn_compile(const gn_graph *graph, const gn_target *target, gn_compile_options options);
void gn_program_free(gn_program *program);

/* One line for each call: its op, and the types of its operands. + marks one that joins. */
void gn_program_list(const gn_program *program, FILE *out);

/* Adds a background collective over `count` floats of state, a multiple of `ranks`, right after
 * the last call that touches them. */
void gn_program_exchange(gn_program *program, gn_op op, int64_t offset, int64_t count, int rank,
                         int ranks);

typedef struct {
    int64_t begin, end; /* bytes of state */
} gn_extent;
typedef GN_LIST(gn_extent) gn_extents;

/* For an extent that would be cleared before each run: the first large sum into any part of it
 * becomes a store. Gives the parts that must still be cleared, which the caller frees. */
gn_extents gn_program_spare_clearing(gn_program *program, gn_extent zeros);

#endif
