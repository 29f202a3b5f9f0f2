/* tensors.h: named tensors in host memory, as weight files hold them. */
#ifndef GN_WEIGHTS_TENSORS_H
#define GN_WEIGHTS_TENSORS_H

#include <jansson.h>

#include "base/dims.h"

typedef enum {
    GN_STORED_F32,
    GN_STORED_F64,
    GN_STORED_F16,
    GN_STORED_BF16,
    GN_STORED_I32,
    GN_STORED_I64,
    GN_STORED_U8,
} gn_stored_type;

typedef struct {
    char *name;
    gn_stored_type type;
    gn_dims shape;
    void *data; /* dense, in row-major order */
} gn_host_tensor;

/* In an export of ours, the metadata entry that holds the model's flags as JSON. */
#define GN_OPTIONS_METADATA "ganglion_options"

/* Start from {0}. It owns names, data and metadata. Adding a tensor may move the others. */
typedef struct {
    GN_LIST(gn_host_tensor) list;
    json_t *metadata; /* an object of strings, or NULL */
} gn_tensors;

size_t gn_stored_size(gn_stored_type type);

/* Appends a copy of `data`, or zeros if it is NULL. Returns the new tensor's data. */
void *gn_tensors_add(gn_tensors *tensors, const char *name, gn_stored_type type, gn_dims shape,
                     const void *data);

/* NULL if there is none of that name. */
gn_host_tensor *gn_tensors_find(const gn_tensors *tensors, const char *name);
const char *gn_tensors_metadata(const gn_tensors *tensors, const char *key);

void gn_tensors_set_metadata(gn_tensors *tensors, const char *key, const char *value);

/* Leaves an empty list. */
void gn_tensors_free(gn_tensors *tensors);

/* The tensor's elements, which are first converted to float32 in place if they are not. */
float *gn_host_tensor_floats(gn_host_tensor *tensor);

#endif
