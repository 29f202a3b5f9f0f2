#include "unit.h"

#include <string.h>

#include "base/files.h"
#include "base/random.h"
#include "rundir/folder.h"
#include "store/checkpoint_file.h"
#include "store/checkpoint_series.h"

static const float weight[] = {1, 2, 3, 4, 5, 6}, mean = 0.25F;
static const gn_checkpoint_part parts[] = {
    {"G.fc.weight", {2, {2, 3}}, 0, 6, weight},
    {"adam_v/G.fc.weight", {5, {1, 3, 1, 1, 2}}, 0, 6, weight},
    {"pl_mean", {0}, 0, 1, &mean},
    {"pool", {2, {0, 3}}, 0, 0, NULL},
};

static gn_text save(const char *name)
{
    gn_error err = {0};
    gn_text path = scratch_path(name);
    json_t *run = json_pack("{s:i}", "step", 7);
    gn_checkpoint_save(&GN_COMM_ALONE, path.s, (gn_checkpoint_state){parts, GN_COUNT(parts), run},
                       &err);
    json_decref(run);
    expect_success(&err);
    return path;
}

static void expect_contents(const gn_checkpoint *checkpoint)
{
    assert_int_equal(json_integer_value(json_object_get(gn_checkpoint_run(checkpoint), "step")), 7);
    assert_null(gn_checkpoint_at(checkpoint, GN_COUNT(parts)));
    for (const gn_checkpoint_part *part = parts; part < parts + GN_COUNT(parts); part++) {
        const gn_checkpoint_tensor *tensor = gn_checkpoint_find(checkpoint, part->name);
        assert_true(tensor && gn_dims_equal(tensor->shape, part->shape));
        float values[6];
        int64_t begin = part->end / 2;
        assert_true(
            gn_checkpoint_read(checkpoint, tensor, begin, part->end, values, &(gn_error){0}));
        for (int64_t i = begin; i < part->end; i++)
            assert_true(values[i - begin] == part->values[i]);
    }
}

GN_TEST(a_checksum_does_not_depend_on_the_split)
{
    float values[101];
    gn_fill_normal(values, 101, 1, 0, 1);
    for (int64_t cut = 0; cut <= 101; cut++)
        assert_int_equal(gn_checksum_words(values, 0, cut) +
                             gn_checksum_words(values + cut, cut, 101),
                         gn_checksum_words(values, 0, 101));
}

/* A few bytes of an HDF5 file are spare, so a change may be harmless. */
GN_TEST(no_changed_byte_gives_wrong_contents)
{
    size_t size = 0, refused = 0;
    gn_error err = {0};
    char *bytes = gn_read_file(save("sound.h5").s, &size, &err);
    gn_text path = scratch_path("changed.h5");
    for (size_t at = 0; at <= size; at++) { /* the last round changes nothing */
        bytes[at] ^= (char)(1 << at % 7);
        assert_true(gn_write_file(path.s, bytes, size, &err));
        bytes[at] ^= (char)(1 << at % 7);
        gn_checkpoint *checkpoint =
            gn_checkpoint_open_sound(&GN_COMM_ALONE, path.s, &(gn_error){0});
        assert_true(checkpoint || at < size);
        if (checkpoint)
            expect_contents(checkpoint);
        refused += !checkpoint;
        gn_checkpoint_close(checkpoint);
    }
    assert_true(refused > size * 9 / 10);
    free(bytes);
}

static gn_folder *open_folder(const char *name)
{
    gn_error err = {0};
    static gn_comm alone;
    alone = GN_COMM_ALONE;
    gn_folder *folder = gn_folder_open(&alone, scratch_path(name).s, false, &err);
    expect_success(&err);
    return folder;
}

GN_TEST(pruning_keeps_the_newest_and_the_best)
{
    gn_folder *folder = open_folder("pruned");
    json_t *options = json_object();
    assert_true(gn_folder_begin(folder, options, (gn_keep){2}, 0, -1, &(gn_error){0}));
    json_decref(options);
    for (int step = 7; step < 12; step++) {
        json_t *run = json_pack("{s:i}", "step", step);
        assert_true(gn_folder_save(folder, step, (gn_checkpoint_state){parts, GN_COUNT(parts), run},
                                   step == 7 ? GN_BEST_SNAPSHOT : GN_NO_SNAPSHOT));
        json_decref(run);
    }
    gn_folder_close(folder);

    gn_series series = gn_series_list(&GN_COMM_ALONE, scratch_path("pruned").s, GN_CHECKPOINTS);
    assert_int_equal(series.count, 2);
    assert_memory_equal(series.at, ((int64_t[]){11, 10}), 2 * sizeof(int64_t));
    gn_checkpoint *best =
        gn_checkpoint_open_sound(&GN_COMM_ALONE, scratch_path("pruned/best.h5").s, &(gn_error){0});
    assert_non_null(best);
    expect_contents(best);
    gn_checkpoint_close(best);
    free(series.at);
}

GN_TEST(a_restart_forgets_later_and_torn_lines)
{
    static const char lines[] = "{\"images\": 4}\n{\"images\": 8}\n{\"images\": 12}\n{\"ima";
    gn_error err = {0};
    gn_folder *folder = open_folder("stats");
    gn_text path = scratch_path("stats/stats.jsonl");
    json_t *line = json_pack("{s:i}", "images", 99);
    for (size_t kept = 2, size = 0; kept <= 3; kept++) {
        gn_write_file(path.s, lines, strlen(lines), &err);
        gn_folder_begin(folder, line, (gn_keep){0}, kept == 2 ? 8 : 16, -1, &err);
        gn_folder_add_stats(folder, line);
        char *text = gn_read_file(path.s, &size, &err);
        expect_success(&err);
        assert_string_equal(text, gn_textf("%.*s{\"images\": 99}\n", kept == 2 ? 28 : 43, lines).s);
        free(text);
    }
    json_decref(line);
    gn_folder_close(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checksum_does_not_depend_on_the_split),
        cmocka_unit_test(no_changed_byte_gives_wrong_contents),
        cmocka_unit_test(pruning_keeps_the_newest_and_the_best),
        cmocka_unit_test(a_restart_forgets_later_and_torn_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
