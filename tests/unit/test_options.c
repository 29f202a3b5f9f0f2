#include "base/memory.h"
#include "base/options.h"
#include "unit.h"

static const gn_option table[] = {
    {"batch", GN_INT, "4", "images in a step", .min = 1, .max = 64, .aliases = "batch_size"},
    {"gamma", GN_REAL, NULL, "weight of the penalty"},
    {"no-flip", GN_SWITCH, "0", "never flip"},
    {"gan-mode", GN_CHOICE, "vanilla", "the loss", .values = "vanilla|least_squares"},
    {"resolution", GN_SIZE, NULL, "size of the pictures", .min = 4},
    {"memory", GN_BYTES, NULL, "most to take", 1, .changeable = true},
    {"time-limit", GN_DURATION, NULL, "when to stop"},
    {"outdir", GN_TEXT, NULL, "the run's folder", .required = true},
    {0},
};

static gn_options *parse(char *const *words, gn_error *err)
{
    int count = 0;
    while (words[count])
        count++;
    gn_options *options = gn_options_new();
    gn_options_add(options, table);
    gn_options_parse(options, count, words, err);
    return options;
}

static gn_options *parse_well(char *const *words)
{
    gn_error err = {0};
    gn_options *options = parse(words, &err);
    expect_success(&err);
    return options;
}

#define ACCEPT(...) parse_well((char *[]){__VA_ARGS__, NULL})

GN_TEST(every_spelling_of_a_flag_works_and_the_last_counts)
{
    gn_options *o = ACCEPT("--batch=2", "in", "--batch-size", "9", "--gan_mode=least-squares",
                           "--no_flip", "out", "--", "--gamma");
    assert_int_equal(gn_option_int(o, "batch"), 9);
    assert_true(gn_option_is(o, "gan-mode", "least_squares"));
    assert_int_equal(gn_option_choice(o, "gan-mode"), 1);
    assert_true(gn_option_on(o, "no-flip"));
    assert_false(gn_option_present(o, "gamma"));
    assert_int_equal(gn_operand_count(o), 3);
    assert_string_equal(gn_operand(o, 2), "--gamma");
    gn_options_free(o);
}

GN_TEST(quantities_are_read_in_their_units)
{
    const struct {
        char *word;
        const char *name;
        double value;
    } rows[] = {
        {"--memory=1.5G", "memory", 0x1.8p30},     {"--memory=512MiB", "memory", 0x1p29},
        {"--time-limit=90", "time-limit", 90},     {"--time-limit=1:02:03", "time-limit", 3723},
        {"--time-limit=1-2", "time-limit", 93600}, {"--gamma=1e-3", "gamma", 0.001},
        {"--no-flip=false", "no-flip", 0},
    };
    for (size_t i = 0; i < GN_COUNT(rows); i++) {
        gn_options *o = ACCEPT(rows[i].word);
        assert_true(gn_option_real(o, rows[i].name) == rows[i].value);
        gn_options_free(o);
    }
    gn_options *o = ACCEPT("--resolution=640x384");
    assert_int_equal(gn_option_size(o, "resolution").width, 640);
    assert_int_equal(gn_option_size(o, "resolution").height, 384);
    gn_options_free(o);
}

GN_TEST(a_bad_flag_is_wrong_usage_and_says_what_would_do)
{
    char *const rows[][2] = {
        {"--gama=1", "Did you mean --gamma?"},
        {"--batch=0", "from 1 to 64"},
        {"--batch=2.5", "whole number"},
        {"--batch", "needs a value"},
        {"--gamma=nan", "a number"},
        {"--gan-mode=hinge", "vanilla|least_squares"},
        {"--resolution=8x", "512x256"},
        {"--resolution=2", "from 4"},
        {"--memory=10X", "10G"},
        {"--time-limit=1:2:3:4", "3:55:00"},
        {"--no-flip=2", "true or false"},
        {"--outdir=", "a value"},
    };
    for (size_t i = 0; i < GN_COUNT(rows); i++) {
        gn_error err = {0};
        gn_options_free(parse((char *[]){rows[i][0], NULL}, &err));
        expect_failure(&err, rows[i][1]);
        assert_int_equal(err.status, GN_EXIT_USAGE);
    }
}

GN_TEST(a_suggestion_yields_to_the_user_and_a_required_flag_is_named)
{
    gn_options *o = ACCEPT("--batch=8");
    gn_option_suggest(o, "batch", "%d", 16);
    gn_option_suggest(o, "gamma", "%g", 0.5);
    assert_int_equal(gn_option_int(o, "batch"), 8);
    assert_true(gn_option_real(o, "gamma") == 0.5 && !gn_option_given(o, "gamma"));
    gn_error err = {0};
    assert_false(gn_options_check_required(o, &err));
    expect_failure(&err, "--outdir is required");
    gn_options_free(o);
}

GN_TEST(a_continued_run_keeps_its_values_and_refuses_a_contradiction)
{
    gn_options *first = ACCEPT("--batch=8", "--gamma=0.1", "--resolution=16x8", "--memory=1G");
    gn_options *same = ACCEPT("--gamma=1e-1", "--memory=2G"), *other = ACCEPT("--batch=4");
    json_t *stored = gn_options_to_json(first);
    gn_error err = {0};
    assert_true(gn_options_adopt(same, stored, &err));
    assert_int_equal(gn_option_int(same, "batch"), 8);
    assert_int_equal(gn_option_size(same, "resolution").height, 8);
    assert_int_equal(gn_option_int(same, "memory"), 2LL << 30);
    assert_false(gn_options_adopt(other, stored, &err));
    expect_failure(&err, "--batch=4 contradicts");
    json_decref(stored);
    gn_options_free(first);
    gn_options_free(same);
    gn_options_free(other);
}

GN_TEST(a_run_from_before_a_flag_keeps_the_value_that_it_ran_with)
{
    static const gn_option newer[] = {
        {"smooth", GN_SWITCH, "1", "", .formerly = "0"},
        {"rate", GN_REAL, "2", "", .changeable = true, .formerly = "1"},
        {0},
    };
    gn_options *options = gn_options_new();
    gn_options_add(options, newer);
    json_t *stored = json_object();
    gn_error err = {0};
    assert_true(gn_options_adopt(options, stored, &err));
    gn_option_suggest(options, "rate", "3");
    assert_false(gn_option_on(options, "smooth"));
    assert_true(gn_option_real(options, "rate") == 1);
    assert_true(gn_option_set(options, "smooth", "1", &err));
    assert_false(gn_options_adopt(options, stored, &err));
    expect_failure(&err, "which has --smooth=0");
    json_decref(stored);
    gn_options_free(options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_flag_works_and_the_last_counts),
        cmocka_unit_test(quantities_are_read_in_their_units),
        cmocka_unit_test(a_bad_flag_is_wrong_usage_and_says_what_would_do),
        cmocka_unit_test(a_suggestion_yields_to_the_user_and_a_required_flag_is_named),
        cmocka_unit_test(a_continued_run_keeps_its_values_and_refuses_a_contradiction),
        cmocka_unit_test(a_run_from_before_a_flag_keeps_the_value_that_it_ran_with),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
