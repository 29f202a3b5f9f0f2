/* measure.h: where the values of a domain lie, and which are missing. It decodes every picture, so
 * ordinary ones are packed without it. */
#ifndef GN_DATA_TOOLS_MEASURE_H
#define GN_DATA_TOOLS_MEASURE_H

#include "data-tools/catalogue.h"

typedef struct {
    gn_spread spread;
    int64_t missing; /* values */
    int with_missing;
    const gn_entry *first_missing;
    gn_text marks; /* what marked them, for messages */
} gn_measurement;

/* Measures the pictures as `fit` has their channels and values, before any resizing. With
 * `deep_only` it passes over those of 8 bits. Unless the spec settles it, a customary mark for
 * missing values that lies far from all others becomes the fit's `no_data`. Collective. */
bool gn_measure(gn_source *source, gn_comm *comm, const gn_items *items, const gn_pack_spec *spec,
                bool deep_only, gn_fit *fit, gn_measurement *result, gn_error *err);

#endif
