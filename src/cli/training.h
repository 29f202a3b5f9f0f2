/* training.h: what `train`, `plan` and `bench` share. */
#ifndef GN_CLI_TRAINING_H
#define GN_CLI_TRAINING_H

#include "train/setup.h"

/* Opens --data, if it is given, and for a run its held-out data. Anything but an HDF5 file is first
 * packed into the folder `run`, or refused if that is NULL. A `continuing` run keeps what it
 * packed. Only packing tells whether pictures are sound, so a dry run packs too, into $TMPDIR.
 * Collective. */
bool gn_open_training_data(gn_setup *setup, const char *run, bool continuing, gn_error *err);

/* Prints the object from rank 0, and releases it. */
void gn_print_json(const gn_comm *comm, json_t *object);

#endif
