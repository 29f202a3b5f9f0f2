/* generated_set.h: a generator or translator under examination, as routines that each rank runs by
 * itself. The engine may be a guest, which is entered anew for every call. */
#ifndef GN_EVAL_GENERATED_SET_H
#define GN_EVAL_GENERATED_SET_H

#include "eval/pictures.h"
#include "infer/generator.h"
#include "infer/translator.h"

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
} gn_generated_set;

/* Adds the routines to `engine`. The generated must not move afterwards. */
void gn_generated_set_add(gn_generated_set *generated, const gn_recipe *recipe, gn_engine *engine,
                          int slots);

/* Fills in the pictures. `data` must outlive them. */
bool gn_generated_set_open(gn_generated_set *generated, const gn_dataset *data, gn_error *err);
void gn_generated_set_close(gn_generated_set *generated);

#endif
