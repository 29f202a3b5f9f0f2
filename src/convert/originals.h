/* originals.h: the programs whose weight files we know. Each has a file, <name>_files.c. */
#ifndef GN_CONVERT_ORIGINALS_H
#define GN_CONVERT_ORIGINALS_H

#include "base/options.h"
#include "convert/weight_file.h"

typedef struct {
    const char *mark; /* a pattern for a tensor that only its files have */

    /* Renames the tensors, drops those that we have no use for, and fills in the options. It looks
     * only at what it needs for that: the caller checks every name and shape against the model
     * that the options describe. Messages do not name the file. */
    bool (*recognise)(gn_weight_file *file, gn_error *err);

    /* Whether it pickles modules by their classes' names. Where a state dict is usual, a whole
     * model may have layers of any kind, and is refused. */
    bool whole_modules;

    /* The way out, if we write its files. */
    const char *families; /* a pattern for the --cfg of the models that it opens */
    const char *ending;   /* ".pkl", or the more usual of ".pth" and ".pt" */

    /* Renames the tensors, adds the constants that its loader expects, and writes the file. What
     * the user must know to open it goes into the caveat. `model` has all the model's flags. */
    bool (*write)(gn_weight_file *file, const gn_options *model, gn_error *err);
} gn_original;

/* The first whose mark is found gets the file. */
#define GN_ORIGINALS(X)                                                                            \
    X(stylegan)                                                                                    \
    X(tensorflow)                                                                                  \
    X(rosinality)                                                                                  \
    X(r3gan)                                                                                       \
    X(lightweight)                                                                                 \
    X(stylegan2_pytorch)                                                                           \
    X(translation)                                                                                 \
    X(classifier)

#define GN_DECLARE_ORIGINAL(name) extern const gn_original gn_##name##_files;
GN_ORIGINALS(GN_DECLARE_ORIGINAL)

/* Tells from the tensors whose file it is, and hands it to that original's `recognise`. */
bool gn_recognise(gn_weight_file *file, gn_error *err);

/* The one that opens models of this --cfg, or NULL. */
const gn_original *gn_original_for(const char *cfg);

/* Where our names start otherwise than an original's. */
typedef struct {
    const char *theirs, *ours;
} gn_renaming;

extern const gn_renaming gn_stylegan2_pytorch_names[]; /* the first that fits; ends in {0} */

#endif
