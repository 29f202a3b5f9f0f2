/* originals.h: the programs whose weight files we know. Each has a file, <name>_files.c. */
#ifndef GN_CONVERT_ORIGINALS_H
#define GN_CONVERT_ORIGINALS_H

#include "convert/weight_file.h"

typedef struct {
    const char *mark; /* a pattern for a tensor that only its files have */

    /* Renames the tensors, drops those that we have no use for, and fills in the options. It looks
     * only at what it needs for that: the caller checks every name and shape against the model
     * that the options describe. Messages do not name the file. */
    bool (*recognise)(gn_weight_file *file, gn_error *err);
} gn_original;

/* The first whose mark is found gets the file. */
#define GN_ORIGINALS(X)                                                                            \
    X(stylegan)                                                                                    \
    X(r3gan)                                                                                       \
    X(lightweight)                                                                                 \
    X(stylegan2_pytorch)                                                                           \
    X(translation)                                                                                 \
    X(classifier)

#define GN_DECLARE_ORIGINAL(name) extern const gn_original gn_##name##_files;
GN_ORIGINALS(GN_DECLARE_ORIGINAL)

/* Tells from the tensors whose file it is, and hands it to that original's `recognise`. */
bool gn_recognise(gn_weight_file *file, gn_error *err);

/* Where our names start otherwise than an original's. */
typedef struct {
    const char *theirs, *ours;
} gn_renaming;

extern const gn_renaming gn_stylegan2_pytorch_names[]; /* the first that fits; ends in {0} */

#endif
