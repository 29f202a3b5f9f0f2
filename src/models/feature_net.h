/* feature_net.h: a pretrained network that turns pictures into feature vectors. Its widths and
 * depth are those of the weights' file. */
#ifndef GN_MODELS_FEATURE_NET_H
#define GN_MODELS_FEATURE_NET_H

#include "image/image.h"
#include "nn/net.h"
#include "weights/tensors.h"

/* A network whose variables take their names and shapes from a file. Pass it by value. */
typedef struct {
    gn_net net;
    const gn_tensors *file;
    gn_text prefix; /* of the names in the file, as "encoder.layer.0." */
} gn_pretrained;

gn_pretrained gn_pretrained_part(gn_pretrained whole, const char *name);

/* The file's tensor as a buffer, which nothing trains. One that is missing is an error of the
 * graph. */
gn_val gn_frozen(gn_pretrained part, const char *name);

typedef struct {
    const char *name;
    const char *telltale;        /* a tensor that only its files have */
    const char *standard_file;   /* whose scores compare with published ones */
    const char *standard_sha256; /* how that file's hash begins */
    int side;                    /* of its input */

    /* Rewrites the file's tensors, all float32 by now, into those that `build` asks for. */
    void (*adapt)(gn_tensors *file);

    /* From an 8-bit RGB picture of any size to the input, [side, side, 3]. */
    void (*prepare)(const gn_image *picture, float *input);

    /* From inputs [N, side, side, 3] to features [N,1,1,width]. */
    gn_val (*build)(gn_pretrained net, gn_val input);
} gn_feature_net;

extern const gn_feature_net gn_inception, gn_dinov2;

#endif
