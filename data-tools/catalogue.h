/* catalogue.h: which of a source's pictures go into which domain, and in what order. */
#ifndef GN_DATA_TOOLS_CATALOGUE_H
#define GN_DATA_TOOLS_CATALOGUE_H

#include "data-tools/pack.h"
#include "data-tools/source.h"

typedef struct {
    gn_entry *entry;
    const char *name; /* the end of the entry's name, as the data set lists it */
} gn_item;

typedef GN_LIST(gn_item) gn_items;

typedef struct {
    gn_layout layout;   /* never GN_LAYOUT_ANY_PAIRED */
    gn_items lists[2];  /* side by side, the first serves both domains */
    size_t class_depth; /* how much of every entry's name comes before its class folder */
    int skipped;
    bool has_held_out; /* the lists are of a train/ that has a val/ or test/ beside it */
} gn_catalogue;

static inline int gn_catalogue_lists(const gn_catalogue *catalogue)
{
    return catalogue->layout == GN_LAYOUT_PAIRED || catalogue->layout == GN_LAYOUT_UNPAIRED ? 2 : 1;
}

static inline const gn_items *gn_catalogue_items(const gn_catalogue *catalogue, int domain)
{
    return &catalogue->lists[catalogue->layout == GN_LAYOUT_SIDE_BY_SIDE ? 0 : domain];
}

static inline gn_fit_part gn_catalogue_part(const gn_catalogue *catalogue, int domain)
{
    return catalogue->layout != GN_LAYOUT_SIDE_BY_SIDE ? GN_WHOLE
           : domain == 0                               ? GN_LEFT_HALF
                                                       : GN_RIGHT_HALF;
}

/* Goes by the names alone, so every rank gets the same result. Free it after a failure too. */
bool gn_catalogue_make(gn_catalogue *catalogue, gn_source *source, const gn_pack_spec *spec,
                       gn_error *err);
void gn_catalogue_free(gn_catalogue *catalogue);

/* Cuts the lists to spec->max_images and learns every header. A damaged file is an error, or with
 * spec->skip_bad is named and left out, with its partner. Collective. */
bool gn_catalogue_survey(gn_catalogue *catalogue, gn_source *source, gn_comm *comm,
                         const gn_pack_spec *spec, gn_error *err);

/* Turns the bare reason in `err` into the message for a file that stops the pack. */
void gn_blame_file(const gn_source *source, const gn_entry *entry, gn_error *err);

#endif
