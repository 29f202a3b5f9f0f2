#include "rundir/report.h"

#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "image/webp_writer.h"
#include "rundir/tensorboard.h"

/* src/rundir/report.html, which draws the JSON that replaces its marker. */
extern const char gn_report_html[];
#define MARKER "@RUN@"

/* These keep the page of a long run on large pictures to a few megabytes. */
enum { MOST_SHEETS = 32, LONGEST_SIDE = 1280, LARGEST_PNG = 200000, QUALITY = 85 };

struct gn_report {
    char *folder;
    gn_events *events;
    json_t *data;   /* what the page says of the data set */
    json_t *sheets; /* file name to data URL, so that each is decoded once */
    json_t *changes;
};

/* Names come from file systems and archives, and need not be UTF-8. */
static json_t *any_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    char *ascii = gn_strdup(text);
    for (char *c = ascii; *c; c++)
        if (*c & 0x80)
            *c = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

static json_t *describe_data(const gn_dataset *data)
{
    const gn_dataset_info *about = gn_dataset_about(data);
    json_t *classes = json_array();
    for (int i = 0; i < about->label_width && !about->label_vectors; i++) {
        const char *name = gn_dataset_class_name(data, i);
        json_array_append_new(classes, any_text(name ? name : ""));
    }
    char *summary = gn_dataset_summary(data);
    json_t *result = json_pack("{so so so}", "path", any_text(gn_dataset_path(data)), "summary",
                               any_text(summary), "classes", classes);
    free(summary);
    return result;
}

static json_t *data_url(const char *type, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *url = gn_alloc(64 + (size + 2) / 3 * 4, sizeof(char));
    char *out = url + snprintf(url, 64, "data:image/%s;base64,", type);
    for (size_t i = 0; i < size; i += 3) {
        size_t have = GN_MIN(3, size - i);
        uint32_t group = 0;
        for (size_t j = 0; j < have; j++)
            group |= (uint32_t)bytes[i + j] << (16 - 8 * j);
        for (size_t j = 0; j < 4; j++)
            *out++ = j <= have ? digits[group >> (18 - 6 * j) & 63] : '=';
    }
    json_t *string = json_string(url);
    free(url);
    return string;
}

/* Decodes a sheet at the size for a screen; {0} if it is damaged. */
static gn_image decode_preview(const void *png, size_t size)
{
    gn_image sheet = {0};
    if (!gn_image_decode(png, size, &sheet, &(gn_error){0}))
        return (gn_image){0};
    gn_image_convert(&sheet, sheet.channels == 2 ? 4 : sheet.channels, 8);
    int longer = GN_MAX(sheet.width, sheet.height);
    if (longer <= LONGEST_SIDE)
        return sheet;
    gn_image small = gn_image_resize(&sheet, GN_MAX(1, sheet.width * LONGEST_SIDE / longer),
                                     GN_MAX(1, sheet.height * LONGEST_SIDE / longer), GN_BILINEAR);
    gn_image_free(&sheet);
    return small;
}

static json_t *compact_url(const gn_image *preview)
{
    gn_animation *still = gn_animation_new(preview->width, preview->height, 1, QUALITY);
    gn_animation_add(still, preview);
    size_t size = 0;
    void *webp = gn_animation_finish(still, &size, &(gn_error){0});
    json_t *url = webp ? data_url("webp", webp, size) : NULL;
    free(webp);
    return url;
}

/* Remembers the sheet `name`, if it can be read. Given a `tag`, TensorBoard gets it too. */
static void load_sheet(gn_report *report, const char *name, const char *tag, int64_t images)
{
    char *path = gn_format("%s/%s", report->folder, name);
    size_t size = 0;
    void *png = gn_read_file(path, &size, &(gn_error){0});
    gn_image preview = png ? decode_preview(png, size) : (gn_image){0};
    if (preview.pixels) {
        json_object_set_new(report->sheets, name,
                            size > LARGEST_PNG ? compact_url(&preview)
                                               : data_url("png", png, size));
        if (tag)
            gn_events_add_image(report->events, images, tag, &preview);
    }
    gn_image_free(&preview);
    free(png);
    free(path);
}

static gn_text sheet_name(int64_t images)
{
    return gn_textf("fakes-%010lld.png", (long long)images);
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
        char *path = gn_format("%s/%s", report->folder, sheet_name(images).s);
        if ((i == 0 || images > 0) && gn_path_exists(path))
            GN_PUSH(found, images);
        free(path);
    }
    int stride = 1;
    while (found.count > stride * MOST_SHEETS)
        stride *= 2;
    json_t *chosen = json_array();
    for (int i = 0; i < found.count; i++) {
        gn_text name = sheet_name(found.at[i]);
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

/* The lines of stats.jsonl. Only the last keeps its figures for each rank. */
static json_t *read_stats(const gn_report *report)
{
    char *path = gn_format("%s/stats.jsonl", report->folder), *rest = NULL;
    char *text = gn_read_file(path, &(size_t){0}, &(gn_error){0});
    json_t *lines = json_array(), *previous = NULL;
    for (char *at = text ? strtok_r(text, "\n", &rest) : NULL; at;
         at = strtok_r(NULL, "\n", &rest)) {
        json_t *line = json_loads(at, 0, NULL);
        if (!line)
            continue;
        json_object_del(previous, "rank_bytes");
        json_object_del(previous, "rank_peak_rss");
        json_array_append_new(lines, line);
        previous = line;
    }
    free(text);
    free(path);
    return lines;
}

static json_t *describe_run(gn_report *report, json_t *best)
{
    char *path = gn_format("%s/options.json", report->folder);
    json_t *stats = read_stats(report), *sheets = choose_sheets(report, stats, best);
    json_t *run =
        json_pack("{so sO so? so so sO?}", "folder", any_text(report->folder), "data", report->data,
                  "options", json_load_file(path, 0, NULL), "stats", stats, "sheets", sheets,
                  "reals", json_object_get(report->sheets, "reals.png"));
    json_object_set(run, "changes", report->changes);
    json_object_set(run, "best", best);
    free(path);
    return run;
}

/* JSON has these characters only inside strings, so with them escaped no name can be markup. */
static int write_inert(const char *json, size_t size, void *page)
{
    for (size_t i = 0; i < size; i++)
        if (json[i] == '<' || json[i] == '>' || json[i] == '&')
            fprintf(page, "\\u%04x", json[i]);
        else
            putc_unlocked(json[i], page);
    return 0;
}

static bool write_page(gn_report *report, json_t *best, gn_error *err)
{
    char *text = NULL, *path = gn_format("%s/report.html", report->folder);
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    const char *marker = strstr(gn_report_html, MARKER);
    GN_ASSERT(page && marker);
    json_t *run = describe_run(report, best);
    fwrite(gn_report_html, 1, marker - gn_report_html, page);
    json_dump_callback(run, write_inert, page, JSON_COMPACT | JSON_REAL_PRECISION(6));
    fputs(marker + strlen(MARKER), page);
    fclose(page);
    bool written = gn_write_file(path, text, size, err);
    json_decref(run);
    free(path);
    free(text);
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
    load_sheet(report, sheet_name(images).s, "fakes", images);
    gn_error err = {0};
    if (!write_page(report, best, &err))
        gn_warn("%s", err.message);
}
