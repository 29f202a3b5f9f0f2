/* Bundles: small kernels that run the same code, and do not depend on each other, share a launch.
 *
 * The other kernels keep their order. A small one waits until its result is needed, and then takes
 * along all of its kind that can run by then: the first style layer brings the rest of them, and
 * the gradients of many biases are added at once. No result changes. */
#include "compile/stages.h"

enum {
    MOST_TASKS = 1 << 13, /* the search is quadratic */
    STRETCHES = 4,        /* nothing waits past the end of its own, as exchanges wait for it */
};

/* What a bundle may make ahead of time, and what waiting tasks may keep alive. */
static const int64_t most_bytes = 32 << 20;

typedef struct {
    GN_LIST(int) needs; /* earlier tasks */
    int kind, next;     /* the first and the next task with its key; or -1 */
    int64_t read, made; /* bytes in the arena */
    int seen;           /* the search that found it out of reach */
    bool done, open;    /* `open`: a bundle of this kind is being gathered */
} entry;

typedef struct {
    int task;
    int64_t begin, end;
    bool writes;
} state_use;

typedef struct {
    const gn_timeline *source;
    gn_bundling *rules; /* per kernel */
    entry *entries;
    gn_timeline result;
    int search;
} bundler;

typedef struct {
    int passes, *makers;
    GN_LIST(state_use) uses;
} history;

/* Notes what task `at` must follow because it touches `tensor`, and gives the bytes in the arena.
 */
static int64_t touch(bundler *b, history *h, int at, int tensor, bool writes)
{
    if (tensor < 0)
        return 0;
    const gn_tensor *t = &b->source->tensors.at[tensor];
    entry *e = &b->entries[at];
    if (t->address.space == GN_IN_ARENA) {
        if (writes)
            h->makers[tensor] = at;
        else
            GN_PUSH(e->needs, h->makers[tensor]);
        return t->bytes;
    }
    if (t->address.space != GN_IN_STATE)
        return 0;
    state_use use = {.task = at, .begin = t->address.offset, .writes = writes};
    use.end = use.begin + t->bytes + (h->passes - 1) * t->pass_stride;
    GN_EACH (other, h->uses)
        if ((writes || other->writes) && other->task != at && other->begin < use.end &&
            use.begin < other->end)
            GN_PUSH(e->needs, other->task);
    GN_PUSH(h->uses, use);
    return 0;
}

static gn_bundling rule_of(const bundler *b, int task)
{
    return b->rules[b->source->tasks.at[task].kernel];
}

static void survey(bundler *b, int passes)
{
    history h = {.passes = passes, .makers = GN_NEW(int, b->source->tensors.count)};
    for (int at = 0; at < b->source->tasks.count; at++) {
        const gn_task *task = &b->source->tasks.at[at];
        entry *e = &b->entries[at];
        for (int i = 0; i < GN_MAX_INPUTS; i++)
            e->read += touch(b, &h, at, task->in[i], false);
        for (int i = 0; i < GN_MAX_OUTPUTS; i++)
            e->made += touch(b, &h, at, task->out[i], true);

        e->kind = e->next = -1;
        if (rule_of(b, at).most <= 1 || GN_MAX(e->read, e->made) > most_bytes)
            continue;
        int before = at - 1;
        while (before >= 0 &&
               (b->entries[before].kind < 0 || rule_of(b, before).key != rule_of(b, at).key))
            before--;
        e->kind = before < 0 ? at : b->entries[before].kind;
        if (before >= 0)
            b->entries[before].next = at;
    }
    free(h.makers);
    free(h.uses.at);
}

/* Whether all that the task still needs is small, and of no kind that is being gathered. */
static bool within_reach(bundler *b, int task)
{
    entry *e = &b->entries[task];
    if (e->seen == b->search)
        return false;
    if (e->seen == -b->search)
        return true;
    e->seen = b->search;
    GN_EACH (need, e->needs) {
        const entry *other = &b->entries[*need];
        if (!other->done &&
            (other->kind < 0 || b->entries[other->kind].open || !within_reach(b, *need)))
            return false;
    }
    e->seen = -b->search;
    return true;
}

static void run(bundler *b, int task);

static void run_needs(bundler *b, int task)
{
    GN_EACH (need, b->entries[task].needs)
        run(b, *need);
}

static void run(bundler *b, int task)
{
    entry *e = &b->entries[task];
    if (!e->done)
        run_needs(b, task);
    if (e->done) /* perhaps beside one of those */
        return;
    int members[GN_MAX_BUNDLE] = {task}, count = 1;
    if (e->kind >= 0) {
        int64_t bytes = e->made;
        b->entries[e->kind].open = true;
        b->search++;
        for (int at = e->kind; at >= 0 && count < rule_of(b, task).most; at = b->entries[at].next)
            if (at != task && !b->entries[at].done && within_reach(b, at) &&
                (bytes += b->entries[at].made) <= most_bytes)
                members[count++] = at;
        for (int i = 1; i < count; i++)
            run_needs(b, members[i]);
        b->entries[e->kind].open = false;
    }
    for (int i = 0; i < count; i++) {
        gn_task member = b->source->tasks.at[members[i]];
        member.joins = i > 0;
        GN_PUSH(b->result.tasks, member);
        b->entries[members[i]].done = true;
    }
}

static int64_t kept_alive(const bundler *b, int first, int end)
{
    int64_t bytes = 0;
    for (int at = first; at < end; at++)
        bytes += b->entries[at].done ? 0 : b->entries[at].read;
    return bytes;
}

static void run_all(bundler *b, const double *costs, int stretches)
{
    const gn_task *tasks = b->source->tasks.at;
    int count = b->source->tasks.count, first = 0;
    double total = 0, spent = 0;
    for (int at = 0; at < count; at++)
        total += costs[tasks[at].kernel];
    for (int at = 0; at < count; at++) {
        spent += costs[tasks[at].kernel];
        if (b->entries[at].kind >= 0)
            continue;
        run(b, at);
        if (spent < total / stretches && kept_alive(b, first, at) <= most_bytes)
            continue;
        for (spent = 0; first < at; first++)
            run(b, first);
    }
    for (; first < count; first++)
        run(b, first);
}

bool gn_bundle(const gn_timeline *timeline, const gn_program *program, const gn_target *target,
               gn_bundle_options options, gn_timeline *result)
{
    int count = timeline->tasks.count, kernels = program->kernels.count;
    if (!target->bundling || count == 0 || count > MOST_TASKS)
        return false;
    GN_EACH (kernel, program->kernels)
        if (kernel->op == GN_OP_HALO) /* their overlap has its own order of the tasks */
            return false;
    bundler b = {
        .source = timeline, .rules = GN_NEW(gn_bundling, kernels), .entries = GN_NEW(entry, count)};
    double *costs = GN_NEW(double, kernels);
    for (int i = 0; i < kernels; i++) {
        b.rules[i] = target->bundling(target, &program->kernels.at[i]);
        costs[i] = gn_kernel_cost(&program->kernels.at[i], target);
    }
    survey(&b, options.passes);
    run_all(&b, costs, options.ranks > 1 ? STRETCHES : 1);
    GN_EACH (tensor, timeline->tensors)
        GN_PUSH(b.result.tensors, *tensor);
    *result = b.result;

    for (int at = 0; at < count; at++)
        free(b.entries[at].needs.at);
    free(b.entries);
    free(b.rules);
    free(costs);
    return true;
}
