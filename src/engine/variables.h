/* variables.h: a started engine's variables, to and from the host and files.
 * These cover the engine's own variables, so not a guest's view of its host's. */
#ifndef GN_ENGINE_VARIABLES_H
#define GN_ENGINE_VARIABLES_H

#include "engine/engine.h"

void gn_variables_initialize(gn_engine *engine, uint64_t seed);

/* `values` is the whole tensor; the rank takes what it holds. */
void gn_variable_set(gn_engine *engine, const gn_variable *variable, const float *values);

/* The elements that this rank holds, [begin, end). */
void gn_variable_get(gn_engine *engine, const gn_variable *variable, float *values);

/* The first element of a variable that exists. */
float gn_variable_scalar(gn_engine *engine, const char *name);

/* Sets every variable from the checkpoint. One that is missing or misshapen is an error.
 * Not collective. */
bool gn_variables_restore(gn_engine *engine, const gn_checkpoint *checkpoint, gn_error *err);

/* This rank's share of a checkpoint. On a CPU the parts point into the engine's state. */
typedef struct {
    gn_checkpoint_part *parts;
    int count;
    float *staging;
} gn_shares;

/* Collective over `comm`. Fails, naming the variable, if any value is not finite. */
bool gn_shares_take(gn_engine *engine, gn_comm *comm, gn_shares *shares, gn_error *err);
void gn_shares_free(gn_shares *shares);

/* Reads one variable, which the checkpoint has in the same shape. */
bool gn_variable_restore(gn_engine *engine, const gn_variable *variable,
                         const gn_checkpoint *checkpoint, gn_error *err);

#endif
