/* What a family's `configure` may get wrong. The messages are for the family's author. */
#include <string.h>

#include "recipes/recipe.h"

static int optimizers_of(const gn_recipe *recipe, const char *network)
{
    int count = 0;
    for (const gn_optimizer *optimizer = recipe->optimizers; optimizer->network; optimizer++)
        count += strcmp(optimizer->network, network) == 0;
    return count;
}

static bool is_trained(const gn_recipe *recipe, const char *network)
{
    for (const gn_phase *phase = recipe->phases; phase->name; phase++)
        for (int i = 0; i < GN_MAX_TRAINED && phase->trains[i]; i++)
            if (strcmp(phase->trains[i], network) == 0)
                return true;
    return false;
}

static bool check_phase(const gn_recipe *recipe, const gn_phase *phase, gn_error *err)
{
    if (!phase->build)
        return gn_fail(err, "its phase %s has no `build`.", phase->name);
    for (const gn_phase *earlier = recipe->phases; earlier < phase; earlier++)
        if (strcmp(earlier->name, phase->name) == 0)
            return gn_fail(err, "two of its phases are named %s.", phase->name);
    for (int i = 0; i < GN_MAX_TRAINED && phase->trains[i]; i++)
        if (optimizers_of(recipe, phase->trains[i]) != 1)
            return gn_fail(err, "its phase %s trains %s, which has %d optimisers. Give it one.",
                           phase->name, phase->trains[i], optimizers_of(recipe, phase->trains[i]));
    return true;
}

static bool check_training(const gn_recipe *recipe, gn_error *err)
{
    if (recipe->phases[GN_MAX_PHASES].name || recipe->probes[GN_MAX_PHASES].name ||
        recipe->optimizers[GN_MAX_OPTIMIZERS].network)
        return gn_fail(err, "a recipe has at most %d phases and %d optimisers.", GN_MAX_PHASES,
                       GN_MAX_OPTIMIZERS);
    for (const gn_phase *phase = recipe->phases; phase->name; phase++)
        if (!check_phase(recipe, phase, err))
            return false;
    for (const gn_optimizer *optimizer = recipe->optimizers; optimizer->network; optimizer++)
        if (!is_trained(recipe, optimizer->network))
            return gn_fail(err, "it has an optimiser for %s, which no phase trains.",
                           optimizer->network);
    if (recipe->data.items > 0 && recipe->length <= 0)
        return gn_fail(err, "it needs a `length`, in images.");
    if (gn_images_per_step(recipe) == 0)
        return gn_fail(err, "no phase of its first step has `takes_data`.");
    const gn_average *average = &recipe->average;
    if (average->network &&
        (!average->name || !average->keep || !is_trained(recipe, average->network)))
        return gn_fail(err, "its average needs a `name`, a `keep` and a network that is trained.");
    return true;
}

static bool check_uses(const gn_uses *uses, gn_error *err)
{
    int kinds = (uses->synthesize != NULL) + (uses->translate != NULL) + (uses->classify != NULL);
    if (kinds != 1)
        return gn_fail(err,
                       "its `uses` needs exactly one of `synthesize`, `translate` and `classify`.");
    if (uses->synthesize && (uses->z_dim < 1 || uses->w_dim < 1 || uses->ws < 1))
        return gn_fail(err, "its `uses` needs `z_dim`, `w_dim` and `ws` of at least 1.");
    return true;
}

bool gn_recipe_check(const gn_recipe *recipe, gn_error *err)
{
    return (check_training(recipe, err) && check_uses(&recipe->uses, err)) ||
           gn_error_prefix(err, "the recipe of --cfg=%s is faulty", recipe->name);
}
