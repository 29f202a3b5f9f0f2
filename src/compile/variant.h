/* variant.h: the ways in which a backend can carry out one kernel, and how it tries them.
 *
 * A variant is one of cuDNN's engines, or one of our own kernels. The backend only lists and tries;
 * runtime/tuner.h decides. None of these calls is collective. */
#ifndef GN_COMPILE_VARIANT_H
#define GN_COMPILE_VARIANT_H

#include <stddef.h>

#include "compile/kernel.h"

typedef struct gn_backend_state gn_backend_state;

typedef struct {
    char name[96]; /* "engine 46 k2=3", "sliding": the same on every start with these libraries */
    bool reserve;  /* not worth timing, and taken only if all the others are rejected */
} gn_variant;

typedef enum {
    GN_PASSED,
    GN_UNTRIED, /* there was no room for its operands */
    GN_FAILS,   /* to run. This and the later ones reject a variant */
    GN_WRONG,
    GN_UNREPEATABLE,
} gn_trial_verdict;

/* Device memory that holds nothing of value. A trial leaves zeros in all that it used. */
typedef struct {
    char *at;
    int64_t bytes;
} gn_room;

typedef struct {
    const gn_kernel *kernel;
    int variant;
    gn_room room;
    bool timed;
    double best_seconds; /* of another variant, or 0: a far slower one is timed only once */
} gn_trial_request;

typedef struct {
    gn_trial_verdict verdict;
    const char *against; /* "formula", "twin", "adjoint", or only "itself" */
    double error;        /* as a share of the result */
    double seconds;      /* 0 unless it was timed */
    char failure[256];   /* for GN_FAILS */
} gn_trial_result;

typedef struct {
    /* "cuDNN 91900": with the card's name, what the variants' names and arithmetic depend on. */
    void (*libraries)(char *text, size_t size);

    /* Differs between builds, whose kernels may differ in speed. */
    void (*build)(char *text, size_t size);

    /* Variants count from 0, which is the heuristics' choice, and the reserves come last. Each fits
     * the kernel's planned scratch. False past the last. */
    bool (*list)(gn_backend_state *state, const gn_kernel *kernel, int index, gn_variant *variant);

    /* Runs it on seeded data at its real size, and waits. */
    gn_trial_result (*try_one)(gn_backend_state *state, const gn_trial_request *request);
} gn_variants;

#endif
