/* lab.h: between sRGB within [-1, 1] and CIELAB under D65, scaled as pix2pix's colourisation has
 * it: L / 50 - 1, a / 110, b / 110. Pictures are [N,H,W,3]. */
#ifndef GN_MODELS_LAB_H
#define GN_MODELS_LAB_H

#include "nn/net.h"

gn_val gn_lab_of_rgb(gn_val rgb);
gn_val gn_rgb_of_lab(gn_val lab); /* clips what lies outside the gamut */

#endif
