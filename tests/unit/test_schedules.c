/* Learning rates, lengths and averages, which no short run reaches. */
#include <math.h>
#include <string.h>

#include "recipes/recipe.h"
#include "unit.h"

enum { ITEMS = 10 };

/* The first word names the family. */
static gn_recipe *recipe_of(char *const *words, int count)
{
    gn_error err = {0};
    gn_options *options = gn_options_new();
    gn_data_facts data = {ITEMS, .classes = 2};
    gn_recipe *recipe = NULL;
    if (gn_recipe_declare(options, words[0], &err) && gn_options_parse(options, count, words, &err))
        recipe = gn_recipe_new(options, &data, &err);
    gn_options_free(options);
    expect_success(&err);
    GN_ASSERT(recipe);
    return recipe;
}

#define RECIPE(...) recipe_of((char *[]){__VA_ARGS__}, GN_COUNT(((char *[]){__VA_ARGS__})))

static void expect_near(double found, double expected)
{
    if (fabs(found - expected) > 1e-12)
        fail_msg("%.12g is not %.12g", found, expected);
}

GN_TEST(translators_follow_their_policy_through_each_epoch)
{
    const struct {
        char *flag;
        int64_t epochs; /* completed */
        double factor;
    } rows[] = {
        {"--lr-policy=linear", 99, 1},          {"--lr-policy=linear", 100, 100.0 / 101},
        {"--lr-policy=linear", 199, 1.0 / 101}, {"--lr-policy=linear", 300, 0},
        {"--epoch-count=150", 0, 51.0 / 101},   {"--lr-policy=step", 49, 1},
        {"--lr-policy=step", 100, 0.01},        {"--lr-policy=cosine", 50, 0.5},
        {"--lr-policy=cosine", 200, 1},         {"--lr-policy=plateau", 6, 1},
        {"--lr-policy=plateau", 7, 0.2},        {"--lr-policy=plateau", 199, pow(0.2, 7)},
    };
    for (size_t i = 0; i < GN_COUNT(rows); i++) {
        gn_recipe *recipe = RECIPE("cyclegan", rows[i].flag);
        for (int64_t image = 0; image < ITEMS; image += ITEMS - 1) {
            gn_progress_point at = {.images = rows[i].epochs * ITEMS + image};
            expect_near(recipe->optimizers[3].schedule(recipe, at).rate, 0.0002 * rows[i].factor);
        }
        gn_recipe_free(recipe);
    }
}

GN_TEST(a_classifier_drops_its_velocity_at_each_change_of_rate)
{
    const struct {
        int64_t step;
        gn_rates rates;
    } rows[] = {
        {1, {0.01, 0.9, 5e-4}},    {179, {0.01, 0.9, 5e-4}}, {180, {0.005, 0, 5e-4}},
        {181, {0.005, 0.9, 5e-4}}, {290, {0.001, 0, 0}},     {430, {5e-4, 0, 0}},
        {520, {1e-4, 0, 0}},       {9999, {1e-4, 0.9, 0}},
    };
    gn_recipe *table = RECIPE("vgg-a", "--epochSize=10"), *constant = RECIPE("vgg-a", "--LR=0.3");
    for (size_t i = 0; i < GN_COUNT(rows); i++) {
        gn_rates rates = table->optimizers[0].schedule(table, (gn_progress_point){rows[i].step});
        assert_memory_equal(&rates, &rows[i].rates, sizeof rates);
    }
    gn_rates rates = constant->optimizers[0].schedule(constant, (gn_progress_point){180000});
    assert_memory_equal(&rates, (&(gn_rates){0.3, 0.9, 5e-4}), sizeof rates);
    gn_recipe_free(table);
    gn_recipe_free(constant);
}

GN_TEST(lightweight_copies_its_generator_until_it_starts_to_average)
{
    const double rows[][2] = {{5, 0},     {20002, 0}, {20003, 1},    {20010, 0.995},
                              {24002, 0}, {25002, 1}, {90000, 0.995}};
    gn_recipe *recipe = RECIPE("lightweight");
    for (size_t i = 0; i < GN_COUNT(rows); i++)
        expect_near(recipe->average.keep(recipe, (gn_progress_point){(int64_t)rows[i][0]}),
                    rows[i][1]);
    gn_recipe_free(recipe);
}

/* The value at `step` of the schedule that the recipe's last phase calls `name`. */
static double scheduled(const gn_recipe *recipe, const char *name, int64_t step)
{
    const gn_phase *phase = recipe->phases;
    while (phase[1].name)
        phase++;
    gn_registry registry = {0};
    gn_scope *scope = gn_scope_new((gn_scope_spec){.name = phase->name,
                                                   .draws = phase->name,
                                                   .registry = &registry,
                                                   .ranks = 1,
                                                   .split = {recipe->batch, recipe->batch},
                                                   .micro_batch = recipe->batch});
    phase->build(scope, recipe);
    double value = NAN;
    GN_EACH (schedule, registry.schedules)
        if (strcmp(schedule->name.s, name) == 0)
            value = schedule->fn(schedule->user, (gn_progress_point){step});
    gn_scope_free(scope);
    gn_state_free(&registry.state);
    free(registry.schedules.at);
    free(registry.meters.at);
    return value;
}

GN_TEST(top_k_falls_with_the_epochs_to_its_floor)
{
    const int rows[][2] = {{0, 5}, {2220, 5}, {2221, 4}, {5082, 4}, {5083, 3}, {99999, 3}};
    gn_recipe *recipe = RECIPE("stylegan2-pytorch", "--top-k-training", "--resolution=8");
    recipe->data.items = 3000;
    for (size_t i = 0; i < GN_COUNT(rows); i++)
        assert_true(scheduled(recipe, "top_k", rows[i][0]) == rows[i][1]);
    gn_recipe_free(recipe);
}

GN_TEST(lengths_are_in_the_originals_units)
{
    gn_recipe *recipes[] = {RECIPE("pix2pix", "--max_dataset_size=7", "--epoch_count=11"),
                            RECIPE("lightweight"), RECIPE("alexnet")};
    const int64_t lengths[] = {190L * 7, 150000L * 4 * 10, 55L * 10000 * 128};
    for (size_t i = 0; i < GN_COUNT(recipes); i++) {
        assert_int_equal(recipes[i]->length, lengths[i]);
        gn_recipe_free(recipes[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(translators_follow_their_policy_through_each_epoch),
        cmocka_unit_test(a_classifier_drops_its_velocity_at_each_change_of_rate),
        cmocka_unit_test(lightweight_copies_its_generator_until_it_starts_to_average),
        cmocka_unit_test(top_k_falls_with_the_epochs_to_its_floor),
        cmocka_unit_test(lengths_are_in_the_originals_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
