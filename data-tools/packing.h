/* packing.h: the two ways to fill a data set. Private to pack.c, which chooses. Both collective. */
#ifndef GN_DATA_TOOLS_PACKING_H
#define GN_DATA_TOOLS_PACKING_H

#include "data-tools/catalogue.h"
#include "store/dataset_writer.h"

/* Counts the pictures that it left out in `skipped`. */
bool gn_pack_pictures(gn_comm *comm, gn_source *source, const gn_pack_spec *spec, gn_origin origin,
                      int *skipped, gn_error *err);

/* For the former. Fills in the channels and values of the plan's domains and their fits. */
bool gn_pack_choose_values(gn_comm *comm, gn_source *source, const gn_catalogue *catalogue,
                           const gn_pack_spec *spec, gn_dataset_plan *plan, gn_error *err);

/* Copies the arrays of an HDF5 file, however they are stored, to contiguous ones. */
bool gn_pack_arrays(gn_comm *comm, const gn_pack_spec *spec, gn_origin origin, gn_error *err);

#endif
