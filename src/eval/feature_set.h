/* feature_set.h: the features of a set of pictures, and a cache of them on disk. All collective. */
#ifndef GN_EVAL_FEATURE_SET_H
#define GN_EVAL_FEATURE_SET_H

#include "eval/extractor.h"
#include "eval/frechet.h"
#include "eval/rows.h"

typedef struct {
    gn_extractor *extractor;
    int64_t count;
    bool wants_moments, wants_rows;

    bool filled;
    gn_moments moments; /* merged */
    gn_rows rows;
} gn_feature_set;

/* Computes what the set wants, with an extractor that has entered an arena. */
bool gn_feature_set_fill(gn_comm *comm, gn_feature_set *set, const gn_pictures *pictures,
                         gn_error *err);

/* Frees that, and leaves the set ready to be filled again. Not collective. */
void gn_feature_set_clear(gn_feature_set *set);

/* Fills the set from `folder`, if a sound file for these weights and pictures is there. */
bool gn_feature_set_recall(gn_comm *comm, gn_feature_set *set, const gn_pictures *pictures,
                           const char *folder);

/* A failure is only a warning. Rank 0 alone needs to see the folder. */
void gn_feature_set_remember(gn_comm *comm, const gn_feature_set *set, const gn_pictures *pictures,
                             const char *folder);

#endif
