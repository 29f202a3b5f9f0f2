/* torch_file.h: PyTorch's files, read as data: a zip (.pth, .pt), the older run of pickles (.pth),
 * and StyleGAN's one pickle of whole modules or TensorFlow networks (.pkl). The input may be
 * hostile. */
#ifndef GN_WEIGHTS_TORCH_FILE_H
#define GN_WEIGHTS_TORCH_FILE_H

#include "weights/pickle.h"
#include "weights/tensors.h"

typedef struct gn_torch_file gn_torch_file;

/* A module, or a TensorFlow network, that a file holds whole. */
typedef struct {
    gn_text name;                 /* what its tensors' names begin with, such as "G.mapping." */
    const char *class_name;       /* NULL where the file carries the class's source instead */
    const gn_pickled *attributes; /* a dict, or NULL */
    const gn_pickled *arguments;  /* a dict of those that it was made with, or NULL */
} gn_torch_module;

typedef GN_LIST(gn_torch_module) gn_torch_modules;

/* Whether the bytes begin as one of the three does. */
bool gn_is_torch_file(gn_bytes bytes);

/* `bytes` must outlive the result. NULL on failure; messages do not name the file. */
gn_torch_file *gn_torch_open(gn_bytes bytes, gn_error *err);

/* Accepts NULL. */
void gn_torch_close(gn_torch_file *file);

const gn_pickled *gn_torch_root(const gn_torch_file *file);

/* Appends every tensor in the file's dicts and modules, named by its keys joined with dots, and
 * unless `modules` is NULL every module. Those point into `file`. A file that we wrote also gives
 * the metadata entry GN_OPTIONS_METADATA. */
bool gn_torch_tensors(gn_torch_file *file, gn_tensors *out, gn_torch_modules *modules,
                      gn_error *err);

#endif
