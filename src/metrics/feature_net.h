/* feature_net.h: a pretrained network that turns pictures into feature vectors. Its widths and
 * depth are those of the weights' file. */
#ifndef GN_METRICS_FEATURE_NET_H
#define GN_METRICS_FEATURE_NET_H

#include "graph/graph.h"
#include "image/image.h"
#include "store/tensors.h"

/* Where in state a tensor of the file is to be put. */
typedef struct {
    const gn_host_tensor *tensor;
    int64_t offset;
} gn_placed_weight;

typedef struct {
    gn_graph *graph;
    const gn_tensors *file;
    GN_LIST(gn_placed_weight) placed;
    int64_t state_bytes;
} gn_feature_builder;

/* The file's tensor as a value: a matrix [O,I] as a 1x1 convolution's weights, anything else with
 * its axes to the right. One that is missing is an error of the graph. */
gn_val gn_feature_weight(gn_feature_builder *builder, const char *format, ...) GN_PRINTF(2, 3);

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
    gn_val (*build)(gn_feature_builder *builder, gn_val input);
} gn_feature_net;

extern const gn_feature_net gn_inception, gn_dinov2;

#endif
