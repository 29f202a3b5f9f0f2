/* loader.h: threads that keep a rank's next samples ready. They only read and decode, and never
 * call HDF5 or MPI. Nothing here is collective; one thread calls it. */
#ifndef GN_DATA_LOADER_H
#define GN_DATA_LOADER_H

#include "data/sampler.h"

/* Slot j of draw d holds the position d * batch + min(first + j, batch - 1): spare slots repeat a
 * real sample. To pass over every item once, take GN_ORDER_SERIAL and mask what lies past the
 * epoch. */
typedef struct {
    int64_t batch;      /* samples in a draw, over all ranks */
    int64_t first;      /* this rank's first place in it */
    int slots;          /* this rank's samples in a draw */
    int64_t first_draw; /* where a continued run goes on */
    int threads;        /* cores that it may keep busy; more threads wait on the file system */
} gn_loader_spec;

typedef struct gn_loader gn_loader;

/* Starts reading ahead. `sampler` is borrowed and must outlive the result. A data set that is not
 * direct gets no threads, and is read inside gn_loader_next. */
gn_loader *gn_loader_new(const gn_sampler *sampler, const gn_loader_spec *spec);
void gn_loader_free(gn_loader *loader); /* accepts NULL */

/* The next draw, valid until the following call. Adds the seconds that it blocked to `waited`,
 * unless that is NULL. A damaged item fails the draw that holds it, on this rank alone. */
bool gn_loader_next(gn_loader *loader, gn_samples *samples, double *waited, gn_error *err);

/* The likely cure for a run that waits for this loader, as a sentence for the user. */
const char *gn_loader_advice(const gn_loader *loader);

#endif
