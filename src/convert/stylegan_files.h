/* stylegan_files.h: what the readers of StyleGAN's three layouts share. Each renames its tensors to
 * those of NVIDIA's PyTorch networks, which are ours, and then hands the file on. */
#ifndef GN_CONVERT_STYLEGAN_FILES_H
#define GN_CONVERT_STYLEGAN_FILES_H

#include "convert/originals.h"

#define GN_MAPPING_RATE 0.01 /* the lr_multiplier of our mapping networks */

bool gn_recognise_stylegan(gn_weight_file *file, gn_error *err);
bool gn_write_stylegan(gn_weight_file *file, const gn_options *model, gn_error *err);

/* Follows each setting of the networks whose names match `networks`, or fails with its name. */
bool gn_follow_stylegan_settings(gn_weight_file *file, const char *networks, gn_error *err);

/* Fails with "<setting> is <found>, where Ganglion's is <ours>", and what to do. */
bool gn_fail_setting(const char *setting, const char *found, const char *ours, gn_error *err);

/* Where `reason` has failed: drops D, and says why. */
void gn_leave_out_discriminator(gn_weight_file *file, const gn_error *reason);

/* Gives G and G_ema the mean of G_ema's w over random z, unless its mapping is amiss. */
void gn_estimate_w_avg(gn_weight_file *file);

#endif
