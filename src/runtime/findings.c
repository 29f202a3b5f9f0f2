#include "runtime/findings.h"

#include <math.h>
#include <string.h>

#include "base/cache.h"
#include "base/files.h"
#include "base/log.h"
#include "base/random.h"
#include "graph/node.h"

static const double margin = 0.03;

static const char *const verdicts[] = {[GN_PASSED] = "passed",
                                       [GN_UNTRIED] = "untried",
                                       [GN_FAILS] = "fails",
                                       [GN_WRONG] = "wrong",
                                       [GN_UNREPEATABLE] = "unrepeatable"};

static gn_text type_text(gn_type type)
{
    static const char *const dtypes[] = {"f32", "f16", "bf16", "u8", "u16", "u32"};
    return gn_textf("%s%s", dtypes[type.dtype], gn_shape_text(type.shape).s);
}

gn_text gn_problem_text(const gn_kernel *kernel)
{
    const char *op = gn_op_name(kernel->op);
    const gn_conv_problem *conv = &kernel->conv;
    if (gn_elements(conv->w) > 0)
        return gn_textf("%s of %s by %s, stride %d", op,
                        type_text((gn_type){conv->x, conv->dtype}).s, gn_shape_text(conv->w).s,
                        kernel->attrs.conv.stride);
    if (kernel->op == GN_OP_MAP)
        return gn_textf("map of %d steps to %s", (int)kernel->map.steps,
                        type_text(kernel->out[0]).s);
    return gn_textf("%s of %s to %s", op, type_text(kernel->in[0]).s, type_text(kernel->out[0]).s);
}

json_t *gn_findings_of(json_t *findings, const char *id, const char *problem)
{
    if (!json_object_get(findings, id))
        json_object_set_new(findings, id, json_pack("{ss? s{}}", "problem", problem, "candidates"));
    return json_object_get(findings, id);
}

static gn_trial_verdict verdict_of(const json_t *candidate)
{
    const char *word = json_string_value(json_object_get(candidate, "verdict"));
    for (size_t i = 0; word && i < GN_COUNT(verdicts); i++)
        if (strcmp(word, verdicts[i]) == 0)
            return (gn_trial_verdict)i;
    return GN_UNTRIED;
}

bool gn_candidate_is_rejected(const json_t *candidate)
{
    return verdict_of(candidate) >= GN_FAILS;
}

bool gn_finding_rejects(const json_t *finding, const char *name)
{
    return gn_candidate_is_rejected(json_object_get(json_object_get(finding, "candidates"), name));
}

gn_text gn_rejection_text(const json_t *candidate)
{
    const json_t *error = json_object_get(candidate, "error");
    const char *failure = json_string_value(json_object_get(candidate, "failure"));
    if (verdict_of(candidate) == GN_WRONG)
        return gn_textf("gives wrong numbers (off by %.2g of their size).",
                        error ? json_number_value(error) : INFINITY);
    if (verdict_of(candidate) == GN_UNREPEATABLE)
        return gn_textf("gives other bits each time.");
    return gn_textf("fails to run: %.170s", failure ? failure : "");
}

static void add_candidate(json_t *finding, const char *name, json_t *candidate)
{
    json_t *candidates = json_object_get(finding, "candidates");
    if (!json_object_get(candidates, name) || gn_candidate_is_rejected(candidate))
        json_object_set(candidates, name, candidate);
}

void gn_finding_add(json_t *finding, const char *name, const gn_trial_result *result)
{
    json_t *candidate =
        json_pack("{ss ss*}", "verdict", verdicts[result->verdict], "against", result->against);
    if (result->failure[0])
        json_object_set_new(candidate, "failure", json_string(result->failure));
    else if (result->against && isfinite(result->error))
        json_object_set_new(candidate, "error", json_real(result->error));
    if (result->seconds > 0)
        json_object_set_new(candidate, "seconds", json_real(result->seconds));
    add_candidate(finding, name, candidate);
    json_decref(candidate);
}

void gn_findings_merge(json_t *findings, json_t *more)
{
    const char *id, *name;
    json_t *theirs, *candidate;
    json_object_foreach (more, id, theirs) {
        json_t *ours =
            gn_findings_of(findings, id, json_string_value(json_object_get(theirs, "problem")));
        json_object_foreach (json_object_get(theirs, "candidates"), name, candidate)
            add_candidate(ours, name, candidate);
    }
}

const char *gn_finding_fastest(json_t *finding)
{
    const char *name, *fastest = NULL;
    json_t *candidate;
    double to_beat = INFINITY;
    json_object_foreach (json_object_get(finding, "candidates"), name, candidate) {
        double seconds = json_number_value(json_object_get(candidate, "seconds"));
        if (verdict_of(candidate) != GN_PASSED || seconds <= 0 || seconds >= to_beat)
            continue;
        to_beat = fastest ? seconds : (1 - margin) * seconds;
        fastest = name;
    }
    return fastest;
}

json_t *gn_json_from_all(gn_comm *comm, json_t *mine)
{
    char *text = json_dumps(mine, JSON_COMPACT);
    GN_ASSERT(text);
    int64_t size = (int64_t)strlen(text) + 1;
    gn_comm_reduce_ints(comm, &size, 1, GN_COMM_MAX);
    char *padded = gn_format("%-*s", (int)size - 1, text), *all = GN_NEW(char, size * comm->size);
    gn_comm_gather(comm, padded, (size_t)size, all);
    json_t *each = json_array();
    for (int rank = 0; rank < comm->size; rank++)
        json_array_append_new(each, json_loads(all + rank * size, 0, NULL));
    free(all);
    free(padded);
    free(text);
    json_decref(mine);
    return each;
}

static char *cache_path(const char *setting)
{
    char *folder = gn_cache_folder();
    char *path =
        gn_format("%s/tuning-%016llx.json", folder, (unsigned long long)gn_random_key(0, setting));
    free(folder);
    return path;
}

json_t *gn_findings_recall(const char *setting)
{
    char *path = cache_path(setting);
    json_t *file = json_load_file(path, 0, NULL), *findings = json_object();
    gn_findings_merge(findings, file);
    json_decref(file);
    free(path);
    return findings;
}

static bool is_worth_keeping(json_t *finding)
{
    const char *name;
    json_t *candidate;
    json_object_foreach (json_object_get(finding, "candidates"), name, candidate)
        if (gn_candidate_is_rejected(candidate))
            return false;
    return gn_finding_fastest(finding) != NULL;
}

void gn_findings_remember(const char *setting, json_t *findings)
{
    json_t *kept = gn_findings_recall(setting), *finding;
    const char *id;
    json_object_foreach (findings, id, finding)
        if (is_worth_keeping(finding))
            json_object_set(kept, id, finding);
    char *text = json_dumps(kept, JSON_COMPACT), *path = cache_path(setting);
    char *folder = gn_parent_folder(path);
    gn_error err = {0};
    GN_ASSERT(text);
    if (!gn_make_folder(folder, &err) || !gn_write_file(path, text, strlen(text), &err))
        gn_warn("the kernels' times are not cached, and XDG_CACHE_HOME can name a better place: %s",
                err.message);
    free(folder);
    free(path);
    free(text);
    json_decref(kept);
}
