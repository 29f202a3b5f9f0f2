#include "recipes/families.h"
#include "unit.h"

static void build(gn_scope *scope, const gn_recipe *recipe)
{
    (void)scope, (void)recipe;
}

static gn_val classify(gn_scope *scope, const gn_recipe *recipe, gn_val picture)
{
    (void)scope, (void)recipe;
    return picture;
}

static gn_recipe sound(void)
{
    return (gn_recipe){
        .name = "toy",
        .batch = 1,
        .phases = {{.name = "main", .build = build, .trains = {"net"}, .takes_data = true}},
        .optimizers = {{.network = "net"}},
        .uses = {.classify = classify}};
}

static void expect_fault(const gn_recipe *recipe, const char *words)
{
    gn_error err = {0};
    assert_false(gn_recipe_check(recipe, &err));
    expect_failure(&err, words);
}

GN_TEST(a_faulty_recipe_is_refused_by_its_fault)
{
    gn_recipe recipe = sound();
    assert_true(gn_recipe_check(&recipe, &(gn_error){0}));
    recipe.phases[0].trains[1] = "other";
    expect_fault(&recipe, "trains other, which has 0 optimisers");
    recipe = sound();
    recipe.optimizers[1].network = "other";
    expect_fault(&recipe, "no phase trains");
    recipe = sound();
    recipe.phases[1] = recipe.phases[0];
    expect_fault(&recipe, "named main");
    recipe = sound();
    recipe.phases[GN_MAX_PHASES].name = "last";
    expect_fault(&recipe, "at most");
    recipe = sound();
    recipe.phases[0].takes_data = false;
    expect_fault(&recipe, "takes_data");
    recipe = sound();
    recipe.uses.classify = NULL;
    expect_fault(&recipe, "exactly one");
}

GN_TEST(each_family_has_the_name_that_the_list_gives_it)
{
#define EXPECT_NAME(id, cfg) assert_string_equal(gn_##id##_family.name, cfg);
    GN_FAMILIES(EXPECT_NAME)
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faulty_recipe_is_refused_by_its_fault),
        cmocka_unit_test(each_family_has_the_name_that_the_list_gives_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
