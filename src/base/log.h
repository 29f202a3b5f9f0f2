/* log.h: what the user reads. Every rank may call these; only the speaking rank prints, so a
 * message appears once. Safe from any thread. Lines get their newline here, and whatever the
 * arguments hold goes through gn_escape, so names need no care. */
#ifndef GN_BASE_LOG_H
#define GN_BASE_LOG_H

#include "base/error.h"

void gn_log_set_speaker(bool speaks);

/* Sends gn_info to standard error, leaving standard output to one JSON object. */
void gn_log_reserve_stdout(void);

/* Appends to `path` all that was printed so far and all that follows. */
bool gn_log_open(const char *path, gn_error *err);

void gn_info(const char *format, ...) GN_PRINTF(1, 2);
void gn_warn(const char *format, ...) GN_PRINTF(1, 2);
void gn_log_error(const gn_error *err);

/* For faults that only this rank can know of: prints whether or not it is the speaker. */
void gn_shout(const char *format, ...) GN_PRINTF(1, 2);

/* Draws a bar, on a terminal only and ten times a second at most. The next line erases it. */
void gn_progress(double share, const char *format, ...) GN_PRINTF(2, 3);
void gn_progress_end(void);

#endif
