/* training.h: what `train`, `plan` and `bench` share. */
#ifndef GN_CLI_TRAINING_H
#define GN_CLI_TRAINING_H

#include "train/setup.h"

/* Opens --data, if it is given. Anything but an HDF5 file is first packed to `packed`, or refused
 * if that is NULL. A `continuing` run keeps what it packed. A dry run names a `trial` file to pack
 * to instead. Collective. */
bool gn_open_training_data(gn_setup *setup, const char *packed, const char *trial, bool continuing,
                           gn_error *err);

/* Prints the object from rank 0, and releases it. */
void gn_print_json(const gn_comm *comm, json_t *object);

#endif
