/* classifier_layers.h: what the classifiers' files share. */
#ifndef GN_MODELS_CLASSIFIER_LAYERS_H
#define GN_MODELS_CLASSIFIER_LAYERS_H

#include "models/classifier.h"

/* The channels that stand for a paper's. */
int64_t gn_scaled_width(const gn_classifier *c, int channels);

/* A convolution before its bias, which gn_biased adds with gn_within_fan of the inputs. */
gn_val gn_classifier_conv(gn_net layer, const gn_classifier *c, gn_val x, int64_t out, int kernel,
                          gn_conv_spec spec);
gn_val gn_classifier_norm(gn_net layer, const gn_classifier *c, gn_val x);
gn_val gn_classifier_dropout(gn_net net, const gn_classifier *c, gn_val x, int index);
gn_val gn_classifier_product(gn_net layer, gn_val x, int64_t out);         /* before its bias */
gn_val gn_classifier_last(gn_net layer, const gn_classifier *c, gn_val x); /* gives the logits */

/* alexnet.c */
gn_val gn_alexnet(gn_net net, const gn_classifier *c, gn_val x);
gn_val gn_alexnet_towers(gn_net net, const gn_classifier *c, gn_val x);
gn_val gn_overfeat(gn_net net, const gn_classifier *c, gn_val x);
gn_val gn_vgg(gn_net net, const gn_classifier *c, gn_val x);

/* googlenet.c */
gn_val gn_googlenet(gn_net net, const gn_classifier *c, gn_val x);
gn_val gn_network_in_network(gn_net net, const gn_classifier *c, gn_val x);

/* squeezenet.c */
gn_val gn_squeezenet(gn_net net, const gn_classifier *c, gn_val x);

#endif
