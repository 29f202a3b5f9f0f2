#include "runtime/tuner.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "cluster/watchdog.h"
#include "runtime/findings.h"

enum { MOST_WARNINGS = 5 };

/* A rank starts no timing after this, and the smallest problems are then left to the heuristics. */
static const double timing_seconds = 40;

struct gn_tuner {
    gn_device *device;
    const gn_variants *variants;
    gn_timing timing;
    gn_text card;     /* with the libraries */
    json_t *findings; /* of all ranks */
    json_t *earlier;  /* ID: the name that the checkpoint has */
    json_t *settled;  /* ID: {"index", "chosen", "by"}, and "keep" if a checkpoint should */
    bool learned;
    double seconds;
};

typedef struct {
    const gn_kernel *kernel;
    gn_text id;
    json_t *finding;
    bool cached;
    int checked; /* the variant that this rank has seen pass, or -1 */
} problem;

/* One call of gn_tuner_settle. */
typedef struct {
    gn_tuner *tuner;
    gn_room room;
    GN_LIST(problem) problems;
    json_t *news; /* findings that the other ranks do not have yet */
    int timed;    /* problems, on all ranks */
} session;

gn_tuner *gn_tuner_new(gn_device *device, gn_timing timing)
{
    const gn_variants *variants = device->backend->variants;
    if (!variants)
        return NULL;
    char libraries[96];
    variants->libraries(libraries, sizeof libraries);
    gn_tuner *tuner = GN_NEW(gn_tuner, 1);
    *tuner = (gn_tuner){.device = device,
                        .variants = variants,
                        .timing = timing,
                        .card = gn_textf("%s, %s", device->target.name, libraries),
                        .findings = json_object(),
                        .settled = json_object()};
    gn_comm_broadcast(device->comm, &tuner->card, sizeof tuner->card, 0);
    return tuner;
}

void gn_tuner_free(gn_tuner *tuner)
{
    if (!tuner)
        return;
    json_decref(tuner->findings);
    json_decref(tuner->earlier);
    json_decref(tuner->settled);
    free(tuner);
}

void gn_tuner_continue(gn_tuner *tuner, const json_t *earlier)
{
    const char *card = json_string_value(json_object_get(earlier, "for"));
    if (!tuner || !card)
        return;
    if (strcmp(card, tuner->card.s) == 0)
        tuner->earlier = json_deep_copy(json_object_get(earlier, "chosen"));
    else
        gn_info("This run's kernels were chosen for %s. They are chosen anew, so rounding will "
                "differ.",
                card);
}

/* The compiler clears a kernel before it fills it in, so equal kernels have equal bytes. */
static gn_text id_of(const gn_tuner *tuner, const gn_kernel *kernel)
{
    uint64_t hash = XXH64(kernel, sizeof *kernel, tuner->device->target.tf32);
    return gn_textf("%016llx", (unsigned long long)hash);
}

int gn_tuner_variant(const gn_tuner *tuner, const gn_kernel *kernel)
{
    const json_t *choice = tuner ? json_object_get(tuner->settled, id_of(tuner, kernel).s) : NULL;
    return (int)json_integer_value(json_object_get(choice, "index"));
}

static bool list(const session *s, const problem *p, int index, gn_variant *variant)
{
    return s->tuner->variants->list(s->tuner->device->state, p->kernel, index, variant);
}

static void add_problem(session *s, const gn_kernel *kernel)
{
    gn_tuner *tuner = s->tuner;
    problem p = {.kernel = kernel, .id = id_of(tuner, kernel), .checked = -1};
    if (json_object_get(tuner->settled, p.id.s) || !list(s, &p, 0, &(gn_variant){0}))
        return;
    p.finding = gn_findings_of(tuner->findings, p.id.s, gn_problem_text(kernel).s);
    json_object_set_new(tuner->settled, p.id.s, json_object());
    GN_PUSH(s->problems, p);
}

static void note(session *s, const problem *p, const char *name, const gn_trial_result *result)
{
    gn_finding_add(p->finding, name, result);
    if (result->verdict >= GN_FAILS || result->seconds > 0)
        gn_finding_add(gn_findings_of(s->news, p->id.s, gn_problem_text(p->kernel).s), name,
                       result);
}

static gn_trial_result attempt(session *s, const problem *p, gn_trial_request request)
{
    gn_variant variant;
    list(s, p, request.variant, &variant);
    request.kernel = p->kernel;
    request.room = s->room;
    gn_trial_result result;
    GN_WATCHED(result = s->tuner->variants->try_one(s->tuner->device->state, &request));
    note(s, p, variant.name, &result);
    return result;
}

