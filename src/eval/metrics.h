/* metrics.h: scores generated pictures against real ones. The ranks share the work, no score
 * depends on their count beyond rounding, and on the device only an arena is used. */
#ifndef GN_EVAL_METRICS_H
#define GN_EVAL_METRICS_H

#include "base/options.h"
#include "base/text.h"
#include "engine/engine.h"
#include "eval/pictures.h"
#include "recipes/recipe.h"

/* --metric-weights and --metric-cache. Both may change in a run. */
extern const gn_option gn_metric_options[];

typedef struct gn_metrics gn_metrics;

/* Takes names such as "swd,fid50k_full", and loads and checks the weights that they need.
 * Collective; NULL on all ranks if any fails. `comm` must outlive the result. */
gn_metrics *gn_metrics_new(gn_comm *comm, const char *names, const gn_options *options,
                           gn_error *err);
void gn_metrics_free(gn_metrics *metrics); /* accepts NULL */

/* Makes the feature networks guests of `host`, before its plan; see gn_extractor_add. `recipe` is
 * that of the generator or translator in `host`, or NULL. */
bool gn_metrics_add(gn_metrics *metrics, const gn_recipe *recipe, gn_engine *host,
                    const gn_target *target, bool roomy, gn_error *err);

/* Says what is to be compared, and checks that the metrics suit it. With `paired`, fake i should
 * look like real i. Call it once. Both are copied, and what they read from must stay. */
bool gn_metrics_aim(gn_metrics *metrics, const gn_pictures *real, const gn_pictures *fake,
                    bool paired, gn_error *err);

/* Puts a number into the object `scores` for each metric, or null if it is not finite. Where the
 * weights are not the standard ones, the key "nonstandard" lists those metrics. The real pictures'
 * statistics are kept for the next call. Collective. */
bool gn_metrics_score(gn_metrics *metrics, json_t *scores, gn_error *err);

/* How scores of one name are compared. */
typedef struct {
    bool higher_is_better;
    gn_text weights; /* the hash of the feature network's file, or "" */
} gn_ranking;

/* That of the first metric. */
gn_ranking gn_metrics_ranking(const gn_metrics *metrics);

/* Makes gn_metrics_score write the features of the first metric that has any to a safetensors
 * file, as "real" and "generated". Call it before gn_metrics_aim. */
bool gn_metrics_save_features(gn_metrics *metrics, const char *path, gn_error *err);

#endif
