/* onnx_export.h: a trained model as an ONNX file. It needs no device, and is not collective. */
#ifndef GN_INFER_ONNX_EXPORT_H
#define GN_INFER_ONNX_EXPORT_H

#include "base/options.h"
#include "convert/import.h"

/* --trunc, --input, --direction and the like, which are fixed in the file. */
extern const gn_option gn_onnx_options[];

bool gn_export_onnx(const gn_import *weights, const char *path, const gn_options *flags,
                    gn_error *err);

#endif
