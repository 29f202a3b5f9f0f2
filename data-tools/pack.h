/* pack.h: a source (source.h) or an HDF5 array to one data set file. */
#ifndef GN_DATA_TOOLS_PACK_H
#define GN_DATA_TOOLS_PACK_H

#include "base/options.h"
#include "base/text.h"
#include "store/dataset.h"

typedef enum {
    GN_LAYOUT_SINGLE,
    GN_LAYOUT_SIDE_BY_SIDE,
    GN_LAYOUT_PAIRED,
    GN_LAYOUT_UNPAIRED,
    GN_LAYOUT_ANY_PAIRED, /* two folders, or else side by side if the pictures show that */
} gn_layout;

typedef enum { GN_UNDECIDED, GN_YES, GN_NO } gn_decision;

typedef struct {
    gn_text folder; /* its name, if that is not A or B */
    int channels;
    int depth; /* 8 cuts deeper values to that; 16 widens 8 bits */
    gn_range range;
    gn_decision label_map;
} gn_domain_spec;

/* Which domains a given range is meant for. */
typedef enum {
    GN_RANGE_OF_DEEP,    /* those of over 8 bits */
    GN_RANGE_OF_DEEPEST, /* the same, or all if there are none */
    GN_RANGE_OF_EACH,
} gn_range_scope;

/* The flags of `pack`. Zero is the default in every field. */
typedef struct {
    const char *source, *out;
    int width, height;
    gn_fit_transform transform;
    gn_domain_spec domain[2];
    gn_range_scope range_scope;
    bool no_data_settled, has_no_data; /* unless settled, customary marks are looked for */
    float no_data;                     /* may be NaN */
    bool folder_labels;
    gn_layout layout;
    const char *split;
    gn_text axes; /* of arrays, where their shapes do not tell */
    bool encoded;
    int64_t max_images;
    bool skip_bad;
    int threads; /* of each rank */
    bool force;

    bool want_splits;  /* keep train/ apart from val/ and test/, even without labels */
    bool split_if_any; /* take the whole source if it lacks `split` */

    /* For `train`, which packs what it is given. It writes nothing if the result would have the
     * `earlier` origin, in which settings of 0 match any. */
    const gn_origin *earlier;
    const char *run;      /* the run's folder, which a dry run's `out` is not in */
    bool want_labels;     /* take the folders' names where nothing else gives labels */
    bool may_lack_labels; /* with that, where no image lies in a folder */
    bool widen_mixed;     /* where 8 and 16 bits are mixed, take 16 */
    bool keep_depth;      /* also of photographs */
    bool trust_halves;    /* that the pictures are side by side, if they lie in no two folders */
    bool held_out;        /* take the source's val/ or test/, if it has one */

    /* Called on every rank before any picture is written, or NULL. A failure ends the pack. */
    bool (*check)(const gn_dataset_info *planned, void *context, gn_error *err);
    void *context;

    bool encode_if_large; /* store pictures that are large, or of several sizes, encoded */
} gn_pack_spec;

/* Collective. Prints progress and a summary. `out` appears only once it is whole, and a failure
 * leaves what was there. Every rank gets the same error. */
bool gn_pack(gn_comm *comm, const gn_pack_spec *spec, gn_error *err);

/* Takes the values of gn_data_options. */
bool gn_pack_take_flags(const gn_options *options, gn_pack_spec *spec, gn_error *err);

/* Whether the spec gives a range for a domain, where the domains have these depths, and which. */
bool gn_pack_range(const gn_pack_spec *spec, const int depths[2], int domain, gn_range *range);

/* Gives an open data set the ranges and label maps of the spec. */
void gn_pack_apply(const gn_pack_spec *spec, gn_dataset *data);

/* Prints the first class names, and warns of a range that does not suit the values. */
void gn_describe_contents(const gn_dataset *data);

#endif
