#include "eval/evaluator.h"

/* A translator of one domain restores its own pictures, as in colourisation. */
static bool has_targets(const gn_recipe *recipe)
{
    return recipe->uses.translate && recipe->feed.pairing != GN_FEED_UNPAIRED;
}

bool gn_evaluator_open(gn_evaluator *evaluator, gn_comm *comm, gn_options *options,
                       const gn_recipe *recipe, gn_device *device, gn_engine *engine, int slots,
                       gn_error *err)
{
    *evaluator = (gn_evaluator){comm, device, .accuracy = {recipe}};
    bool classifies = recipe->uses.classify != NULL, paired = has_targets(recipe);
    if (classifies)
        gn_accuracy_add(&evaluator->accuracy, engine, (int64_t)slots * gn_engine_ranks(engine));
    else
        gn_generated_set_add(&evaluator->generated, recipe, engine, slots);

    gn_option_suggest(options, "metrics", "%s",
                      classifies ? GN_ACCURACY_METRICS
                      : paired   ? "swd,l1,psnr"
                                 : "swd");
    if (gn_option_is(options, "metrics", "none"))
        return true;
    evaluator->names = classifies && gn_option_is(options, "metrics", "accuracy")
                           ? GN_ACCURACY_METRICS
                           : gn_option_text(options, "metrics");
    if (classifies)
        return gn_accuracy_check_names(evaluator->names, err);
    evaluator->metrics = gn_metrics_new(comm, evaluator->names, options, err);
    return evaluator->metrics != NULL;
}

void gn_evaluator_close(gn_evaluator *evaluator)
{
    gn_metrics_free(evaluator->metrics);
    gn_generated_set_close(&evaluator->generated);
    gn_sampler_free(evaluator->labelled);
    *evaluator = (gn_evaluator){0};
}

bool gn_evaluator_aim(gn_evaluator *evaluator, const gn_dataset *data, gn_error *err)
{
    const gn_recipe *recipe = evaluator->accuracy.recipe;
    if (recipe->uses.classify) {
        evaluator->labelled = gn_accuracy_sampler(recipe, data, err);
        return evaluator->labelled != NULL;
    }
    gn_generated_set *s = &evaluator->generated;
    bool paired = has_targets(recipe);
    return gn_generated_set_open(s, data, err) &&
           (!evaluator->metrics ||
            gn_metrics_aim(evaluator->metrics, &s->real, &s->made, paired, err));
}

bool gn_evaluator_score(gn_evaluator *evaluator, json_t *scores, gn_error *err)
{
    const gn_target *target = &evaluator->device->target;
    if (!evaluator->names)
        return true;
    if (evaluator->metrics)
        return gn_metrics_score(evaluator->metrics, scores, err);
    gn_engine_enter(evaluator->accuracy.engine);
    return gn_accuracy_score(&evaluator->accuracy, evaluator->comm, evaluator->labelled,
                             evaluator->names, GN_MAX(target->threads, 1), scores, err);
}

gn_ranking gn_evaluator_ranking(const gn_evaluator *evaluator)
{
    return evaluator->metrics ? gn_metrics_ranking(evaluator->metrics)
                              : (gn_ranking){gn_accuracy_higher_is_better(evaluator->names)};
}
