/* network.h: a ganglion_network from the inside, and how our own commands come by one. */
#ifndef GN_LIBRARY_NETWORK_H
#define GN_LIBRARY_NETWORK_H

#include "infer/class_scorer.h"
#include "infer/generator.h"
#include "infer/saved_model.h"
#include "infer/translator.h"
#include "library/ganglion.h"

struct ganglion_network {
    gn_saved_model *model;
    ganglion_settings settings;
    ganglion_info info;

    /* The one that suits its kind. `ready` says that the model's engine runs it. */
    gn_generator generator;
    gn_picture_translator translator;
    gn_class_scorer scorer;
    bool ready;
    int bands; /* ranks that share a translator's pictures; a command may set it */

    bool hosted; /* opened by somebody else's program, so it owns the model, and is guarded */
    bool broken; /* a call was left half way */
    gn_comm comm;
};

/* A command opens its model among its ranks, and then makes the calls of ganglion.h on this, which
 * borrows the model. ganglion_prepare is collective over the device's ranks. The settings of the
 * device do not count. */
ganglion_network *gn_network_of(gn_saved_model *model, const ganglion_settings *settings);

/* Whether a call of ganglion.h went well. If not, its message goes to `err`. */
bool gn_network_ok(ganglion_status status, gn_error *err);

/* A view of an image that has the channels and values of the network's input. */
ganglion_picture gn_picture_for(const ganglion_network *network, const gn_image *image);

/* The work behind the calls of ganglion.h, which check their pointers and counts first. */

bool gn_network_open(ganglion_network *network, const char *path, gn_error *err);
void gn_network_release(ganglion_network *network);
bool gn_network_prepare(ganglion_network *network, gn_size size, gn_error *err);
bool gn_network_map(ganglion_network *network, int count, const float *z, const float *labels,
                    float trunc, float *ws, gn_error *err);
bool gn_network_draw(ganglion_network *network, int count, const float *ws, const uint32_t *seeds,
                     void *pixels, gn_error *err);
bool gn_network_pose(ganglion_network *network, double right, double down, double degrees,
                     gn_error *err);
bool gn_network_translate(ganglion_network *network, const ganglion_picture *picture, uint32_t seed,
                          void *pixels, gn_error *err);
bool gn_network_classify(ganglion_network *network, int count, const ganglion_picture *pictures,
                         float *probabilities, gn_error *err);

/* By ganglion_type. */
extern const gn_values gn_picture_types[GANGLION_FLOAT32 + 1];

#endif
