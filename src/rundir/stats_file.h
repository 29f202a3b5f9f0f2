/* stats_file.h: stats.jsonl, kept to whole lines that each appear once. */
#ifndef GN_RUNDIR_STATS_FILE_H
#define GN_RUNDIR_STATS_FILE_H

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* Adds the whole line or none of it. */
bool gn_stats_append(const char *path, const json_t *line, gn_error *err);

/* The whole lines of the run in `folder`, as an array for the caller to own. Only the last keeps
 * its figures for each rank. */
json_t *gn_stats_read(const char *folder);

/* Cuts the file at its first line that is torn, or whose "images" exceed `images`. */
bool gn_stats_trim(const char *path, int64_t images, gn_error *err);

#endif
