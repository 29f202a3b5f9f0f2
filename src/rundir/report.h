/* report.h: a run as people look at it: report.html, and the event file for TensorBoard.
 *
 * One rank opens the report; on the others it is NULL, which every call accepts. Nothing here is
 * collective, and a failure is only a warning. */
#ifndef GN_RUNDIR_REPORT_H
#define GN_RUNDIR_REPORT_H

#include <jansson.h>

#include "store/dataset.h"

typedef struct gn_report gn_report;

/* For a run in `folder` that starts, or goes on, at `images`. `changes` are all those to its flags
 * so far; see recall.h. */
gn_report *gn_report_open(const char *folder, const gn_dataset *data, int64_t images,
                          json_t *changes);
void gn_report_close(gn_report *report);

/* Takes each line of stats.jsonl. */
void gn_report_tick(gn_report *report, const json_t *line);

/* Rewrites report.html from the folder's options.json, stats.jsonl, reals.png and fakes-*.png, so
 * call it once the snapshot at `images` has its line and, if it gets one, its sheet. `best` is
 * {metric, score, images} of best.h5, or NULL. */
void gn_report_snapshot(gn_report *report, int64_t images, json_t *best);

#endif
