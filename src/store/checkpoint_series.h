/* checkpoint_series.h: the checkpoints in a run's folder, named by the images seen. */
#ifndef GN_STORE_CHECKPOINT_SERIES_H
#define GN_STORE_CHECKPOINT_SERIES_H

#include "store/checkpoint.h"

typedef GN_LIST(int64_t) gn_checkpoint_series;

/* The images seen at each checkpoint in `folder`, newest first. The caller frees `at`. */
gn_checkpoint_series gn_series_list(const char *folder);

/* "checkpoint-0000012000.h5" */
gn_text gn_series_name(int64_t images);

/* Collective. Gives the newest sound checkpoint, verified, or NULL if the folder has none at all.
 * Warns of each damaged one that it passes over, and fails if all are. */
bool gn_series_newest(gn_comm *comm, const char *folder, gn_checkpoint **newest, gn_error *err);

#endif
