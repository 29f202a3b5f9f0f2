/* tuner.h: chooses a variant for each kernel (compile/variant.h), and trusts none untried.
 *
 * A problem is a distinct kernel. Its choice is that of the checkpoint, else the fastest by cached
 * or new timings, else the first. Every rank then checks that choice on its own card, and a variant
 * that any rank rejects is dropped by all. A CPU has no tuner, so all calls accept NULL. */
#ifndef GN_RUNTIME_TUNER_H
#define GN_RUNTIME_TUNER_H

#include <jansson.h>

#include "compile/program.h"
#include "runtime/device.h"

/* NULL if the backend has no variants. `device` must outlive the result. */
gn_tuner *gn_tuner_new(gn_device *device, gn_timing timing);
void gn_tuner_free(gn_tuner *tuner);

/* Before any settling: `earlier` is NULL, or gn_tuner_choices of the run that this continues. */
void gn_tuner_continue(gn_tuner *tuner, const json_t *earlier);

/* Settles the problems that are new among these programs' kernels.
 * Warns of rejected variants, and fails if a problem has no other left. Collective. */
bool gn_tuner_settle(gn_tuner *tuner, const gn_program *const *programs, int count, gn_room room,
                     gn_error *err);

/* 0 for a problem that was never settled. */
int gn_tuner_variant(const gn_tuner *tuner, const gn_kernel *kernel);

/* For a checkpoint, and for people: each problem's candidates, with times and verdicts. The caller
 * owns both results. They are NULL without a tuner. */
json_t *gn_tuner_choices(const gn_tuner *tuner);
json_t *gn_tuner_report(const gn_tuner *tuner);

/* Rank 0 writes the report to tuning.json in `folder`, or warns. A start that has only confirmed
 * its checkpoint's choices leaves the file that is there. */
void gn_tuner_write(const gn_tuner *tuner, const char *folder);

#endif
