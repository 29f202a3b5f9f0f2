/* torch_file.h: PyTorch's files, read as data: a zip (.pth, .pt), the older run of pickles (.pth),
 * and StyleGAN's one pickle of whole modules (.pkl). The input may be hostile. */
#ifndef GN_WEIGHTS_TORCH_FILE_H
#define GN_WEIGHTS_TORCH_FILE_H

#include "weights/pickle.h"
#include "weights/tensors.h"

typedef struct gn_torch_file gn_torch_file;

/* Whether the bytes begin as one of the three does. */
bool gn_is_torch_file(gn_bytes bytes);

/* `bytes` must outlive the result. NULL on failure; messages do not name the file. */
gn_torch_file *gn_torch_open(gn_bytes bytes, gn_error *err);

/* Accepts NULL. */
void gn_torch_close(gn_torch_file *file);

const gn_pickled *gn_torch_root(const gn_torch_file *file);

/* Appends every tensor in the file's dicts and modules, named by its keys joined with dots. */
bool gn_torch_tensors(gn_torch_file *file, gn_tensors *out, gn_error *err);

/* Follows "G.synthesis.b4.architecture" through dicts and modules. NULL if it leads nowhere. */
const gn_pickled *gn_torch_find(const gn_pickled *from, const char *path);

#endif
