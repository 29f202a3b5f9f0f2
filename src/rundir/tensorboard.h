/* tensorboard.h: an event file for TensorBoard, with images seen as its step. One rank writes it.
 * Training never depends on it: a failure is one warning, after which calls do nothing. */
#ifndef GN_RUNDIR_TENSORBOARD_H
#define GN_RUNDIR_TENSORBOARD_H

#include <jansson.h>

#include "image/image.h"

typedef struct gn_events gn_events;

/* Starts a new file in `folder`, telling TensorBoard to drop what earlier ones hold past `step`. */
gn_events *gn_events_open(const char *folder, int64_t step);
void gn_events_close(gn_events *events); /* accepts NULL */

/* A scalar for each number in the object `values`. */
void gn_events_add_scalars(gn_events *events, int64_t step, const json_t *values);
void gn_events_add_image(gn_events *events, int64_t step, const char *tag, const gn_image *image);

#endif
