/* form.h: a map, ready for a kernel: axes merged, strides worked out, and its signature.
 *
 * The signature names what a kernel's code depends on: functions, storage types and the width of a
 * thread's vector. Sizes, strides and constants are arguments, so one generated kernel serves every
 * layer that has the same arithmetic. */
#ifndef GN_CUDA_PLAN_FORM_H
#define GN_CUDA_PLAN_FORM_H

#include <stddef.h>

#include "compile/kernel.h"

/* Position p reads element origin + sum p[i] stride[i], or gives 0 outside [low, high). */
typedef struct {
    int64_t origin, stride[GN_RANK], low[GN_RANK], high[GN_RANK];
    bool windowed;
} gn_form_input;

typedef struct {
    const gn_kernel *kernel;
    gn_shape space;
    gn_form_input in[GN_MAX_INPUTS];
    int width; /* the widest vector that the shapes allow: 1, 4 or 8 */
} gn_form;

gn_form gn_form_of(const gn_kernel *map);

/* A small map takes one element a thread, which spreads it over more of the card, and may share
 * its launch. */
bool gn_map_is_small(const gn_kernel *map);
int gn_form_best_width(const gn_form *form);

/* The best width, or less where the operands' addresses are not aligned for it. */
typedef struct {
    uintptr_t in[GN_MAX_INPUTS], out[GN_MAX_OUTPUTS];
} gn_map_addresses;

bool gn_form_allows(const gn_form *form, const gn_map_addresses *at, int width);
int gn_form_width_at(const gn_form *form, const gn_map_addresses *at);

/* How many of the steps before `step` have constants. Only those are arguments of a kernel. */
int gn_map_constant(const gn_kernel *map, int step);
bool gn_fn_has_constants(gn_fn fn);

/* Whether all lanes of a vector read the same element of the input. */
bool gn_form_repeats(const gn_form *form, int input, int width);

typedef struct {
    char s[1280];
} gn_signature;

gn_signature gn_form_signature(const gn_form *form, int width);

/* FNV-1a, going on from `hash`. */
uint64_t gn_hash_bytes(uint64_t hash, const char *bytes, size_t size);

#endif
