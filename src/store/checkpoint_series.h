/* checkpoint_series.h: the files of a run's folder that are named by the images seen. */
#ifndef GN_STORE_CHECKPOINT_SERIES_H
#define GN_STORE_CHECKPOINT_SERIES_H

#include "store/checkpoint.h"

typedef enum { GN_CHECKPOINTS, GN_NETWORKS, GN_FORMER_BESTS, GN_SAMPLE_SHEETS } gn_series_kind;

typedef GN_LIST(int64_t) gn_series;

/* The images seen at each such file in `folder`, newest first, as rank 0 finds them. Collective.
 * The caller frees `at`. */
gn_series gn_series_list(gn_comm *comm, const char *folder, gn_series_kind kind);

/* "checkpoint-0000012000.h5" */
gn_text gn_series_name(gn_series_kind kind, int64_t images);

/* Collective. Gives the newest sound checkpoint, verified, or NULL if the folder has none at all.
 * A latest.h5 that is no link counts as one, as in a folder that was copied. Warns of each damaged
 * one that it passes over, and fails if all are, or if one cannot be read for another reason. */
bool gn_series_newest(gn_comm *comm, const char *folder, gn_checkpoint **newest, gn_error *err);

#endif
