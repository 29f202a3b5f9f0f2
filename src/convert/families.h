/* families.h: tells from another trainer's tensors which model they are. Private to import.c.
 *
 * Only what is needed to tell is looked at here. The caller checks every name and shape against
 * the model that the options describe. */
#ifndef GN_CONVERT_FAMILIES_H
#define GN_CONVERT_FAMILIES_H

#include "weights/torch_file.h"

typedef struct {
    const char *path, *cfg; /* as the user gave them; `cfg` may be NULL */
    gn_tensors *tensors;
    json_t *options;
    const gn_pickled *pickle; /* NULL for safetensors */
    const char *caveat;       /* set where a part of the file had to be left out */
} gn_weight_file;

/* Renames the tensors, drops those that we have no use for, and fills in the options.
 * Messages do not name the file. */
bool gn_recognise(gn_weight_file *file, gn_error *err);

#endif