/* Gives the number of problems of which any rank had news. Collective. */
static int share(session *s)
{
    json_t *all = gn_json_from_all(s->tuner->device->comm, s->news), *news;
    size_t rank, count = 0;
    json_array_foreach (all, rank, news) {
        gn_findings_merge(s->tuner->findings, news);
        count += json_object_size(news);
    }
    json_decref(all);
    s->news = json_object();
    s->tuner->learned |= count > 0;
    return (int)count;
}

static gn_text cache_setting(const gn_tuner *tuner)
{
    char build[96];
    tuner->variants->build(build, sizeof build);
    return gn_textf("%s, %s", tuner->card.s, build);
}

static const char *earlier_choice(const session *s, const problem *p)
{
    return json_string_value(json_object_get(s->tuner->earlier, p->id.s));
}

static int costliest_first(const void *a, const void *b)
{
    const problem *p = a, *q = b;
    double more = gn_kernel_flops(q->kernel) - gn_kernel_flops(p->kernel);
    return more != 0 ? (more > 0) - (more < 0) : strcmp(p->id.s, q->id.s);
}

/* Rank 0's view: the findings that its cache has, and the IDs of the problems to time. */
static json_t *agenda(session *s)
{
    gn_tuner *tuner = s->tuner;
    json_t *cache = tuner->timing == GN_TIMED ? gn_findings_recall(cache_setting(tuner).s) : NULL;
    json_t *known = json_object(), *open = json_object();
    GN_EACH (p, s->problems) {
        json_t *cached = json_object_get(cache, p->id.s);
        gn_variant second;
        if (earlier_choice(s, p))
            continue;
        if (gn_finding_fastest(cached))
            json_object_set(known, p->id.s, cached);
        else if (list(s, p, 1, &second) && !second.reserve)
            json_object_set_new(open, p->id.s, json_integer((json_int_t)json_object_size(open)));
    }
    json_decref(cache);
    return json_pack("{so so}", "known", known, "open", open);
}

static void time_problem(session *s, problem *p)
{
    gn_trial_request request = {.timed = true};
    gn_variant variant;
    for (; list(s, p, request.variant, &variant) && !variant.reserve; request.variant++) {
        double seconds = attempt(s, p, request).seconds;
        if (seconds > 0 && (request.best_seconds == 0 || seconds < request.best_seconds))
            request.best_seconds = seconds;
    }
}

/* The ranks take the open problems in turn. Collective. */
static void time_problems(session *s)
{
    gn_comm *comm = s->tuner->device->comm;
    json_t *all = gn_json_from_all(comm, comm->rank == 0 ? agenda(s) : json_object());
    json_t *known = json_object_get(json_array_get(all, 0), "known");
    json_t *open = json_object_get(json_array_get(all, 0), "open");
    gn_findings_merge(s->tuner->findings, known);
    if (json_object_size(open) > 0)
        gn_info("Timing the variants of %zu kernels, which --nobench skips.",
                json_object_size(open));
    double deadline = gn_now() + timing_seconds;
    GN_EACH (p, s->problems) {
        const json_t *turn = json_object_get(open, p->id.s);
        p->cached = json_object_get(known, p->id.s) != NULL;
        if (turn && json_integer_value(turn) % comm->size == comm->rank && gn_now() < deadline)
            time_problem(s, p);
    }
    json_decref(all);
    s->timed = share(s);
}

/* The variant to take by what is known so far, or -1 if all are rejected. */
static int choose(session *s, const problem *p, gn_variant *variant, const char **by)
{
    for (;;) {
        const char *wish = earlier_choice(s, p);
        *by = "checkpoint";
        if (!wish || gn_finding_rejects(p->finding, wish)) {
            wish = gn_finding_fastest(p->finding);
            *by = !wish ? "heuristics" : p->cached ? "cache" : "timing";
        }
        for (int index = 0; list(s, p, index, variant); index++)
            if (wish ? !strcmp(variant->name, wish)
                     : !gn_finding_rejects(p->finding, variant->name))
                return index;
        if (!wish)
            return -1;
        note(s, p, gn_textf("%s", wish).s,
             &(gn_trial_result){.verdict = GN_FAILS, .failure = "it is not on offer here."});
    }
}

static void give_up(const session *s, const problem *p, gn_error *err)
{
    void *first = json_object_iter(json_object_get(p->finding, "candidates"));
    gn_error_set(
        err, GN_EXIT_FAILED,
        "no kernel does the %s rightly on %s. The first, '%s', %s Try another --precision, "
        "cuDNN or card, and report what `ganglion doctor --report=FILE` writes for this "
        "run's flags.",
        gn_problem_text(p->kernel).s, s->tuner->card.s, json_object_iter_key(first),
        gn_rejection_text(json_object_iter_value(first)).s);
}

