/* transforms.h: how far one picture is from being another, moved or turned (Karras et al. 2021,
 * appendix E). Pictures are float32 and of one shape. Pixels whose filters would reach outside are
 * left out. */
#ifndef GN_EVAL_TRANSFORMS_H
#define GN_EVAL_TRANSFORMS_H

#include "image/image.h"

typedef struct {
    double squares, count; /* of the differences */
} gn_mismatch;

/* Against `upright` moved by so many pixels, through a Lanczos filter where they are not whole. */
gn_mismatch gn_translation_mismatch(const gn_image *upright, const gn_image *moved, double right,
                                    double down);

/* Against `upright` turned about its centre: turned(p) = upright(R p), R = [cos -sin; sin cos]. */
gn_mismatch gn_rotation_mismatch(const gn_image *upright, const gn_image *turned, double radians);

#endif
