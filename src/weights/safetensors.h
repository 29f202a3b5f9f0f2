/* safetensors.h: the safetensors format, a JSON header followed by the tensors' bytes. */
#ifndef GN_WEIGHTS_SAFETENSORS_H
#define GN_WEIGHTS_SAFETENSORS_H

#include "weights/tensors.h"

/* Both fill the empty `out`, in the header's order, and leave it empty on failure. The input may
 * be hostile: the tensors never take more memory than it does. */
bool gn_safetensors_read(const char *path, gn_tensors *out, gn_error *err);
bool gn_safetensors_parse(const void *bytes, size_t size, gn_tensors *out, gn_error *err);

/* Replaces `path` atomically. */
bool gn_safetensors_write(const char *path, const gn_tensors *tensors, gn_error *err);

#endif
