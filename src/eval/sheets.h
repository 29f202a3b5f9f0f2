/* sheets.h: a run's sample sheets, made by all ranks inside the training arena. */
#ifndef GN_EVAL_SHEETS_H
#define GN_EVAL_SHEETS_H

#include "data/sampler.h"
#include "engine/engine.h"
#include "recipes/recipe.h"

typedef struct gn_sheets gn_sheets;

/* Adds a guest to `host`, so call it before the plan. A rank trains on `slots` samples. */
gn_sheets *gn_sheets_new(const gn_recipe *recipe, gn_engine *host, int64_t slots);
void gn_sheets_free(gn_sheets *sheets); /* accepts NULL */

typedef enum { GN_SHEET_REALS, GN_SHEET_FAKES } gn_sheet_kind;

/* Of the sheet's pixels, which its file does not much exceed; 0 if the model has none. */
int64_t gn_sheets_bytes(const gn_sheets *sheets, gn_sheet_kind kind);

/* Fakes are seeds 0, 1, ... with a class to a row; or, for a translator, each input followed by its
 * translation and its target, or where it goes both ways, its reconstruction. A model that makes no
 * pictures has none.
 *
 * Collective. A picture that cannot be read or written is only a warning. */
void gn_sheets_save(gn_sheets *sheets, gn_comm *comm, const gn_sampler *sampler, gn_sheet_kind kind,
                    const char *path);

#endif
