/* subject.h: a generator or translator under examination, as routines that each rank runs by
 * itself. The engine may be a guest, which is entered anew for every call. */
#ifndef GN_TRAIN_SUBJECT_H
#define GN_TRAIN_SUBJECT_H

#include "metrics/pictures.h"
#include "train/generator.h"
#include "train/translator.h"

typedef struct {
    const gn_recipe *recipe;
    gn_engine *engine;
    gn_generator generator;           /* if it is one */
    gn_picture_translator translator; /* if it translates */

    const gn_dataset *data;
    gn_pictures inputs; /* of a translator */
    gn_pictures real;   /* what the model's pictures should look like */

    /* A generator's item i is the seed i, with the label of a real item drawn at random. A
     * translator's is its input i, translated as `ganglion translate` does by default. */
    gn_pictures made;
} gn_subject;

/* Adds the routines to `engine`. The subject must not move afterwards. */
void gn_subject_add(gn_subject *subject, const gn_recipe *recipe, gn_engine *engine, int slots);

/* Fills in the pictures. `data` must outlive them. */
bool gn_subject_open(gn_subject *subject, const gn_dataset *data, gn_error *err);
void gn_subject_close(gn_subject *subject);

#endif