static void check_problem(session *s, problem *p, gn_error *err)
{
    gn_variant variant;
    const char *by;
    int index;
    while ((index = choose(s, p, &variant, &by)) >= 0 && index != p->checked)
        if (attempt(s, p, (gn_trial_request){.variant = index}).verdict < GN_FAILS)
            p->checked = index;
    if (index < 0) {
        give_up(s, p, err);
        return;
    }
    bool keep = index > 0 || p->kernel->op != GN_OP_MAP; /* maps are many, and never timed */
    json_object_set_new(
        s->tuner->settled, p->id.s,
        json_pack("{si ss ss sb}", "index", index, "chosen", variant.name, "by", by, "keep", keep));
}

static void warn_of_rejections(const session *s)
{
    int count = 0;
    const char *id, *name;
    json_t *finding, *candidate;
    json_object_foreach (s->tuner->findings, id, finding) {
        json_object_foreach (json_object_get(finding, "candidates"), name, candidate) {
            if (!gn_candidate_is_rejected(candidate) || json_object_get(candidate, "reported"))
                continue;
            json_object_set_new(candidate, "reported", json_true());
            if (++count <= MOST_WARNINGS)
                gn_warn("'%s' is dropped for the %s, as it %s", name,
                        json_string_value(json_object_get(finding, "problem")),
                        gn_rejection_text(candidate).s);
        }
    }
    if (count > MOST_WARNINGS)
        gn_warn("%d more are dropped likewise. A run's tuning.json lists them all.",
                count - MOST_WARNINGS);
}

bool gn_tuner_settle(gn_tuner *tuner, const gn_program *const *programs, int count, gn_room room,
                     gn_error *err)
{
    if (!tuner)
        return true;
    gn_comm *comm = tuner->device->comm;
    bool is_first = json_object_size(tuner->settled) == 0;
    double begun = gn_now();
    session s = {.tuner = tuner, .room = room, .news = json_object()};
    for (int i = 0; i < count; i++)
        GN_EACH (kernel, programs[i]->kernels)
            add_problem(&s, kernel);
    if (s.problems.count > 0)
        qsort(s.problems.at, (size_t)s.problems.count, sizeof(problem), costliest_first);
    if (tuner->timing != GN_UNTIMED)
        time_problems(&s);
    do {
        GN_EACH (p, s.problems)
            if (!gn_failed(err))
                check_problem(&s, p, err);
    } while (share(&s) > 0);

    warn_of_rejections(&s);
    if (s.timed > 0 && comm->rank == 0)
        gn_findings_remember(cache_setting(tuner).s, tuner->findings);
    tuner->seconds += gn_now() - begun;
    if (gn_comm_agree(comm, err) && is_first && s.problems.count > 0)
        gn_info("Checked %d kernels at their real sizes, and timed %d, in %.1f s.",
                s.problems.count, s.timed, gn_now() - begun);
    free(s.problems.at);
    json_decref(s.news);
    return !gn_failed(err);
}

json_t *gn_tuner_choices(const gn_tuner *tuner)
{
    if (!tuner)
        return NULL;
    json_t *chosen = json_object(), *choice;
    const char *id;
    json_object_foreach (tuner->settled, id, choice)
        if (json_is_true(json_object_get(choice, "keep")))
            json_object_set(chosen, id, json_object_get(choice, "chosen"));
    return json_pack("{ss so}", "for", tuner->card.s, "chosen", chosen);
}

json_t *gn_tuner_report(const gn_tuner *tuner)
{
    if (!tuner)
        return NULL;
    json_t *problems = json_array(), *finding, *candidate;
    const char *id, *name;
    json_object_foreach (tuner->findings, id, finding) {
        const json_t *choice = json_object_get(tuner->settled, id);
        json_t *candidates = json_array();
        json_object_foreach (json_object_get(finding, "candidates"), name, candidate) {
            json_t *row = json_pack("{ss}", "name", name);
            json_object_update(row, candidate);
            json_object_del(row, "reported");
            json_array_append_new(candidates, row);
        }
        json_array_append_new(problems,
                              json_pack("{ss sO sO? sO? so}", "id", id, "problem",
                                        json_object_get(finding, "problem"), "chosen",
                                        json_object_get(choice, "chosen"), "by",
                                        json_object_get(choice, "by"), "candidates", candidates));
    }
    return json_pack("{ss sf so}", "for", cache_setting(tuner).s, "seconds", tuner->seconds,
                     "problems", problems);
}

void gn_tuner_write(const gn_tuner *tuner, const char *folder)
{
    if (!tuner || tuner->device->comm->rank != 0)
        return;
    char *path = gn_format("%s/tuning.json", folder);
    if (!tuner->earlier || tuner->learned || !gn_path_exists(path)) {
        json_t *report = gn_tuner_report(tuner);
        char *text = json_dumps(report, JSON_INDENT(1) | JSON_REAL_PRECISION(4));
        gn_error err = {0};
        GN_ASSERT(text);
        if (!gn_write_file(path, text, strlen(text), &err))
            gn_warn("%s", err.message);
        free(text);
        json_decref(report);
    }
    free(path);
}
