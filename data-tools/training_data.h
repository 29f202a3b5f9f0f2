/* training_data.h: whatever --data names, as an open data set. */
#ifndef GN_DATA_TOOLS_TRAINING_DATA_H
#define GN_DATA_TOOLS_TRAINING_DATA_H

#include "data/feed.h"
#include "store/dataset.h"

typedef struct {
    const char *path;     /* an HDF5 file, a folder, an archive or an IDX file */
    const char *packed;   /* where to pack it if need be: "RUN/data.h5". Its folder is made */
    const char *trial;    /* NULL, or where a dry run packs instead, leaving `packed` as it is */
    bool continuing;      /* a checkpoint depends on `packed`, which must not change */
    int depth;            /* to pack at; 0 is 8 */
    int64_t memory_limit; /* hold at most this many bytes in memory per node */

    /* Only pairing, labels, resize and crop are read, and these where they are not 0: width and
     * height (--resolution, to pack at if the feed neither resizes nor crops) and channels[0]. */
    gn_feed feed;
    bool may_lack_labels; /* although the feed would take them */
} gn_data_request;

/* Opens an HDF5 file as it is. Anything else is first packed to `packed`, which a later start
 * reuses while the source is unchanged; so is an HDF5 file that loader threads cannot read.
 * With `packed` NULL, only HDF5 files are taken.
 *
 * Collective. The caller closes the result. Every rank gets the same error. */
gn_dataset *gn_data_open(gn_comm *comm, const gn_data_request *request, gn_error *err);

/* Prints what `data` holds, and a notice if it has labels that `feed` leaves unused. */
void gn_data_announce(const gn_dataset *data, const gn_feed *feed);

#endif
