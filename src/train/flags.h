/* flags.h: the flags that `train`, `plan` and `bench` share, so that one command line serves all
 * three. */
#ifndef GN_TRAIN_FLAGS_H
#define GN_TRAIN_FLAGS_H

#include "base/options.h"

/* Declares those of the run, the device and the --cfg among `words`. Without --cfg, the model is
 * that of --outdir, --from or --resume. */
bool gn_declare_training(gn_options *options, int count, char *const *words, gn_error *err);

#endif
