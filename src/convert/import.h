/* import.h: the weights in any file that `import`, --network and --resume read, under
 * our names.
 *
 * That is a checkpoint or a run's folder, safetensors, StyleGAN's .pkl, both kinds of .pth, and
 * lightweight GAN's .pt. The contents decide which, not the extension. */
#ifndef GN_CONVERT_IMPORT_H
#define GN_CONVERT_IMPORT_H

#include "weights/tensors.h"

/* Start from {0}. */
typedef struct {
    gn_tensors tensors; /* float32; without optimiser state, or constants that we work out */
    json_t *options;    /* what the file tells of the model's flags, as in options.json */
    char *path;         /* of the file that was read: for a folder, one of its checkpoints */
} gn_import;

/* Not collective: each rank that wants the weights reads them.
 * `cfg` is the user's --cfg, or NULL. It says which network a file of just one stands for. */
bool gn_import_read(const char *path, const char *cfg, gn_import *out, gn_error *err);

/* Whether it is one of those files, and no checkpoint. */
bool gn_needs_import(const char *path);

/* Whether of CycleGAN's generators it has just the second. */
bool gn_import_only_backwards(const gn_import *import);

/* The --cfg of the model in the file, or "". It reads the whole file. */
gn_text gn_import_model(const char *path, gn_error *err);

void gn_import_free(gn_import *import);

#endif
