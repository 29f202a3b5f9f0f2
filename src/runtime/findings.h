/* findings.h: what trials have shown, as JSON that ranks exchange and the cache keeps:
 *
 *     {ID: {"problem": TEXT, "candidates": {NAME: {"verdict": WORD, "seconds": 0.001, ...}}}}
 *
 * Candidates stay in the order in which they were first tried. */
#ifndef GN_RUNTIME_FINDINGS_H
#define GN_RUNTIME_FINDINGS_H

#include <jansson.h>

#include "base/text.h"
#include "cluster/comm.h"
#include "compile/variant.h"

/* "conv f16[4,64,64,512] ..." */
gn_text gn_problem_text(const gn_kernel *kernel);

/* The problem's entry, which is made if it is missing. `findings` keeps it. */
json_t *gn_findings_of(json_t *findings, const char *id, const char *problem);

/* A rejection replaces what was known of the candidate, and nothing else does. */
void gn_finding_add(json_t *finding, const char *name, const gn_trial_result *result);
void gn_findings_merge(json_t *findings, json_t *more);

bool gn_candidate_is_rejected(const json_t *candidate); /* false for NULL */
bool gn_finding_rejects(const json_t *finding, const char *name);
gn_text gn_rejection_text(const json_t *candidate); /* "gives wrong numbers (...)" */

/* Of those that were timed and passed, or NULL. A later one must win by a margin over noise. */
const char *gn_finding_fastest(json_t *finding);

/* An array of what each rank gave. Takes `mine`; the caller owns the result. Collective. */
json_t *gn_json_from_all(gn_comm *comm, json_t *mine);

/* The cache of timings for `setting`, which names the card, libraries and build. One that is
 * missing or damaged reads as empty. Findings with a rejection are not kept, so that they are
 * tried and reported again. */
json_t *gn_findings_recall(const char *setting);
void gn_findings_remember(const char *setting, json_t *findings);

#endif
