/* pack.h: a folder, archive, IDX file or HDF5 array to one data set file. */
#ifndef GN_DATA_TOOLS_PACK_H
#define GN_DATA_TOOLS_PACK_H

#include "store/dataset.h"

typedef enum {
    GN_LAYOUT_SINGLE,
    GN_LAYOUT_SIDE_BY_SIDE,
    GN_LAYOUT_PAIRED,
    GN_LAYOUT_UNPAIRED,
    GN_LAYOUT_ANY_PAIRED, /* paired if there are A/ and B/, else side by side */
} gn_layout;

/* The flags of `pack`. Zero is the default in every field. */
typedef struct {
    const char *source, *out;
    int width, height;
    gn_fit_transform transform;
    int channels, depth;
    bool folder_labels;
    gn_layout layout;
    const char *split;
    bool encoded;
    int64_t max_images;
    bool skip_bad;
    int threads; /* of each rank */
    bool force;

    bool split_if_any; /* take the whole source if it lacks `split` */

    /* For `train`, which packs what it is given. It writes nothing if the result would have the
     * `earlier` origin, in which settings of 0 match any. */
    const gn_origin *earlier;
    const char *run;      /* the run's folder, which a dry run's `out` is not in */
    bool want_labels;     /* take the folders' names where nothing else gives labels */
    bool may_lack_labels; /* with that, where no image lies in a folder */
    bool encode_if_large; /* store pictures that are large, or of several sizes, encoded */
} gn_pack_spec;

/* Collective. Prints progress and a summary. `out` appears only once it is whole, and a failure
 * leaves what was there. Every rank gets the same error. */
bool gn_pack(gn_comm *comm, const gn_pack_spec *spec, gn_error *err);

/* Prints the first class names, and warns of a range that does not suit the values. */
void gn_describe_contents(const gn_dataset *data);

#endif
