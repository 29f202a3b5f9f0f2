/* torch_parts.h: a PyTorch file taken apart. Private to torch_file.c and torch_tensors.c. */
#ifndef GN_WEIGHTS_TORCH_PARTS_H
#define GN_WEIGHTS_TORCH_PARTS_H

#include "weights/torch_file.h"

typedef struct {
    gn_stored_type type;
    gn_bytes bytes;
} gn_torch_storage;

struct gn_torch_file {
    gn_unpickler unpickler;
    const gn_pickled *root;
    int64_t size;
    GN_LIST(gn_bytes) keys, blobs; /* the storages that lie outside the pickle */
    GN_LIST(char *) buffers;
};

/* The elements that a tensor's first argument stands for. */
bool gn_torch_find_storage(gn_torch_file *file, const gn_pickled *reference,
                           gn_torch_storage *storage, gn_error *err);

#endif
