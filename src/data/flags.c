#include "data/flags.h"

const gn_option gn_data_options[] = {
    {"range", GN_TEXT, NULL,
     "the values of black and white, or four for A and B; by default from all the pictures",
     .values = "BLACK,WHITE"},
    {"no-data", GN_TEXT, NULL,
     "the value that marks missing ones, or none; by default -9999 and the like",
     .values = "VALUE"},
    {"label-maps", GN_CHOICE, NULL,
     "which pictures hold classes, and are resized without blending; by default by their look",
     .values = "none|A|B|all"},
    {"layout", GN_CHOICE, NULL,
     "two domains: A and B in each image, A/ and B/ matched by name, or trainA/ and trainB/",
     .values = "side-by-side|paired|unpaired"},
    {"domains", GN_TEXT, NULL, "the names of the two domains' folders, if not A and B",
     .values = "A,B"},
    {"axes", GN_CHOICE, NULL,
     "of NumPy arrays: count, height, width and channels; by default told by the shape",
     .values = GN_AXES_CHOICES},
    {0},
};
