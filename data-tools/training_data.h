/* training_data.h: whatever --data names, as an open data set. */
#ifndef GN_DATA_TOOLS_TRAINING_DATA_H
#define GN_DATA_TOOLS_TRAINING_DATA_H

#include "data-tools/pack.h"
#include "data/feed.h"

/* In a run's folder. */
#define GN_PACKED_DATA "data.h5"
#define GN_PACKED_HELD_OUT "val-data.h5"

typedef struct {
    const char *path;     /* an HDF5 file, a folder, an archive or an IDX file */
    const char *packed;   /* where to pack it if need be: "RUN/data.h5". Its folder is made */
    bool temporary;       /* pack into $TMPDIR instead, and leave `packed` as it is */
    bool continuing;      /* a checkpoint depends on `packed`, which must not change */
    bool replaceable;     /* but it may, as it only gives scores */
    bool any_domains;     /* two are welcome, although the feed takes one */
    int64_t memory_limit; /* hold at most this many bytes in memory per node */

    /* Only pairing, labels, resize and crop are read, and these where they are not 0: width and
     * height (--resolution, to pack at if the feed neither resizes nor crops) and channels. */
    gn_feed feed;

    /* The rest of how to pack, such as what gn_pack_take_flags sets. Its ranges and label maps also
     * apply to an HDF5 file. */
    gn_pack_spec how;
} gn_data_request;

/* Opens an HDF5 file as it is. Anything else is first packed to `packed`, which a later start
 * reuses while the source is unchanged; so is an HDF5 file that loader threads cannot read, or
 * whose missing values are to be filled. With `packed` NULL and not `temporary`, only HDF5 files
 * are taken.
 *
 * Collective. The caller closes the result. Every rank gets the same error. */
gn_dataset *gn_data_open(gn_comm *comm, const gn_data_request *request, gn_error *err);

/* Makes a request for pictures that a network will be scored on: of the source's held-out split,
 * where the feed validates, and with the values of the network's domains, unless those are NULL. */
void gn_data_for_scoring(gn_data_request *request, const gn_values *trained);

/* The source of the held-out pictures that go with `data`, which `path` named, or NULL. That is
 * the same source if it has a val/ or test/, or such a folder beside it if it is a train/ itself.
 * The caller frees it. Collective. */
char *gn_data_held_out_source(gn_comm *comm, const char *path, const gn_dataset *data);

/* Prints what `data` holds, and a notice if it has labels that `feed` leaves unused. */
void gn_data_announce(const gn_dataset *data, const gn_feed *feed);

#endif
