/* form.h: a map, ready for a kernel: axes merged, strides worked out, and its signature.
 *
 * The signature names what a kernel's code depends on: functions, storage types and the width of a
 * thread's vector. Sizes, strides and constants are arguments, so one generated kernel serves every
 * layer that has the same arithmetic. */
#ifndef GN_CUDA_PLAN_FORM_H
#define GN_CUDA_PLAN_FORM_H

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

/* A small map takes one element a thread, which spreads it over more of the card. */
bool gn_map_is_small(const gn_kernel *map);
int gn_form_best_width(const gn_form *form);

/* Whether all lanes of a vector read the same element of the input. */
bool gn_form_repeats(const gn_form *form, int input, int width);

typedef struct {
    char s[1280];
} gn_signature;

gn_signature gn_form_signature(const gn_form *form, int width);

#endif
