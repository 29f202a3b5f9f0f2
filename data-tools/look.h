/* look.h: what a few of the surveyed pictures tell of all. Both calls are collective. */
#ifndef GN_DATA_TOOLS_LOOK_H
#define GN_DATA_TOOLS_LOOK_H

#include "data-tools/catalogue.h"

/* Whether a domain holds label maps. A file that cannot be read is left for the packing to name. */
bool gn_look_for_label_maps(gn_source *source, gn_comm *comm, const gn_catalogue *catalogue,
                            int domain, int threads);

/* Fails unless the pictures plainly hold A and B side by side. */
bool gn_look_for_halves(gn_source *source, gn_comm *comm, const gn_catalogue *catalogue,
                        int threads, gn_error *err);

#endif
