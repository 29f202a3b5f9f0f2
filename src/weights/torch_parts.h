/* torch_parts.h: a PyTorch file taken apart. Private to its reader and writer. */
#ifndef GN_WEIGHTS_TORCH_PARTS_H
#define GN_WEIGHTS_TORCH_PARTS_H

#include "weights/torch_file.h"

#define GN_TORCH_LEGACY_MAGIC 0xa86a20f9469cfc6cU /* its low 64 bits */

extern const char *const gn_torch_storage_classes[GN_STORED_U8 + 1];

typedef struct {
    gn_stored_type type;
    gn_bytes bytes;
} gn_torch_storage;

struct gn_torch_file {
    gn_unpickler unpickler;
    const gn_pickled *root;
    int64_t size;
    gn_bytes options;              /* our own entry in a zip */
    GN_LIST(gn_bytes) keys, blobs; /* the storages that lie outside the pickle */
    GN_LIST(char *) buffers;
};

/* Whether a tensor's first argument stands for truth values, say, which no weights are. */
bool gn_torch_is_other_storage(const gn_pickled *reference);

/* The elements that a tensor's first argument stands for. */
bool gn_torch_find_storage(gn_torch_file *file, const gn_pickled *reference,
                           gn_torch_storage *storage, gn_error *err);

#endif
