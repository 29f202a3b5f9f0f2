/* portable.h: a trained model as an ONNX file. It needs no device, and is not collective. */
#ifndef GN_TRAIN_PORTABLE_H
#define GN_TRAIN_PORTABLE_H

#include "base/options.h"
#include "convert/import.h"

/* --trunc, --noise-mode, --direction and --eval, which are fixed in the file. */
extern const gn_option gn_onnx_options[];

bool gn_export_onnx(const gn_import *weights, const char *path, const gn_options *flags,
                    gn_error *err);

#endif
