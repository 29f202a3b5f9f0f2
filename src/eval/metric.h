/* metric.h: what a metric's name means. */
#ifndef GN_EVAL_METRIC_H
#define GN_EVAL_METRIC_H

#include "models/feature_net.h"

typedef enum {
    GN_SLICED_WASSERSTEIN,
    GN_FRECHET,
    GN_KERNEL,
    GN_PRECISION_RECALL,
    GN_L1,
    GN_PSNR,
    GN_WHOLE_TRANSLATION, /* these three are equivariances */
    GN_ANY_TRANSLATION,
    GN_ROTATION,
} gn_measure;

enum { GN_BY_SIZE = 1 << 30 }; /* a count that is to follow from the pictures' size */

typedef struct {
    gn_text name;
    gn_measure measure;
    const gn_feature_net *net; /* NULL where it needs no weights */
    bool higher_is_better;
    int64_t generated, real; /* the most pictures that it looks at */
} gn_metric;

/* Reads "swd", "fid50k_full", "kid2k", ...: a number in a name counts the generated pictures. */
bool gn_metric_parse(const char *name, gn_metric *metric, gn_error *err);

#endif
