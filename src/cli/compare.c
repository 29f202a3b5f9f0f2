#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/training.h"
#include "eval/accuracy.h"
#include "eval/metric.h"
#include "rundir/comparison.h"
#include "store/overwrite.h"

static const gn_option flags[] = {
    {"out", GN_TEXT, "compare.html", "the page, with curves and sheets", .values = "FILE.html"},
    {"json", GN_SWITCH, NULL, "print the table as one JSON object"},
    GN_FORCE_FLAG,
    {0},
};

/* Beyond this many differing flags, each run lists its own below the table. */
enum { MOST_FLAG_COLUMNS = 5, FIGURES = 5, MOST_COLUMNS = 1 + MOST_FLAG_COLUMNS + FIGURES };

static bool higher_is_better(const char *name)
{
    gn_metric metric;
    return gn_metric_parse(name, &metric, &(gn_error){0}) ? metric.higher_is_better
                                                          : gn_accuracy_higher_is_better(name);
}

static json_t *find_winner(const json_t *comparison)
{
    const json_t *runs = json_object_get(comparison, "runs");
    json_int_t winner = -1;
    double record = 0;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const char *metric = NULL;
        double score = 0;
        if (json_unpack(json_array_get(runs, i), "{s{ss sF}}", "best", "metric", &metric, "score",
                        &score) != 0)
            continue;
        score = higher_is_better(metric) ? score : -score;
        if (winner < 0 || score > record)
            winner = (json_int_t)i, record = score;
    }
    bool comparable = json_is_true(json_object_get(comparison, "comparable"));
    return comparable && winner >= 0 ? json_integer(winner) : json_null();
}

/* A value as it would be typed, or "-". The caller frees it. */
static char *cell_of(const json_t *value, double scale)
{
    if (json_is_string(value))
        return gn_strdup(json_string_value(value));
    if (json_is_real(value) || (json_is_integer(value) && scale != 1))
        return gn_format("%.6g", json_number_value(value) * scale);
    return value && !json_is_null(value) ? json_dumps(value, JSON_ENCODE_ANY) : gn_strdup("-");
}

typedef struct {
    char *cell[MOST_COLUMNS];
    int count;
} row;

static row heading(const json_t *names)
{
    row r = {{gn_strdup("run")}, 1};
    for (size_t i = 0; i < json_array_size(names); i++)
        r.cell[r.count++] = gn_format("--%s", json_string_value(json_array_get(names, i)));
    static const char *const figures[FIGURES] = {"kimg", "sec/kimg", "best", "at kimg", "last"};
    for (int i = 0; i < FIGURES; i++)
        r.cell[r.count++] = gn_strdup(figures[i]);
    return r;
}

static row row_of(const json_t *run, const json_t *names, bool wins)
{
    const json_t *best = json_object_get(run, "best"), *own = json_object_get(run, "flags");
    const char *metric = json_string_value(json_object_get(best, "metric"));
    row r = {{cell_of(json_object_get(run, "folder"), 1)}, 1};
    for (size_t i = 0; i < json_array_size(names); i++)
        r.cell[r.count++] =
            cell_of(json_object_get(own, json_string_value(json_array_get(names, i))), 1);
    r.cell[r.count++] = cell_of(json_object_get(run, "images"), 1e-3);
    r.cell[r.count++] = cell_of(json_object_get(run, "sec_per_kimg"), 1);
    r.cell[r.count++] =
        metric ? gn_format("%s %.6g%s", metric, json_number_value(json_object_get(best, "score")),
                           wins ? " *" : "")
               : gn_strdup("-");
    r.cell[r.count++] = cell_of(json_object_get(best, "images"), 1e-3);
    r.cell[r.count++] = cell_of(json_object_get(run, "last_score"), 1);
    return r;
}

/* Frees the cells. */
static void print_rows(row *rows, size_t count)
{
    int widths[MOST_COLUMNS] = {0};
    for (const row *r = rows; r < rows + count; r++)
        for (int c = 0; c + 1 < r->count; c++)
            widths[c] = GN_MAX(widths[c], (int)strlen(r->cell[c]) + 2);
    for (row *r = rows; r < rows + count; r++) {
        char *line = gn_strdup("");
        for (int c = 0; c < r->count; c++) {
            char *longer = gn_format("%s%-*s", line, widths[c], r->cell[c]);
            free(line);
            free(r->cell[c]);
            line = longer;
        }
        gn_info("%s", line);
        free(line);
    }
}

static void list_flags(const json_t *run)
{
    char *line = gn_format("%s:", json_string_value(json_object_get(run, "folder")));
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(run, "flags"), name, value) {
        char *text = cell_of(value, 1), *longer = gn_format("%s --%s=%s", line, name, text);
        free(text);
        free(line);
        line = longer;
    }
    gn_info("%s", line);
    free(line);
}

static void print_table(const json_t *comparison)
{
    const json_t *runs = json_object_get(comparison, "runs"),
                 *names = json_object_get(comparison, "flags");
    const json_t *winner = json_object_get(comparison, "winner");
    bool few = json_array_size(names) <= MOST_FLAG_COLUMNS;
    size_t count = json_array_size(runs);
    row *rows = GN_NEW(row, count + 1);
    rows[0] = heading(few ? names : NULL);
    for (size_t i = 0; i < count; i++)
        rows[i + 1] = row_of(json_array_get(runs, i), few ? names : NULL,
                             json_is_integer(winner) && (size_t)json_integer_value(winner) == i);
    print_rows(rows, count + 1);
    free(rows);
    for (size_t i = 0; !few && i < count; i++)
        list_flags(json_array_get(runs, i));
    if (json_is_false(json_object_get(comparison, "comparable")))
        gn_info("The best scores come from different metrics, data or weights, so none is marked.");
}

static bool write_page(const json_t *comparison, const gn_options *options, gn_error *err)
{
    const char *out = gn_option_text(options, "out");
    char *folder = gn_parent_folder(out);
    bool written =
        gn_may_write(out, GN_FILE_COMPARISON, NULL, gn_option_on(options, "force"), err) &&
        gn_make_folder(folder, err) && gn_comparison_write_page(comparison, out, err);
    free(folder);
    return written;
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    if (comm->rank != 0)
        return true;
    GN_LIST(const char *) folders = {0};
    for (int i = 0; i < gn_operand_count(options); i++)
        GN_PUSH(folders, gn_operand(options, i));
    json_t *comparison = gn_comparison_read(folders.at, folders.count, err), *one = NULL;
    free(folders.at);
    if (!comparison)
        return false;
    json_object_set_new(comparison, "winner", find_winner(comparison));
    if (write_page(comparison, options, err)) {
        size_t i = 0;
        json_array_foreach (json_object_get(comparison, "runs"), i, one) {
            json_object_del(one, "stats");
            json_object_del(one, "sheet");
        }
        if (gn_option_on(options, "json"))
            gn_print_json(comm, json_incref(comparison));
        else
            print_table(comparison);
        gn_info("Wrote %s.", gn_option_text(options, "out"));
    }
    json_decref(comparison);
    return !gn_failed(err);
}

const gn_command gn_compare_command = {
    .name = "compare",
    .summary = "set runs side by side: their scores, curves, sheets and differing flags",
    .operands = "RUN...",
    .example = "ganglion compare runs/gamma-* --out=gammas.html",
    .options = flags,
    .run = run,
};
