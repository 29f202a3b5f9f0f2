#include "rundir/report.h"

#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/memory.h"
#include "rundir/page.h"
#include "rundir/stats_file.h"
#include "rundir/tensorboard.h"

extern const char gn_report_html[];

enum { MOST_SHEETS = 32 }; /* keeps the page of a long run to a few megabytes */

struct gn_report {
    char *folder;
    gn_events *events;
    json_t *data;   /* what the page says of the data set */
    json_t *sheets; /* file name to data URL, so that each is decoded once */
    json_t *changes;
};

static json_t *describe_data(const gn_dataset *data)
{
    const gn_dataset_info *about = gn_dataset_about(data);
    json_t *classes = json_array();
    for (int i = 0; i < about->label_width && !about->label_vectors; i++) {
        const char *name = gn_dataset_class_name(data, i);
        json_array_append_new(classes, gn_json_text(name ? name : ""));
    }
    char *summary = gn_dataset_summary(data);
    json_t *result = json_pack("{so so so}", "path", gn_json_text(gn_dataset_path(data)), "summary",
                               gn_json_text(summary), "classes", classes);
    free(summary);
    return result;
}

/* Remembers the sheet `name`, if it can be read. Given a `tag`, TensorBoard gets it too. */
static void load_sheet(gn_report *report, const char *name, const char *tag, int64_t images)
{
    gn_image preview = {0};
    json_t *url = gn_page_sheet(report->folder, name, &preview);
    if (url)
        json_object_set_new(report->sheets, name, url);
    if (url && tag)
        gn_events_add_image(report->events, images, tag, &preview);
    gn_image_free(&preview);
}

static int64_t images_of(const json_t *line)
{
    return (int64_t)json_number_value(json_object_get(line, "images"));
}

/* Every 2^k-th sheet, the best and the last, so that those shown next time are mostly known
 * already. */
static json_t *choose_sheets(gn_report *report, const json_t *stats, const json_t *best)
{
    GN_LIST(int64_t) found = {0};
    for (size_t i = 0; i <= json_array_size(stats); i++) {
        int64_t images = i ? images_of(json_array_get(stats, i - 1)) : 0;
        char *path = gn_format("%s/%s", report->folder, gn_sheet_name(images).s);
        if ((i == 0 || images > 0) && gn_path_exists(path))
            GN_PUSH(found, images);
        free(path);
    }
    int stride = 1;
    while (found.count > stride * MOST_SHEETS)
        stride *= 2;
    json_t *chosen = json_array();
    for (int i = 0; i < found.count; i++) {
        gn_text name = gn_sheet_name(found.at[i]);
        if (i % stride != 0 && i != found.count - 1 && found.at[i] != images_of(best))
            json_object_del(report->sheets, name.s);
        else if (!json_object_get(report->sheets, name.s))
            load_sheet(report, name.s, NULL, 0);
        json_t *url = json_object_get(report->sheets, name.s);
        if (url)
            json_array_append_new(
                chosen, json_pack("{sI sO}", "images", (json_int_t)found.at[i], "url", url));
    }
    free(found.at);
    return chosen;
}

static json_t *describe_run(gn_report *report, json_t *best)
{
    char *path = gn_format("%s/options.json", report->folder);
    json_t *stats = gn_stats_read(report->folder), *sheets = choose_sheets(report, stats, best);
    json_t *run =
        json_pack("{so sO so? so so sO?}", "folder", gn_json_text(report->folder), "data",
                  report->data, "options", json_load_file(path, 0, NULL), "stats", stats, "sheets",
                  sheets, "reals", json_object_get(report->sheets, "reals.png"));
    json_object_set(run, "changes", report->changes);
    json_object_set(run, "best", best);
    free(path);
    return run;
}

static bool write_page(gn_report *report, json_t *best, gn_error *err)
{
    char *path = gn_format("%s/report.html", report->folder);
    json_t *run = describe_run(report, best);
    bool written = gn_page_write(path, gn_report_html, run, err);
    json_decref(run);
    free(path);
    return written;
}

gn_report *gn_report_open(const char *folder, const gn_dataset *data, int64_t images,
                          json_t *changes)
{
    gn_report *report = GN_NEW(gn_report, 1);
    *report = (gn_report){.folder = gn_strdup(folder),
                          .events = gn_events_open(folder, images),
                          .data = describe_data(data),
                          .sheets = json_object(),
                          .changes = json_incref(changes)};
    return report;
}

void gn_report_close(gn_report *report)
{
    if (!report)
        return;
    json_decref(report->changes);
    json_decref(report->sheets);
    json_decref(report->data);
    gn_events_close(report->events);
    free(report->folder);
    free(report);
}

void gn_report_tick(gn_report *report, const json_t *line)
{
    if (report)
        gn_events_add_scalars(report->events, images_of(line), line);
}

void gn_report_snapshot(gn_report *report, int64_t images, json_t *best)
{
    if (!report)
        return;
    if (!json_object_get(report->sheets, "reals.png"))
        load_sheet(report, "reals.png", "reals", images);
    load_sheet(report, gn_sheet_name(images).s, "fakes", images);
    gn_error err = {0};
    if (!write_page(report, best, &err))
        gn_warn("%s", err.message);
}
