/* doctor_report.h: the file of `doctor --report`, which is made to be sent to others. So it holds
 * no paths, and no names of users or hosts. It is written anew after each addition, and a crash
 * leaves all that came before. The calls that add accept NULL. */
#ifndef GN_CLI_DOCTOR_REPORT_H
#define GN_CLI_DOCTOR_REPORT_H

#include "base/options.h"
#include "cluster/comm.h"

typedef struct gn_doctor_report gn_doctor_report;

/* NULL on failure, and without --report. Borrows `comm`. Collective. */
gn_doctor_report *gn_doctor_report_open(gn_comm *comm, const gn_options *options, gn_error *err);

void gn_doctor_report_check(gn_doctor_report *report, const char *check, const char *verdict,
                            const char *text);

/* Takes `value`, which may be NULL and must hold nothing private. */
void gn_doctor_report_set(gn_doctor_report *report, const char *key, json_t *value);

/* Fails if the last writing did. */
void gn_doctor_report_close(gn_doctor_report *report, gn_error *err);

#endif
