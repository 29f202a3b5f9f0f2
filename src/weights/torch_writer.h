/* torch_writer.h: files that PyTorch and Python's pickle open.
 *
 * Both calls make the folder, replace `path` atomically, and keep the tensors' metadata entry
 * GN_OPTIONS_METADATA where the loaders pass it over. */
#ifndef GN_WEIGHTS_TORCH_WRITER_H
#define GN_WEIGHTS_TORCH_WRITER_H

#include "weights/tensors.h"

/* How a .pkl of ours begins. */
#define GN_PKL_SIGNATURE "\x80\x04}(X\x10\0\0\0" GN_OPTIONS_METADATA

/* As torch.save(state_dict), or with a `key` as torch.save({key: state_dict, **beside}). */
bool gn_torch_write_state(const char *path, const gn_tensors *tensors, const char *key,
                          const json_t *beside, gn_error *err);

typedef struct {
    const char *name; /* its key in the file. Its tensors' names are this, a dot, and their own */
    const char *module, *class_name;
    const json_t *arguments; /* an object */
} gn_torch_network;

/* A .pkl of a dict of modules, which holds no source. When it is loaded, each class is imported
 * and called with its arguments, and the result takes its tensors and is set up for inference.
 * Tensors that are left out stay as the class made them. `networks` ends with {0}. */
bool gn_torch_write_networks(const char *path, const gn_tensors *tensors,
                             const gn_torch_network *networks, gn_error *err);

#endif
