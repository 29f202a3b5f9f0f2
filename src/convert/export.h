/* export.h: a model in the layout of its original, for that program's own tools. */
#ifndef GN_CONVERT_EXPORT_H
#define GN_CONVERT_EXPORT_H

#include "convert/originals.h"
#include "weights/torch_writer.h"

/* `file` has our tensors, with the metadata entry GN_OPTIONS_METADATA, and changes them. The caller
 * has checked that its path may be written. */
bool gn_export_original(gn_weight_file *file, const gn_options *model, gn_error *err);

/* For the originals. */

/* Adds the count of batches that PyTorch keeps beside each running mean. */
void gn_add_batch_counts(gn_weight_file *file);

/* For each tensor that matches, adds a blur's taps [1, 2, 1] as "<layer>.f". The layer's name is
 * the tensor's without its last `parts`, and with `sibling` in their place. */
void gn_add_blurs(gn_weight_file *file, const char *pattern, int parts, const char *sibling);

/* The numbers of a flag such as "32,64" or "none". */
json_t *gn_json_list(const gn_options *model, const char *flag);

/* A .pkl of G, D and G_ema, as NVIDIA's training loop saves them: the classes Generator and
 * Discriminator of the two Python modules, made with the arguments `g` and `d`, which it takes
 * over. */
bool gn_write_snapshot(gn_weight_file *file, const char *g_module, json_t *g, const char *d_module,
                       json_t *d, gn_error *err);

/* A checkpoint of lucidrains' trainers, and beside it their .config.json. Takes over `config`. */
bool gn_write_with_config(gn_weight_file *file, json_t *config, gn_error *err);

#endif
