/* classifier.h: AlexNet in one column (Krizhevsky 2014) and VGG (Simonyan and Zisserman 2015),
 * with torchvision's tensor names. */
#ifndef GN_MODELS_CLASSIFIER_H
#define GN_MODELS_CLASSIFIER_H

#include "nn/layers.h"

typedef struct {
    enum { GN_ALEXNET, GN_ALEXNET_BN, GN_VGG_A, GN_VGG_D } kind;
    int64_t width; /* of the first layer, 64 in the papers; the others are in proportion */
    int64_t hidden, classes;
    double kernel_variance; /* at the start, times the fan-out; 0 for uniform values */
} gn_classifier;

int gn_classifier_least_side(const gn_classifier *config);

/* Logits [N,1,1,classes] of normalised pictures. */
gn_val gn_classify(gn_net net, const gn_classifier *config, gn_val pictures,
                   gn_statistics statistics);

#endif
