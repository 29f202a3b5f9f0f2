/* file_kind.h: what a file is, told by its contents. Only the main thread asks, as HDF5 may be. */
#ifndef GN_STORE_FILE_KIND_H
#define GN_STORE_FILE_KIND_H

#include "base/error.h"

typedef enum {
    GN_FILE_MISSING,
    GN_FILE_EMPTY,
    GN_FILE_FOLDER,
    GN_FILE_SPECIAL, /* a device, pipe or socket */
    GN_FILE_UNREADABLE,
    GN_FILE_UNKNOWN,

    /* Ganglion's own. Files in common formats say inside which command wrote them. */
    GN_FILE_DATASET,
    GN_FILE_CHECKPOINT, /* whatever a run saved, be it only a snapshot's networks */
    GN_FILE_IMPORTED,
    GN_FILE_EXPORTED, /* as safetensors */
    GN_FILE_EXPORTED_TORCH,
    GN_FILE_EXPORTED_ONNX,
    GN_FILE_LATENT,
    GN_FILE_FEATURES,
    GN_FILE_DOCTOR_REPORT,
    GN_FILE_COMPARISON,
    GN_FILE_GENERATED, /* pictures, by their command */
    GN_FILE_TRANSLATED,
    GN_FILE_PROJECTED,
    GN_FILE_SHEET, /* a run's samples, or a data set's preview */

    /* Other programs'. */
    GN_FILE_HDF5,
    GN_FILE_DAMAGED_HDF5,
    GN_FILE_SAFETENSORS,
    GN_FILE_TORCH, /* a .pkl, .pth or .pt */
    GN_FILE_ARCHIVE,
    GN_FILE_PICTURE,
} gn_file_kind;

/* Follows links, and reads little, so a file of any size is told at once. */
gn_file_kind gn_file_kind_of(const char *path);

const char *gn_file_kind_text(gn_file_kind kind); /* "a data set" */

/* Fails with what `path` is in place of `wanted` ("a network"), and what to do with such a file. */
bool gn_fail_wrong_kind(const char *path, const char *wanted, gn_error *err);

#endif
