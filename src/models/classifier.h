/* classifier.h: the ImageNet networks of imagenet-multiGPU.torch. AlexNet and VGG have
 * torchvision's tensor names. */
#ifndef GN_MODELS_CLASSIFIER_H
#define GN_MODELS_CLASSIFIER_H

#include "nn/layers.h"

typedef struct gn_classifier gn_classifier;

typedef struct {
    const char *name;
    gn_val (*logits)(gn_net net, const gn_classifier *c, gn_val pictures);
    int least_side;
    bool normed;  /* it has batch norms */
    int convs[5]; /* in each of VGG's groups */
} gn_architecture;

struct gn_classifier {
    const gn_architecture *architecture;
    int64_t width; /* scales the convolutions; 64 in the papers */
    int64_t hidden, classes;
    double kernel_variance;   /* at the start, times the fan-out; 0 for uniform values */
    gn_statistics statistics; /* set by gn_classify */
};

const gn_architecture *gn_architecture_named(const char *name); /* or NULL */

/* Logits [N,1,1,classes] of normalised pictures. */
gn_val gn_classify(gn_net net, const gn_classifier *config, gn_val pictures,
                   gn_statistics statistics);

#endif
