/* layout.h: finds the folders of a source that hold the wanted split and its domains. */
#ifndef GN_DATA_TOOLS_LAYOUT_H
#define GN_DATA_TOOLS_LAYOUT_H

#include "data-tools/catalogue.h"

/* Fills in the catalogue's layout, lists and `has_held_out` from `all` pictures, of which there
 * is at least one. Pairs are not yet matched. */
bool gn_layout_find(gn_catalogue *catalogue, const gn_source *source, const gn_items *all,
                    const gn_pack_spec *spec, gn_error *err);

/* Whether most of the items have a namesake, but for the extension, in another top folder. */
bool gn_have_namesakes(const gn_items *items);

#endif
