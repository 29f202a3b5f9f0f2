/* dataset_writer.h: makes a data set file. Rank 0 lays it out; then any thread of any rank writes
 * items straight to their places, in any order. */
#ifndef GN_STORE_DATASET_WRITER_H
#define GN_STORE_DATASET_WRITER_H

#include "store/dataset.h"

typedef struct {
    const char **names; /* [N], or NULL */

    /* Of encoded items. */
    int64_t *offsets; /* [N + 1], rising from 0; NULL in domain B if it uses A's bytes */
    int32_t *sizes;   /* [N, 2]: height and width, after `fit` */
    gn_fit fit;
} gn_domain_plan;

typedef struct {
    gn_dataset_info info; /* down to `held_out`, and `origin` */
    gn_domain_plan domain[2];

    /* These, like the names and label_width, count on rank 0 only. */
    const void *labels; /* int32 [N], or float [N, K] */
    const char *const *class_names;
} gn_dataset_plan;

typedef struct gn_dataset_writer gn_dataset_writer;

/* Removes the file that is being written, if any. Safe in a signal handler. */
void gn_dataset_remove_draft(void);

/* Collective. Reserves the space. `comm` and `plan` are borrowed until the finish. */
gn_dataset_writer *gn_dataset_create(gn_comm *comm, const char *path, const gn_dataset_plan *plan,
                                     gn_error *err);

/* Stores an item's pixels or encoded bytes. Each item is put once, by one thread of one rank. */
bool gn_dataset_put(gn_dataset_writer *writer, int domain, int64_t item, const void *bytes,
                    gn_error *err);

/* Collective, and frees the writer. The file appears under its name, unless `err` holds a failure
 * on any rank: then it is removed, and every rank gets that failure. */
bool gn_dataset_finish(gn_dataset_writer *writer, gn_error *err);

#endif
