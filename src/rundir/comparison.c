#include "rundir/comparison.h"

#include <string.h>

#include "base/files.h"
#include "base/json.h"
#include "rundir/page.h"
#include "rundir/stats_file.h"
#include "store/checkpoint.h"
#include "store/file_kind.h"

extern const char gn_comparison_html[];

/* The newest checkpoint knows the best snapshot so far. NULL if there is neither. */
static json_t *read_best(const char *folder)
{
    gn_text newest = gn_find_file(folder, "checkpoint-*.h5");
    char *path = gn_format("%s/%s", folder, newest.s[0] ? newest.s : "latest.h5");
    gn_checkpoint *checkpoint = gn_checkpoint_open(&GN_COMM_ALONE, path, &(gn_error){0});
    json_t *best =
        checkpoint ? json_incref(json_object_get(gn_checkpoint_run(checkpoint), "best")) : NULL;
    gn_checkpoint_close(checkpoint);
    free(path);
    return best;
}

static json_t *last_value(const json_t *stats, const char *key)
{
    for (size_t i = json_array_size(stats); key && i > 0; i--) {
        json_t *value = json_object_get(json_array_get(stats, i - 1), key);
        if (value)
            return value;
    }
    return NULL;
}

/* That of the best snapshot, or else the newest. */
static json_t *read_sheet(const char *folder, const json_t *best)
{
    gn_text name = best ? gn_sheet_name(json_integer_value(json_object_get(best, "images")))
                        : gn_find_file(folder, "fakes-+([0-9]).png");
    gn_image preview = {0};
    json_t *url = name.s[0] ? gn_page_sheet(folder, name.s, &preview) : NULL;
    gn_image_free(&preview);
    if (!url)
        return NULL;
    json_int_t images = strtoll(name.s + strlen("fakes-"), NULL, 10);
    return json_pack("{sI so}", "images", images, "url", url);
}

static json_t *read_run(const char *folder, gn_error *err)
{
    if (!gn_is_folder(folder)) {
        gn_fail(err, "%s is %s, not a run's folder. Name the --outdir of each run.", folder,
                gn_file_kind_text(gn_file_kind_of(folder)));
        return NULL;
    }
    char *path = gn_format("%s/options.json", folder);
    json_t *flags = json_load_file(path, 0, NULL);
    free(path);
    if (!json_object_get(flags, "cfg")) {
        json_decref(flags);
        gn_fail(err,
                "%s holds no run: it has no options.json of ours that can be read. Name the "
                "--outdir of each run.",
                folder);
        return NULL;
    }
    json_object_del(flags, "outdir");
    json_t *stats = gn_stats_read(folder), *best = read_best(folder);
    const char *metric = json_string_value(json_object_get(best, "metric"));
    json_int_t images = (json_int_t)json_number_value(last_value(stats, "images"));
    return json_pack("{so so sI sO? so? sO? so so?}", "folder", gn_json_text(folder), "flags",
                     flags, "images", images, "sec_per_kimg", last_value(stats, "sec_per_kimg"),
                     "best", best, "last_score", last_value(stats, metric), "stats", stats, "sheet",
                     read_sheet(folder, best));
}

static bool differs(const json_t *runs, const char *flag, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *flags = json_object_get(json_array_get(runs, i), "flags");
        if (!json_equal(json_object_get(flags, flag), value))
            return true;
    }
    return false;
}

/* Leaves each run only the flags that differ, and gives their names. */
static json_t *keep_differences(json_t *runs)
{
    json_t *seen = json_object(), *names = json_array(), *run = NULL, *value = NULL;
    const char *flag = NULL;
    size_t i = 0;
    json_array_foreach (runs, i, run)
        json_object_update_missing(seen, json_object_get(run, "flags"));
    json_object_foreach (seen, flag, value) {
        if (differs(runs, flag, value))
            json_array_append_new(names, json_string(flag));
        else
            json_array_foreach (runs, i, run)
                json_object_del(json_object_get(run, "flags"), flag);
    }
    json_decref(seen);
    return names;
}

/* Runs of 0.1.0 name no basis. Their flags tell, where the data is the same. */
static bool same_basis(const json_t *a, const json_t *b)
{
    const json_t *best[] = {json_object_get(a, "best"), json_object_get(b, "best")};
    const json_t *basis[] = {json_object_get(best[0], "basis"), json_object_get(best[1], "basis")};
    if (!json_equal(json_object_get(best[0], "metric"), json_object_get(best[1], "metric")))
        return false;
    if (basis[0] && basis[1])
        return json_equal(basis[0], basis[1]);
    static const char *const deciding[] = {"data", "val-data", "metric-weights", "resolution"};
    for (size_t i = 0; i < GN_COUNT(deciding); i++) {
        const json_t *one = json_object_get(json_object_get(a, "flags"), deciding[i]);
        const json_t *other = json_object_get(json_object_get(b, "flags"), deciding[i]);
        if (one != other && !json_equal(one, other))
            return false;
    }
    return true;
}

static bool are_comparable(const json_t *runs)
{
    const json_t *first = NULL;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        if (!json_is_object(json_object_get(run, "best")))
            continue;
        first = first ? first : run;
        if (!same_basis(first, run))
            return false;
    }
    return true;
}

json_t *gn_comparison_read(const char *const *folders, int count, gn_error *err)
{
    json_t *runs = json_array();
    for (int i = 0; i < count && !gn_failed(err); i++)
        json_array_append_new(runs, read_run(folders[i], err));
    if (gn_failed(err)) {
        json_decref(runs);
        return NULL;
    }
    json_t *flags = keep_differences(runs);
    return json_pack("{so sb so}", "flags", flags, "comparable", are_comparable(runs), "runs",
                     runs);
}

bool gn_comparison_write_page(const json_t *comparison, const char *path, gn_error *err)
{
    return gn_page_write(path, gn_comparison_html, comparison, err);
}
