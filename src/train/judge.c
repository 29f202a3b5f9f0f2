#include "train/judge.h"

bool gn_judge_open(gn_judge *judge, gn_comm *comm, gn_options *options, const gn_recipe *recipe,
                   gn_device *device, gn_engine *engine, int slots, gn_error *err)
{
    *judge = (gn_judge){comm, device, .accuracy = {recipe}};
    bool classifies = recipe->uses.classify != NULL,
         paired = recipe->feed.pairing == GN_FEED_PAIRED;
    if (classifies)
        gn_accuracy_add(&judge->accuracy, engine, (int64_t)slots * gn_engine_ranks(engine));
    else
        gn_subject_add(&judge->subject, recipe, engine, slots);

    gn_option_suggest(options, "metrics", "%s",
                      classifies ? GN_ACCURACY_METRICS
                      : paired   ? "swd,l1,psnr"
                                 : "swd");
    if (gn_option_is(options, "metrics", "none"))
        return true;
    judge->names = classifies && gn_option_is(options, "metrics", "accuracy")
                       ? GN_ACCURACY_METRICS
                       : gn_option_text(options, "metrics");
    if (classifies)
        return gn_accuracy_check_names(judge->names, err);
    judge->metrics = gn_metrics_new(comm, judge->names, options, err);
    return judge->metrics != NULL;
}

void gn_judge_close(gn_judge *judge)
{
    gn_metrics_free(judge->metrics);
    gn_subject_close(&judge->subject);
    gn_sampler_free(judge->labelled);
    *judge = (gn_judge){0};
}

bool gn_judge_aim(gn_judge *judge, const gn_dataset *data, gn_error *err)
{
    const gn_recipe *recipe = judge->accuracy.recipe;
    if (recipe->uses.classify) {
        judge->labelled = gn_accuracy_sampler(recipe, data, err);
        return judge->labelled != NULL;
    }
    gn_subject *s = &judge->subject;
    bool paired = recipe->feed.pairing == GN_FEED_PAIRED;
    return gn_subject_open(s, data, err) &&
           (!judge->metrics || gn_metrics_aim(judge->metrics, &s->real, &s->made, paired, err));
}

bool gn_judge_score(gn_judge *judge, json_t *scores, gn_error *err)
{
    const gn_target *target = &judge->device->target;
    if (!judge->names)
        return true;
    if (judge->metrics)
        return gn_metrics_score(judge->metrics, scores, err);
    gn_engine_enter(judge->accuracy.engine);
    return gn_accuracy_score(&judge->accuracy, judge->comm, judge->labelled, judge->names,
                             GN_MAX(target->threads, 1), scores, err);
}

gn_ranking gn_judge_ranking(const gn_judge *judge)
{
    return judge->metrics ? gn_metrics_ranking(judge->metrics)
                          : (gn_ranking){gn_accuracy_higher_is_better(judge->names)};
}
