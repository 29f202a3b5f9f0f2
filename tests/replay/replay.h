/* replay.h: runs the phases of a reference case through the trainer's own recipe, compiler and
 * backend. A case replaces the graphs' named inputs, and reads back what they show. */
#ifndef GN_TESTS_REPLAY_H
#define GN_TESTS_REPLAY_H

#include "train/trainer.h"

/* A value that goes into or comes out of one phase's graph, through the region "<phase>:<name>". */
typedef struct {
    gn_text phase, name;
    gn_shape shape; /* of the whole batch, or of a shared value */
    gn_batch_split split;
    bool per_sample, is_result;
    int axes;
} tap;

typedef struct {
    gn_comm *comm;
    gn_tensors given, results;
    GN_LIST(tap) taps;
    gn_hooks hooks;
    bool stepping; /* through whole iterations, whose inputs have other names */
    int iteration, pass;
    gn_error *err;
} replay;

void replay_set_hooks(replay *r);

/* Writes the phase's inputs, and adds what it showed to the results. */
void replay_feed(replay *r, gn_engine *engine, const char *phase);
void replay_collect(replay *r, gn_engine *engine, const char *phase);

#endif
