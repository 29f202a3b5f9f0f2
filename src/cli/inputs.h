/* inputs.h: new pictures for a trained network, read as `pack` reads them, and given the channels
 * and values of its training data. */
#ifndef GN_CLI_INPUTS_H
#define GN_CLI_INPUTS_H

#include "data-tools/catalogue.h"
#include "infer/saved_model.h"

/* --range, --no-data, --channels, --axes and --skip-bad. */
extern const gn_option gn_input_options[];

typedef struct {
    /* The caller's choices. It frees `items`. */
    const gn_saved_model *model;
    int side; /* that reads them */
    gn_source *source;
    gn_items items;
    int64_t most; /* take the first so many; 0 for all */

    int bands;    /* keep the first so many; 0 for all */
    gn_fit fit;   /* has the mark of missing values */
    gn_range own; /* as given, or measured for pictures that are not in the network's units */
    bool is_given;
} gn_inputs;

/* Cuts down the items, learns their headers, and checks that the network can read them all.
 * Collective; every rank gets the same error. */
bool gn_inputs_survey(gn_inputs *inputs, gn_comm *comm, const gn_options *options, gn_error *err);

/* Not collective, and from one thread at a time. The message names the file. */
bool gn_inputs_load(const gn_inputs *inputs, const gn_entry *entry, gn_image *image, gn_error *err);

/* The same from the file's bytes, and from any thread. */
bool gn_inputs_decode(const gn_inputs *inputs, const gn_entry *entry, const void *bytes,
                      gn_image *image, gn_error *err);

/* A flag of the command, else that of the network's run, else NULL. */
const char *gn_inherited_flag(const gn_options *options, const gn_saved_model *model,
                              const char *name);

#endif
