#include "cli/doctor_report.h"

#include <ctype.h>
#include <string.h>

#include "base/files.h"
#include "base/software.h"
#include "cluster/node.h"
#include "store/overwrite.h"

#define HIDDEN "..."

struct gn_doctor_report {
    gn_comm *comm;
    char *path;
    json_t *contents;
    GN_LIST(char *) private;
    gn_error error;
};

static void write_file(gn_doctor_report *report)
{
    if (report->comm->rank != 0)
        return;
    char *text = json_dumps(report->contents, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
    GN_ASSERT(text);
    report->error = (gn_error){0};
    gn_write_file(report->path, text, strlen(text), &report->error);
    free(text);
}

static void keep_private(gn_doctor_report *report, const char *name)
{
    if (name && name[strspn(name, "./")])
        GN_PUSH(report->private, gn_strdup(name));
}

/* Flags that take free text are private. The others are what a run can be repeated by. */
static json_t *sort_flags(gn_doctor_report *report, const gn_options *options)
{
    json_t *flags = gn_options_to_json(options);
    const gn_option *option;
    for (int i = 0; (option = gn_options_at(options, i)); i++) {
        if (option->type != GN_TEXT)
            continue;
        if (gn_option_given(options, option->name))
            keep_private(report, gn_option_text(options, option->name));
        json_object_del(flags, option->name);
    }
    return flags;
}

gn_doctor_report *gn_doctor_report_open(gn_comm *comm, const gn_options *options, gn_error *err)
{
    const char *path = gn_option_text(options, "report");
    if (!path)
        return NULL;
    gn_doctor_report *report = GN_NEW(gn_doctor_report, 1);
    *report = (gn_doctor_report){.comm = comm, .path = gn_strdup(path)};
    gn_text host = gn_node_name(), *hosts = GN_NEW(gn_text, comm->size);
    gn_comm_gather(comm, &host, sizeof host, hosts);
    for (int rank = 0; rank < comm->size; rank++)
        keep_private(report, hosts[rank].s);
    free(hosts);
    keep_private(report, getenv("USER"));
    report->contents = json_pack("{ss ss sb si si so s[]}", "software", GN_BY_DOCTOR, "version",
                                 GN_VERSION, "finished", false, "ranks", comm->size, "nodes",
                                 comm->nodes, "flags", sort_flags(report, options), "checks");

    const char *data = gn_option_declared(options, "data") ? gn_option_text(options, "data") : NULL;
    if (comm->rank == 0 &&
        gn_may_write(path, GN_FILE_DOCTOR_REPORT, data, gn_option_on(options, "force"), err))
        write_file(report);
    if (gn_failed(&report->error))
        *err = report->error;
    if (gn_comm_agree(comm, err))
        return report;
    gn_doctor_report_close(report, err);
    return NULL;
}

/* The length of the private name or the path at `at`, or 0. */
static size_t private_length(const gn_doctor_report *report, const char *at)
{
    size_t length = 0;
    GN_EACH (name, report->private)
        if (gn_starts_with(at, *name) && !isalnum((unsigned char)at[strlen(*name)]))
            length = GN_MAX(length, strlen(*name));
    size_t word = length + strcspn(at + length, " ,;:()'");
    bool is_path = memchr(at, '/', word) && !gn_starts_with(at, "GB/s");
    return is_path ? word : length;
}

static json_t *without_names(const gn_doctor_report *report, const char *text)
{
    char *clean = GN_NEW(char, sizeof HIDDEN *strlen(text) + 1), *end = clean;
    for (const char *at = text; *at;) {
        bool begins = at == text || strchr(" ('=:", at[-1]);
        size_t hidden = begins ? private_length(report, at) : 0;
        if (hidden)
            end = stpcpy(end, HIDDEN);
        else
            *end++ = isascii(*at) ? *at : '?';
        at += hidden ? hidden : 1;
    }
    json_t *string = json_string(clean);
    free(clean);
    return string;
}

void gn_doctor_report_check(gn_doctor_report *report, const char *check, const char *verdict,
                            const char *text)
{
    if (!report)
        return;
    json_array_append_new(json_object_get(report->contents, "checks"),
                          json_pack("{ss ss so}", "check", check, "verdict", verdict, "text",
                                    without_names(report, text)));
    write_file(report);
}

void gn_doctor_report_set(gn_doctor_report *report, const char *key, json_t *value)
{
    if (report && value) {
        json_object_set(report->contents, key, value);
        write_file(report);
    }
    json_decref(value);
}

void gn_doctor_report_close(gn_doctor_report *report, gn_error *err)
{
    if (!report)
        return;
    if (gn_failed(&report->error))
        gn_error_set(err, GN_EXIT_FAILED, "%s", report->error.message);
    GN_EACH (name, report->private)
        free(*name);
    free(report->private.at);
    json_decref(report->contents);
    free(report->path);
    free(report);
}
